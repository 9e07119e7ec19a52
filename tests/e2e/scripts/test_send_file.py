"""conn:send_file."""
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.binary import wait_until
from harness.gateway import ECHO, PUSH, WORK
from harness.store import log_in

SCRIPT = """
    p.on[WORK] = function(conn, it)
      local ok, result = pcall(conn.send_file, conn, PUSH, it.name, { offset = it.offset, chunk = it.chunk })
      gw.log("transfer ended", { outcome = tostring(result) })
      return ok and result or error(result)
    end
"""
FIRMWARE = random.Random(1).randbytes(300_001)


def fetch(device, **request):
    """The chunks, and the response."""
    device.send(WORK, request)
    chunks = []
    while (frame := device.receive()).type == PUSH:
        chunks.append(frame.body)
    return chunks, frame


@pytest.mark.parametrize("offset, chunk", [(0, 4096), (123_457, 1000), (0, 200_000), (300_001, 1)])
def test_a_file_arrives_from_any_offset(gateway, offset, chunk):
    device = gateway.start(SCRIPT, files={"files/fw/a.bin": FIRMWARE}).connect()
    chunks, response = fetch(device, name="fw/a.bin", offset=offset, chunk=chunk)
    assert b"".join(it["data"] for it in chunks) == FIRMWARE[offset:]
    assert [it["offset"] for it in chunks] == list(range(offset, len(FIRMWARE), chunk))
    assert {it["size"] for it in chunks} <= {len(FIRMWARE)}
    assert response.body == len(FIRMWARE)


@pytest.mark.parametrize("asked, code, cause", [
    ({"name": "../moongate.lua"}, "internal", "inside the `files` folder"),
    ({"name": "x/../../moongate.lua"}, "internal", "inside the `files` folder"),
    ({"name": "/etc/hostname"}, "internal", "inside the `files` folder"),
    ({"name": "missing.bin"}, "unknown_file", "missing.bin: No such file"),
    ({"name": "."}, "bad_file", "not a regular file"),
    ({"name": "a.bin", "offset": 4}, "bad_offset", "from 0 to 3"),
    ({"name": "a.bin", "offset": "1"}, "bad_offset", "from 0 to 3"),
])
def test_a_bad_name_or_offset_sends_nothing(gateway, asked, code, cause):
    device = gateway.start(SCRIPT, files={"files/a.bin": b"abc"}).connect()
    chunks, response = fetch(device, **asked)
    assert (chunks, response.code) == ([], code)
    assert cause in gateway.log.wait("transfer ended")["outcome"]


def test_a_missing_file_s_error_says_where_names_start_but_hides_the_path(gateway):
    _, response = fetch(gateway.start(SCRIPT, files={"files/a.bin": b"abc"}).connect(), name="files/a.bin")
    assert response.body["message"] == ("cannot read files/a.bin: No such file or directory; "
                                        "a name is a path inside the `files` folder")


def test_a_file_that_is_being_copied_is_sent_only_when_it_is_whole(gateway):
    device = gateway.start(SCRIPT, files={"files/a.bin": b"old"}).connect()
    with ThreadPoolExecutor() as pool, open(gateway.folder / "files/a.bin", "wb", 0) as copy:
        copy.write(b"first half, ")
        fetched = pool.submit(fetch, device, name="a.bin")
        gateway.log.wait("a transfer waits for a file that is still being written")
        copy.write(b"second half")
    assert [it["data"] for it in fetched.result()[0]] == [b"first half, second half"]


@pytest.mark.parametrize("call", ['conn:send_file(PUSH, "a.bin")', 'gw.file("a.bin")'])
def test_a_file_that_stays_open_for_writing_fails_with_that_cause(gateway, call):
    api = gateway.start(f"""
        p.on[LOGIN] = function(conn, id) conn:login(id) end
        function p.commands.update(conn) {call} end
        p.on[WORK] = p.commands.update
    """, files={"files/a.bin": b"image"}, admin="", gateway="handler_timeout = 1").api()
    device = log_in(gateway)
    with open(gateway.folder / "files/a.bin", "ab"):
        cause = "cannot read a.bin: a program has it open for writing"
        wait_until(lambda: cause in str(api.command("d", "update", None, timeout=1).body))
        assert wait_until(lambda: (it := fetch(device)[1]).code == "busy" and it).body["message"] == cause


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")
def test_another_users_file_is_sent_without_cap_lease(gateway):
    gateway.configure(SCRIPT, files={"files/a.bin": b"old"})
    device = gateway.start(prefix=["setpriv", "--bounding-set=-lease", "--inh-caps=-lease"]).connect()
    os.chown(gateway.folder / "files/a.bin", 12345, 12345)
    with open(gateway.folder / "files/a.bin", "wb", 0) as copy:
        copy.write(b"new")
        assert [it["data"] for it in fetch(device, name="a.bin")[0]] == [b"new"]
        assert time.time() - os.fstat(copy.fileno()).st_mtime > 1.9


def test_check_warns_of_a_missing_folder(gateway):
    result = gateway.check(listener='files = "imagse"')
    assert result.returncode == 0 and 'moongate.lua:2: listener "main": there is no folder' in result.stderr
    assert not gateway.check(files={"imagse/a": ""}).stderr


def test_stalled_devices_share_one_copy_and_keep_their_version(gateway):
    large = random.Random(2).randbytes(12 << 20)
    gateway.start(SCRIPT, files={"files/a.bin": large}, listener="send_buffer = 32768",
                  gateway="handler_timeout = 0.5", workers=2)
    first = gateway.connect()
    first.send(WORK, {"name": "a.bin", "chunk": 65536})
    received = first.receive().body["data"]
    before = gateway.memory()
    for _ in range(20):
        stalled = gateway.connect(receive_buffer=4096)
        stalled.send(WORK, {"name": "a.bin"})
        stalled.receive()
    assert gateway.memory() - before < 5 * len(large)  # twenty copies would be twenty

    gateway.write("files/a.bin", b"new")
    assert fetch(gateway.connect(), name="a.bin")[0][0]["data"] == b"new"
    parts = [received]
    while (frame := first.receive()).type == PUSH:
        parts.append(frame.body["data"])
    assert b"".join(parts) == large


@pytest.mark.parametrize("half_close_first", [False, True])
def test_a_device_that_leaves_fails_the_transfer(gateway, half_close_first):
    gateway.start(SCRIPT, files={"files/a.bin": FIRMWARE * 4}, listener="send_buffer = 4096")
    device = gateway.connect(receive_buffer=4096)
    device.send(WORK, {"name": "a.bin"})
    if half_close_first:
        device.half_close()
    device.receive_many(20)
    device.reset()
    assert gateway.log.wait("transfer ended")["outcome"].startswith("closed")
    assert gateway.connect().call(ECHO, 1) == 1

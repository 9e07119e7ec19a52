"""`moongate replay`."""
import json
import select
import subprocess
import sys

import pytest

from harness import vendor
from harness.api import device_path
from harness.binary import BINARY, PATIENCE, ROOT, moongate, wait_until
from harness.gateway import ECHO, LOGIN, WORK

SCRIPT = """
    p.on[LOGIN] = function(conn, id) conn:login(id) end
    p.on[WORK] = function(conn, body) conn:publish("sum", body.a + body.b) return conn.id end
"""
HELLO = "78 78 0d 01 03 53 41 90 36 06 60 61 00 03 c3 df 0d 0a"


def replay(script, text, *options):
    return moongate("replay", script, "-", *options, input=text)


def results(output):
    return [" ".join(line.split()) for line in output.splitlines() if line.startswith("  ")]


def test_replay_shows_noise_and_takes_settings_and_a_device():
    script = ROOT / "scripts/gt06.lua"
    assert results(replay(script, f"\ufeff0xAA, 0xbb\r\n{HELLO.upper()}\r\n").stdout)[0].startswith(
        "skipped 2 bytes")
    heartbeat = "78 78 0a 13 40 04 04 00 01 00 0f dc ee 0d 0a"
    assert "but for the check" in replay(script, heartbeat.replace("dc", "dd")).stdout
    assert "but for the check" not in replay(script, heartbeat.replace("0a 13", "09 13")).stdout
    assert "give --device" in replay(script, heartbeat).stdout
    assert "event   status { " in replay(script, heartbeat, "--device=7").stdout
    result = replay(script, HELLO, "--settings", '{ zone = "Mars" }')
    assert result.returncode == 1 and "gt06.lua:" in result.stderr and "Mars" in result.stderr


def test_replay_points_out_bytes_that_end_no_frame(tmp_path):
    script = tmp_path / "main.lua"
    script.write_text("""local p = require("moongate").protocol { frame = { { start = "\\1", size = 3 } } }
        function p.decode(r) return r:u8() end
        p.on[2] = function() end
        return p""")
    for text, is_unfinished in ("01 02", True), ("01 02 03\n01 02", True), ("01 02\n03", False):
        result = replay(script, text)
        assert (result.returncode, "gave no frame" in result.stdout) == (0, is_unfinished)


@pytest.mark.parametrize("text, complaint", [
    ("7878\n\n0d 1 03", '-:3: "1" has an odd number of digits'),
    ("# nothing\n", "it has no hex"),
    ('{"kind":"open"}\n{"kind":"read","hex":"7', "-:2: "),
    ('{"code":"unauthorized","message":"no token"}', "the API's error unauthorized"),
])
def test_replay_names_what_it_cannot_read(text, complaint):
    result = replay(ROOT / "scripts/gt06.lua", text)
    assert (result.returncode, result.stdout) == (1, "") and complaint in result.stderr


def start_with_ctl(gateway):
    gateway.start(SCRIPT, protocol="login = LOGIN", admin="")
    api = gateway.api()
    gateway.write("ctl.lua", 'admin { listen = "%s:%d", token = "%s" }' % (*api.address, api.token))
    device = gateway.connect()
    device.call(LOGIN, "pump 7")
    return api, device


def test_replay_reads_each_form_of_a_trace_that_began_after_the_login(gateway):
    api, device = start_with_ctl(gateway)
    url = "http://%s:%d" % api.address + device_path("pump 7", "trace")
    copy_stream = ("import sys, urllib.request as r\n"
                   "opener = r.build_opener(r.ProxyHandler({}))\n"
                   f"opener.addheaders = [('Authorization', 'Bearer {api.token}')]\n"
                   f"for line in opener.open({url!r}):\n"
                   "    print(line.decode(), end='', flush=b'data' in line)")
    ctl = [BINARY, "ctl", "-c", "ctl.lua", "trace", "pump 7"]
    readers = [subprocess.Popen(command, cwd=gateway.folder, stdout=subprocess.PIPE, text=True)
               for command in (ctl, [*ctl, "--json"], [sys.executable, "-c", copy_stream])]

    def all_are_tracing():
        device.call(ECHO)
        return len(select.select([it.stdout for it in readers], [], [], 0)[0]) == len(readers)

    wait_until(all_are_tracing, "the traces to start", pause=0.05)
    device.call(WORK, {"a": 1, "b": 2})
    gateway.stop()
    for trace in [reader.communicate(timeout=PATIENCE)[0] for reader in readers]:
        result = replay(gateway.folder / "main.lua", trace)
        assert results(result.stdout)[-4:-1] == [
            "frame 0x0102 { a = 1, b = 2 }", "event sum 3", 'answer 0x0102 response "pump 7"'], trace


def test_replay_reads_error_events_and_shows_the_fix(gateway):
    api, device = start_with_ctl(gateway)
    device.call(WORK, {"a": 1, "b": 2})
    device.notify(WORK, {"a": 5})
    page = wait_until(lambda: (it := api.get("/v1/events")) and b'"error"' in it.raw and it)
    lines = moongate("ctl", "-c", "ctl.lua", "events", cwd=gateway.folder).stdout
    script = gateway.folder / "main.lua"
    indented = "\n".join(json.dumps(event, indent=2) for event in page.body["events"])
    for text in page.raw.decode(), json.dumps(page.body, indent=2), lines, f"```\n{indented}\n```":
        result = replay(script, text)
        assert result.returncode == 1 and gateway.place("body.b") in result.stdout
    gateway.write("main.lua", script.read_text().replace("body.b", "(body.b or 0)"))
    result = replay(script, lines)
    assert result.returncode == 0 and "event sum 5" in results(result.stdout)


def events(result):
    assert (result.returncode, result.stderr) == (0, "")
    return [(it["device"], it["topic"], it["data"]) for it in map(json.loads, result.stdout.splitlines())]


def own_script(folder, options, body):
    (folder / "own.lua").write_text(vendor.script(options, body)["main.lua"])
    return folder / "own.lua"


PUBLISH = 'function p.on.frame(conn, text) conn:publish("got", text) end'


@pytest.mark.parametrize("options, text, wanted", [
    ('frame = { start = "*", stop = "#" }', "\ufeff*HQ,1#\r\n\r\n*HQ,2#\r\n", ["HQ,1", "HQ,2"]),
    ('frame = { stop = "\\r" }', "ST300;1\nST300;2\\r\n", ["ST300;1", "ST300;2"]),
    ('frame = { stop = "\\r\\n" }', '{"id":"a"}\n#L#b', ['{"id":"a"}', "#L#b"]),
    ('frame = "binary"', "6869\n686f", ["hi", "ho"]),
    ('frame = "text"', "one two\nthree", ["one two", "three"]),
    ('frame = gw.transport == "udp" and "binary" or { start = "x", size = 2 }', "6869", ["hi"]),
    ('garbage = "skip", frame = { start = gw.transport == "udp" and "u" or "h", stop = "!" }', "75 68 69 21", ["hi"]),
], ids=["markers", "return", "json", "datagrams", "websocket", "by transport", "without noise"])
def test_replay_finds_the_form_and_the_transport(tmp_path, options, text, wanted):
    result = replay(own_script(tmp_path, options, PUBLISH), text, "--json")
    assert [data for _, _, data in events(result)] == wanted


def test_replay_takes_hex_with_a_typing_error_as_text_only_when_told(tmp_path):
    lines = own_script(tmp_path, 'frame = { stop = "\\n" }', PUBLISH)
    assert "odd number of digits" in replay(lines, "68690a 6").stderr
    assert events(replay(lines, "6869", "--text", "--json")) == [(None, "got", "6869")]


def test_replay_upgrades_a_charger():
    result = replay("ocpp", '[2,"1","Heartbeat",{}]', "--device", "CP 7")
    assert result.returncode == 0 and "online CP 7" in results(result.stdout)
    assert b'[3,"1"'.hex(" ") in result.stdout


def test_replay_waits_for_each_poll(tmp_path):
    meter = own_script(tmp_path, 'frame = { stop = "\\n" }', """
        function p.decode(r) return "value", r:rest(), true end
        function p.on_connect(conn) conn:every(3600, "poll") end
        function p.timers.poll(conn)
          conn:publish("volts", conn:request("volts?", true))
          conn:publish("amps", conn:request("amps?", true))
        end""")
    assert events(replay(meter, "v=230\ni=5\nv=231", "--json")) == [
        (None, "volts", "v=230"), (None, "amps", "i=5"), (None, "volts", "v=231")]


PROFILED = """local gw = require "moongate"
local p = gw.protocol { frame = { { stop = "\\n", max = 99 } } }
local function work(sum)
  for i = 1, 50000 do sum = (sum * 31 + i) % 1009 end
  return sum
end
local function double(line)
  return (function() return line .. line end)()
end
function p.on.frame(conn, line)
  conn.state.sum = work(#line)
  conn.state.name = line:match("^%a+")
  conn.state.twice = double(line)
end
return p
"""


def test_a_profile_names_the_slow_line_and_each_obstacle(tmp_path):
    (tmp_path / "slow.lua").write_text(PROFILED)
    result = replay(tmp_path / "slow.lua", "volts=230\n" * 500, "--text", "--profile")
    assert result.returncode == 0, result.stderr
    times, obstacles = result.stdout.split("Not compiled:")
    slowest = times.split("Line\n")[1].splitlines()[0]
    assert "compiled" in slowest and "slow.lua:4  for i = 1, 50000 do" in slowest
    advice = {part.split("slow.lua:")[1].split()[0]: part for part in obstacles.strip().split("\n\n")}
    assert advice.keys() == {"8", "12"}
    assert "Define the function once" in advice["8"] and "string.match" in advice["12"]


def test_a_profile_needs_a_frame():
    result = replay("gt06", "aa bb cc", "--profile")
    assert (result.returncode, result.stdout) == (1, "") and "found no frame" in result.stderr

"""Several scripts on one port, over real sockets. spec/shared_port_spec.lua has the rules."""
import json
import os
from pathlib import Path

import pytest

from harness.binary import moongate, wait_until
from harness.device import Device
from harness.proxy import TRUSTED, ProxiedDevice
from harness.tls import PAIR, SERVER, TlsDevice
from harness.udp import UDP, UdpDevice

ECHO = """
    local gw = require "moongate"
    local mark = gw.settings.mark
    local p = gw.protocol { frame = { start = mark, stop = gw.settings.stop }, garbage = "skip",
                            login = "frame", identity_only = true }
    function p.on.frame(conn, id)
      if id == "stuck" then (("a"):rep(5000)):find(".-.-.-.-b") end
      if not conn.id then conn:login(id) end
      conn:publish("tls", conn.tls ~= nil)
      return id
    end
    function p.commands.mark() return mark end
    return p
"""
STAR = '{ "star.lua", settings = { mark = "*" } }'
CARET = '{ "caret.lua", settings = { mark = "^" } }'
TRACKERS = ["gt06", "jt808", "teltonika", "ruptela", "h02", "queclink", "tk103", "gps103", "watch",
            "meitrack", "suntech"]


def files(scripts=f"{STAR}, {CARET}", listener="", threads="workers = 2", settings='stop = "#"'):
    return {"star.lua": ECHO, "caret.lua": ECHO, **SERVER.files("server"), "moongate.lua": f"""
        gateway {{ reactors = 2, {threads} }}
        devices {{ allow_any = true }}
        admin {{ listen = "127.0.0.1:0" }}
        listener "main" {{ listen = "127.0.0.1:0", settings = {{ {settings} }}, {listener}
                          scripts = {{ {scripts} }} }}
    """}


def exchange(device, frame):
    device.write(frame)
    return device.read(len(frame))


@pytest.mark.parametrize("kind, listener", [
    (Device, ""), (TlsDevice, f"tls = {{ {PAIR} }},"), (ProxiedDevice, TRUSTED), (UdpDevice, UDP),
], ids=["tcp", "tls", "proxy", "udp"])
def test_each_device_gets_its_own_script(gateway, kind, listener):
    api = gateway.start(files=files(listener=listener)).api()
    star, caret = gateway.connect(kind=kind), gateway.connect(kind=kind)
    star.write(b"*a#")
    star.write(b"*second#")
    assert exchange(caret, b"^b#") == b"^b#"
    assert star.read(11) == b"*a#*second#"
    assert api.command("b", "mark").value == "^"
    listed = api.get("/v1/devices").value["devices"]
    assert [(it["id"], it["script"], it["peer"]) for it in listed] == [
        ("a", "star.lua", star.peer), ("b", "caret.lua", caret.peer)]
    assert {event["data"] for event in api.events(topic="tls")} == {kind is TlsDevice}
    assert [it["name"] for it in api.get("/v1/scripts").value["scripts"]] == ["star.lua", "caret.lua"]

    stranger = gateway.connect(kind=kind)
    stranger.write(b"HELLO" * 60)
    line = gateway.log.wait("no script takes these first bytes", peer=stranger.peer)
    assert line["hex"] == (b"HELLO" * 60)[:64].hex()
    [refused] = wait_until(lambda: api.get("/v1/refused").value["refused"], "the refusal")
    assert (refused["cause"], refused["peer"]) == ("unknown_protocol", stranger.peer)
    if kind is not UdpDevice:
        assert gateway.close_reason(stranger) == "unknown_protocol"


def test_a_frame_that_comes_with_the_end_of_tls_is_handled(gateway):
    api = gateway.start(files=files(listener=f"tls = {{ {PAIR} }},")).api()
    device = gateway.connect(kind=TlsDevice)
    device.write(b"^b#")
    device.socket.goodbye()
    assert api.wait_for_events(1, topic="tls")[0]["device"] == "b"


def test_the_log_and_a_trace_name_the_device_and_its_script(gateway):
    api = gateway.start(files=files()).api()
    device = gateway.connect()
    exchange(device, b"^b#")
    trace = gateway.api().stream("/v1/devices/b/trace")
    device.write(b"noise")
    assert gateway.log.wait("noise from a device", device="b", peer=device.peer)["skipped"] == 5
    exchange(device, b"^x#")
    api.delete("/v1/devices/b")
    assert next(it for _, it in trace if it.get("kind") == "close")["script"] == "caret.lua"


def test_a_reload_changes_the_list_while_devices_connect(gateway):
    gateway.start(files=files(STAR))
    star = gateway.connect()
    exchange(star, b"*a#")
    for turn in range(4):
        gateway.reload(files=files(f"{CARET}, {STAR}"))
        caret = gateway.connect()
        assert exchange(caret, b"^b#") == b"^b#"
        racing = [gateway.connect() for _ in range(10)]
        for number, device in enumerate(racing):
            device.write(b"^%d#" % number)
        gateway.reload(files=files(STAR))
        assert caret.read_to_end() == b""
        assert exchange(star, b"*%d#" % turn) == b"*%d#" % turn
    assert gateway.log.wait("connection closed", reason="script_removed")


def test_a_worker_that_is_reset_loads_all_scripts_again(gateway):
    threads = "workers = 1, handler_cpu = 0.2, stuck_cpu = 0.3"
    gateway.start(files=files(f'"gt06", {STAR}, {CARET}', threads=threads))
    gateway.reload(files=files(threads=threads))
    star, caret = gateway.connect(), gateway.connect()
    exchange(caret, b"^b#")
    star.write(b"*stuck#")
    assert gateway.close_reason(caret) == "worker_reset"
    assert exchange(gateway.connect(), b"^c#") == b"^c#"


@pytest.mark.skipif("MOONGATE_VECTORS" not in os.environ, reason="needs MOONGATE_VECTORS")
@pytest.mark.parametrize("order", [1, -1])
def test_real_trackers_give_the_same_events_on_one_port_as_on_their_own(gateway, order):
    names = TRACKERS[::order]
    config = files(", ".join(f'"{name}"' for name in names), "keep_frames = 3600,", settings="")
    config["moongate.lua"] += "".join(
        f'listener "{name}" {{ listen = "127.0.0.1:0", script = "{name}" }}\n' for name in names)
    api = gateway.start(files=config).api()
    sent = 0
    for name in names:
        for line in (Path(os.environ["MOONGATE_VECTORS"]) / f"positions/{name}.jsonl").open():
            case = json.loads(line)
            for listener in name, "main":
                with gateway.connect(listener).socket as link:
                    link.sendall(bytes.fromhex(case.get("login", "") + case["frame"]))
                    link.shutdown(1)
                    while link.recv(4096):
                        pass
                sent += 1
    events = [event for event in api.events() if event["topic"] == "position"]
    alone, shared = ([(event["device"], event["data"]) for event in events
                      if (event["listener"] == "main") == is_shared] for is_shared in (False, True))
    assert len(alone) > sent / 4
    assert shared == alone

    replayed = []
    for name in names if order == 1 else []:
        page = api.get("/v1/frames", script=name).raw.decode()
        replayed += map(json.loads, moongate("replay", "--json", name, "-", input=page).stdout.splitlines())
    assert order != 1 or shared == [(it["device"], it["data"]) for it in replayed if it["topic"] == "position"]

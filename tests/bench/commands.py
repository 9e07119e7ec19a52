"""Measures reaching devices: commands through HTTP, and a broadcast beside a bare loop of send().

    /usr/bin/python3 tests/bench/commands.py [commands] [broadcast]

It runs build/moongate, or $MOONGATE, and needs wrk and the `broadcast-bench` beside the tests.
"""
import contextlib
import os
import re
import socket
import statistics
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness.binary import BINARY, wait_until
from harness.gateway import running

COMMANDS = """
p.on[LOGIN] = function(conn, body) conn:login(body.id) end
function p.commands.relay(conn, args) return conn:request(PUSH, args) end
"""
CALLS = """
local calls, turn = {}, 0
function init()
  for n = 1, 1000 do
    calls[n] = wrk.format("POST", "/v1/devices/sensor-" .. n .. "/commands/relay", nil, '{"on":true}')
  end
end
function request()
  turn = turn % 1000 + 1
  return calls[turn]
end
"""
BROADCAST = """
p.on[0x0100] = function(conn) conn:join("all") end
p.on[0x0101] = function() gw.broadcast("all", PUSH, { interval = 60, mode = "eco" }) end
"""
DEVICES, ROUNDS = 19000, 15
TIMER = BINARY.parent / "tests/broadcast-bench"


@contextlib.contextmanager
def background(*command):
    with subprocess.Popen(map(str, command), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as it:
        try:
            yield it
        finally:
            it.kill()


def commands():
    with running(COMMANDS, admin="") as gateway, background(
            BINARY, "bench", "%s:%d" % gateway.address(), "--devices", 1000, "--interval", 0,
            "--duration", 600):
        api = gateway.api()
        wait_until(lambda: api.get("/v1/status").value["devices"] == 1000)
        for callers in (1, 64):
            report = subprocess.check_output(
                ["wrk", "-t1", f"-c{callers}", "-d3", "--latency", "-s", gateway.write("calls.lua", CALLS),
                 "-H", f"Authorization: Bearer {api.token}", "http://%s:%d" % api.address], text=True)
            assert "Non-2xx" not in report and "errors" not in report, report
            rate, median = (re.search(rf"{name}\s+(\S+)", report)[1] for name in ("/sec:", "50%"))
            print(f"commands from {callers} callers: {float(rate):,.0f} a second, median {median}")


def on_core(index):
    return ["taskset", "-c", str(sorted(os.sched_getaffinity(0))[index])]


def time_broadcast(port):
    rounds = subprocess.check_output([*on_core(1), TIMER, "time", *map(str, (port, DEVICES, ROUNDS))])
    return statistics.median(map(int, rounds.split())) / 1000


def broadcast():
    for _ in range(3):
        with running(BROADCAST, prefix=on_core(0)) as gateway:
            ours = time_broadcast(gateway.address()[1])
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        with background(*on_core(0), TIMER, "serve", port, DEVICES) as bare:
            bare.stdout.readline()
            floor = time_broadcast(port)
        print(f"broadcast to {DEVICES:,}: {ours:.1f} ms, bare loop {floor:.1f} ms, {ours / floor:.2f}x")


for name in sys.argv[1:] or ("commands", "broadcast"):
    {"commands": commands, "broadcast": broadcast}[name]()

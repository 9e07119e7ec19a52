"""Measures a cluster: a command through another node, and presence with 100,000 devices.

    /usr/bin/python3 tests/bench/cluster.py [command] [presence]

It runs build/moongate, or $MOONGATE, on three NATS servers. Each gateway has a server of its own,
so what goes between two gateways passes two servers. It fails if the median is over the target.
"""
import contextlib
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness.binary import BINARY, wait_until
from harness.cluster import block, nats_cluster, wait_for_device, wait_for_whole
from harness.gateway import OTHER, running

SCRIPT = """
p.on[LOGIN] = function(conn, body) conn:login(body.id) end
p.on[OTHER] = function(conn, range) for n = range[1], range[2] do conn:attach("meter-" .. n) end end
function p.commands.relay(conn, args) return conn:request(PUSH, args) end
"""
ROUNDS, TARGET_MS = 5000, 1
DEVICES, PER_CONNECTION = 100_000, 4000


def start(stack, server, name):
    return stack.enter_context(running(SCRIPT, admin="", config=block([server], name, "replicas = 3")))


def stopwatch(stack, api, method, path, body=""):
    """A function that makes the call and gives its milliseconds, with no HTTP library to time too."""
    link = stack.enter_context(socket.create_connection(api.address))
    call = (f"{method} {path} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {api.token}\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}").encode()

    def measure():
        began = time.perf_counter()
        link.sendall(call)
        answer = link.recv(1 << 20)
        while not answer.endswith(b"}"):
            answer += link.recv(1 << 20)
        assert answer.startswith(b"HTTP/1.1 200"), answer
        return (time.perf_counter() - began) * 1000

    return measure


def command(stack, servers, a, b):
    device = stack.enter_context(subprocess.Popen(
        [BINARY, "bench", "%s:%d" % a.address(), "--devices", "1", "--interval", "0", "--duration", "600"],
        stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
    stack.callback(device.kill)
    wait_for_device(b.api(), "sensor-1")
    watches = [stopwatch(stack, gateway.api(), "POST", "/v1/devices/sensor-1/commands/relay", '{"on":true}')
               for gateway in (a, b)]
    local, remote = zip(*([measure() for measure in watches] for _ in range(ROUNDS)))
    for name, times in ("on its own node", local), ("through another", remote):
        print(f"a command {name}: median {statistics.median(times):.3f} ms, "
              f"99th percentile {statistics.quantiles(times, n=100)[-1]:.3f} ms")
    extra = statistics.median(remote) - statistics.median(local)
    print(f"another node adds {extra:.3f} ms at the median")
    assert extra <= TARGET_MS


def presence(stack, servers, a, b):
    api, memory, began = b.api(), b.memory(), time.monotonic()
    for first in range(0, DEVICES, PER_CONNECTION):
        a.connect().call(OTHER, [first, first + PER_CONNECTION - 1])
    wait_for_device(api, f"meter-{DEVICES - 1}")
    print(f"{DEVICES:,} logins were on another node after {time.monotonic() - began:.1f} s, "
          f"and take {(b.memory() - memory) / DEVICES:.0f} bytes each there")
    for query in "limit=100&after=meter-5", "limit=1000&after=meter-5", "prefix=meter-9999":
        measure = stopwatch(stack, api, "GET", "/v1/devices?" + query)
        print(f"?{query}: median {statistics.median(measure() for _ in range(200)):.2f} ms")
    began = time.monotonic()
    late = start(stack, servers[2], "c").api()
    wait_until(lambda: late.metrics()["cluster_connected"], pause=0.02)
    print(f"a new node joined in {time.monotonic() - began:.1f} s")


for name in sys.argv[1:] or ("command", "presence"):
    with contextlib.ExitStack() as stack:
        servers = nats_cluster(stack, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        pair = start(stack, servers[0], "a"), start(stack, servers[1], "b")
        wait_for_whole(*(gateway.api() for gateway in pair))
        {"command": command, "presence": presence}[name](stack, servers, *pair)

"""A cluster: a command through another node, and presence with 100,000 devices. It fails if another
node adds more than 1 ms to a command."""
import contextlib
import socket
import statistics
import tempfile
import time
from pathlib import Path

from kit.load import holding
from kit.page import figure
from kit.run import Table, main, options, require, scaled

from harness.binary import wait_until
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
    with holding(a, 1, interval=0):
        wait_for_device(b.api(), "sensor-1")
        watches = [stopwatch(stack, gateway.api(), "POST", "/v1/devices/sensor-1/commands/relay", '{"on":true}')
                   for gateway in (a, b)]
        local, remote = zip(*([measure() for measure in watches] for _ in range(scaled(ROUNDS))))
    for name, times in ("On the device's node", local), ("Through another node", remote):
        yield f"{name}, median", figure(statistics.median(times), "ms")
        yield f"{name}, 99th percentile", figure(statistics.quantiles(times, n=100)[-1], "ms")
    extra = statistics.median(remote) - statistics.median(local)
    require(options.quick or extra <= TARGET_MS, f"another node adds at most {TARGET_MS} ms")
    yield "What another node adds at the median", figure(extra, "ms")


def presence(stack, servers, a, b):
    devices, each = scaled(DEVICES), scaled(PER_CONNECTION)
    api, memory, began = b.api(), b.memory(), time.monotonic()
    for first in range(0, devices, each):
        a.connect().call(OTHER, [first, first + each - 1])
    wait_for_device(api, f"meter-{devices - 1}")
    yield f"{devices:,} log in at once, until another node shows the last", figure(time.monotonic() - began, "s")
    yield "Memory for each on that node", figure((b.memory() - memory) / devices, "bytes")
    for query in "limit=100&after=meter-5", "limit=1000&after=meter-5", "prefix=meter-9999":
        measure = stopwatch(stack, api, "GET", "/v1/devices?" + query)
        yield f"The page `?{query}` from there", figure(statistics.median(measure() for _ in range(200)), "ms")
    began = time.monotonic()
    late = start(stack, servers[2], "c").api()
    wait_until(lambda: late.metrics()["cluster_connected"], pause=0.02)
    yield "A new node starts and joins", figure(time.monotonic() - began, "s")


def on_two_nodes(case):
    with contextlib.ExitStack() as stack:
        servers = nats_cluster(stack, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        pair = start(stack, servers[0], "a"), start(stack, servers[1], "b")
        wait_for_whole(*(gateway.api() for gateway in pair))
        yield from case(stack, servers, *pair)


main(Table("cluster", ["Figure", "Measured"], {it.__name__: (on_two_nodes, it) for it in (command, presence)}), runs=1)

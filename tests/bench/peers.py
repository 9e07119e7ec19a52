"""One job on Moongate, a bare C loop, Netty and Tarantool: CPU time, latency and memory."""
import contextlib
import json
import os
import statistics
import subprocess
import time

from kit import page
from kit.load import OVER_TLS, cost, play, reports
from kit.machine import on_load_core
from kit.page import compared, number_in
from kit.run import Table, main, scaled
from kit.servers import REPORT, SERVERS, TITLES, column, contest

from harness.binary import ROOT, wait_until
from harness.device import HEADER, Device, request

TIMES = {"warm_up": 1, "duration": 2}
REQUEST = {"devices": 1000, "depth": 1}
FLEET = {"devices": 19000, "interval": 0.95}
PLOTTED = ["request", "burst", "large", "fleet"]


def settle(server):
    """A JVM stays for its row, and has no descriptors for a new fleet until it has closed the last."""
    wait_until(lambda: len(os.listdir(f"/proc/{server.process.pid}/fd")) < 500, pause=0.1)


def race(load, names=SERVERS, **settings):
    """(CPU time per message, median latency) of each server, in µs."""
    def measure(server):
        settle(server)
        result = play(server, **load, **TIMES, no_login=True)
        return result["server"]["cpu_us_per_reply"], result["latency_ms"]["p50"] * 1000

    def warm(server):
        settle(server)
        cost(server, **load, duration=2, no_login=True)

    results = dict(zip(names, contest(names, measure, warm=warm, **settings)))
    return [results.get(name) for name in SERVERS]


def closed_loop(load, *bodies):
    yield "CPU, µs", *compared(column(race({**load, **reports(*bodies)}), 0))


def fleet():
    results = race({**FLEET, **reports()})
    yield "CPU, µs", *compared(column(results, 0))
    yield "Median latency, µs", *compared(column(results, 1))


def memory():
    def measure(server):
        return play(server, **FLEET, **load, duration=2, no_login=True)["server"]["bytes_per_device"]

    load = reports()
    yield "Bytes a connection", *compared(contest(SERVERS, measure, runs=1))


def lone():
    """Timed here, since `bench` counts from when a request was due, and so its own waking too."""
    def round_trip(device):
        time.sleep(0.01)
        began = time.perf_counter()
        device.write(frame)
        device.read(1)
        took = time.perf_counter() - began
        device.read(int.from_bytes(device.read(HEADER.size - 1)[-4:]))
        return took * 1e6

    def measure(server):
        with contextlib.closing(Device(server.address())) as device, on_load_core():
            return statistics.median(round_trip(device) for _ in range(scaled(200)))

    load = {"devices": 1, "depth": 1, "duration": 2, "no_login": True, **reports()}
    frame = request(REPORT, 1, json.loads(load["body_file"].read_text().splitlines()[0]))
    yield "Median latency, µs", *compared(contest(SERVERS, measure, warm=lambda jvm: cost(jvm, **load)))


def tls():
    results = race({**REQUEST, **reports(), **OVER_TLS}, ["moongate", "netty-inline", "netty-pool"],
                   tls=True)
    yield "CPU, µs", *compared(column(results, 0))


def plot():
    """From the manual's table, so that the two always agree."""
    rows = TABLE.rows()
    if not rows.keys() >= set(PLOTTED):
        return
    blocks = ["\n".join(f'"{title}" {number_in(cell)} "{cell.split()[0]}" "{case}"'
                        for title, cell in zip(TITLES.values(), rows[case][0][1:])) for case in PLOTTED]
    data = "\n\n\n".join(blocks)
    script = f"$data << END\n{data}\nEND\n" + (ROOT / "tests/bench/peers.gp").read_text()
    page.PAGE.with_suffix(".svg").write_bytes(subprocess.check_output("gnuplot", input=script.encode()))


TABLE = Table("peers", ["Figure", *TITLES.values()], {
    "request": (closed_loop, REQUEST),
    "burst": (closed_loop, {"devices": 100, "depth": 32}),
    "large": (closed_loop, {"devices": 100, "depth": 1}, 2000, 128),
    "fleet": (fleet,),
    "memory": (memory,),
    "lone": (lone,),
    "tls": (tls,),
}, after_write=plot)

if __name__ == "__main__":
    main(TABLE, runs=5)

"""Measures the gateway's CPU time per report with 100 devices and 32 reports in flight each: a
native report, the same in a build without metrics, and a JT/T 808 location that is not stored.

    /usr/bin/python3 tests/bench/burst.py

It runs build/moongate, or $MOONGATE, on one core. $MOONGATE_UNCOUNTED names the other build, which
is made with -DCMAKE_C_FLAGS=-DMETRICS_ON=0.
"""
import contextlib
import itertools
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness.binary import ROOT
from harness.device import request
from harness.gateway import Gateway
from test_jt808 import LOCATION, Terminal

DEVICES, DEPTH, ROUNDS, SECONDS = 100, 32, 25, 0.2
BATCHES = 32  # for each device. As from real ones, no frame repeats while Lua may still hold it
GATEWAY_CORE, OWN_CORE = sorted(os.sched_getaffinity(0))[:2]

REPORT = """
p.on[0x0110] = function(_, report)
  local sum, samples = report.hum + report.bat, report.samples
  for i = 1, #samples do sum = sum + samples[i] end
  return { ok = true, sum = sum }
end
"""


class Load:
    """`batches` pairs each socket with its reports; `marker` stands `per_reply` times in a reply."""

    def __init__(self, gateway, batches, marker, per_reply):
        self.gateway, self.batches, self.marker, self.per_reply = gateway, batches, marker, per_reply
        self.costs = []

    def cpu_ns(self):
        tasks = (self.gateway.proc / "task").iterdir()
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks)

    def run(self):
        before, reports, stop = self.cpu_ns(), 0, time.monotonic() + SECONDS
        while time.monotonic() < stop:
            for link, batch in self.batches:
                link.sendall(next(batch))
            for link, _ in self.batches:
                replies = b""
                while replies.count(self.marker) < DEPTH * self.per_reply:
                    replies += link.recv(1 << 16)
            reports += DEVICES * DEPTH
        self.costs.append((self.cpu_ns() - before) / reports)


def batches(make_frame):
    return itertools.cycle([b"".join(make_frame(batch * DEPTH + n) for n in range(DEPTH))
                            for batch in range(BATCHES)])


def start(stack, binary=None, **parts):
    gateway = Gateway(Path(stack.enter_context(tempfile.TemporaryDirectory())))
    other = ["sh", "-c", f'shift; exec {binary} "$@"', "sh"] if binary else []
    gateway.start(prefix=["taskset", "-c", str(GATEWAY_CORE), *other], **parts)
    stack.callback(gateway.stop)
    return gateway


def native(stack, binary=None):
    gateway = start(stack, binary, script=REPORT)
    return Load(gateway, [(gateway.connect().socket, batches(lambda n: request(
        0x0110, n, {"id": f"dev-{device:05}", "ts": 1700000000 + n, "temp": 15.05 + n % 20,
                    "hum": n % 100, "bat": 3000 + n, "samples": []})))
        for device in range(DEVICES)], b"\xa2ok\xc3", 1)


def jt808(stack):
    script = (ROOT / "scripts/jt808.lua").read_text()
    assert 'conn:publish("position", read_items' in script
    unstored = script.replace('conn:publish("position", read_items', "rawset(conn.state, 1, read_items")
    gateway = start(stack, files={"main.lua": unstored}, config="devices { allow_any = true }")
    terminals = [Terminal(gateway, f"0139{n:08}") for n in range(DEVICES)]
    assert all(terminal.authenticate(b"code") == 0 for terminal in terminals)
    fix_and_odometer = LOCATION[:34]
    return Load(gateway, [(it.link.socket, batches(lambda _: it.frame(0x0200, fix_and_odometer)))
                          for it in terminals], b"\x7e", 2)


def main():
    with contextlib.ExitStack() as stack:
        loads = {"native": native(stack), "JT/T 808": jt808(stack)}
        if uncounted := os.environ.get("MOONGATE_UNCOUNTED"):
            loads["native, no metrics"] = native(stack, uncounted)
        os.sched_setaffinity(0, {OWN_CORE})
        for _ in range(ROUNDS):
            for load in loads.values():
                load.run()
    for name, load in loads.items():
        ratio = statistics.median(a / b for a, b in zip(load.costs, loads["native"].costs))
        print(f"{name:20}{statistics.median(load.costs):6.0f} ns a report, {ratio:.3f}x native")


main()

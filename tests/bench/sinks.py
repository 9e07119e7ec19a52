"""Prints how many events a second each kind of sink moves from a full store to loopback.

    /usr/bin/python3 tests/bench/sinks.py
"""
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness.binary import wait_until
from harness.gateway import WORK, Gateway
from harness.receivers import Mosquitto, Nats, Webhook
from test_sinks import SCRIPT, blocks, log_in

REPORT = {"temp": 21.5, "humidity": 40, "battery": 3.61, "status": "ok"}


def fill(gateway, devices, count):
    gateway.start(SCRIPT, config=blocks().replace("max_backoff = 0.05,", "pull = true"))
    fleet = [log_in(gateway, f"sensor-{n}") for n in range(devices)]
    burst = max(100 // devices, 1)
    for _ in range(count // devices // burst):
        for device in fleet:
            device.send(WORK, [REPORT] * burst)
        for device in fleet:
            device.receive()
    gateway.stop()


def measure(kind, devices, count, folder):
    gateway = Gateway(folder / "gateway")
    fill(gateway, devices, count)
    with kind(folder) as receiver:
        if kind is Webhook:
            receiver.answer = lambda _: (200, [], b"")
        if kind is Mosquitto:
            receiver.leave()
        api = gateway.start(config=blocks(receiver.sink)).api()
        began = time.monotonic()
        wait_until(lambda: time.sleep(0.02) or api.metrics()['sink_delivered_total{sink="out"}'] >= count)
        elapsed = time.monotonic() - began
        gateway.stop()
    return count / elapsed


if __name__ == "__main__":
    for kind in (Nats, Mosquitto, Webhook):
        for devices, count in ((500, 100_000), (1, 100_000 if kind is Webhook else 10_000)):
            with tempfile.TemporaryDirectory() as folder:
                rate = measure(kind, devices, count, Path(folder))
            print(f"{kind.__name__:10} {devices:4} devices {rate:9,.0f} events a second", flush=True)

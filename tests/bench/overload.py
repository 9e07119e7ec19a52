"""Measures overload with default settings: recovery from ten times the load that a slow handler can
serve, and a well-behaved device's latency beside bad neighbours on its worker.

    /usr/bin/python3 tests/bench/overload.py [recovery] [neighbours]

It runs build/moongate, or $MOONGATE, and exits with 1 if a target is missed.
"""
import contextlib
import multiprocessing
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness.device import frame, request
from harness.gateway import ECHO, OTHER, WORK, running

SCRIPT = """
p.on[WORK] = function()
  local stop = os.clock() + 0.001
  while os.clock() < stop do end
end
p.on[OTHER] = function() gw.sleep(0.02) end
"""
DEVICES, TICK, BODY, MIB = 20, 0.01, bytes(1000), 2**20
HANDLERS = {"burns 1 ms": WORK, "waits 20 ms": OTHER}  # either serves about 1,000 a second
PER_TICK = 5  # from each device, which makes 10,000 a second
BUDGET, RECOVERY, P99 = 512 * MIB, 2, 0.02


def latency(device, type):
    """Seconds until a good answer, and infinite for an error."""
    began = time.monotonic()
    failed = device.ask(type).code
    return float("inf") if failed else time.monotonic() - began


def play(device, type, ticks):
    """Sends on time whether or not it is answered. Returns the number that were served."""
    def send(began=time.monotonic()):
        for tick in range(ticks):
            time.sleep(max(began + tick * TICK - time.monotonic(), 0))
            device.write(b"".join(request(type, tick * PER_TICK + n, BODY) for n in range(PER_TICK)))

    threading.Thread(target=send, daemon=True).start()
    answers = device.receive_many(ticks * PER_TICK)
    assert [answer.sequence for answer in answers] == list(range(len(answers)))
    return sum(not answer.code for answer in answers)


def recover(policy, seconds, name, type):
    with (running(SCRIPT, listener=f'overload = "{policy}"') as gateway,
          ThreadPoolExecutor(DEVICES) as pool):
        devices = [gateway.connect() for _ in range(DEVICES)]
        usual = statistics.median(latency(device, type) for device in devices)
        before, began = gateway.memory(), time.monotonic()
        served = sum(pool.map(lambda device: play(device, type, round(seconds / TICK)), devices))
        drained = time.monotonic()
        while latency(devices[0], type) > usual + 0.005:
            assert time.monotonic() < drained + 10, "it never recovered"
        normal, grown = time.monotonic(), gateway.peak_memory() - before
    took = normal - (drained if policy == "pause" else began + seconds)
    print(f"{policy}, a handler that {name}, {seconds} s of load: served {served / (drained - began):,.0f}"
          f" a second, drained {drained - began - seconds:.2f} s after the load, normal"
          f" {normal - drained:.3f} s later, memory +{grown / MIB:.0f} MiB")
    return took < RECOVERY and grown < BUDGET


def recovery():
    return all([recover(policy, seconds, name, type)
                for policy, seconds in (("pause", 1.5), ("busy", 4))
                for name, type in HANDLERS.items()])


def flood(device, type):
    data = frame(type, 1) * 5000
    while True:
        device.write(data)


def never_read(device):
    while True:
        device.write(request(ECHO, 1, bytes(10000)))


def trickle(devices):
    for byte in request(ECHO, 1, bytes(10000)):
        for device in devices:
            device.write(bytes([byte]))
        time.sleep(0.1)


@contextlib.contextmanager
def beside(function, *arguments):
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    process.start()
    try:
        yield
        assert process.is_alive(), f"{function.__name__} gave up"
    finally:
        process.kill()
        process.join()


def among_neighbours(name, type):
    with (running(SCRIPT, gateway="drain_timeout = 0") as gateway,
          beside(flood, gateway.connect(), type),
          beside(never_read, gateway.connect()),
          beside(trickle, [gateway.connect() for _ in range(1000)])):
        device, times, stop = gateway.connect(), [], time.monotonic() + 8
        while time.monotonic() < stop:
            times.append(latency(device, ECHO))
            time.sleep(0.003)
    p99 = statistics.quantiles(times, n=100)[-1]
    print(f"beside a flood whose handler {name}: median {statistics.median(times) * 1000:.2f} ms,"
          f" p99 {p99 * 1000:.1f} ms, of {len(times):,} requests")
    return p99 < P99


def neighbours():
    return all([among_neighbours(*it) for it in {"does nothing": ECHO, **HANDLERS}.items()])


parts = {"recovery": recovery, "neighbours": neighbours}
sys.exit(not all([parts[name]() for name in sys.argv[1:] or parts]))

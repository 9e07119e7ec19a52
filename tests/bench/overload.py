"""Measures overload with default settings: recovery from ten times the load that a slow handler can
serve, and a well-behaved device's latency beside bad neighbours on its worker. It fails if a
target is missed.
"""
import contextlib
import multiprocessing
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from kit.machine import MIB
from kit.page import figure
from kit.run import Table, main, require, scaled

from harness.device import frame, request
from harness.gateway import ECHO, OTHER, WORK, running

SCRIPT = """
p.on[WORK] = function()
  local stop = os.clock() + 0.001
  while os.clock() < stop do end
end
p.on[OTHER] = function() gw.sleep(0.02) end
"""
DEVICES, TICK, BODY = 20, 0.01, bytes(1000)
HANDLERS = {"burns": WORK, "waits": OTHER}  # either serves about 1,000 a second
PER_TICK = 5  # from each device, which makes 10,000 a second
LOAD_SECONDS = {"pause": 1.5, "busy": 4}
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


def recover(policy, type):
    seconds = scaled(LOAD_SECONDS[policy])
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
    require(took < RECOVERY and grown < BUDGET, f"recovery under {policy}")
    yield (f"{seconds} s", figure(served / (drained - began)), figure(drained - began - seconds, "s"),
           figure((normal - drained) * 1000, "ms"), f"+{grown / MIB:.0f} MiB")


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


def among_neighbours(type):
    with (running(SCRIPT, gateway="drain_timeout = 0") as gateway,
          beside(flood, gateway.connect(), type),
          beside(never_read, gateway.connect()),
          beside(trickle, [gateway.connect() for _ in range(1000)])):
        device, times, stop = gateway.connect(), [], time.monotonic() + scaled(8)
        while time.monotonic() < stop:
            times.append(latency(device, ECHO))
            time.sleep(0.003)
    p99 = statistics.quantiles(times, n=100)[-1]
    require(p99 < P99, "latency beside a flood")
    yield figure(statistics.median(times) * 1000, "ms"), figure(p99 * 1000, "ms")


main(Table("recovery", ["Load for", "Served a second", "Backlog gone after the load", "Latency normal after that",
                        "Memory"],
           {f"{policy}-{name}": (recover, policy, type) for policy in LOAD_SECONDS for name, type in HANDLERS.items()}),
     Table("neighbours", ["Median", "99th percentile"],
           {f"flood-{name}": (among_neighbours, type) for name, type in {"echoes": ECHO, **HANDLERS}.items()}),
     runs=1)

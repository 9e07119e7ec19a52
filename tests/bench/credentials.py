"""Importing a million devices, and a storm of their logins. TMPDIR chooses the disk."""
import contextlib
import hashlib
import random
import time
from concurrent.futures import ThreadPoolExecutor

from kit.before import BEFORE_RECORDS, binary_of, running_instead
from kit.load import Fleet, holding, online
from kit.machine import cpu_us, field, resident
from kit.page import figure
from kit.run import Table, interleave, main, require, scaled
from kit.servers import LISTED, ON_SERVER_CORE, SCRATCH, moongate, scratch_file

from harness.binary import wait_until
from harness.cluster import block, wait_for_whole
from harness.receivers import Nats

DEVICES, STORM, MIB, REPORT = 1_000_000, 10_000, 1 << 20, 0x0110
DIGEST = "sha256:" + hashlib.sha256(b"demo").hexdigest()
SOURCE = """
local gw = require "moongate"
local sensor = gw.protocol { login = 0x0100 }
sensor.on[0x0100] = function(conn, body)
  local known = gw.authenticate(body.id, body.secret) or gw.fail("unauthorized")
  conn:login(known.id, { tenant = known.tenant })
  return { ok = true }
end
sensor.on[0x0110] = function(conn, body)
  conn:publish("report", body)
  return { ok = true }
end
return sensor
"""


def rows(count, secret="demo"):
    """These are the ids and the secret that `moongate bench` uses."""
    numbers = random.Random(1).sample(range(1, count + 1), count)
    return "id,secret,tenant,site\n" + "".join(f"sensor-{n},{secret},acme,site-{n % 99}\n" for n in numbers)


def upload(gateway, file):
    """Returns the seconds that it took."""
    api, began = gateway.api(), time.monotonic()
    api.connection.timeout = 600
    counts = api.post("/v1/registry", raw=file.read_bytes()).value
    assert counts["imported"] == scaled(DEVICES)
    return time.monotonic() - began


def slowest_lockout(gateway, work):
    """Disables ten devices a second during the work. Returns its result and the longest call's time."""
    api, slowest, number = gateway.api(), 0, 0
    with ThreadPoolExecutor() as pool:
        job = pool.submit(work)
        while not job.done():
            began, number = time.monotonic(), number + 1
            api.call("PUT", f"/v1/registry/sensor-{1000 + number}", {"enabled": False}).value
            slowest = max(slowest, time.monotonic() - began)
            time.sleep(0.1)
        return job.result(), slowest


def peak(gateway):
    return int(field(f"/proc/{gateway.process.pid}/status", r"VmHWM:\s+(\d+)")) * 1024


def start(**parts):
    return moongate(SOURCE, admin="", **parts)


def import_million():
    file = scratch_file("million.csv", rows(scaled(DEVICES)))
    with start() as gateway:
        gateway.api().post("/v1/registry", raw=rows(100).encode()).value
        with Fleet(gateway, devices=100, interval=0.1, type=REPORT, duration=600) as fleet:
            wait_until(lambda: online(gateway) == 100)
            empty, began = resident(gateway), cpu_us(gateway)
            took, slowest = slowest_lockout(gateway, lambda: upload(gateway, file))
            cpu, latency = cpu_us(gateway) - began, fleet.stop()["latency_ms"]
        require(took < 30, "a million rows take under 30 s")
        yield "The import", f"{figure(took, 's')} ({figure(cpu / 1e6, 's')} of CPU, with the reports)"
        yield "A stored report meanwhile, 99th percentile", figure(latency["p99"], "ms")
        yield "Disabling a device meanwhile, at worst", figure(slowest * 1000, "ms")
        grown = (peak(gateway) - empty) / MIB
        require(grown < 32, "an import takes bounded memory")
        yield "Memory that it takes, at its peak", figure(grown, "MiB")
        yield "The same file again", figure(upload(gateway, file), "s")


def import_in_cluster():
    file = scratch_file("million.csv", rows(scaled(DEVICES)))
    with Nats(SCRATCH) as nats, start(config=block([nats], "a")) as one, \
            start(config=block([nats], "b"), prefix=()) as other:
        wait_for_whole(one.api(), other.api())
        began = time.monotonic()
        _, slowest = slowest_lockout(other, lambda: upload(one, file))
        other.api().call("PUT", "/v1/registry/last", {}).value  # This waits until the node has caught up.
        yield "The import, until both of two nodes have it", figure(time.monotonic() - began, "s")
        yield "Disabling a device on the other node meanwhile, at worst", figure(slowest, "s")


def storm():
    count, logins = scaled(DEVICES), scaled(STORM)

    def measure(gateway):
        before = cpu_us(gateway)
        with holding(gateway, logins, interval=0, connect_rate=10000):
            used = cpu_us(gateway) - before
        wait_until(lambda: online(gateway) == 0)
        return used / logins

    with contextlib.ExitStack() as stack:
        old = stack.enter_context(start(config=LISTED, files={"devices.csv": rows(count, DIGEST)},
                                        prefix=running_instead(binary_of(BEFORE_RECORDS))))
        new = stack.enter_context(start(prefix=ON_SERVER_CORE))
        upload(new, scratch_file("million.csv", rows(count)))
        now, before = interleave(measure, [new, old], runs=5)
    require(now <= before * 1.25, "a login costs at most 25% more")
    yield "CPU for a login in a storm", f"{figure(now, 'µs')} ({now / before:.2f}× with a list)"


main(Table("credentials", ["Figure", "Moongate"], {
    "import": (import_million,), "cluster": (import_in_cluster,), "storm": (storm,)}), runs=1)

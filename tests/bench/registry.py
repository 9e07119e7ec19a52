"""Records, history and search with a million devices and ten million events, and what keeping them
costs a stored report. TMPDIR chooses the disk."""
import json
import random
import statistics
import time

from kit.before import BEFORE_RECORDS, binary_of, running_instead
from kit.load import Fleet
from kit.machine import resident
from kit.page import figure
from kit.run import Table, main, require, scaled
from kit.servers import ON_SERVER_CORE, PUBLISH, SOURCES, moongate

from harness.binary import BINARY, wait_until

DEVICES, GROUP, PASSES, MIB = 1_000_000, 2500, 2, 1 << 20
VISIT = 0x0120

# Each visit leaves five events of each device: its login, three reports and its logout.
FILL = """
device.on[0x0120] = function(conn, group)
  for n = group.first, group.first + group.count - 1 do
    local meter = conn:attach(("86%013d"):format(n))
    if n == group.first + 1000 then
      conn:emit("report", group)
    end
    for i = 1, 3 do
      meter:emit(i == 1 and "position" or "report", { ts = 1800000000, temp = 21.5, bat = n })
    end
    meter:detach()
  end
  conn:publish("visited", group)
end
return device
"""
SOURCE = (SOURCES / "gateway.lua").read_text().replace("return device\n", FILL)


def id_of(number):
    return f"86{number:013}"


def timed(api, path, **query):
    began = time.perf_counter()
    response = api.send("GET", path, **query).connection.getresponse()
    body = response.read()
    took = (time.perf_counter() - began) * 1000
    assert response.status == 200, body
    return took, json.loads(body)


def fill(gateway, count):
    hub = gateway.connect()
    hub.call(0x0100, {"id": "hub"})
    for _ in range(PASSES):
        for first in range(0, count, GROUP):
            hub.call(VISIT, {"first": first, "count": GROUP})
    wait_until(lambda: timed(gateway.api(), "/v1/registry", search=id_of(count - 1))[1]["devices"])


def read(api, count):
    """Yields what was read, its limit in ms if it has one, and its median time."""
    some = [id_of(number) for number in random.Random(1).sample(range(count), 51)]
    for what, limit, calls, key, size in [
            ("A record", 5, [(f"/v1/registry/{id}", {}) for id in some], "latest", 2),
            ("A device's history of 10 events", 5,
             [(f"/v1/devices/{id}/events", {}) for id in some], "events", 5 * PASSES),
            ("The newest 100 events of a device, each in another batch", 5,
             [("/v1/devices/hub/events", {"topic": "report"})] * 21, "events",
             min(100, count // GROUP * PASSES)),
            ("A search that finds one device", 100,
             [("/v1/registry", {"search": id[-9:]}) for id in some[:9]], "devices", 1),
            ("A page of 100 silent devices", 100,
             [("/v1/registry", {"silent_for": 0, "after": id}) for id in some[:9]], "devices", 100),
            ("A filter that no device matches", None,
             [("/v1/registry", {"tenant": "none"})] * 3, "devices", 0)]:
        answers = [timed(api, path, **query) for path, query in calls]
        assert statistics.median(len(body[key]) for _, body in answers) == size, what
        yield what, limit, statistics.median(took for took, _ in answers)


def open_tabs(gateway, seconds):
    """Ten tabs poll as the console's overview does. Returns the gateway's share of a core."""
    tabs = [gateway.api() for _ in range(10)]
    cursors = [timed(api, "/v1/history")[1]["next"] for api in tabs]
    timed(tabs[0], "/v1/counts", cached="true")
    began, cpu = time.monotonic(), gateway.cpu_seconds()
    while time.monotonic() - began < seconds:
        for number, api in enumerate(tabs):
            for path in "status", "health", "nodes", "scripts", "sinks":
                timed(api, f"/v1/{path}")
            timed(api, "/v1/counts", cached="true")
            cursors[number] = timed(api, "/v1/history", after=cursors[number])[1]["next"]
            time.sleep(2 / len(tabs))
    return (gateway.cpu_seconds() - cpu) / (time.monotonic() - began)


def million():
    count = scaled(DEVICES)
    with moongate(SOURCE, admin="", gateway="handler_cpu = 5") as gateway:
        empty = resident(gateway)
        fill(gateway, count)
        gateway.kill()
        began = time.monotonic()
        gateway.start(prefix=ON_SERVER_CORE)
        start_up, api = time.monotonic() - began, gateway.api()
        require(start_up < 2, "start-up takes under 2 s")
        yield "Start-up after a crash", figure(start_up * 1000, "ms")
        list(read(api, count))
        grown = (resident(gateway) - empty) / MIB
        require(grown < 8, "offline devices take no memory")
        yield "Memory beyond an empty store's, after the reads below", figure(grown, "MiB")

        took, counts = timed(api, "/v1/counts")
        assert counts["devices"] == count + 1
        yield "Counting all devices", figure(took, "ms")
        share = open_tabs(gateway, scaled(50.0))
        require(share < 0.02, "ten open tabs take under 2% of a core")
        yield "The whole gateway, with ten open tabs of the console", f"{share:.1%} of a core"

        def reporting(meanwhile):
            with Fleet(gateway, devices=100, interval=0.1, type=PUBLISH, duration=600) as fleet:
                wait_until(lambda: api.get("/v1/status").value["devices"] == 100)
                return meanwhile(), fleet.stop()["latency_ms"]["p99"]

        _, alone = reporting(lambda: time.sleep(scaled(3.0)))
        rows, disturbed = reporting(lambda: list(read(api, count)))
    for what, limit, took in rows:
        require(limit is None or took < limit, f"{what}: under {limit} ms")
        yield what, figure(took, "ms")
    yield "A stored report meanwhile, 99th percentile", f"{figure(disturbed, 'ms')} ({figure(alone, 'ms')} alone)"


def report(what, seconds, **load):
    """Both builds run side by side, so that whatever else slows the machine slows both."""
    def start(binary):
        return moongate(prefix=running_instead(binary))

    times = {"type": PUBLISH, "warm_up": scaled(2.0), "duration": scaled(seconds)}
    with start(binary_of(BEFORE_RECORDS)) as old, start(BINARY) as new:
        with Fleet(new, **times, **load) as one, Fleet(old, **times, **load) as other:
            now, before = (fleet.result()["server"]["cpu_us_per_reply"] for fleet in (one, other))
    require(now <= before * 1.1, "a stored report costs at most 10% more")
    yield what, f"{figure(now, 'µs')} ({now / before:.2f}× without records)"


# Each load lasts until latest values and a segment of the history have been saved.
main(Table("registry", ["Figure", "Moongate"], {
    "million": (million,),
    "scattered": (lambda: report("CPU for a stored report: 8,000 devices, each once a second", 17.0,
                                 devices=8000, interval=1),),
    "flat-out": (lambda: report("The same for 1,000 devices that never pause", 8.0, devices=1000, depth=1),),
}), runs=1)

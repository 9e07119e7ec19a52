"""Measures the store: what `publish` costs, and whether reading and trimming slow down with size.

    /usr/bin/python3 tests/bench/store.py [rate] [size]

It runs build/moongate, or $MOONGATE, in a temporary folder: put TMPDIR on the disk to measure.
"""
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness.binary import moongate
from harness.gateway import WORK, Gateway
from harness.store import PULL

REPORT = """
p.on[LOGIN] = function(conn, body) conn:login(body.id) end
p.on[0x0110] = function(conn, body) %s return { ok = true } end
"""
BODY = '{"ts": 1800000000, "temp": 21.5, "hum": 40, "bat": 97}'

FILL = """
p.on[WORK] = function(conn, count)
  local reports = {}
  for i = 1, count do reports[i] = { ts = 1800000000, temp = 21.5, hum = 40, bat = i } end
  conn:publish_all("report", reports)
end
"""
ROUNDS, PAGE = 51, 100


def replies_a_second(statement):
    with tempfile.TemporaryDirectory() as folder:
        gateway = Gateway(Path(folder)).start(REPORT % statement)
        try:
            result = moongate("bench", "%s:%d" % gateway.address(), "--devices", 1000, "--depth", 1,
                              "--body", BODY, "--duration", 3, "--json")
        finally:
            gateway.stop()
    assert result.returncode == 0, result.stdout
    return json.loads(result.stdout)["replies"] / 3


def rate():
    runs = [(replies_a_second(""), replies_a_second('conn:publish("report", body)'))
            for _ in range(5)]
    plain, synced = map(statistics.median, zip(*runs))
    ratios = " ".join(f"{b / a:.2f}" for a, b in runs)
    print(f"reports a second: {plain:,.0f} plain, {synced:,.0f} with publish; each pair: {ratios}")


def timed(api, **query):
    began = time.perf_counter()
    response = api.send("GET", "/v1/events", **query).connection.getresponse()
    body = response.read()
    return time.perf_counter() - began, json.loads(body)


def measure_size(gateway, count):
    api, device = gateway.api(), gateway.connect()
    # The oldest events lie in batches of one page, so that each round trims exactly that many.
    for size in [PAGE] * 100 + [10000] * (count // 10000 - 1):
        device.call(WORK, size)
    time.sleep(1.1)  # from here on, only the sink's claim keeps them
    reads, trims = [], []
    for _ in range(ROUNDS):
        reads.append(timed(api, last=PAGE)[0])
        cursor = timed(api, sink="backend", limit=PAGE)[1]["next"]
        trims.append(timed(api, sink="backend", after=cursor, limit=1)[0])
    assert api.metrics()["store_trimmed_events_total"] == ROUNDS * PAGE
    print(f"{count:>10,} events: newest page {statistics.median(reads) * 1000:.2f} ms, "
          f"confirm, trim and sync a page {statistics.median(trims) * 1000:.2f} ms")


def size():
    for count in (10_000, 10_000_000) * 2:
        with tempfile.TemporaryDirectory() as folder:
            gateway = Gateway(Path(folder)).start(FILL, admin="",
                                                  config="store { retention = 1 }" + PULL)
            try:
                measure_size(gateway, count)
            finally:
                gateway.stop()


for name in sys.argv[1:] or ("rate", "size"):
    {"rate": rate, "size": size}[name]()

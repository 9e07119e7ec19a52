"""Whether reading and trimming the store slow down with its size. TMPDIR chooses the disk."""
import json
import statistics
import time

from kit.page import figure
from kit.run import Table, main

from harness.gateway import WORK, running
from harness.store import PULL

FILL = """
p.on[WORK] = function(conn, count)
  local reports = {}
  for i = 1, count do reports[i] = { ts = 1800000000, temp = 21.5, hum = 40, bat = i } end
  conn:publish_all("report", reports)
end
"""
ROUNDS, PAGE = 51, 100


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
    return [figure(statistics.median(times) * 1000, "ms") for times in (reads, trims)]


def size(count):
    with running(FILL, admin="", config="store { retention = 1 }" + PULL) as gateway:
        yield measure_size(gateway, count)


main(Table("store", ["Reading the newest 100", "Confirming, trimming and syncing 100"],
           {"10-thousand": (size, 10_000), "10-million": (size, 10_000_000)}), runs=1)

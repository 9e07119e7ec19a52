"""Holds 100,000 logged-in devices, each reporting every 10 s, through a reload and a drain. It fails
on any error, and unless the stores hold every report that was not refused.

It takes as many gateways, each with a `moongate bench`, as the limit on descriptors demands.
"""
import contextlib
import json
import math
import time
from concurrent.futures import ThreadPoolExecutor

from kit import DESCRIPTOR_LIMIT
from kit.load import Fleet, online, play
from kit.machine import MIB, cpu_us, resident
from kit.page import figure
from kit.run import Table, main, require, scaled
from kit.servers import LISTED, device_list, event_pages, moongate, reload, shipped

from harness.binary import wait_until

DEVICES, INTERVAL, HOLD, SPARE_DESCRIPTORS, BYTES_A_DEVICE = 100_000, 10, 20, 1000, 700
REPORTS = {"body": json.dumps({"temp": 21.5, "hum": 40, "bat": 97}), "expect": '{"ok": true}', "prefix": ()}


def timed(action, gateways):
    """Seconds until it is done on all of them."""
    began = time.monotonic()
    with ThreadPoolExecutor(len(gateways)) as pool:
        list(pool.map(action, gateways))
    return time.monotonic() - began


def drain(gateway):
    gateway.process.terminate()
    assert gateway.wait() == 0


def stored_reports(gateway):
    return sum(page.count(b'"topic":"report"') for page in event_pages(gateway.start().api()))


def total(measure, gateways):
    return sum(map(measure, gateways))


def hold():
    devices = scaled(DEVICES)
    processes = math.ceil(DEVICES / (DESCRIPTOR_LIMIT - SPARE_DESCRIPTORS))
    shares = [range(n * devices // processes + 1, (n + 1) * devices // processes + 1) for n in range(processes)]
    with contextlib.ExitStack() as stack:
        gateways = [stack.enter_context(moongate(shipped("sensor"), config=LISTED, admin="", prefix=(),
                                                 files=device_list(len(it), it.start))) for it in shares]
        cold = total(resident, gateways)
        warm_up = sum(play(gateway, devices=100, first=share.start, depth=1, duration=1.5, **REPORTS)["reports"]
                      for gateway, share in zip(gateways, shares))
        warm = total(resident, gateways)

        began = time.monotonic()
        fleets = [stack.enter_context(Fleet(
            gateway, devices=len(share), first=share.start, interval=scaled(INTERVAL), duration=600,
            connect_rate=10000 // processes, reconnect=True, pid=[], **REPORTS))
            for gateway, share in zip(gateways, shares)]
        wait_until(lambda: total(online, gateways) == devices, "every login", pause=0.25)
        joined, cpu = time.monotonic(), total(cpu_us, gateways)
        time.sleep(scaled(float(HOLD)))
        cores = (total(cpu_us, gateways) - cpu) / 1e6 / (time.monotonic() - joined)
        full = total(resident, gateways)

        reloaded = timed(reload, gateways)
        time.sleep(scaled(INTERVAL))
        stayed, after_reload = total(online, gateways), total(resident, gateways)
        drained = timed(drain, gateways)
        results = [fleet.stop() for fleet in fleets]
        stored = total(stored_reports, gateways) - warm_up

    sent, answered = (sum(result[key] for result in results) for key in ("reports", "replies"))
    links = {key: sum(result["links"][key] for result in results) for key in results[0]["links"]}
    require(stayed == devices and not links["rejoins"], "every device stays through the reload")
    require(answered == stored == sent - links["refused"], f"no report is lost: {links}")
    require(links["goaways"] == devices, "every device gets a goaway")
    require((full - warm) / devices <= BYTES_A_DEVICE, f"{BYTES_A_DEVICE} bytes a device")
    yield "Devices, and gateway processes", f"{devices:,} in {processes}"
    yield "All logged in, at 10,000 a second", figure(joined - began, "s")
    yield "CPU of all gateways, in cores", figure(cores)
    yield "Resident memory of all", figure(full / MIB, "MiB")
    yield "The same after the reload", figure(after_reload / MIB, "MiB")
    yield "Growth for each device, from warm caches", figure((full - warm) / devices, "bytes")
    yield "The same from a cold start", figure((full - cold) / devices, "bytes")
    for name in "p50", "p99", "max":
        yield f"Latency in the worst process, {name}", figure(max(it["latency_ms"][name] for it in results), "ms")
    yield "Reload of all at once", figure(reloaded, "s")
    yield "Drain of all at once", figure(drained, "s")
    yield "Reports sent", f"{sent:,}"
    yield "Refused as `busy`, since they crossed the goaway", f"{links['refused']:,}"
    yield "Acknowledged, and found in the stores afterwards", f"{answered:,} and {stored:,}"


main(Table("scale", ["Figure", "Measured"], {"hold": (hold,)}), runs=1)

"""Damaged batches: how they are reported and skipped, and that trimming passes them."""
import pytest

from harness.binary import moongate, wait_until
from harness.clock import DAY, Clock
from harness.gateway import WORK
from harness.receivers import Webhook
from harness.store import PULL, REPORTER, data_of, log_in, open_store, store_file

DAMAGED = "stored events are damaged"
PAGE = 4096


def start(gateway, **parts):
    return gateway.start(REPORTER, admin="", **parts).api()


def ctl(gateway, *arguments):
    url = gateway.log.wait("admin listening")["address"]
    return moongate("ctl", "-c", gateway.config_path, "--url", url, *arguments)


def edit(gateway, statement):
    with open_store(gateway) as store:
        store.execute(statement)


@pytest.mark.parametrize("damage", ["UPDATE batches SET records = zeroblob(14) WHERE last = 3",
                                    "DELETE FROM batches WHERE last = 3"])
def test_readers_stop_at_a_gap_until_it_is_skipped(gateway, damage):
    api, device = start(gateway, config=PULL), log_in(gateway)
    for number in range(3):
        device.call(WORK, number)
    events = api.events()
    edit(gateway, damage)
    for sink in ({}, {"sink": "backend"}):
        page = api.get("/v1/events", **sink).value
        assert (page["events"], page["more"]) == (events[:2], True)
        assert api.get("/v1/events", after=page["next"], **sink).failure == (503, "damaged")
    assert api.get("/v1/devices/d/events", **{"from": events[2]["id"]}).failure == (503, "damaged")
    assert api.events(after=events[2]["id"]) == events[3:]

    lost = events[2]["id"]
    gap = {"id": lost, "last": lost, "events": 1, "skipped": False}
    gateway.log.wait(DAMAGED, gap=lost, events=1)
    assert api.get("/v1/gaps").value == {"gaps": [gap]}
    assert lost in ctl(gateway, "gaps").stdout
    wait_until(lambda: api.metrics()["store_damaged_events"] == 1)
    for wrong in (events[1]["id"], lost[:33], "x"):
        assert api.post(f"/v1/gaps/{wrong}/skip").failure == (404, "not_found")
    assert ctl(gateway, "skip-gap", lost).stdout == "skipped\n"
    wait_until(lambda: api.metrics()["store_damaged_events"] == 0)
    gateway.kill()

    api = gateway.start().api()
    assert api.get("/v1/gaps").value == {"gaps": [{**gap, "skipped": True}]}
    assert api.events()[:-1] == events[:2] + events[3:]
    assert api.events(sink="backend")[:-1] == events[3:]
    assert api.get("/v1/devices/d/events").value["events"] == api.events()[::-1]
    assert not gateway.log.find(DAMAGED)


def test_a_start_finds_gaps_and_a_sink_goes_on_once_they_are_skipped(gateway):
    start(gateway)
    device = gateway.connect()
    for number in range(5):
        device.call(WORK, number)
    gateway.stop()
    edit(gateway, "UPDATE batches SET crc = crc + 1 WHERE last IN (2, 5)")
    start(gateway)
    gaps = gateway.api().get("/v1/gaps").value["gaps"]
    assert [it["events"] for it in gaps] == [1, 1] and gateway.log.wait(DAMAGED)

    with Webhook() as receiver:
        api = gateway.restart(config=f'sink "out" {{ {receiver.sink} }}').api()
        for gap, delivered in zip(gaps, ([0], [0, 2, 3])):
            wait_until(lambda: data_of(receiver.events()) == delivered)
            assert api.post(f"/v1/gaps/{gap['id']}/skip").value["skipped"]
        wait_until(lambda: api.metrics()['sink_lag_events{sink="out"}'] == 0)


def write_page(gateway, offset, content):
    with open(store_file(gateway), "r+b") as file:
        file.seek(offset)
        file.write(content)
    edit(gateway, "REPLACE INTO sinks VALUES ('empties the cache of the gateway', random())")


def fill_and_wipe(gateway, size, wiped=50):
    """Stores 100 events, and wipes a page of one. Returns them, and a function that undoes it."""
    device = gateway.connect()
    for number in range(100):
        device.call(WORK, f"<{number}>" * (size // 4))
    events, mark = gateway.api().events(), b"<%d>" % wiped * 2
    edit(gateway, "PRAGMA wal_checkpoint(TRUNCATE)")
    content = store_file(gateway).read_bytes()
    offset = (content.rindex(mark) // PAGE - size // PAGE // 2) * PAGE
    write_page(gateway, offset, bytes(PAGE))
    return events, lambda: write_page(gateway, offset, content[offset:offset + PAGE])


# A small batch lies in a page of the tree, and most of a large one in a chain of overflow pages.
@pytest.mark.parametrize("size", [300, 20_000])
def test_a_wiped_page_can_be_skipped_and_trimming_goes_on(gateway, size):
    clock = Clock(gateway)
    api, device = start(gateway, config=PULL), gateway.connect()
    events, _ = fill_and_wipe(gateway, size)
    page = api.get("/v1/events", sink="backend", after=events[20]["id"]).value
    assert api.get("/v1/events", sink="backend", after=page["next"]).failure == (503, "damaged")
    gap, = api.get("/v1/gaps").value["gaps"]
    assert gap["id"] <= events[50]["id"] <= gap["last"] and gap["events"] <= 1 + PAGE // size
    api.post(f"/v1/gaps/{gap['id']}/skip")
    assert api.events() == [it for it in events if not gap["id"] <= it["id"] <= gap["last"]]
    assert api.events(sink="backend", since=events[70]["time"])[-30:] == events[70:]

    api.get("/v1/events", sink="backend", after=api.wait_for_events(1, topic="$audit")[0]["id"])
    for _ in range(2):
        clock.wait(8 * DAY)
        wait_until(lambda: api.get("/v1/events").body.get("events") == [])
        wait_until(lambda: not device.ask(WORK, "later").code)
        event, = api.events(sink="backend")
        api.get("/v1/events", sink="backend", after=event["id"])
    assert api.get("/v1/gaps").value == {"gaps": []}


@pytest.mark.parametrize("size", [300, 20_000])
def test_a_gap_that_nobody_skips_goes_with_retention(gateway, size):
    clock = Clock(gateway)
    api = start(gateway)
    fill_and_wipe(gateway, size)
    clock.wait(8 * DAY)
    wait_until(lambda: api.get("/v1/events").body.get("events") == [])


def test_events_that_are_unreadable_for_a_while_are_not_trimmed(gateway):
    api = start(gateway)
    events, undo = fill_and_wipe(gateway, 300, wiped=1)
    wait_until(lambda: api.metrics()["store_damaged_events"])  # Trimming has found them.
    wait_until(lambda: not gateway.connect().ask(WORK, "meanwhile").code)
    undo()
    wait_until(lambda: api.get("/v1/gaps").value == {"gaps": []})
    assert api.events()[:100] == events

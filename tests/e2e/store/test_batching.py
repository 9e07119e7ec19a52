"""Accepts, polls and commits are batched for a dense fleet, and nobody sees less for that."""
from collections import Counter

from cli.bench_setup import bench, start
from harness import records

DEVICES, REPORTS = 400, 4


def test_every_login_and_report_is_stored_once_and_in_order(gateway):
    address = start(gateway, 'conn:publish("report", body)', admin="", reactors=2, workers=2)
    figures = bench(address, f"--devices {DEVICES} --first 100 --interval 0.15 --duration 0.6")
    assert [figures[key] for key in ("stayed", "replies")] == [DEVICES, DEVICES * REPORTS]
    topics = {}
    for event in gateway.api().wait_for_events(DEVICES * (REPORTS + 2)):
        topics[event["device"]] = (*topics.get(event["device"], ()), event["topic"])
    assert Counter(topics.values()) == {("online", *["report"] * REPORTS, "offline"): DEVICES}


def test_a_read_sees_every_login_that_was_answered_before_it(gateway):
    api = records.start(gateway, config=records.ANYONE)
    views = [lambda id: api.get("/v1/events", last=1).value["events"][0]["device"] == id,
             lambda id: api.get(f"/v1/devices/{id}/events").value["events"],
             lambda id: id in records.ids(api)]
    for number, shows in enumerate(views * 3):
        devices = [records.log_in(gateway, f"d{number}-{n}") for n in range(10)]
        assert shows(f"d{number}-{len(devices) - 1}")

"""A fleet that is dense enough for its accepts, polls and commits to be batched."""
from collections import Counter

from cli.bench_setup import bench, start

DEVICES, REPORTS = 400, 4


def test_every_login_and_report_is_stored_once_and_in_order(gateway):
    address = start(gateway, 'conn:publish("report", body)', admin="", reactors=2, workers=2)
    figures = bench(address, f"--devices {DEVICES} --first 100 --interval 0.15 --duration 0.6")
    assert [figures[key] for key in ("stayed", "replies")] == [DEVICES, DEVICES * REPORTS]
    topics = {}
    for event in gateway.api().wait_for_events(DEVICES * (REPORTS + 2)):
        topics[event["device"]] = (*topics.get(event["device"], ()), event["topic"])
    assert Counter(topics.values()) == {("online", *["report"] * REPORTS, "offline"): DEVICES}

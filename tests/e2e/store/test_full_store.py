"""What a full store trims, and whom it refuses first."""
import itertools
import random

import pytest

from harness.binary import wait_until
from harness.device import frame
from harness.gateway import OTHER, WORK
from harness.receivers import Webhook
from harness.store import PULL, REPORTER, SMALL, log_in
from harness.tenants import caller, tokens

PADDING = "x" * 8000
DROPPING = 'store { max_size = 2 ^ 20, when_full = "drop_oldest" }\n'
EMITTER = 'p.on[OTHER] = function(conn, body) conn:emit("report", body) end'


def start(gateway, config=SMALL):
    return gateway.start(REPORTER + EMITTER, admin="", config=config).api()


def fill(device, numbers=None):
    """Reports until the store refuses. Returns the acknowledged numbers, and the refusal's text."""
    acknowledged = []
    for number in itertools.islice(numbers or itertools.count(), 200):
        response = device.ask(WORK, [number, PADDING])
        if response.code:
            assert response.code == "busy"
            return acknowledged, response.body["message"]
        acknowledged.append(number)
    raise AssertionError("the store never refused")


def numbers_in(api):
    """The filter keeps this from counting as a read."""
    return [event["data"][0] for event in api.events(topic="report")]


def page_through(api, pages, **query):
    """Returns the last page's `next`."""
    for _ in range(pages):
        query["after"] = api.get("/v1/events", **{"limit": 20, **query}).value["next"]
    return query["after"]


def test_a_reader_makes_room_for_what_it_has_paged_past_and_no_more(gateway):
    api, device, numbers = start(gateway), gateway.connect(), itertools.count()
    first, _ = fill(device, numbers)
    page_through(api, 1)
    assert fill(device, numbers)[0] == []  # that page may never have arrived
    page_through(api, 3)
    second, _ = fill(device, numbers)
    kept = numbers_in(api)
    assert len(second) > 35 and kept == (first + second)[kept[0]:] and 35 < kept[0] <= 40
    assert api.metrics()["store_dropped_events_total"] == 0


def test_what_a_lesser_role_has_read_makes_no_room(gateway):
    device = gateway.start(REPORTER, admin=tokens(), config=SMALL).connect()
    first, _ = fill(device)
    for name in "read", "command":
        page_through(caller(gateway, name), 4)
    assert fill(device)[0] == [] and numbers_in(gateway.api()) == first


def test_a_backend_that_keeps_up_never_sees_a_full_store(gateway):
    api, device, read, cursor = start(gateway), log_in(gateway), [], {}
    for number in range(300):
        device.call(WORK, [number, PADDING])
        if number % 10 == 9:
            page = api.get("/v1/events", **cursor).value
            read += [it["data"][0] for it in page["events"] if it["topic"] == "report"]
            cursor = {"after": page["next"]}
    assert read == list(range(300))


def test_a_look_that_leaves_events_out_makes_no_room(gateway):
    api, device = start(gateway), gateway.connect()
    acknowledged, _ = fill(device)
    middle = api.events(topic="report")[30]["id"]
    for query in ({"topic": "report"}, {"device": "d"}, {"since": 1}, {"after": middle}):
        page_through(api, 7, **query)
    for last in (10, 10000):
        page_through(api, 2, after=api.get("/v1/events", last=last).value["next"])
    assert fill(device)[0] == [] and numbers_in(api) == acknowledged

    page_through(api, 3)  # which closes the gap before the read that began in the middle
    later, _ = fill(device, itertools.count(len(acknowledged)))
    kept = numbers_in(api)
    assert kept == (acknowledged + later)[kept[0]:]
    assert 3 * 20 < kept[0] <= len(acknowledged)  # It trimmed past these three pages, but nothing unread.


def test_a_plain_reader_makes_no_room_in_a_store_with_a_sink(gateway):
    api, device = start(gateway, SMALL + PULL), gateway.connect()
    fill(device)
    page_through(api, 7)
    assert fill(device)[0] == []


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_what_was_read_holds_across_a_restart(gateway, end):
    api, numbers = start(gateway), itertools.count()
    fill(gateway.connect(), numbers)
    cursor = page_through(api, 2)
    getattr(gateway, end)()

    api, device = gateway.start().api(), gateway.connect()
    fill(device, numbers)
    assert 15 < numbers_in(api)[0] <= 20
    page_through(api, 1, after=cursor)
    fill(device, numbers)
    assert 35 < numbers_in(api)[0] <= 40


def test_random_reads_never_cost_an_event_that_no_page_had(gateway):
    chance, numbers = random.Random(13), itertools.count()
    api, device, stored, seen = start(gateway), gateway.connect(), [], set()
    for _ in range(15):
        stored += fill(device, numbers)[0]
        events = api.events(topic="report")
        assert set(stored) - {it["data"][0] for it in events} <= seen
        query = chance.choice([{}, *[{"after": chance.choice(events)["id"]}] * 2])
        for _ in range(chance.randint(1, 3)):
            page = api.get("/v1/events", limit=chance.randint(1, 30), **query).value
            seen.update(it["data"][0] for it in page["events"])
            query = {"after": page["next"]}
    assert numbers_in(api)[0] > 20


def test_drop_oldest_never_refuses_and_counts_the_unread_events_that_it_drops(gateway):
    api, device = start(gateway, DROPPING), log_in(gateway)
    for number in range(50):
        device.call(WORK, [number, PADDING])
    page_through(api, 2)
    device.write(b"".join(frame(OTHER, [number, PADDING]) for number in range(50, 299)))
    device.call(WORK, [299, PADDING])
    kept = numbers_in(api)
    # How many remain depends on how the events were batched.
    assert len(kept) > 50 and kept == list(range(kept[0], 300))
    read = 19  # the first page also had the login
    assert api.metrics()["store_dropped_events_total"] == kept[0] - read
    assert gateway.log.wait("the store dropped unread events")["level"] == "warn"


def test_sinks_go_on_after_what_drop_oldest_took(gateway):
    with Webhook() as hook:
        hook.stop()
        api = start(gateway, DROPPING + PULL + f'sink "hook" {{ {hook.sink}, max_backoff = 0.05 }}')
        device = gateway.connect()
        for number in range(120):  # more than the sink reads ahead
            device.call(WORK, [number, "x" * 100_000])
        kept = numbers_in(api)
        assert api.get("/v1/events", sink="backend").value["lag"] == len(kept)
        hook.start()
        wait_until(lambda: api.metrics()['sink_lag_events{sink="hook"}'] == 0)
        assert [it["data"][0] for it in hook.events()][-len(kept):] == kept
    assert [it["data"][0] for it in gateway.restart().api().events(sink="backend")] == kept


def test_the_device_that_holds_the_most_is_refused_first_also_after_a_restart(gateway):
    api = start(gateway)
    heavy, light = log_in(gateway, "heavy"), log_in(gateway, "light")
    for _ in range(5):
        light.call(WORK, [0, PADDING])
    assert "device_share" in fill(heavy)[1]
    assert heavy.ask(OTHER, [0]).code == "busy"
    gateway.log.wait("the store is nearly full")
    assert not gateway.log.find("the store is full")
    gateway.kill()

    api, heavy = gateway.start().api(), log_in(gateway, "heavy")
    assert fill(heavy)[0] == []
    assert "device_share" in fill(log_in(gateway, "light"))[1]
    assert 11 <= len(api.events(device="light", topic="report")) <= 14  # a tenth of the store
    assert log_in(gateway, "new").call(WORK, [0, PADDING]) is True
    page_through(api, 4)
    assert heavy.call(WORK, [0, PADDING]) is True


def test_devices_within_their_share_fill_the_whole_store(gateway):
    start(gateway)
    for device in itertools.cycle([log_in(gateway, f"d{n}") for n in range(16)]):
        if (response := device.ask(WORK, "x" * 2000)).code:
            break
    assert response.body["message"].endswith("the store is full")


def test_a_reload_changes_the_share(gateway):
    start(gateway)
    device = log_in(gateway)
    fill(device)
    gateway.reload(config="store { max_size = 2 ^ 20, device_share = 1 }")
    acknowledged, refusal = fill(device)
    assert len(acknowledged) > 15 and refusal.endswith("the store is full")
    assert "from 0.01 to 1" in gateway.try_reload(config="store { device_share = 10 }")["error"]


def test_a_read_without_a_cursor_is_never_overtaken(gateway):
    api = gateway.start(REPORTER, admin="", config=DROPPING).api()
    device = gateway.connect()
    for _ in range(60):
        for _ in range(4):
            device.send(WORK, "x" * 50_000)
        assert api.get("/v1/events", limit=1).status == 200
        device.receive_many(4)

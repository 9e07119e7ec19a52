"""What `max_size` and `retention` delete, and what they refuse."""
import itertools
import time

from harness.binary import wait_until
from harness.gateway import OTHER, WORK
from harness.store import PULL, SMALL, data_of, log_in, store_file
from store.store_setup import PADDING, numbers_of, start


def fill(device, numbers):
    """Reports until the store refuses, and returns the numbers that were acknowledged."""
    acknowledged = []
    for number in itertools.islice(numbers, 1000):
        response = device.ask(WORK, [number, PADDING])
        if response.code:
            assert response.code == "busy"
            return acknowledged
        acknowledged.append(number)
    raise AssertionError("the store never refused")


def is_at_max_size(api):
    """An eighth of the store is the reserve, and trimming frees a little more than it must."""
    return 3 / 4 < api.metrics()["store_used_bytes"] / 2 ** 20 <= 1


def test_a_full_store_withholds_the_acknowledgement_and_recovers(gateway):
    start(gateway, 'p.on[OTHER] = function(conn, body) conn:emit("report", body) end',
          config="store { max_size = 2 ^ 20, device_share = 1 }" + PULL)
    numbers, device = itertools.count(), log_in(gateway)
    acknowledged = fill(device, numbers)
    assert is_at_max_size(gateway.api())
    assert device.ask(OTHER, [0, PADDING]).code == "busy"
    full = gateway.log.wait("the store is full", limit="max_size")
    assert gateway.log.wait("the store is nearly full")["held"] < 0.9 * full["held"]
    log_in(gateway, "late").close()
    gateway.api().wait_for_events(2, device="late")
    gateway.kill()

    api, device = gateway.start().api(), log_in(gateway)
    assert fill(device, numbers) == []
    first = api.get("/v1/events", limit=1).value["next"]
    for _ in range(3):
        events = api.events(sink="backend")
        assert numbers_of(events) == acknowledged
        api.get("/v1/events", sink="backend", after=events[-1]["id"])
        acknowledged = fill(device, numbers)
        assert is_at_max_size(api) and acknowledged
    gateway.log.wait("the store has room again")
    assert api.get("/v1/events", after=first).failure == (410, "trimmed")
    gateway.stop()
    assert store_file(gateway).stat().st_size <= 2 ** 20


def test_a_sink_that_keeps_up_never_sees_a_full_store(gateway):
    api, device = start(gateway, config=SMALL + PULL), gateway.connect()
    for number in range(600):
        device.call(WORK, [number, PADDING])
        if number % 50 == 0:
            api.get("/v1/events", sink="backend",
                    after=api.get("/v1/events", last=0).value["next"])
    kept = numbers_of(api.events())
    assert len(kept) >= 599 - 550  # The sink has not confirmed these.
    assert is_at_max_size(api) and kept == list(range(600 - len(kept), 600))
    assert not gateway.log.find("the store is")


def test_a_lowered_max_size_trims_confirmed_events_by_itself(gateway):
    api, device = start(gateway, config=PULL), gateway.connect()
    for number in range(20):
        device.call(WORK, [number, "x" * 300_000])
    api.get("/v1/events", sink="backend", after=api.get("/v1/events", last=0).value["next"])
    gateway.reload(config=SMALL + PULL)
    wait_until(lambda: api.metrics()["store_used_bytes"] < 2 ** 20)
    assert numbers_of(api.events()) == [18, 19]


def test_with_no_sink_and_no_reader_only_retention_makes_room(gateway):
    api, device = start(gateway, config=SMALL), gateway.connect()
    acknowledged = fill(device, itertools.count())
    gateway.log.wait("the store is full")
    assert numbers_of(api.events()) == acknowledged
    gateway.reload(config="store { max_size = 2 ^ 20, retention = 1 }")
    gateway.log.wait("the store has room again")
    assert device.call(WORK, [0, PADDING]) is True


def test_logins_cannot_outgrow_a_full_store(gateway):
    api = start(gateway, """
        p.on[OTHER] = function(conn)
          for i = 1, 100 do conn:attach(("x"):rep(200) .. i):detach() end
        end""", config=SMALL)
    device = gateway.connect()
    fill(device, itertools.count())
    for _ in range(20):
        device.call(OTHER)
    gateway.log.wait("the store's room for sessions is used up")
    wait_until(lambda: api.metrics()["store_queue_bytes"] == 0)
    assert len(api.events(topic="online")) == len(api.events(topic="offline")) > 10
    gateway.stop()
    assert store_file(gateway).stat().st_size <= 2 ** 20


def test_an_event_outlives_retention_while_a_sink_owes_it(gateway):
    api = start(gateway, config="store { retention = 1 }" + PULL + 'sink "slow" { pull = true }')
    device = gateway.connect()
    for number in range(3):
        device.call(WORK, number)
    events = api.events()
    wait_until(lambda: time.time() > events[-1]["time"] + 1)
    api.get("/v1/events", sink="backend", after=events[2]["id"])
    assert api.events() == events
    api.get("/v1/events", sink="slow", after=events[0]["id"])
    assert api.events() == events[1:]

    api = gateway.restart(config="store { retention = 1 }" + PULL).api()
    wait_until(lambda: api.events() == [])
    gateway.restart().connect().call(WORK, 3)
    assert data_of(gateway.api().events(after=events[2]["id"])) == [3]


def test_sinks_keep_their_own_cursors_when_their_blocks_change_places(gateway):
    slow = 'sink "slow" { pull = true }\n'
    api = start(gateway, config=PULL + slow)
    gateway.connect().call(WORK, 1)
    event, = api.events()
    api.get("/v1/events", sink="backend", after=event["id"])
    for change in (gateway.reload, gateway.restart):
        change(config=slow + PULL)
        api = gateway.api()
        assert (api.events(sink="backend"), api.events(sink="slow")) == ([], [event])

"""Ids and cursors after the store's file was put back by hand, or its volume was rolled back."""
import shutil

import pytest

from harness.binary import wait_until
from harness.clock import DAY, HOUR, YEAR, Clock
from harness.gateway import WORK
from harness.store import PULL, REPORTER, data_of, log_in, open_store, queue, roll_back, snapshot


def start(gateway):
    return gateway.start(REPORTER, admin="", config=PULL).api()


def publish(gateway, *values):
    device = gateway.connect()
    for value in values:
        device.call(WORK, value)


@pytest.mark.parametrize("restarts", [0, 1, 3])
def test_no_id_repeats_and_an_old_cursor_skips_nothing(gateway, restarts):
    start(gateway)
    publish(gateway, "kept")
    publish(gateway.restart(), "kept too")
    snapshot(gateway)
    publish(gateway, "lost")
    for _ in range(restarts):
        publish(gateway.restart(), "lost")
    before = gateway.api().events()
    roll_back(gateway)

    # The copy cannot tell where a later run of the gateway began, so its events come again.
    resume = 0 if restarts else 2
    assert gateway.start().api().events(after=before[-1]["id"]) == before[resume:2]
    for number in range(6):
        publish(gateway.restart() if 0 < number <= restarts else gateway, number)
    api = gateway.api()
    events = api.events()
    ids = [it["id"] for it in events]
    assert events[:2] == before[:2] and ids == sorted(ids)
    assert not set(ids[2:]) & {it["id"] for it in before}
    assert api.events(after=before[2]["id"]) == events[2:]
    for lost in before[3:]:
        assert api.events(after=lost["id"]) == events
    assert api.events(after=before[0]["id"]) == events[1:]
    gateway.log.wait("a cursor is from before the store was restored")

    page = api.get("/v1/events", sink="backend", after=before[-1]["id"]).value
    assert (page["events"], page["lag"]) == (events[resume:], 8 - resume)


@pytest.mark.parametrize("lost_step, restored_step", [(YEAR, -YEAR), (0, -30 * DAY), (-DAY, DAY)])
def test_an_old_cursor_skips_nothing_whatever_the_clock_did(gateway, lost_step, restored_step):
    clock = Clock(gateway)
    start(gateway)
    publish(gateway, "kept")
    snapshot(gateway)
    clock.step(lost_step)
    publish(gateway.restart(), "lost", "lost", "lost")
    cursor = gateway.api().events()[-1]["id"]
    roll_back(gateway)
    clock.step(restored_step)
    publish(gateway.start(), 1, 2)
    clock.step(-lost_step - restored_step)
    publish(gateway.restart(), 3)
    for sink in ({}, {"sink": "backend"}):
        assert data_of(gateway.api().events(after=cursor, **sink))[-3:] == [1, 2, 3]


def test_command_ids_and_sessions_do_not_repeat(gateway):
    clock = Clock(gateway, wall=DAY)
    start(gateway)
    log_in(gateway, "first")
    clock.step(-DAY)  # From here on, sessions cannot be numbered by the clock.
    kept = queue(gateway.api(), "kept")
    snapshot(gateway)
    commands, sessions = [], []
    for _ in range(3):
        commands.append(queue(gateway.api(), "lost"))
        sessions += [log_in(gateway, id).session for id in "abc"]
        roll_back(gateway)
        gateway.start()
    assert len(set(commands)) == 3 and sessions == sorted(set(sessions))
    api = gateway.api()
    queue(api, "new")
    assert api.get(kept).value["state"] == "unknown"
    for lost in commands:
        assert api.get(lost).failure == api.delete(lost).failure == (404, "not_found")


def test_epochs_go_with_their_events(gateway):
    def epochs():
        with open_store(gateway) as store:
            return store.execute("SELECT count(*) FROM epochs").fetchone()[0]

    clock = Clock(gateway)
    gateway.start(REPORTER, admin="")
    for number in range(3):
        publish(gateway, number)
        gateway.restart().restart()
    api = gateway.api()
    first, _, last = api.events()
    assert epochs() == 4
    clock.wait(8 * DAY)
    wait_until(lambda: epochs() == 2 and not api.events())
    publish(gateway, 3)
    assert data_of(api.events(after=last["id"])) == [3]
    assert api.get("/v1/events", after=first["id"]).failure == (410, "trimmed")


def test_an_old_cursor_skips_nothing_when_diverged_copies_are_restored_in_turn(gateway):
    data, other = gateway.folder / "data", gateway.folder / "other"
    start(gateway)
    publish(gateway, "shared")
    snapshot(gateway)
    publish(gateway.restart(), "a1", "a2")
    gateway.stop()
    data.rename(other)
    shutil.copytree(gateway.folder / "snapshot", data)
    publish(gateway.start(), "b1", "b2", "b3", "b4", "b5")
    cursor = gateway.api().events()[-1]["id"]
    gateway.stop()
    shutil.rmtree(data)
    other.rename(data)
    publish(gateway.start(), "a3")
    for sink in ({}, {"sink": "backend"}):
        assert data_of(gateway.api().events(after=cursor, **sink)) == ["shared", "a1", "a2", "a3"]


def test_an_old_cursor_skips_nothing_after_a_step_that_the_store_never_saw(gateway):
    clock = Clock(gateway)
    start(gateway)
    publish(gateway, "kept")
    snapshot(gateway)
    clock.step(HOUR)
    publish(gateway.restart(), "lost", "lost", "lost")
    cursor = gateway.api().events()[-1]["id"]
    roll_back(gateway)
    clock.step(-HOUR)
    publish(gateway.start(), 1, 2)
    gateway.stop()
    clock.reboot(2 * HOUR)
    publish(gateway.start(), 3)
    assert data_of(gateway.api().events(after=cursor)) == ["kept", 1, 2, 3]


def test_reading_backwards_from_a_lost_event_skips_nothing(gateway):
    start(gateway)
    log_in(gateway).call(WORK, "kept")
    snapshot(gateway)
    log_in(gateway.restart()).call(WORK, "lost")
    cursor = gateway.api().events()[-1]["id"]
    roll_back(gateway)
    page = gateway.start().api().get("/v1/devices/d/events", topic="report", **{"from": cursor})
    assert data_of(page.value["events"]) == ["kept"]


def test_an_old_cursor_is_told_when_the_events_since_the_restore_were_trimmed(gateway):
    clock = Clock(gateway)
    gateway.start(REPORTER, admin="")
    publish(gateway, "kept")
    snapshot(gateway)
    publish(gateway.restart(), *["lost"] * 5)
    cursor = gateway.api().events()[-1]["id"]
    roll_back(gateway)
    publish(gateway.start(), "trimmed")
    api = gateway.api()
    clock.wait(8 * DAY)
    wait_until(lambda: not api.events())
    assert api.get("/v1/events", after=cursor).failure == (410, "trimmed")


def test_an_old_cursor_makes_no_new_event_count_as_read(gateway):
    def passed():
        with open_store(gateway) as store:
            return store.execute("SELECT ifnull(max(passed), 0) FROM read_ranges").fetchone()[0]

    gateway.start(REPORTER, admin="")
    publish(gateway, "kept")
    snapshot(gateway)
    publish(gateway, "lost", "lost")
    cursor = gateway.api().events()[-1]["id"]
    roll_back(gateway)
    publish(gateway.start(), 1, 2, 3)
    api = gateway.api()
    assert len(api.get("/v1/events").value["events"]) == 4
    assert data_of(api.get("/v1/events", after=cursor).value["events"]) == [1, 2, 3]
    gateway.stop()
    assert passed() == 1

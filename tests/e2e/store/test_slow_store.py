"""A store that is slow or fails makes devices wait. One that refuses makes them keep their data."""
import contextlib

import pytest
from websocket import WebSocketBadStatusException

from harness import mqtt
from harness.binary import scaled, wait_until
from harness.device import frame
from harness.faults import (DISK_FULL, DISK_LOW, SYNC_FAIL, SYNC_HOLD, disk_fault, failing_syncs,
                            faults, held_syncs, slow_syncs)
from harness.gateway import OTHER, PUSH, WORK
from harness.reporters import (GT06_FIX, REPORTERS, Gt06, Mqtt, Ocpp, gt06_frame, gt06_login,
                               start_shipped)
from harness.store import REPORTER, data_of, log_in
from harness.websocket import CLOSE

SHORT_QUEUE = "store { max_queue = 65536 }"


def start(gateway, script="", /, **parts):
    return gateway.start(REPORTER + script, admin="", env=faults(), **parts).api()


def wait_for_store_state(device, state):
    wait_until(lambda: device.call(OTHER) == state, state)


@pytest.mark.parametrize("fault", [SYNC_HOLD, SYNC_FAIL, DISK_FULL])
def test_positions_without_an_acknowledgement_outlast_a_disk_that_stalls(gateway, fault):
    """The padding makes the first positions of all trackers several times `max_queue`."""
    imeis = [f"{n:015}" for n in range(500)]
    start_shipped(gateway, "gt06.lua", "id\n" + "\n".join(imeis), config=SHORT_QUEUE, workers=2)
    api, trackers = gateway.api(), {imei: gateway.connect() for imei in imeis}
    for imei, tracker in trackers.items():
        tracker.write(gt06_login(imei))
        tracker.read(10)
    api.wait_for_events(len(imeis))
    positions = b"".join(gt06_frame(0x10, GT06_FIX + bytes([n]) * 200) for n in range(4))
    with disk_fault(gateway, fault):
        for tracker in trackers.values():
            tracker.write(positions)
        wait_until(lambda: api.metrics()["waits"] == len(imeis), "all to wait")
    stored = {imei: [] for imei in imeis}
    for event in api.wait_for_events(4 * len(imeis), topic="position"):
        stored[event["device"]].append(event["data"]["extra"][:2])
    assert stored == {imei: ["00", "01", "02", "03"] for imei in imeis}
    assert not gateway.log.find("script error")


def test_qos_0_messages_and_a_will_outlast_a_failing_disk(gateway):
    Mqtt(1, gateway)
    client = mqtt.Client(gateway.connect())
    assert client.connect("d", will=("t", "will")) == 0
    with failing_syncs(gateway):
        for n in range(3):
            client.publish("t", b"%d" % n)
        gateway.log.wait("the store cannot write")
        client.device.close()
    events = gateway.api().wait_for_events(4, topic="t")
    assert [it["text"] for it in data_of(events)] == ["0", "1", "2", "will"]


def test_logins_emits_and_error_events_pass_while_publishers_are_far_behind(gateway):
    api = start(gateway, """
        p.on[OTHER] = function(conn)
          conn:emit("emitted", 1)
          error("bad deploy")
        end
        p.on[PUSH] = function(conn, text) conn:publish_all("report", { text, text }) end
    """, config=SHORT_QUEUE)
    devices = [gateway.connect() for _ in range(10)]
    with held_syncs(gateway):
        for device in devices:
            device.send(PUSH, "x" * 30000)
        wait_until(lambda: api.metrics()["waits"] == len(devices))
        assert log_in(gateway).ask(OTHER).code == "internal"
    assert not any(device.receive().code for device in devices)
    assert [it["topic"] for it in api.wait_for_events(3, device="d")] == [
        "online", "emitted", "error"]
    assert len(api.events(topic="report")) == 20


def test_what_timed_out_is_kept_within_a_bound_and_stored_later(gateway):
    api = start(gateway, """
        p.on[OTHER] = function(conn, n)
          conn:publish("report", { n, ("x"):rep(60000) }, { timeout = 0 })
        end""", config=SHORT_QUEUE, gateway="buffer_memory = 2 ^ 22")
    device = gateway.connect()
    with held_syncs(gateway):
        codes = [device.ask(OTHER, n).code for n in range(20)]
    assert codes == ["timeout"] * 18 + ["busy"] * 2
    assert [data[0] for data in data_of(api.wait_for_events(18))] == list(range(18))


def test_a_store_that_fails_for_longer_than_handler_timeout_refuses_at_once(gateway):
    api = start(gateway, "p.on[OTHER] = function() return gw.store_state() end",
                gateway="handler_timeout = 0.2")
    device = gateway.connect()
    assert device.call(OTHER) == "ready"
    with failing_syncs(gateway):
        assert device.ask(WORK, "kept").code == "timeout"
        wait_for_store_state(device, "refusing")
        assert device.ask(WORK, "refused").code == "busy"
    wait_for_store_state(device, "ready")
    assert data_of(api.events()) == ["kept"]


def test_a_drain_waits_for_a_disk_that_fails_briefly(gateway):
    reporter = Gt06(gateway)
    with failing_syncs(gateway):
        reporter.device.write(gt06_frame(0x10, GT06_FIX) * 3)
        wait_until(lambda: gateway.api().metrics()["waits"] == 1)
        gateway.log.wait("the store cannot write")
        gateway.process.terminate()
        gateway.log.wait("draining")
    assert reporter.device.read_to_end() == b""
    gateway.close_devices()
    assert gateway.wait() == 0
    assert len(gateway.start().api().events(topic="position")) == 3


@contextlib.contextmanager
def full_store(gateway):
    """The disk has no room, and the file has none left inside either."""
    with disk_fault(gateway, DISK_LOW):
        gateway.log.wait("the store is full")
        yield


@pytest.mark.parametrize("protocol", [name for name in REPORTERS if name not in ("native", "gt06")])
def test_a_full_store_gets_no_shipped_script_to_answer(gateway, protocol):
    reporter = REPORTERS[protocol](gateway)
    with full_store(gateway):
        reporter.report()
        gateway.log.wait("script error", code="busy")
    if protocol == "ocpp":
        assert reporter.device.next()[0] == CLOSE
    else:
        reporter.device.half_close()
        assert reporter.device.read_to_end() == b""


@pytest.mark.parametrize("trouble", [full_store, failing_syncs])
def test_a_charger_is_kept_offline_until_its_transaction_can_be_stored(gateway, trouble):
    charger = Ocpp(gateway, gateway="handler_timeout = 0.5")
    with trouble(gateway):
        charger.report()
        assert charger.device.next()[0] == CLOSE
        with pytest.raises(WebSocketBadStatusException, match="503"):
            charger.dial()
    gateway.log.wait(("the store has room again", "the store can write again"))
    gateway.reload(gateway="")
    charger.dial()
    charger.report()
    charger.read_acknowledgement()


def test_a_trackers_frames_wait_for_a_full_store_and_its_next_login_is_refused(gateway):
    """It would send its buffered positions right after the login, and never again."""
    reporter = Gt06(gateway)
    with full_store(gateway):
        reporter.device.write(gt06_frame(0x10, GT06_FIX) * 3)
        reporter.report()
        gateway.log.wait("a device's events wait for the store")
        tracker = gateway.connect()
        tracker.write(gt06_login())
        assert tracker.read_to_end() == b""
    reporter.read_acknowledgement()
    assert len(gateway.api().events(topic="position")) == 3

    def logs_in():
        tracker = gateway.connect()
        tracker.write(gt06_login())
        tracker.half_close()
        return tracker.read_to_end() == gt06_frame(0x01)

    wait_until(logs_in, pause=0.2)


def test_a_device_that_emits_without_pause_is_slowed_and_another_is_served(gateway):
    api = start(gateway, """
        local padding = ("x"):rep(1000)
        p.on[OTHER] = function(conn, n) conn:emit("flood", { n, padding }) end
    """, config="store { max_queue = 2 ^ 22 }")
    heavy, light, count = log_in(gateway, "heavy"), log_in(gateway, "light"), 10000
    with held_syncs(gateway):
        heavy.write(b"".join(frame(OTHER, n) for n in range(count)))
        wait_until(lambda: api.metrics()["pauses_total{cause=\"rate\"}"], "the flood to be slowed")
        light.send(WORK, "served")
    assert light.receive().body is True
    with slow_syncs(gateway, 5):
        heavy.call(WORK, "last")
    assert [data[0] for data in data_of(api.events(topic="flood"))] == list(range(count))
    assert api.metrics()["store_refusals_total"] == 0


def test_emit_waits_at_max_queue_and_raises_only_where_it_cannot(gateway):
    api = start(gateway, """
        local function flood(conn, count)
          for i = 1, count do
            local ok, err = pcall(conn.emit, conn, "n", i)
            if not ok then return { i - 1, err.code, err.message } end
          end
        end
        p.on[OTHER] = flood
        p.on[PUSH] = function(conn, count) return coroutine.wrap(flood)(conn, count) end
    """, config=SHORT_QUEUE)
    device, count = gateway.connect(), scaled(50000)
    assert device.call(OTHER, count) is None
    assert data_of(api.wait_for_events(count)) == list(range(1, count + 1))

    with held_syncs(gateway):
        accepted, code, message = gateway.connect().call(PUSH, 50000)
    assert code == "busy" and "max_queue" in message and accepted > 1000
    assert data_of(api.wait_for_events(count + accepted))[count:] == list(range(1, accepted + 1))
    assert api.metrics()["store_refusals_total"] == 1

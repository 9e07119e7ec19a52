"""What MQTT devices have sent, through a crash and a store that is full or fails."""
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.binary import wait_until
from harness.faults import failing_syncs, faults
from harness.mqtt import DISCONNECT, PUBACK, Client, lasting, online, packet, u16, u32
from harness.shipped import Shipped

DEVICES = "id,secret\n" + "".join(f"{id},pw\n" for id in "abcdef")
SMALL_STORE = '\nstore { max_size = 2 ^ 20, device_share = 1 } sink "backend" { pull = true }'
WAITING, LOST = "a device's events wait for the store", "events are lost: they cannot wait for the store any longer"


def sync(client):
    """Returns once all that the gateway has been sent is on disk."""
    client.publish("sync", qos=1)
    assert client.receive() == (PUBACK, u16(1))


def test_a_crash_publishes_the_wills_of_open_connections_once(gateway):
    fleet = Shipped(gateway, "mqtt.lua", DEVICES)
    online(fleet, "a", will=("state", "polite")).write(packet(DISCONNECT))
    online(fleet, "b", will=("state", "closed")).device.close()
    fleet.wait("offline", count=2)
    clients = [online(fleet, "c", will=("state", "replaced")), online(fleet, "c", will=("state", "open")),
               online(fleet, "d", 4, will=("error", b"\xff"), flags=0x22),
               lasting(gateway, present=False, id="e", will=("state", "delayed", b"\x18" + u32(1))),
               lasting(gateway, present=False, id="f", will=("state", "cancelled", b"\x18" + u32(600)))]
    fleet.wait("state", "c")
    for client in clients[1:]:
        sync(client)
    for _ in range(2):
        gateway.kill()
        fleet = Shipped(gateway, "mqtt.lua", DEVICES)
        resumed = lasting(gateway, present=True, id="f")
        fleet.wait("state", "e")
        sync(resumed)
        wills = sorted((it["device"], it["data"].get("text")) for it in fleet.stored() if it["data"].get("will"))
        assert wills == [("b", "closed"), ("c", "open"), ("c", "replaced"), ("d", None), ("e", "delayed")]
    assert fleet.find("$device/error") == [{"base64": "/w==", "topic": "error", "will": True}]
    assert [it["base64"] for it in fleet.api.get("/v1/devices/d/retained").value["retained"]] == ["/w=="]


def test_a_crash_just_after_a_will_does_not_publish_it_again(gateway):
    parts = Shipped.parts("mqtt.lua", DEVICES)
    parts["files"]["main.lua"] = """
        local gw = require "moongate"
        local device = gw.extend("mqtt")
        local publish = device.on.publish
        function device.on.publish(conn, message)
          publish(conn, message)
          gw.sleep(message.will and 5 or 0)
        end
        return device
    """
    api = gateway.start(**parts).api()
    clients = {id: Client(gateway.connect()) for id in "ab"}
    for id, client in clients.items():
        assert client.connect(id, will=("state", "gone")) == 0
        sync(client)
    clients["a"].device.close()
    wait_until(lambda: api.events(topic="state"))
    gateway.kill()
    api = gateway.start(**parts).api()
    wait_until(lambda: api.events(topic="state", device="b"))
    assert [it["device"] for it in api.events(topic="state")] == ["a", "b"]


def test_a_will_event_that_fails_keeps_no_device_out(gateway):
    parts = Shipped.parts("mqtt.lua", DEVICES)
    parts["files"]["main.lua"] = """
        local device = require("moongate").extend("mqtt")
        function device.will_event() return "offline" end
        return device
    """
    client = Client(gateway.start(**parts).connect())
    assert client.connect("a", will=("state", "gone")) == 0
    sync(client)
    gateway.log.wait("will_event failed")


def start_full(gateway):
    """The store has no room for a message of 5,000 bytes."""
    parts = Shipped.parts("mqtt.lua", DEVICES)
    api = gateway.start(**{**parts, "config": parts["config"] + SMALL_STORE}, gateway="drain_timeout = 0.2").api()
    filler = connect(gateway, "f")
    with pytest.raises((AssertionError, EOFError, OSError)):
        for _ in range(400):
            filler.publish("filler", b"x" * 2000, qos=1)
            assert filler.receive() == (PUBACK, u16(1))
    gateway.log.wait("script error")
    return api, parts["config"]


def connect(gateway, id, version=5, **options):
    client = Client(gateway.connect(), version)
    assert client.connect(id, **options) == 0
    return client


def numbered(number):
    return f"{number:5000}".encode()


def wait_for_numbers(api, count):
    return [int(it["data"]["text"]) for it in api.wait_for_events(count, topic="up")]


@pytest.mark.parametrize("version, unavailable, retain", [(4, 3, 0), (5, 0x88, 1)])
def test_qos_0_messages_wait_for_room_in_the_store(gateway, version, unavailable, retain):
    api, roomy = start_full(gateway)
    client = connect(gateway, "a", version)
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(lambda: [client.publish("up", numbered(n), flags=retain) for n in range(200)])
        gateway.log.wait(WAITING)
        wait_until(lambda: api.metrics()["connections_paused"])
        assert [Client(gateway.connect(), version).connect(id) for id in "ab"] == [unavailable, 0]
        gateway.reload(config=roomy)
        sent.result()
    assert wait_for_numbers(api, 200) == list(range(200))
    sync(client)


@pytest.mark.parametrize("end", ["reload", "restart", "upgrade"])
def test_what_waits_for_the_store_outlasts_its_connection_and_the_process(gateway, end):
    api, roomy = start_full(gateway)
    client = connect(gateway, "a", will=("up", numbered(2)))
    client.publish("up", numbered(0))
    client.publish("up", numbered(1), flags=1)
    gateway.log.wait(WAITING)
    client.device.close()
    wait_until(lambda: api.get("/v1/devices/a").status == 404)
    getattr(gateway, end)(config=roomy)
    assert wait_for_numbers(gateway.api(), 3) == [0, 1, 2]


@pytest.mark.parametrize("retain", [0, 0x20])
def test_a_small_will_is_stored_in_the_reserve_and_keeps_no_device_out(gateway, retain):
    api, _ = start_full(gateway)
    for number in range(8):  # They are more than the filler has left room for.
        connect(gateway, "a", will=("up", f"{number:1000}"), flags=2 | retain).device.close()
        assert wait_for_numbers(api, number + 1) == list(range(number + 1))
    assert api.metrics()["store_refusals_total"] > 1 and not gateway.log.find(WAITING)


def test_a_stop_logs_what_not_even_the_reserve_can_take(gateway):
    start_full(gateway)
    connect(gateway, "a").publish("up", b"x" * 200_000)
    gateway.log.wait(WAITING)
    gateway.stop()
    assert gateway.log.wait(LOST)["device"] == "a"


def test_a_message_that_no_store_of_this_size_can_hold_does_not_block_its_device(gateway):
    parts = Shipped.parts("mqtt.lua", DEVICES)
    gateway.start(**{**parts, "config": parts["config"] + SMALL_STORE})
    client = connect(gateway, "a")
    client.publish("up", b"x" * 2 ** 20)
    sync(client)
    gateway.log.wait(LOST)


def test_qos_0_messages_wait_for_a_disk_that_fails_for_longer_than_handler_timeout(gateway):
    api = gateway.start(**Shipped.parts("mqtt.lua", DEVICES), env=faults()).api()
    client = connect(gateway, "a")
    gateway.reload(gateway="handler_timeout = 0.1")
    with failing_syncs(gateway):
        for number in range(5):
            client.publish("up", numbered(number))
        gateway.log.wait(WAITING)
    assert wait_for_numbers(api, 5) == list(range(5))
    assert not gateway.log.find("script error")


def test_logins_with_wills_share_their_commits(gateway):
    parts = Shipped.parts("mqtt.lua", DEVICES)
    api = gateway.start(**{**parts, "config": "devices { allow_any = true }"}).api()
    began = time.monotonic()
    clients = [connect(gateway, f"d{number}", will=("state", "gone")) for number in range(300)]
    sync(clients[-1])
    commits = api.metrics()["store_commit_seconds_count"]
    # A shared commit comes at most every 10 ms, and one for maintenance every 250 ms.
    assert commits < 20 + (time.monotonic() - began) * (100 + 4)

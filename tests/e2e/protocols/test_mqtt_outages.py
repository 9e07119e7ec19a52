"""What MQTT devices have sent, through a crash and a full store."""
import pytest

from harness.binary import wait_until
from harness.mqtt import DISCONNECT, PUBACK, Client, lasting, online, packet, u16, u32
from harness.shipped import Shipped

DEVICES = "id,secret\n" + "".join(f"{id},pw\n" for id in "abcdef")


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


@pytest.mark.parametrize("version, unavailable", [(4, 3), (5, 0x88)])
def test_a_full_store_sends_a_qos_0_client_away_before_it_loses_a_message(gateway, version, unavailable):
    parts = Shipped.parts("mqtt.lua", DEVICES)
    parts["config"] += "\nstore { max_size = 2 ^ 20, device_share = 1 }"
    api = gateway.start(**parts).api()

    def connect(id):
        client = Client(gateway.connect(), version)
        return client, client.connect(id)

    client, _ = connect("a")
    sent = 0
    with pytest.raises((AssertionError, EOFError, OSError)):
        for sent in range(1, 400):
            client.publish("up", b"x" * 4000)
            assert client.is_quiet()
    assert wait_until(lambda: api.events(topic="offline"))[0]["data"]["reason"] == "not_stored"
    # The last one may have been written after the close.
    assert len(api.events(topic="up")) >= sent - 1 > 50 and not gateway.log.find("script error")
    assert [connect("a")[1], connect("b")[1]] == [unavailable, 0]

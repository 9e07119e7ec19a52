"""An MQTT device's session and retained messages follow it from node to node."""
import pytest

from harness.binary import wait_until
from harness.cluster import block, wait_for_device
from harness.cluster_nodes import join, restart
from harness.mqtt import DUP, PUBACK, PUBREC, RETAIN, lasting, packet, retain, u16
from harness.shipped import Shipped


@pytest.fixture
def mqtt_node(nats, new_gateway):
    def start(name):
        parts = Shipped.parts("mqtt.lua", "id,secret\na,pw\n")
        parts["config"] += block([nats], name)
        return restart(new_gateway(name).configure(**parts))

    return start


@pytest.mark.parametrize("old_node", ["lives", "dies", "was alone"])
def test_a_session_moves(mqtt_node, old_node):
    one = mqtt_node("one")
    other = old_node != "was alone" and join(one, mqtt_node("other"))[1]
    client = lasting(one, present=False)
    client.subscribe("do")
    one.api().send_command("a", "send", {"topic": "do", "text": "x"})
    id = client.take("do", b"x")
    client.publish("up", b"y", qos=2, flags=RETAIN)
    assert client.receive() == (PUBREC, u16(1))
    other = other or join(one, mqtt_node("other"))[1]
    if old_node == "dies":
        one.kill()

    client = lasting(other, present=True)
    assert client.take("do", b"x", flags=DUP) == id
    client.publish("up", b"y", qos=2, flags=RETAIN | DUP)
    assert client.receive() == (PUBREC, u16(1))
    assert not other.backend.events(topic="up")
    client.subscribe("up", qos=0)
    assert client.receive() == client.message("up", b"y", flags=RETAIN)


def test_any_node_sets_a_retained_message_and_keeps_a_command(mqtt_node):
    nodes = join(mqtt_node("one"), mqtt_node("other"))
    for here, there in nodes, nodes[::-1]:  # One of the two is the command's home node.
        client = lasting(here, present=False, flags=2)
        wait_for_device(there.backend, "a", session=wait_for_device(here.backend, "a")["session"])
        queued = there.backend.command("a", "send", {"topic": "do", "text": "x"}, ttl=600, timeout=1)
        assert queued.status == 202
        client.subscribe("do")
        client.write(packet(PUBACK, client.take("do", b"x")))
        path = "/v1/commands/" + queued.body["id"]
        wait_until(lambda: there.backend.get(path).value["state"] == "answered")
        assert retain(there.backend, "do", text="y", qos=0).status == 200
        assert client.receive() == client.message("do", b"y")
        assert here.backend.delete("/v1/devices/a/retained", topic="do").status == 200
        client.take("do", b"")
        assert there.backend.get("/v1/devices/a/retained").value == {"retained": [], "next": None}


def test_a_session_goes_on_while_nats_is_down(mqtt_node, nats):
    one, _ = join(mqtt_node("one"), mqtt_node("other"))
    nats.stop()
    assert lasting(one, present=False).subscribe("do") == [1]
    lasting(one, present=True)
    assert "incomplete" in one.backend.get("/v1/devices/a/retained").value


def test_a_node_that_crashed_publishes_a_will_but_none_that_was_taken_over(mqtt_node):
    one, other = join(mqtt_node("one"), mqtt_node("other"))
    clients = []
    for node, text in (other, "taken over"), (one, "crashed"):
        clients.append(lasting(node, present=bool(clients), will=("state", text)))
        clients[-1].subscribe("do")  # Its answer follows the will's commit.
    wait_until(lambda: other.backend.events(topic="state"))
    for node in one, other:
        node.kill()
    one, other = join(restart(one), restart(other))
    wills = [wait_until(lambda: node.backend.events(topic="state")) for node in (one, other)]
    assert [[it["data"]["text"] for it in found] for found in wills] == [["crashed"], ["taken over"]]

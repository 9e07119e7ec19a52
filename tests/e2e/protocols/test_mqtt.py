"""scripts/mqtt.lua and the session behind it."""
import base64
import queue
import socket
import subprocess

import paho.mqtt.client as paho
import pytest

from harness.binary import PATIENCE, wait_until
from harness.mqtt import (AUTH, CONNACK, DISCONNECT, PINGREQ, PINGRESP, PUBACK, PUBCOMP, PUBREC,
                          PUBREL, SUBSCRIBE, UNSUBACK, UNSUBSCRIBE, Client, connect, mosquitto,
                          online, packet, sized, string, u16)
from harness.shipped import Shipped
from harness.tls import SERVER, TLS, client_context
from harness.transports import TRANSPORTS
from harness.vendor import script
from harness.websocket import WEBSOCKET

DEVICES = "id,secret,group\na,pw,north\nb,pw,north\nc,pw,south\n"
WILL = ("state", "gone")

both_versions = pytest.mark.parametrize("version", [4, 5])
all_versions = pytest.mark.parametrize("version", [3, 4, 5])


@pytest.fixture
def fleet(gateway):
    return Shipped(gateway, "mqtt.lua", DEVICES)


@all_versions
def test_mosquitto_publishes_at_each_qos(fleet, version):
    payloads = ["21,5 °C".encode(), bytes(range(256)) * 300, b"{}"]
    for qos, payload in enumerate(payloads):
        subprocess.run(mosquitto(fleet, "pub", version, "-t", "t/1", "-q", str(qos), "-s",
                                 "--will-topic", "state"),
                       input=payload, check=True, timeout=PATIENCE)
        fleet.wait("offline", count=qos + 1)
    assert fleet.find("t/1", "a") == [
        {"text": "21,5 °C"}, {"base64": base64.b64encode(payloads[1]).decode()}, {"text": "{}"}]
    assert not fleet.find("state")

    refused = subprocess.run(mosquitto(fleet, "pub", version, "-t", "t", "-n", "-P", "wrong"),
                             capture_output=True, text=True, timeout=PATIENCE)
    assert "bad user name or password" in refused.stderr.lower()


@all_versions
def test_mosquitto_gets_the_command_that_was_kept_for_it(fleet, version):
    assert fleet.api.command("a", "send", {"topic": "do/it", "json": [1, None]}, ttl=600).status == 202
    result = subprocess.run(mosquitto(fleet, "sub", version, "-t", "do/+", "-q", "1", "-v", "-C", "1"),
                            capture_output=True, check=True, timeout=PATIENCE)
    assert result.stdout == b"do/it [1,null]\n"


@pytest.mark.parametrize("version, transport", [(3, "tcp"), (4, "tcp"), (5, "tcp"), (5, "websockets")])
def test_paho_in_both_directions(gateway, version, transport):
    fleet = Shipped(gateway, "mqtt.lua", DEVICES, "json = true")
    if transport == "websockets":
        gateway.restart(files=SERVER.files("server"),
                        listener=TLS + WEBSOCKET + "settings = { json = true }")
        fleet.api = gateway.api()
    api = [paho.CallbackAPIVersion.VERSION2] if hasattr(paho, "CallbackAPIVersion") else []
    client = paho.Client(*api, client_id="a", protocol=version, transport=transport)
    if transport == "websockets":
        client.tls_set_context(client_context())
    seen = queue.Queue()
    client.on_connect = lambda *_: client.subscribe("#", 2)
    client.on_subscribe = lambda *_: seen.put("subscribed")
    client.on_message = lambda _, __, message: seen.put((message.topic, message.payload, message.qos))
    client.username_pw_set("any", "pw")
    client.connect(*gateway.address())
    client.loop_start()
    try:
        assert seen.get(timeout=PATIENCE) == "subscribed"
        payloads = ['{"n":18446744073709551615}', "null", "", "{", *map(str, range(40))]
        for sent in [client.publish("report", payload, 2) for payload in payloads]:
            sent.wait_for_publish(PATIENCE)
        assert fleet.find("report") == [{"json": {"n": 2 ** 64 - 1}}, {"json": None}, {"text": ""},
                                        {"text": "{"}, *({"json": n} for n in range(40))]
        reply = fleet.api.command("a", "send", {"topic": "do", "base64": "AP8="})
        assert reply.value == {"acknowledged": True}
        assert seen.get(timeout=PATIENCE) == ("do", b"\0\xff", 1)
    finally:
        client.disconnect()
        client.loop_stop()


@pytest.mark.parametrize("adapter", [it for it in TRANSPORTS if it.pauses], ids=lambda it: it.__name__)
def test_packets_may_be_cut_anywhere_on_any_stream(gateway, adapter):
    transport = adapter()
    transport.start(gateway, files=script('frame = "mqtt"', OWN))
    client = Client(transport.connect(gateway))
    sent = connect("a") + packet(*client.message("t", bytes(200), qos=1)) + b"\0\0"
    for at in range(0, len(sent), 7):
        client.write(sent[at:at + 7])
    assert client.receive()[0] == CONNACK
    assert [client.receive(), client.receive()] == [(PUBACK, u16(1)), (DISCONNECT, b"\x81\0")]


def test_connack_states_the_limits_and_nothing_overtakes_it(fleet):
    client = Client(fleet.gateway.connect())
    client.write(connect("a", keepalive=0, properties=b"\x11\xff\xff\xff\xff", flags=0) + PINGREQ
                 + packet(*client.message("t", qos=1)))
    offer = bytes.fromhex("21 0400  22 0040  27 00400000  11 01e13380  13 0280")
    assert client.receive() == (CONNACK, b"\0\0" + client.properties(offer))
    assert [client.receive(), client.receive()] == [PINGRESP, (PUBACK, u16(1))]


def test_refused_connects(fleet):
    for hello, answer, reason in [
        (connect("a", "wrong", version=4), "20020004", "unauthorized"),
        (connect("nobody"), "2003008600", "unauthorized"),
        (connect("a", version=6), "20020001", "bad_version"),
        (connect("", version=4, flags=0), "20020002", "bad_client_id"),
        (connect("a", properties=b"\x15" + string("SCRAM")), "2003008c00", "bad_auth_method"),
        (connect("a", will=("a/#", "")), "2003009000", "bad_topic"),
        (connect("a", flags=3), "2003008100", "malformed_packet"),
        (connect("a", flags=3, version=4), "", "malformed_packet"),
        (PINGREQ, "", "garbage"),
    ]:
        device = fleet.gateway.connect()
        device.write(hello + b"\x30\x04\0\1t\0")
        assert (device.read_to_end().hex(), fleet.gateway.close_reason(device)) == (answer, reason)
    assert fleet.stored() == []
    refused = {(it["id"], it["cause"]) for it in fleet.api.get("/v1/refused").value["refused"]}
    assert ("a", "malformed_packet") in refused
    assert fleet.gateway.log.wait("frame refused", code="bad_topic")["id"] == "a"
    wait_until(lambda: fleet.api.metrics().get('closes_total{reason="bad_auth_method"}'))


def test_an_outage_of_the_device_service_is_not_a_bad_password(gateway):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = "http://%s:%d/" % unheard.getsockname()
        gateway.start(**{**Shipped.parts("mqtt.lua", ""), "config": f'devices {{ url = "{url}" }}'})
        assert [Client(gateway.connect(), version).connect("a") for version in (4, 5)] == [3, 0x88]


@both_versions
def test_a_repeated_id_at_qos_2_is_stored_once(fleet, version):
    client = online(fleet, version=version)
    for payload in b"first", b"second":
        client.publish("t", payload, qos=2, id=7)
        client.publish("t", payload, qos=2, id=7, flags=8)
        client.write(packet(PUBREL, u16(7)) * 2)
        assert [client.receive() for _ in range(4)] == [
            (PUBREC, u16(7)), (PUBREC, u16(7)), (PUBCOMP, u16(7)),
            (PUBCOMP, u16(7) + (b"\x92" if version == 5 else b""))]
    assert fleet.find("t") == [{"text": "first"}, {"text": "second"}]


def test_json_that_is_too_deep_for_an_event_is_kept_as_text(gateway):
    fleet = Shipped(gateway, "mqtt.lua", DEVICES, "json = true")
    client = online(fleet)
    for depth in 31, 32, 33:
        client.publish("t", b"[" * depth + b"]" * depth, qos=1)
        assert client.receive() == (PUBACK, u16(1))
    assert [list(data) for data in fleet.find("t")] == [["json"], ["text"], ["text"]]


@all_versions
def test_a_topic_that_no_event_can_have_is_escaped(fleet, version):
    client = online(fleet, version=version, will=("offline", "x"))
    topics = {name: name for name in ("online", "offline", "error", "command", "$audit", "$device/a")}
    topics.update({"a\nb\x85": "a?b?", "é" * 200: "é" * 123})
    for topic, stored in topics.items():
        client.publish(topic, b"x", qos=1)
        assert client.receive() == (PUBACK, u16(1))
        assert fleet.find("$device/" + stored) == [{"text": "x", "topic": topic}]
    client.device.close()
    assert fleet.wait("$device/offline", count=2) == {"text": "x", "topic": "offline", "will": True}


def test_a_user_name_logs_in_with_any_client_id(gateway):
    fleet = Shipped(gateway, "mqtt.lua", "id,secret\na,pw\nb,other\n")
    b = online(fleet, "b", password="other")
    for id in "b", "", *(f"random-{n}" for n in range(40)):
        client = online(fleet, id, user="a")
        client.publish("t", qos=1)
        assert client.receive() == (PUBACK, u16(1))
    assert len(fleet.find("t", "a")) == 42 and b.is_quiet()
    assert fleet.api.get("/v1/refused").value["refused"] == []
    assert Client(gateway.connect()).connect("random", "wrong", user="a") == 0x86
    [refused] = fleet.api.get("/v1/refused").value["refused"]
    assert (refused["id"], refused["cause"]) == ("a", "wrong_secret")


def test_topic_aliases(fleet):
    client = online(fleet)
    for topic, alias in ("x", 1), ("y", 64), ("", 1), ("z", 1), ("", 1), ("", 64):
        client.publish(topic, properties=b"\x23" + u16(alias))
    assert client.is_quiet()
    assert "".join(event["topic"] for event in fleet.stored()[1:]) == "xyxzzy"


def test_subscription_identifiers_come_with_commands_and_broadcasts(fleet):
    client = online(fleet)
    assert client.subscribe("do/+", qos=0, properties=b"\x0b\5") == [0]
    assert client.subscribe("$share/g/do/#", "$share/g", qos=0, properties=b"\x0b\6") == [0, 0x8f]
    for name, more in ("send", {}), ("broadcast", {"group": "north"}):
        assert fleet.api.command("a", name, {"topic": "do/it", "text": "x", **more}).status == 200
        assert client.receive() in [client.message("do/it", b"x", properties=ids)
                                    for ids in (b"\x0b\5\x0b\6", b"\x0b\6\x0b\5")]


@both_versions
def test_a_command_waits_for_the_response(fleet, version):
    client = online(fleet, version=version)
    client.subscribe("ask")
    fleet.api.send_command("a", "send", {"topic": "ask", "text": "?", "response_topic": "say",
                                         "correlation_data": "AP8="})
    mine = b"\x09" + string(b"\0\xff")
    client.write(packet(PUBACK, client.take("ask", b"?", properties=b"\x08" + string("say") + mine)))
    if version == 5:
        client.publish("say", b"for another", properties=b"\x09" + string("x"))
    client.publish("say", b"yes", properties=mine)
    assert fleet.api.receive().value == {"acknowledged": True, "response": {"text": "yes"}}
    silent = {"topic": "ask", "text": "?", "response_topic": "say", "qos": 0}
    assert fleet.api.command("a", "send", silent, timeout=0.2).failure == (504, "timeout", True)


def test_a_command_stays_queued_until_a_subscription_takes_it(fleet):
    client = online(fleet)
    queued = fleet.api.command("a", "send", {"topic": "do", "text": "x"}, ttl=600, timeout=0.6)
    assert (queued.status, queued.body["state"]) == (202, "queued")
    client.subscribe("other")
    client.subscribe("do")
    client.write(packet(PUBACK, client.take("do", b"x")))
    wait_until(lambda: fleet.api.get("/v1/commands/" + queued.body["id"]).value["state"] == "answered")


def test_packets_that_end_the_connection(fleet):
    for count, (sent, code, reason) in enumerate([
        (b"\x36\x06\0\1t\0\1\0", 0x81, "malformed_packet"),
        (b"\x30\x04\0\1\xff\0", 0x81, "malformed_packet"),
        (b"\x30\xff\xff\xff\xff\xff", 0x81, "bad_length"),
        (b"\x30\xff\xff\xff\x7f", 0x95, "frame_too_large"),
        (b"\x30\x04\0\1#\0", 0x90, "bad_topic"),
        (b"\x30\x07\0\1t\3\x23\0\x41", 0x94, "topic_alias"),
        (b"\x30\x06\0\0\3\x23\0\1", 0x82, "protocol_error"),
        (connect("a"), 0x82, "protocol_error"),
        (packet(AUTH), 0x82, "protocol_error"),
        (packet(DISCONNECT, b"\0\5\x11\0\0\0\1"), 0x82, "protocol_error"),
        (packet(SUBSCRIBE, b"\0\1\0" + string("$share/g/t") + b"\4"), 0x82, "protocol_error"),
    ], 1):
        client = online(fleet, will=WILL)
        client.write(packet(*client.message("before", qos=1)) + sent)
        assert client.receive() == (PUBACK, u16(1)) and client.is_closed_with(code), reason
        assert fleet.wait("offline", count=count)["reason"] == reason
        assert len(fleet.find("state")) == count
    assert not fleet.find("t") and not fleet.gateway.log.find("script error")


@both_versions
def test_a_will_follows_every_end_but_a_disconnect(fleet, version):
    def replace(client):
        online(fleet)
        assert client.is_closed_with(0x8e)

    def kick(client):
        assert fleet.api.delete("/v1/devices/a").status < 300
        assert client.is_closed_with(0x98)

    online(fleet, "b", version, will=WILL).write(packet(DISCONNECT))
    assert fleet.wait("offline", "b")["reason"] == "disconnect" and not fleet.find("state")
    ends = [lambda client: client.device.close(), lambda client: client.device.reset(), kick, replace]
    if version == 5:
        ends.append(lambda client: client.write(packet(DISCONNECT, b"\x04")))
    for count, end in enumerate(ends, 1):
        end(online(fleet, version=version, will=WILL))
        assert fleet.wait("state", "a", count) == {"text": "gone", "will": True}


def test_keepalive_is_each_clients_own(fleet):
    patient, hasty = online(fleet, "a"), online(fleet, "b", keepalive=1, will=WILL)
    assert hasty.is_closed_with(0x8d) and fleet.wait("state", "b")
    patient.write(PINGREQ * 2)
    assert [patient.receive(), patient.receive()] == [PINGRESP] * 2


def test_a_session_outlives_a_reload_and_is_told_of_a_drain(fleet):
    client = online(fleet, will=WILL)
    client.subscribe("do", qos=0)
    fleet.gateway.reload()
    assert fleet.api.command("a", "send", {"topic": "do", "text": "x"}).value == {"acknowledged": False}
    assert client.receive() == client.message("do", b"x")
    fleet.gateway.process.terminate()
    assert client.is_closed_with(0x8b)
    fleet.gateway.close_devices()
    assert fleet.gateway.wait() == 0
    assert Shipped(fleet.gateway, "mqtt.lua", DEVICES).find("state") == [{"text": "gone", "will": True}]


def test_a_device_gets_only_what_is_its_own_and_it_subscribed_to(fleet):
    a, b, c = online(fleet, "a"), online(fleet, "b", version=4), online(fleet, "c")
    assert a.subscribe("news/+", "news/#", "do") == [1, 1, 1]
    assert b.subscribe("#", "$share/g/t", qos=2) == [2, 2] and c.subscribe("#") == [1]
    a.publish("private", qos=1)
    assert a.receive() == (PUBACK, u16(1))
    fleet.api.send_command("a", "send", {"topic": "do", "text": "x"})
    a.write(packet(PUBACK, a.take("do", b"x")))
    assert fleet.api.receive().value == {"acknowledged": True}

    def broadcast(topic):
        assert fleet.api.command("c", "broadcast", {"group": "north", "topic": topic, "text": "!"}).status == 200

    for topic in "$own", "other", "news/1":
        broadcast(topic)
    assert a.receive() == a.message("news/1", b"!")
    assert [b.receive(), b.receive()] == [b.message("other", b"!"), b.message("news/1", b"!")]
    a.write(packet(UNSUBSCRIBE, b"\0\2\0" + b"".join(map(string, ["news/+", "x", "news/#"]))))
    assert a.receive() == (UNSUBACK, b"\0\2\0\0\x11\0")
    broadcast("news/2")
    assert b.receive() == b.message("news/2", b"!")
    assert a.is_quiet() and b.is_quiet() and c.is_quiet()


def test_subscriptions_are_bounded_and_all_outlast_an_upgrade(fleet):
    client = online(fleet)
    assert client.subscribe("x" * 1025, *map(str, range(513)), "0") == [0x97, *[1] * 512, 0x97, 1]
    fleet.api.command("a", "broadcast", {"group": "north", "topic": "511", "text": "!"})
    assert client.receive() == client.message("511", b"!")
    fleet.gateway.upgrade()
    for topic in "0", "511":
        fleet.gateway.api().command("a", "broadcast", {"group": "north", "topic": topic, "text": "!"})
        assert client.receive() == client.message(topic, b"!")


def test_the_clients_limits_are_kept(fleet):
    client = online(fleet, properties=b"\x21\0\1\x27\0\0\0\x40")
    client.subscribe("#")
    large = {"topic": "t", "text": "x" * 59}
    assert fleet.api.command("a", "send", large).failure == (502, "too_large", False)
    for text in "x" * 59, "x" * 58:
        fleet.api.command("a", "broadcast", {**large, "group": "north", "text": text})
    assert client.receive() == client.message("t", b"x" * 58)

    first = fleet.api.send_command("a", "send", {"topic": "t", "text": "1"})
    id = client.take("t", b"1")
    late = fleet.gateway.api().command("a", "send", {"topic": "t", "text": "2"}, timeout=0.2)
    assert late.failure == (504, "timeout", False)
    second = fleet.gateway.api().send_command("a", "send", {"topic": "t", "text": "3"})
    client.write(packet(PUBACK, id))
    client.write(packet(PUBACK, client.take("t", b"3") + b"\x99"))
    assert first.receive().status == 200 and second.receive().failure == (502, "rejected", True)


OWN = """
function p.on.connect(conn, connect) conn:login(connect.username) end
function p.on.subscribe(_, wish) if wish.filter == "secret" then gw.fail("unauthorized") end end
function p.on.publish(conn, message)
  if message.topic == "refuse" then gw.fail("bad_body") end
  if message.topic == "bug" then error("oops") end
  if message.topic == "hold" then
    while not gw.shared.get("go") do gw.sleep(0.005) end
  elseif message.response_topic then
    local pair = message.user[2]
    conn:send(message.response_topic, message.correlation_data .. pair.name .. pair.value)
  end
end
function p.commands.go() gw.shared.set("go", true) end
function p.commands.try(conn)
  return { conn:send("nobody"), select(2, pcall(conn.request, conn, "nobody", "", { timeout = 0 })).code }
end
function p.on_close(_, reason) gw.log.info("hook", { reason = reason }) end
"""


def test_a_script_decides_and_the_session_answers(gateway):
    gateway.start(files=script('frame = "mqtt"', OWN), admin="")
    client = Client(gateway.connect())
    client.write(connect("", will=("bug", "")))
    assert client.receive()[1].endswith(b"\x12" + string("user"))
    assert client.subscribe("secret", "back") == [0x87, 1]
    assert gateway.api().command("user", "try").value == [False, "not_subscribed"]

    client.publish("hold", qos=1)
    client.write(PINGREQ)
    assert client.receive() == PINGRESP
    gateway.api().command("user", "go")
    assert client.receive() == (PUBACK, u16(1))

    pairs = b"".join(b"\x26" + string("k") + string(value) for value in "12")
    client.publish("ask", properties=b"\x08" + string("back") + b"\x09" + string(b"\xff") + pairs)
    assert client.receive() == client.message("back", b"\xffk2")
    client.publish("refuse", qos=2)
    assert client.receive() == (PUBREC, u16(1) + b"\x99")
    client.publish("bug", qos=1)
    assert client.is_closed_with(0x80)
    assert gateway.log.wait("hook")["reason"] == "internal"


def test_unreleased_messages_are_bounded(gateway):
    client = Client(gateway.start(files=script('frame = "mqtt"', OWN)).connect())
    assert client.connect("a") == 0
    client.write(b"".join(packet(*client.message("t", qos=2, id=id)) for id in range(1, 1026)))
    assert [client.receive() for _ in range(1024)] == [(PUBREC, u16(id)) for id in range(1, 1025)]
    assert client.is_closed_with(0x93)


def test_mistakes_in_a_script(gateway):
    for options, body, complaint in [
        ('frame = "MQTT"', OWN, 'frame must be a list of rules, "text", "binary" or "mqtt"'),
        ('frame = "mqtt", order_by = print', OWN, "order_by does not go with"),
        ('frame = "mqtt"', OWN + "p.on.puback = print", "MQTT has on.connect, on.publish and"),
        ('frame = "mqtt"', "p.on.connect = print", "needs on.publish"),
    ]:
        assert complaint in gateway.check(files=script(options, body)).stderr


def test_extended_authentication(gateway):
    gateway.start(files=script('frame = "mqtt"', OWN + """
function p.on.auth(_, auth)
  return auth.challenge(auth.data .. "?") == "yes" and "fine" or gw.fail("unauthorized")
end"""))

    def data(text):
        return b"\x15" + string("M") + b"\x16" + string(text)

    client = Client(gateway.connect())
    client.write(connect("a", properties=data("1")))
    assert client.receive() == (AUTH, b"\x18" + sized(data("1?")))
    client.write(packet(AUTH, b"\x18" + sized(data("yes"))))
    first, body = client.receive()
    assert (first, body[1]) == (CONNACK, 0) and body.endswith(data("fine"))
    for reply, outcome in ("yes", (AUTH, b"\0" + sized(data("fine")))), ("no", (DISCONNECT, b"\x87\0")):
        client.write(packet(AUTH, b"\x19" + sized(data("2"))))
        assert client.receive() == (AUTH, b"\x18" + sized(data("2?")))
        client.write(packet(AUTH, b"\x18" + sized(data(reply))))
        assert client.receive() == outcome

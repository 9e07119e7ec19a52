"""How the MQTT and NATS sinks meet what brokers do."""
import contextlib
import json
import socket

import paho.mqtt.publish
import pytest

from harness.binary import PATIENCE, ROOT, wait_until
from harness.cluster import nats_cluster
from harness.faults import FIRST_ADDRESS, TWO_ADDRESSES, faults, slow_syncs
from harness.gateway import OTHER, WORK
from harness.link import Link
from harness.receivers import PASSWORD, USER, Mosquitto, Nats, Webhook
from sinks.sink_setup import (FAILED, SCRIPT, blocks, expect, log_in, metric, reports, set_aside, start,
                              status, wait_until_caught_up)


def test_every_size_around_the_maximum_packet_is_delivered_or_set_aside(gateway, run):
    broker, sizes = run(Mosquitto, extra="max_packet_size 400"), range(150, 260)
    log_in(start(gateway, broker.sink), "a").call(WORK, ["x" * size for size in sizes])
    wait_until(lambda: len(reports(broker).get("a", [])) + status(gateway)["set_aside"] == len(sizes))
    taken, aside = reports(broker)["a"], gateway.api().get("/v1/sinks/out/set-aside", limit=200).value["events"]
    assert aside and [len(text) for text in taken + [event["data"] for event in aside]] == list(sizes)


def test_events_wait_for_a_subscriber(gateway, run):
    broker, wanted = run(Mosquitto, filters=()), {"a": [1, 2, 3], "b": [4]}
    gateway.start(SCRIPT, config='sink "out" { pull = true }')
    for id, values in wanted.items():
        log_in(gateway, id).call(WORK, values)
    gateway.restart(config=blocks(broker.sink))
    assert "No matching subscribers" in gateway.log.wait(FAILED)["error"]
    assert (status(gateway)["lag"], metric(gateway, "delivered_total")) == (8, 0)
    broker.subscribe("#")
    expect(broker, wanted)
    wait_until(lambda: len(broker.events()) == 8)
    assert metric(gateway, "set_aside_total") == 0


def test_a_topic_that_nobody_wants_blocks_nothing_and_arrives_once_somebody_does(gateway, run):
    broker = run(Mosquitto, filters=["+/+/+/report"])
    start(gateway, broker.sink)
    for id in "ab":
        device = log_in(gateway, id)
        for n in range(3):
            device.call(OTHER, "noise")
            device.call(WORK, [n])
    expect(broker, {"a": [0, 1, 2], "b": [0, 1, 2]})
    wait_until(lambda: (status(gateway)["lag"], status(gateway)["set_aside"]) == (0, 8))
    broker.subscribe("+/+/+/noise")
    wait_until(lambda: len(broker.events()) == 12 and status(gateway)["set_aside"] == 2)
    assert metric(gateway, "set_aside_total") == 8


@pytest.mark.parametrize("had_subscriber", [False, True])
def test_what_a_device_publishes_is_never_skipped(gateway, run, had_subscriber):
    other, large = run(Mosquitto, filters=["+/+/+/online"]), "x" * 40_000
    store = "store { max_size = 2 ^ 20, device_share = 1 }"
    if had_subscriber:
        log_in(gateway.start(SCRIPT, config=blocks(run(Mosquitto).sink) + store), "a").call(WORK, [0])
        wait_until_caught_up(gateway)
        gateway.stop()
    gateway.start(SCRIPT, config=blocks(other.sink) + store)
    log_in(gateway, "b").call(WORK, [large] * 4)
    log_in(gateway, "b")
    wait_until(lambda: "no room to set more events aside" in (status(gateway)["last_error"] or ""))
    other.subscribe("#")
    expect(other, {"b": [large] * 4})


def test_logins_that_nobody_wants_never_block_the_reports(gateway, run):
    broker = run(Mosquitto, filters=["+/+/+/report"])
    churn = 'p.on[OTHER] = function(conn) for i = 1, 300 do conn:attach("x"):detach() end end'
    gateway.start(SCRIPT + churn, config=blocks(broker.sink) + "store { max_size = 2 ^ 20 }", env=faults())
    device, sent = log_in(gateway, "a"), []

    def report_until_skipped():
        """Only a report that arrives after a refusal shows the sink that the broker works."""
        sent.append(len(sent) + 1)
        device.call(WORK, sent[-1:])
        return gateway.log.find("a session's event that never had a subscriber was skipped")

    with slow_syncs(gateway, 200):  # The sink must also count what the store has not yet written.
        device.call(OTHER)
        wait_until(report_until_skipped, pause=0.05)
    log_in(gateway, "x").call(WORK, [2])
    expect(broker, {"a": sent, "x": [2]})
    half_room, least_size = 2 ** 20 // 16 // 2, 128
    assert 0 < metric(gateway, "set_aside_total") <= half_room // least_size


def test_a_sink_may_need_no_subscriber(gateway, run):
    log_in(start(gateway, run(Mosquitto, filters=()).sink, "require_subscriber = false"), "a")
    wait_until(lambda: metric(gateway, "delivered_total") == 1)


def test_a_forbidden_topic_holds_up_only_its_device(gateway, run, tmp_path):
    (tmp_path / "acl").write_text("pattern read #\npattern write moongate/events/b/#\n")
    broker = run(Mosquitto, extra=f"acl_file {tmp_path}/acl")
    log_in(start(gateway, broker.sink), "a")
    gateway.log.wait(FAILED)
    log_in(gateway, "b").call(WORK, [1, 2])
    expect(broker, {"b": [1, 2]})
    wait_until(lambda: status(gateway)["lag"] == 1)


def test_a_distant_broker_gets_more_connections(gateway, run):
    broker = run(Mosquitto, extra="max_inflight_messages 2")
    with Link(broker.port, delay=0.02) as link:
        gateway.start(SCRIPT, config='sink "out" { pull = true }')
        wanted = {f"d{n}": [1, 2] for n in range(20)}
        for id, values in wanted.items():
            log_in(gateway, id).call(WORK, values)
        gateway.restart(config=blocks(broker.sink_at(link.port), "concurrency = 4"))
        expect(broker, wanted)
        assert link.connections == 4


class Broker:
    """Plays what Mosquitto cannot be made to do, on one connection at a time."""

    def __init__(self, stack, properties=b""):
        self.stack, self.properties = stack, properties
        self.server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.server.settimeout(PATIENCE)
        self.sink = f'mqtt = "mqtt://127.0.0.1:{self.server.getsockname()[1]}", client_id = "gw"'

    def accept(self):
        self.peer = self.stack.enter_context(self.server.accept()[0])
        self.peer.settimeout(PATIENCE)
        self.input = self.stack.enter_context(self.peer.makefile("rb"))
        self.read()
        self.peer.sendall(bytes([0x20, 3 + len(self.properties), 0, 0, len(self.properties)]) + self.properties)

    def read(self):
        first, size = self.input.read(1)[0], 0
        for shift in range(0, 28, 7):
            size |= ((byte := self.input.read(1)[0]) & 0x7f) << shift
            if byte < 0x80:
                return first >> 4, self.input.read(size)

    def read_event(self):
        body = self.read()[1]
        at = 2 + int.from_bytes(body[:2], "big")
        return body[at:at + 2], json.loads(body[at + 3:])


@pytest.mark.parametrize("code", [0x95, 0x90])
def test_a_refusal_by_disconnect_sets_only_that_event_aside(gateway, code):
    gateway.start(SCRIPT, config='sink "out" { pull = true }')
    for id, values in {"a": [1, 2], "b": ["bad", 3], "c": [4, 5]}.items():
        log_in(gateway, id).call(WORK, values)
    with contextlib.ExitStack() as stack:
        broker, taken, refusals = Broker(stack), set(), 0
        gateway.restart(config=blocks(broker.sink, 'topics = "report"'))
        broker.accept()
        while len(taken) < 5 or code == 0x90 and refusals < 3:
            id, event = broker.read_event()
            if event["data"] == "bad":
                refusals += 1
                broker.peer.sendall(bytes([0xe0, 1, code]))
                broker.accept()
            else:
                taken.add(event["data"])
                broker.peer.sendall(b"\x40\2" + id)
        assert [event["data"] for event in wait_until(lambda: set_aside(gateway))] == ["bad"]


def test_the_brokers_keepalive_is_kept(gateway):
    with contextlib.ExitStack() as stack:
        broker = Broker(stack, properties=b"\x13\0\1")
        log_in(start(gateway, broker.sink), "a")
        broker.accept()
        broker.peer.sendall(b"\x40\2" + broker.read_event()[0])
        assert broker.read() == (12, b"")  # PINGREQ
        assert metric(gateway, "failures_total") == 0


@pytest.mark.parametrize("kind", [Mosquitto, Nats, Webhook])
@pytest.mark.parametrize("first", ["refuses", "drops packets"])
def test_a_dead_first_address_is_passed_over(gateway, run, kind, first):
    receiver = run(kind)
    with contextlib.ExitStack() as stack:
        if first == "drops packets":  # as a listener does whose queue is full
            stack.enter_context(socket.create_server((FIRST_ADDRESS, receiver.port), backlog=0))
            stack.enter_context(socket.create_connection((FIRST_ADDRESS, receiver.port)))
        sink = receiver.sink.replace("127.0.0.1", TWO_ADDRESSES)
        log_in(gateway.start(SCRIPT, config=blocks(sink, "timeout = 2"), env=faults()), "a").call(WORK, [1])
        expect(receiver, {"a": [1]})


def start_original(gateway, broker):
    gateway.start(None, files={"main.lua": (ROOT / "scripts/mqtt.lua").read_text()},
                  listener="settings = { json = true }",
                  config="devices { allow_any = true }\n" + blocks(broker.sink, 'format = "original"'))


def publish(gateway, id, messages):
    paho.mqtt.publish.multiple([(*message, 1, False) for message in messages], *gateway.address(), client_id=id)


def test_the_gateways_own_events_do_not_pass_for_a_consumer(gateway, run):
    broker, sent = run(Mosquitto, filters=()), [("room", b"%d" % n) for n in range(4)]
    start_original(gateway, broker)
    for n, message in enumerate(sent):
        publish(gateway, "d", [message])
        publish(gateway, f"other-{n}", [("hall", b"1")])
        failures = metric(gateway, "failures_total")
        wait_until(lambda: metric(gateway, "failures_total") > failures or metric(gateway, "set_aside_total"))
    assert metric(gateway, "set_aside_total") == 0
    broker.subscribe("#")
    wait_until_caught_up(gateway)
    wait_until(lambda: broker.events() and {*sent} <= {*broker.messages})


def test_a_topic_that_the_broker_calls_malformed_blocks_nothing(gateway, run):
    broker, bad = run(Mosquitto, filters=["room/#"]), ["room" + "/" * 220, "room/\uffff"]
    start_original(gateway, broker)
    publish(gateway, "d", [("room/1", b"1"), *((topic, b"2") for topic in bad), ("room/1", b"3")])
    wait_until(lambda: [event["topic"] for event in set_aside(gateway)] == bad)
    wait_until(lambda: broker.events() or len(broker.messages) >= 2)
    assert broker.messages == [("room/1", b"1"), ("room/1", b"3")]


def test_original_format_gives_a_devices_own_topic_and_payload(gateway, run):
    broker = run(Mosquitto, filters=["room/#", "error"])
    start_original(gateway, broker)
    sent = [("room/1/temp", b'{"c":21.5}'), ("room/é", "warm é".encode()), ("room/raw", b"\xff\0\1"),
            ("room/empty", b""), ("error", b"E17"), ("room/" + "x" * 300, b"long")]
    publish(gateway, "d", sent)
    wait_until(lambda: broker.events() or len(broker.messages) >= len(sent))
    assert broker.messages == sent
    wait_until_caught_up(gateway)
    assert not set_aside(gateway)


def test_two_nats_sinks_feed_one_stream(gateway, run):
    nats = run(Nats)
    nats.add_stream("BOTH", "moongate.>")
    gateway.start(SCRIPT, config=blocks(nats.sink) + f'sink "copy" {{ {nats.sink}, prefix = "moongate.copy" }}')
    log_in(gateway, "a").call(WORK, [1])
    wait_until(lambda: len(nats.events()) == 4)
    usual = [event["id"] for event in nats.events() if event["route"][1] == "events"]
    assert len(usual) == 2 and set(usual) < set(nats.message_ids)


def test_chains_to_a_distant_stream_keep_their_order_when_it_refuses_an_event(gateway, run):
    nats, wanted = run(Nats), {id: ["x" * (600 if n % 7 == 3 else n) for n in range(60)] for id in "abc"}
    limits = {"max_msg_size": 1000, "discard": "new", "subjects": ["moongate.>"], "name": "FULL"}
    nats.add_stream("FULL", "moongate.>", max_msg_size=1000, discard="new", max_msgs=80)
    with Link(nats.port, delay=0.01) as link:
        start(gateway, nats.sink_at(link.port))
        for id, values in wanted.items():
            log_in(gateway, id).call(WORK, [*values[:30], "x" * 2000, *values[30:]])
        gateway.log.wait(FAILED)
        with nats.client() as client:
            assert "error" not in client.jetstream("STREAM.UPDATE.FULL", **limits)
        expect(nats, wanted)
        wait_until(lambda: status(gateway)["set_aside"] == 3)
    assert nats.chained


def test_a_stream_on_three_servers_gets_three_replicas_and_no_chains(gateway, tmp_path):
    with contextlib.ExitStack() as stack:
        servers = nats_cluster(stack, tmp_path)
        link = stack.enter_context(Link(servers[0].port, delay=0.005))
        log_in(start(gateway, servers[0].sink_at(link.port), "timeout = 2"), "a").call(WORK, list(range(20)))
        expect(servers[0], {"a": list(range(20))})
        assert not servers[0].chained
        assert servers[0].ask("STREAM.INFO.MOONGATE")["config"]["num_replicas"] == 3


def test_a_nats_user_needs_no_right_to_the_jetstream_api(gateway, run):
    nats = run(Nats, extra=f"""authorization {{ users: [
        {{ user: {USER}, password: {json.dumps(PASSWORD)} }},
        {{ user: a, password: hush, permissions: {{ publish: "moongate.events.>", subscribe: "_INBOX.>" }} }}] }}""")
    nats.add_stream("MINE", "moongate.>")
    # With this timeout, waiting for an answer of that API would outlast the test.
    log_in(start(gateway, nats.sink, 'user = "a", password = "hush", timeout = 3600'), "a").call(WORK, [1])
    expect(nats, {"a": [1]})

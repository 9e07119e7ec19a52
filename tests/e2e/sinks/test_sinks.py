"""What is particular to each receiver, and the sinks' config."""
import contextlib
import hmac
import itertools
import json
import re
import resource
import socket
import time
from urllib.parse import unquote

import pytest

from harness.binary import PATIENCE, wait_until
from harness.gateway import OTHER, WORK
from harness.nkeys import make_operator
from harness.receivers import PASSWORD, USER, Mosquitto, Nats, Security, Webhook
from harness.web import make_certificate
from sinks.sink_setup import (FAILED, SCRIPT, blocks, brokers, every_kind, expect, log_in, metric,
                              reports, set_aside, start, status, wait_until_caught_up)


@brokers
def test_a_broker_that_hangs_times_out_and_then_gets_the_rest(gateway, run, kind):
    broker = run(kind)
    device = log_in(start(gateway, broker.sink, "timeout = 0.2"), "a")
    wait_until(broker.events)
    broker.freeze()
    device.call(WORK, [1, 2, 3])
    gateway.log.wait(FAILED, error="no answer within 0.2 s")
    broker.thaw()
    gateway.reload(config=blocks(broker.sink))
    expect(broker, {"a": [1, 2, 3]})


def test_silent_receivers_hold_up_neither_devices_nor_other_sinks_nor_the_shutdown(gateway, run):
    working = run(Webhook)
    with contextlib.ExitStack() as stack:
        silent = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        silent.settimeout(PATIENCE)
        urls = {"nats": "tls", "mqtt": "mqtts", "webhook": "https"}
        gateway.start(SCRIPT, config=blocks(working.sink) + "".join(
            f'\nsink "{key}" {{ {key} = "{scheme}://127.0.0.1:{silent.getsockname()[1]}", timeout = 3600 }}'
            for key, scheme in urls.items()))
        device = log_in(gateway, "a")
        for _ in urls:
            stack.enter_context(silent.accept()[0])
        device.call(WORK, [1, 2])
        expect(working, {"a": [1, 2]})
        gateway.stop()
    assert len(gateway.log.find("a sink is behind")) == 3 and gateway.log.find("stopped")


def test_a_tls_handshake_with_nats_that_stalls_times_out(gateway):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE)
        log_in(start(gateway, f'nats = "tls://127.0.0.1:{server.getsockname()[1]}"', "timeout = 0.4"), "a")
        with server.accept()[0] as peer:
            peer.sendall(b'INFO {"tls_required":true,"max_payload":1000}\r\n')
            gateway.log.wait(FAILED, failures=1)


@brokers
def test_ids_and_topics_change_no_routing(gateway, run, kind):
    broker = run(kind)
    names = ["a.b", "#", ">", "*", "+", "a/b", "a b", "$SYS", "%2E", "%", "é", "plain-1_A", "." * 255]
    start(gateway, broker.sink, 'prefix = "fleet"')
    gateway.connect().call(OTHER, "anonymous")
    for name in names:
        log_in(gateway, name).call(OTHER, name)
    wait_until(lambda: len(broker.events()) == 1 + 2 * len(names))
    routes = [event["route"] for event in broker.events()]
    assert routes.pop(0) == ["fleet", "%", "anonymous"]
    assert ["fleet", "a%2Eb", "a%2Eb"] in routes and ["fleet", "plain-1_A", "online"] in routes
    assert sorted([unquote(part) for part in route] for route in routes) == sorted(
        ["fleet", name, topic] for name in names for topic in (name, "online"))


@every_kind
def test_tls_and_credentials(gateway, run, kind, tmp_path):
    security = Security(make_certificate(tmp_path), make_certificate(tmp_path, "client"))
    receiver = run(kind, security=security)
    right = {"ca": security.server[0], "certificate": security.client[0], "key": security.client[1],
             "user": USER, "password": PASSWORD}

    def keys(**changes):
        return [f"{key} = {json.dumps(str(value))}" for key, value in {**right, **changes}.items() if value]

    log_in(start(gateway, receiver.sink, *keys(ca=None)), "a").call(WORK, [1, 2])
    assert "certificate" in gateway.log.wait(FAILED)["error"].lower()
    for wrong in (keys(certificate=None, key=None), keys(password="hush, but wrong")):
        gateway.reload(config=blocks(receiver.sink, *wrong))
        failures = metric(gateway, "failures_total")
        wait_until(lambda: metric(gateway, "failures_total") >= failures + 2)
    assert not receiver.events() and not set_aside(gateway)
    gateway.reload(config=blocks(receiver.sink, *keys()))
    expect(receiver, {"a": [1, 2]})
    assert "hush" not in gateway.log.text


@every_kind
def test_a_trusted_certificate_for_another_name_is_refused(gateway, run, kind, tmp_path):
    pair = make_certificate(tmp_path, subject="DNS:other.invalid")
    receiver = run(kind, security=Security(pair, pair))
    log_in(start(gateway, receiver.sink, f'ca = "{pair[0]}", certificate = "{pair[0]}", key = "{pair[1]}"'), "a")
    assert re.search("mismatch|host name|verify failed", gateway.log.wait(FAILED)["error"])


@pytest.mark.parametrize("kind, options", [
    (Nats, {"limit": 1000}), (Nats, {"extra": "max_payload: 2000"}), (Webhook, {"limit": 1000}),
    (Mosquitto, {"limit": 1000}), (Mosquitto, {"extra": "max_packet_size 1000"})])
def test_an_event_that_is_too_large_is_set_aside_and_blocks_nothing(gateway, run, kind, options):
    receiver = run(kind, **options)
    large = ["x" * 3000, "y" * 3000, "z" * 100_000]
    log_in(start(gateway, receiver.sink), "a").call(WORK, [1, *large[:2], 2, 3, large[2]])
    expect(receiver, {"a": [1, 2, 3]})
    wait_until(lambda: len(set_aside(gateway)) == 3 and metric(gateway, "lag_events") == 0)
    assert [event["data"] for event in set_aside(gateway) if event["cause"]] == large
    assert metric(gateway, "set_aside_total") == 3
    gateway.log.wait("an event was set aside", sink="out", device="a")


def test_nats_keeps_events_until_a_stream_takes_them(gateway, run):
    nats = run(Nats)
    log_in(start(gateway, nats.sink, "create_stream = false"), "a").call(WORK, [1])
    gateway.log.wait(FAILED, error="no stream takes the subjects moongate.events.>")
    nats.add_stream("MINE", "moongate.>")
    expect(nats, {"a": [1]})
    gateway.log.wait("a sink works again", sink="out")


def test_nats_without_jetstream_says_so(gateway, run):
    log_in(start(gateway, run(Nats, jetstream=False).sink), "a")
    assert "the server runs without JetStream" in gateway.log.wait(FAILED)["error"]
    assert metric(gateway, "delivered_total") == 0


def test_a_plain_nats_subscriber_does_not_count_as_a_stream(gateway, run):
    nats = run(Nats)
    with nats.client() as listener:
        listener.subscribe("moongate.>")
        log_in(start(gateway, nats.sink, "timeout = 0.3"), "a").call(WORK, [1])
        expect(nats, {"a": [1]})


def test_a_full_stream_loses_nothing_and_lets_no_event_pass_another(gateway, run):
    nats, settings = run(Nats), {"max_bytes": 2000, "discard": "new"}
    nats.add_stream("FULL", "moongate.>", **settings)
    log_in(start(gateway, nats.sink), "a").call(WORK, [1, "x" * 1800, 2])
    assert "maximum bytes" in gateway.log.wait(FAILED, count=2)["error"]
    assert reports(nats) == {"a": [1]}
    with nats.client() as client:
        client.jetstream("STREAM.UPDATE.FULL", name="FULL", subjects=["moongate.>"], discard="new")
    expect(nats, {"a": [1, "x" * 1800, 2]})


def test_nats_takes_a_token_and_names_a_missing_permission(gateway, run):
    nats = run(Nats, extra='authorization { token: "hush" }')
    log_in(start(gateway, nats.sink, 'token = "hush"'), "a")
    wait_until(lambda: metric(gateway, "delivered_total") == 1)
    nats = run(Nats, jetstream=False, extra="""authorization {
        users: [{ user: a, password: hush, permissions: { publish: other } }] }""")
    gateway.reload(config=blocks(nats.sink, 'user = "a", password = "hush"'))
    log_in(gateway, "b")
    assert "Permissions Violation" in gateway.log.wait(FAILED)["error"]


def test_nats_takes_a_creds_file(gateway, run):
    config, credentials = make_operator()
    nats = run(Nats, jetstream=False, extra=config)
    log_in(start(gateway, nats.sink), "a")
    assert "Authorization Violation" in gateway.log.wait(FAILED)["error"]
    gateway.reload(config=blocks(nats.sink, 'credentials = "user.creds"'), files={"user.creds": credentials})
    wait_until(lambda: "no stream takes" in gateway.log.text, "a publish")


def test_mqtt_connects_when_devices_hold_the_low_descriptors(gateway, run):
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, allowed))
    receiver = run(Mosquitto)
    start(gateway, receiver.sink)
    for _ in range(1024):  # all that `select` can watch
        gateway.connect()
    log_in(gateway, "d").call(WORK, [1])
    expect(receiver, {"d": [1]})


def test_a_topic_that_the_mqtt_broker_forbids_is_kept(gateway, run, tmp_path):
    (tmp_path / "acl").write_text("pattern read #\n")
    log_in(start(gateway, run(Mosquitto, extra=f"acl_file {tmp_path}/acl").sink), "a")
    assert "Not authorized" in gateway.log.wait(FAILED, count=2)["error"]
    assert metric(gateway, "delivered_total") == metric(gateway, "set_aside_total") == 0


def test_webhook_batches_are_signed(gateway, run):
    hook = run(Webhook)
    device = log_in(start(gateway, hook.sink, 'secret = "s", token = "t", batch = 4'), "a")
    device.call(WORK, list(range(10)))
    expect(hook, {"a": list(range(10))})
    for request in hook.requests:
        stamp = request.headers["Moongate-Timestamp"]
        digest = hmac.new(b"s", stamp.encode() + b"." + request.body, "sha256").hexdigest()
        assert request.headers["Moongate-Signature"] == f"sha256={digest}"
        assert request.headers["Authorization"] == "Bearer t" and request.path == "/hook?key=hush"
        assert abs(int(stamp) - time.time()) < 3 * PATIENCE
    assert max(len(json.loads(request.body)["events"]) for request in hook.requests) == 4


@pytest.mark.parametrize("status", [400, 422])
def test_a_refused_batch_is_split_down_to_the_bad_event(gateway, run, status):
    hook = run(Webhook)
    hook.judge = lambda events: status if any(event["data"] == 77 for event in events) else 204
    log_in(start(gateway, hook.sink), "a").call(WORK, list(range(200)))
    expect(hook, {"a": [n for n in range(200) if n != 77]})
    assert [(event["data"], event["cause"]) for event in wait_until(lambda: set_aside(gateway))] == [
        (77, f"the endpoint answered {status}")]
    assert len(hook.requests) < 50


def test_an_endpoint_that_refuses_everything_loses_nothing(gateway, run):
    hook = run(Webhook)
    hook.stop()
    log_in(start(gateway, hook.sink), "a").call(WORK, list(range(20)))
    # The first takes an empty batch, as an endpoint does that checks each event against a wrong schema.
    for judge in [lambda events: 422 if events else 200,
                  *(lambda _, s=status: s for status in (302, 400, 401, 403, 404, 413, 429, 500))]:
        hook.judge, failures = judge, metric(gateway, "failures_total")
        wait_until(lambda: metric(gateway, "failures_total") >= failures + 3)
    hook.start()
    expect(hook, {"a": list(range(20))})
    assert not set_aside(gateway)


@pytest.mark.parametrize("keys, cause", [
    ("", "it has no destination"),
    ('nats = "nats://h", pull = true', 'it has both "pull" and "nats"'),
    ('nats = "127.0.0.1:4222"', '"nats" is not a URL like nats://HOST:PORT'),
    ('nats = "nats://h, tls://i"', "both with and without TLS"),
    ('mqtt = "http://h"', "must start with mqtt:// or mqtts://"),
    ('mqtt = "mqtt://h/a"', 'write that as "prefix"'),
    ('mqtt = "mqtt://u:hush@h"', "has credentials in it"),
    ('mqtt = "mqtt://h", prefix = "a/#"', "no wildcard"),
    ('nats = "nats://h", prefix = "a."', "no wildcard"),
    ('nats = "nats://h", stream = "a.b"', '"stream" must have no'),
    ('nats = "nats://h", secret = "hush"', '"secret" does not go with "nats"'),
    ('nats = "nats://h", password = "hush"', '"password" needs "user"'),
    ('pull = true, batch = 1', '"batch" does not go with "pull"'),
    ('pull = true, topics = {}', '"topics"'),
    ('pull = true, listeners = { "mian" }', 'there is no listener "mian"'),
    ('nats = "nats://h", format = "original"', '"format" does not go with "nats"'),
    ('webhook = "http://h", ca = "main.lua"', '"ca" is for TLS'),
    ('webhook = "https://h", ca = "none.pem"', "none.pem: No such file"),
])
def test_a_bad_block_is_refused_with_its_cause(gateway, keys, cause):
    result = gateway.check(config=f'sink "out" {{ {keys} }}')
    assert result.returncode == 1 and gateway.place("sink", "moongate.lua") in result.stderr
    assert cause in result.stderr and "hush" not in result.stderr


def test_a_new_event_passes_a_backlog_of_more_devices_than_a_sink_holds(gateway, run):
    hook, ids = run(Webhook), (f"quiet-{n}" for n in itertools.count())
    crowd = """p.on[OTHER] = function(conn, first)
      for id = first, first + 999 do
        local device = conn:attach(id)
        device:emit("report", id)
        device:detach()
      end
    end"""
    device = gateway.start(SCRIPT + crowd, config='admin { listen = "127.0.0.1:0" }').connect()
    for first in range(0, 36_000, 1000):
        device.call(OTHER, first)
    hook.judge = lambda events: 200 if any(it["device"].startswith("quiet") for it in events) else 503
    gateway.reload(config=blocks(hook.sink, 'topics = "report"', "batch = 10"))
    # An event that is stored before the sink has filled its memory counts as part of the backlog.
    wait_until(lambda: log_in(gateway, next(ids)).call(WORK, [1]) or hook.events(), pause=0.05)
    assert status(gateway)["lag"] > 30_000
    hook.start()
    gateway.reload(config=blocks(hook.sink, 'topics = "report"'))
    wait_until_caught_up(gateway)
    assert len({it["id"] for it in hook.events()}) == 36_000 + int(next(ids)[6:])

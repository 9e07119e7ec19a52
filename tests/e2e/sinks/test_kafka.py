"""What is particular to the Kafka sink, against librdkafka's mock cluster."""
import socket

import pytest

from harness.binary import PATIENCE, TSAN, wait_until
from harness.faults import TWO_ADDRESSES, faults
from harness.gateway import WORK
from harness.kafka import NOT_AUTHORIZED, NOT_ENOUGH_REPLICAS, PARTITIONS, Kafka
from sinks.sink_setup import FAILED, SCRIPT, blocks, expect, log_in, set_aside, start, status

pytestmark = pytest.mark.skipif(TSAN, reason="librdkafka starts C11 threads, which crash under TSan")


def murmur2(data):
    """The hash by which Java's client chooses a partition."""
    def mix(number):
        return number * 0x5bd1e995 & 0xffffffff

    state, whole = 0x9747b28c ^ len(data), len(data) // 4 * 4
    for at in range(0, whole, 4):
        word = mix(int.from_bytes(data[at:at + 4], "little"))
        state = mix(state) ^ mix(word ^ word >> 24)
    if data[whole:]:
        state = mix(state ^ int.from_bytes(data[whole:], "little"))
    state = mix(state ^ state >> 13)
    return state ^ state >> 15


def test_the_key_the_headers_and_javas_partition(gateway, run):
    kafka, ids = run(Kafka), ["é/ 1", *("sensor-42"[:size] for size in range(1, 10))]
    start(gateway, kafka.sink)
    for id in ids:
        log_in(gateway, id).call(WORK, [1])
    expect(kafka, {id: [1] for id in ids})
    for event in kafka.events():
        assert event["key"] == event["device"]
        assert event["headers"] == {"id": event["id"], "topic": event["topic"]}
        assert event["partition"] == (murmur2(event["key"].encode()) & 0x7fffffff) % PARTITIONS


def test_every_other_error_is_retried(gateway, run):
    kafka = run(Kafka)
    kafka.fail_next(NOT_ENOUGH_REPLICAS, NOT_AUTHORIZED)
    log_in(start(gateway, kafka.sink), "a").call(WORK, [1, 2, 3])
    assert "authorization failed" in gateway.log.wait(FAILED)["error"]
    expect(kafka, {"a": [1, 2, 3]})
    assert not set_aside(gateway)


@pytest.mark.parametrize("limit, size, cause", [(2 ** 31, 2 ** 20, "max_message_size"), (1500, 3000, "max.message.bytes")])
def test_only_an_event_that_is_too_large_is_set_aside(gateway, run, limit, size, cause):
    kafka, small = run(Kafka, limit=limit), list(range(40))
    gateway.start(SCRIPT, config=blocks(kafka.sink), listener="max_frame = 2 * 2^20")
    log_in(gateway, "a").call(WORK, [*small[:20], "x" * size, *small[20:]])
    expect(kafka, {"a": small})
    wait_until(lambda: status(gateway)["lag"] == 0)
    (event,) = set_aside(gateway)
    assert len(event["data"]) == size and cause in event["cause"]


@pytest.mark.parametrize("keys, cause", [
    ('kafka = "ssl://k1:9093"', "must be HOST:PORT"),
    ('kafka = "k1:9092, k2:99999"', "must be HOST:PORT"),
    ('kafka = "k1", topic = "a b"', '"topic" must be'),
    ('kafka = "k1", user = "gw"', "SASL needs both"),
    ('kafka = "k1", tls = false, ca = "main.lua"', "is for TLS"),
])
def test_a_mistake_in_the_config(gateway, keys, cause):
    result = gateway.check(SCRIPT, config=blocks(keys))
    assert result.returncode == 1 and cause in result.stderr


@pytest.mark.parametrize("host, keys, uses_tls", [
    (TWO_ADDRESSES, 'user = "gw", password = "hush"', True),
    (TWO_ADDRESSES, 'user = "gw", password = "hush", tls = false', False),
    (TWO_ADDRESSES, "batch = 1", False),
    ("127.0.0.1", 'user = "gw", password = "hush"', False)])
def test_a_password_goes_to_another_machine_only_over_tls(gateway, host, keys, uses_tls):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE)
        gateway.start(SCRIPT, config=blocks(f'kafka = "{host}:{server.getsockname()[1]}"', keys), env=faults())
        log_in(gateway, "a")
        with server.accept()[0] as peer:
            assert (peer.recv(1) == b"\x16") == uses_tls  # the first byte of a TLS handshake
            if uses_tls:
                peer.sendall(b"not TLS at all")
                wait_until(lambda: "tls = false" in (status(gateway)["last_error"] or ""))

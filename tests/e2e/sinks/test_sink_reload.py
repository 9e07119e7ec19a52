"""A reload that adds and removes sinks."""
import contextlib
import os
import resource
import signal
import socket
import threading

import pytest

from harness.binary import PATIENCE, wait_until
from harness.gateway import WORK
from harness.receivers import Nats, Webhook
from sinks.sink_setup import FAILED, SCRIPT, blocks, every_kind, expect, log_in, set_aside, status

NO_SINK = 'admin { listen = "127.0.0.1:0" }\n'
PULL = NO_SINK + 'sink "out" { pull = true }\n'
NATS_THREADS = 3  # nats.c starts these on first use, for the whole process.
UNDELIVERED = "a removed sink has undelivered events"


@pytest.fixture
def hook():
    with Webhook() as receiver:
        yield receiver


def threads(gateway):
    return len(os.listdir(gateway.proc / "task"))


def resources(gateway):
    """The counts of threads and of descriptors. Files are left out, which the store opens for moments."""
    targets = []
    for link in (gateway.proc / "fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets.append(os.readlink(link))
    return threads(gateway), sum(not target.startswith("/") for target in targets)


def wait_for_resources(gateway, before, uses_nats):
    wanted = before[0] + NATS_THREADS * uses_nats, before[1]
    wait_until(lambda: resources(gateway) == wanted, "the sink's threads and descriptors to end")


@every_kind
def test_a_sink_comes_and_goes_and_leaves_nothing_behind(gateway, run, kind):
    receiver = run(kind)
    device = log_in(gateway.start(SCRIPT, config=NO_SINK), "a")
    before = resources(gateway)
    for round in range(3):
        device.call(WORK, [2 * round])
        gateway.reload(config=blocks(receiver.sink))
        device.call(WORK, [2 * round + 1])
        expect(receiver, {"a": list(range(2 * round + 2))})
        gateway.reload(config=NO_SINK)
        wait_for_resources(gateway, before, kind is Nats)
    api = gateway.api()
    assert api.get("/v1/sinks").value == {"sinks": []}
    assert not [name for name in api.metrics() if "sink=" in name]
    assert not gateway.log.find(UNDELIVERED)


def test_a_nats_sink_that_is_slow_to_end_leaves_nothing_behind(gateway):
    log_in(gateway.start(SCRIPT, config=NO_SINK), "a")
    before = resources(gateway)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE)
        gateway.reload(config=blocks(f'nats = "nats://127.0.0.1:{server.getsockname()[1]}"', "timeout = 3600"))
        with server.accept()[0] as peer, peer.makefile("rb") as lines:
            peer.sendall(b'INFO {"max_payload":1000}\r\n')
            assert b"PING\r\n" in lines
            peer.sendall(b"PONG\r\n")
            assert b"PING\r\n" in lines  # nats.c now waits for an answer, and no signal ends that.
            gateway.reload(config=NO_SINK)
    wait_for_resources(gateway, before, True)


def test_what_a_removed_sink_owes_is_logged_and_waits_for_its_name(gateway, hook):
    hook.judge = lambda events: 413 if any(it["data"] == "bad" for it in events) else 200
    device = log_in(gateway.start(SCRIPT, config=blocks(hook.sink)), "a")
    device.call(WORK, [1, "bad", 2])
    expect(hook, {"a": [1, 2]})
    wait_until(lambda: set_aside(gateway) and not status(gateway)["lag"])
    hook.stop()
    device.call(WORK, [3, 4])
    gateway.log.wait(FAILED)
    gateway.reload(config=NO_SINK)
    warning = gateway.log.wait(UNDELIVERED, sink="out")
    assert (warning["lag"], warning["set_aside"]) == (2, 1)
    assert gateway.api().get("/v1/sinks/out/set-aside").status == 404

    assert gateway.restart().log.wait(UNDELIVERED, sink="out")["set_aside"] == 1
    hook.start()
    gateway.reload(config=blocks(hook.sink))
    assert gateway.api().post("/v1/sinks/out/set-aside/retry").value == {"events": 1}
    wait_until(lambda: len(reports := [it for it in hook.events() if it["topic"] == "report"]) == 5
               and {it["data"] for it in reports} == {1, 2, 3, 4, "bad"})


def test_a_removed_sink_no_longer_holds_the_trimming(gateway):
    keys = "store { retention = 1 }\n"
    device = log_in(gateway.start(SCRIPT, config=PULL + keys), "a")
    api = gateway.api()
    api.get("/v1/events", sink="out", after=api.get("/v1/events", sink="out").value["next"])
    device.call(WORK, [1, 2, 3])
    gateway.reload(config=NO_SINK + keys)
    wait_until(lambda: not api.events(topic="report"), "the trimming", pause=0.05)
    gateway.reload(config=PULL + keys)
    assert gateway.log.wait("events were trimmed before a sink got them")["events"] >= 3


def test_a_sink_goes_from_push_to_pull_and_back_at_its_cursor(gateway, hook):
    device = log_in(gateway.start(SCRIPT, config=blocks(hook.sink)), "a")
    device.call(WORK, [1])
    expect(hook, {"a": [1]})
    gateway.reload(config=PULL)
    device.call(WORK, [2])
    page = gateway.api().get("/v1/events", sink="out").value
    assert [it["data"] for it in page["events"]] == [2]

    waiting = gateway.api().send("GET", "/v1/events", sink="out", after=page["next"], wait=50)
    wait_until(lambda: not status(gateway)["lag"])
    gateway.reload(config=blocks(hook.sink))
    assert waiting.receive().value["events"] == []
    device.call(WORK, [3])
    expect(hook, {"a": [1, 3]})


def test_the_other_sinks_keep_their_cursors_and_metrics(gateway, hook):
    first = 'sink "first" { pull = true }\n'
    device = log_in(gateway.start(SCRIPT, config=first + blocks(hook.sink)), "a")
    device.call(WORK, [1])
    expect(hook, {"a": [1]})
    gateway.reload(config=blocks(hook.sink) + '\nsink "last" { pull = true }')
    device.call(WORK, [2])
    api = gateway.api()
    wait_until(lambda: api.metrics()['sink_delivered_total{sink="out"}'] == 3)
    assert len(hook.events()) == 3
    assert api.metrics()['sink_lag_events{sink="last"}'] == 3


def test_sinks_that_would_not_fit_the_descriptor_limit_fail_the_reload(gateway, hook):
    gateway.start(SCRIPT, config=NO_SINK, prefix=["prlimit", "--nofile=200"])
    many = "".join(f'sink "{n}" {{ {hook.sink} }}\n' for n in range(120))
    assert "too few descriptors" in gateway.try_reload(config=NO_SINK + many)["error"]
    log_in(gateway, "a")


def test_a_thread_that_the_system_refuses_fails_the_reload(gateway, hook):
    device = log_in(gateway.start(SCRIPT, config=NO_SINK), "a")
    if b"san.so" in (gateway.proc / "maps").read_bytes():
        pytest.skip("a sanitizer cannot live with a limit on the address space")
    gateway.reload()
    before = threads(gateway), gateway.descriptors()
    size = int((gateway.proc / "statm").read_text().split()[0]) * resource.getpagesize()
    limits = resource.prlimit(gateway.process.pid, resource.RLIMIT_AS)
    resource.prlimit(gateway.process.pid, resource.RLIMIT_AS, (size + (60 << 20), limits[1]))
    many = "".join(f'sink "{n}" {{ {hook.sink} }}\n' for n in range(40))
    assert "cannot start the thread" in gateway.try_reload(config=NO_SINK + many)["error"]
    resource.prlimit(gateway.process.pid, resource.RLIMIT_AS, limits)
    wait_until(lambda: (threads(gateway), gateway.descriptors()) == before, "the sinks to end")
    gateway.reload(config=blocks(hook.sink))
    device.call(WORK, [1])
    expect(hook, {"a": [1]})


def test_a_drain_during_such_a_reload_ends_well(gateway, hook):
    release = threading.Event()
    hook.judge = lambda events: release.wait(PATIENCE) and 200
    log_in(gateway.start(SCRIPT, config=blocks(hook.sink)), "a")
    gateway.configure(config=NO_SINK + f'sink "next" {{ {hook.sink} }}')
    before = threads(gateway)
    gateway.process.send_signal(signal.SIGHUP)
    wait_until(lambda: threads(gateway) > before or gateway.log.find("reloaded"))
    gateway.stop()
    release.set()

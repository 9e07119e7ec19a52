"""A cluster whose nodes or NATS server die, hang or are cut off."""
import collections
import contextlib
import time

import msgpack
import pytest

from harness.binary import wait_until
from harness.cluster import Balancer, block, nats_cluster, nodes, wait_for_device, wait_for_offline
from harness.cluster_nodes import BROADCAST, GIVE, HASTY, SCRIPT, ctl, join, listed, restart, sessions
from harness.faults import faults
from harness.gate import assert_nothing_came
from harness.gateway import WORK
from harness.store import keyed, log_in, queue, wait_for_command


def test_a_dead_nodes_devices_turn_offline_and_its_commands_wait_for_it(start):
    a, = join(start("a", HASTY))
    queued = wait_until(lambda: a.backend.command("waiting", "ask", "once", ttl=60, **keyed("k")).body.get("id"))
    path = "/v1/commands/" + queued
    _, b, c = join(a, start("b"), start("c"))
    device = log_in(a)
    for gateway in b, c:
        wait_for_device(gateway.backend, "d")
    a.backend.wait_for_events(1, device="d")  # A login does not wait for the disk.
    a.kill()
    for gateway in b, c:
        wait_for_offline(gateway.backend, "d")
        assert (nodes(gateway.backend)["a"]["state"], nodes(gateway.backend)["a"]["online"]) == ("lost", False)
    b.log.wait("a node is lost", node="a")
    ends = wait_until(lambda: b.backend.events(device="d") + c.backend.events(device="d"))
    assert len(ends) <= len(b.log.find("a node is lost"))  # only one of them stores it
    assert (ends[0]["topic"], ends[0]["data"]) == (
        "offline", {"session": device.session, "reason": "node_lost", "node": "a"})
    assert ends[0]["listener"] == "main"

    waiting = log_in(b, "waiting")
    assert b.backend.get(path).failure == (503, "unreachable")
    assert c.backend.command("waiting", "ask", "once", ttl=60, **keyed("k")).failure == (503, "unreachable")
    assert_nothing_came(waiting)
    restart(a)
    waiting.reply(waiting.receive(), "done")
    assert wait_for_command(a.backend, path, "answered")["result"] == "done"
    assert sessions(a, "d")[-1] == ("offline", device.session, "crash")


def test_survivors_on_three_replicas_store_each_loss_once(new_gateway, tmp_path):
    """Both find each node lost at the same moment, and the server may accept both of their writes."""
    with contextlib.ExitStack() as stack:
        servers = nats_cluster(stack, tmp_path)
        survivors = join(*(restart(new_gateway(name).configure(
            SCRIPT, admin="", config=block(servers, name, "node_timeout = 10"))) for name in "ab"))
        now, runs = int(time.time()) * 10 ** 6, range(1, 31)
        with servers[0].client() as client:
            for run in runs:  # The keys of a node with one device, which then sends no more heartbeats.
                seat = ["seat", run, now, b"d%d" % run, b"", b"main", b"127.0.0.1:1", 0]
                heartbeat = ["heartbeat", b"0", 0, 1, now, run, run, 1, 300 + 20 * run, 0, 0, 0]
                for key, value in ("0", seat), ("node", heartbeat):
                    client.publish(f"$KV.moongate_main_presence.dead-{run}.{key}", msgpack.packb(value))
            client.subscribe("flushed")

        def losses():
            return collections.Counter(event["device"] for gateway in survivors
                                       for event in gateway.backend.events(topic="offline"))

        wait_until(lambda: len(losses()) == len(runs), "every loss")
        for gateway in survivors:  # A further heartbeat gives a second event the time to show.
            seen = nodes(gateway.backend)
            other = next(name for name in "ab" if not seen[name]["self"])
            wait_until(lambda: nodes(gateway.backend)[other]["last_seen"] > seen[other]["last_seen"])
        assert set(losses().values()) == {1}
        for gateway in survivors:
            gateway.stop()


def test_a_node_that_was_only_cut_off_comes_back_with_its_devices(start, nats, tmp_path):
    with Balancer(tmp_path, [nats.port]) as wire:
        a, b = join(start("a", HASTY, through=wire), start("b"))
        stayer, mover = log_in(a, "stayer"), log_in(a, "mover")
        wait_for_device(b.backend, "mover")
        wire.freeze()
        wait_for_offline(b.backend, "stayer")
        moved = log_in(b, "mover")
        assert stayer.call(WORK, 1)
        wire.thaw()
        wait_for_device(b.backend, "stayer", session=stayer.session)
        assert a.close_reason(mover) == "replaced"
        wait_for_device(a.backend, "mover", session=moved.session)
        wait_until(lambda: sessions(a, "stayer").count(("online", stayer.session, None)) >= 2)
        wait_until(lambda: ("offline", stayer.session, "node_lost") in sessions(b, "stayer"))


@pytest.mark.parametrize("forgets", [False, True])
def test_without_nats_a_node_serves_its_own_and_then_catches_up(start, nats, forgets):
    a, = join(start("a"))
    leaver, early = log_in(a, "leaver"), queue(a.backend, "early", id="there", **keyed("k"))
    wait_until(lambda: a.backend.metrics()["cluster_backlog"] == 0)
    nats.stop()
    b = start("b")
    wait_until(lambda: a.backend.metrics()["cluster_connected"] == 0)
    here, there = log_in(a, "here"), log_in(b, "there")
    leaver.close()
    for number in range(100):
        log_in(a, f"passer-{number}").close()
    wait_until(lambda: listed(a.backend) == ["here"] and a.backend.metrics()["cluster_backlog"] <= 2)

    assert here.call(WORK, 1) and there.call(WORK, 2) and a.backend.command("here", "echo", 3).value == 3
    assert "cannot reach NATS" in a.backend.get("/v1/devices").value["incomplete"]
    assert "may be incomplete" in ctl(a, "devices").stderr
    assert a.backend.get("/v1/devices/there").failure == (503, "unreachable")
    assert a.backend.delete("/v1/devices/there").failure == (503, "unreachable")
    assert a.backend.command("there", "echo").failure == (503, "unreachable", False)
    assert here.call(GIVE, ["there", "echo"]) == ["unreachable", False]
    assert queue(a.backend, "early", id="there", **keyed("k")) == early
    assert a.backend.command("here", "ask", **keyed("new")).failure == (503, "unreachable")
    queue(a.backend, "late", id="there")

    if forgets:
        (nats.folder / "jetstream").rename(nats.folder / "lost")
    nats.start()
    for gateway in join(a, b):
        assert listed(gateway.backend) == ["here", "there"]
    for word in "early", "late":
        there.reply(request := there.receive())
        assert request.body == word


def test_a_node_that_dies_with_the_bucket_still_has_its_sessions_ended(start, nats):
    a, b = join(start("a", HASTY), start("b", "node_timeout = 4"))
    device = log_in(a)
    wait_for_device(b.backend, "d")
    nats.stop()
    a.kill()
    (nats.folder / "jetstream").rename(nats.folder / "lost")
    nats.start()
    wait_until(lambda: ("offline", device.session, "node_lost") in sessions(b, "d"))
    wait_for_offline(b.backend, "d")


def test_a_node_stops_well_while_its_watch_is_being_delivered_to(new_node, nats):
    gateway = new_node("a")
    with nats.client() as client:
        for _ in range(6):  # glibc overwrites what is freed, so that using it crashes.
            gateway.start(env={**faults(nats_pause=15), "MALLOC_PERTURB_": "165"}).log.wait("joined the cluster")
            client.socket.sendall(b"PUB $KV.moongate_main_presence.z.x 1\r\nx\r\n" * 40)
            gateway.stop()


def test_a_silent_server_holds_up_neither_devices_nor_the_shutdown(start, nats):
    a, b = join(start("a", HASTY), start("b"))
    nats.freeze()
    c = start("c")
    for _ in range(20):  # more than the socket takes
        log_in(a).call(BROADCAST, ["all", "x" * 900_000])
    wait_until(lambda: nodes(a.backend)["b"]["online"] is None)
    assert a.backend.get("/v1/devices/e").failure == (503, "unreachable")
    for gateway in a, b, c:
        assert log_in(gateway).call(WORK, 1)
        gateway.stop()


def test_broadcasts_do_not_pile_up_for_a_silent_server(start, nats):
    a, _ = join(start("a", "node_timeout = 3600"), start("b"))
    device = log_in(a)
    nats.freeze()
    for _ in range(60):
        device.call(BROADCAST, ["all", "x" * 900_000])
    assert a.backend.metrics()["cluster_dropped_total"] > 0
    nats.kill()

"""Several gateways on one NATS server."""
import base64
import itertools
import json
import os
import random
import shutil
import signal
import socket
import time

import msgpack
import pytest

from harness.api import device_path
from harness.binary import moongate, scaled, wait_until
from harness.cluster import Balancer, block, nodes, wait_for_device, wait_for_offline, wait_for_whole
from harness.gate import assert_nothing_came
from harness.gateway import ECHO, OTHER, PUSH, WORK
from harness.receivers import PASSWORD, USER, Nats, Security
from harness.store import REPORTER, data_of, keyed, log_in, open_store, queue, wait_for_command
from harness.web import make_certificate

GIVE, JOIN, BROADCAST = 0x0110, 0x0111, 0x0112
SCRIPT = REPORTER + """
function p.commands.ask(conn, args) return conn:request(PUSH, args) end
function p.commands.echo(_, args) return args end
function p.commands.dawdle() gw.sleep(50) end
function p.commands.fail() gw.fail("jammed", "the relay is stuck") end
function p.commands.large(_, size) return ("x"):rep(size) end
p.on[OTHER] = function(conn, ids) for _, id in ipairs(ids) do conn:attach(id) end end
p.on[0x0110] = function(_, call)
  local ok, result = pcall(gw.command, call[1], call[2], call[3])
  return ok and result or { result.code, result.sent }
end
p.on[0x0111] = function(conn, group) conn:join(group) end
p.on[0x0112] = function(_, call) gw.broadcast(call[1], PUSH, call[2]) end
"""
HASTY = "node_timeout = 1.5"  # the others go by this too, for the node that has it


@pytest.fixture
def nats(tmp_path):
    with Nats(tmp_path) as server:
        yield server


@pytest.fixture
def start(nats, new_gateway):
    """Starts a node, whose `backend` is a connection to its API."""
    def start(name, *keys, node=None, through=nats):
        return restart(new_gateway(name).configure(
            SCRIPT, admin="", config=block([through], node or name, *keys)))

    return start


def restart(gateway):
    gateway.backend = gateway.start().api()
    return gateway


def join(*gateways):
    wait_for_whole(*(gateway.backend for gateway in gateways))
    return gateways


@pytest.fixture
def pair(start):
    return join(start("a"), start("b"))


def listed(api, **query):
    """All pages' ids."""
    ids, page = [], {"next": ""}
    while page["next"] is not None:
        page = api.get("/v1/devices", after=page["next"], **query).value
        ids += [device["id"] for device in page["devices"]]
    return ids


def ctl(gateway, verb):
    return moongate("ctl", "--url", "http://%s:%d" % gateway.backend.address, "--token", gateway.backend.token, verb)


def sessions(gateway, id):
    return [(event["topic"], event["data"]["session"], event["data"].get("reason"))
            for event in gateway.backend.events(device=id) if "line" in event["topic"]]


def id_kept_by(gateway):
    """Of a device whose commands it keeps. A command's id starts with the complement of its store's."""
    log_in(gateway, "any").close()
    store = int(gateway.backend.wait_for_events(1)[0]["id"][:16], 16)
    for id in map(str, itertools.count()):
        if int(gateway.backend.delete(queue(gateway.backend, 0, id=id)).value["id"][:16], 16) == ~store % 2 ** 64:
            return id


def test_a_gateway_on_its_own_is_one_node(gateway):
    api = gateway.start(SCRIPT, admin="").api()
    log_in(gateway)
    (name, node), = nodes(api).items()
    assert name == socket.gethostname().split(".")[0] == api.get("/v1/devices/d").value["node"]
    assert (node["self"], node["online"], node["state"], node["devices"]) == (True, True, "ready", 1)
    assert api.metrics()["cluster_nodes"] == 0


def test_any_node_shows_and_kicks_any_device(start):
    a, b = join(start("a"), start("b", "node_timeout = 8"))
    id = "a.b *>/:é"
    device = log_in(b, id)
    assert wait_for_device(a.backend, id, node="b") == b.backend.get(device_path(id)).value
    wait_until(lambda: nodes(a.backend)["b"]["devices"] == 1)
    assert [(it["name"], it["self"]) for it in nodes(b.backend).values()] == [("a", False), ("b", True)]
    assert {"cluster_connected": 1, "cluster_nodes": 2}.items() <= a.backend.metrics().items()
    rows = [line.split()[:3] for line in ctl(a, "nodes").stdout.splitlines()[1:]]
    assert rows == [["a", "ready", "0"], ["b", "ready", "1"]]

    assert a.backend.delete(device_path(id)).value == {"ok": True}
    assert b.close_reason(device) == "kicked"
    wait_for_offline(a.backend, id)
    assert a.backend.delete(device_path(id)).failure == (404, "offline")
    b.stop()
    wait_until(lambda: nodes(a.backend)["b"]["state"] == "stopped")


def test_pages_merge_the_nodes_in_order(pair, start):
    chance = random.Random(8)
    ids = list({"".join(chance.choices("ab.é", k=chance.randint(1, 7))) for _ in range(scaled(3000))})
    for gateway, share in zip(pair, (ids[::2], ids[1::2])):
        gateway.connect().call(OTHER, share)
    *_, late = join(*pair, start("c"))
    ids.sort(key=str.encode)
    for gateway in pair[0], late:
        wait_until(lambda: listed(gateway.backend, limit=1000) == ids)
        for prefix in chance.sample(ids, 5):
            assert listed(gateway.backend, prefix=prefix[:3], limit=7) == [
                id for id in ids if id.startswith(prefix[:3])]


def test_a_command_through_another_node_tells_the_truth(pair):
    a, b = pair
    api, device = a.backend, log_in(b)
    wait_for_device(api, "d")
    api.send_command("d", "ask", {"n": 2 ** 64 - 1})
    device.reply(request := device.receive(), [request.body])
    assert api.receive().value == [{"n": 2 ** 64 - 1}]

    assert api.command("d", "nothing").failure == (404, "unknown_command", False)
    assert api.command("d", "fail").failure == (502, "jammed", False)
    assert api.command("e", "echo").failure == (404, "offline", False)
    assert api.command("d", "large", 1 << 20).failure == (502, "too_large", False)
    assert api.command("d", "echo", "x" * ((1 << 20) - 2)).failure == (502, "too_large", False)
    # Only an answer that is back in time can say that nothing was written.
    wait_until(lambda: api.command("d", "dawdle", timeout=0.2).failure == (504, "timeout", False))
    api.send_command("d", "ask")
    device.receive()
    device.reset()
    assert api.receive().failure == (502, "closed", True)


def test_a_command_that_was_held_up_is_not_run_late(pair, nats):
    a, b = pair
    device = log_in(b)
    wait_for_device(a.backend, "d")
    nats.freeze()
    os.waitid(os.P_PID, nats.process.pid, os.WSTOPPED)
    wait_until(lambda: a.backend.command("d", "ask", timeout=0.1).failure == (504, "timeout", True))
    nats.thaw()
    wait_until(lambda: a.backend.command("d", "echo").status == 200)
    assert_nothing_came(device)


def test_a_keeper_that_was_paused_runs_nothing_late(pair):
    a, b = pair
    device = log_in(a, id := id_kept_by(b))
    wait_for_device(b.backend, id)
    wait_for_device(a.backend, "probe", session=log_in(b, "probe").session)
    lasting, with_key = a.api(), a.api()
    nodes(lasting), nodes(with_key)  # connected, so that their calls are read first
    b.process.send_signal(signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, b.process.pid, os.WSTOPPED)
        lasting.send_command(id, "ask", "late", ttl=0.05, timeout=1)
        with_key.send_command(id, "ask", "late", timeout=0.05, **keyed("k"))
        for _ in range(3):  # these follow them, and outlast them
            wait_until(lambda: a.backend.command("probe", "echo", timeout=0.06).failure == (504, "timeout", True))
    finally:
        b.process.send_signal(signal.SIGCONT)
    assert lasting.receive().failure == (504, "timeout", False)
    assert with_key.receive().failure == (503, "unreachable")
    assert_nothing_came(device)
    assert a.backend.command(id, "echo", 1, **keyed("k")).value == 1


def test_a_kept_result_may_fill_max_payload(pair):
    a, b = pair
    log_in(b, id := id_kept_by(b))
    assert len(a.backend.command(id, "large", 1_000_000, ttl=60).value) == 1_000_000
    assert a.backend.command(id, "large", 1 << 20, **keyed("k")).failure == (503, "too_large")
    assert len(b.backend.command(id, "large", 1 << 20, **keyed("k")).value) == 1 << 20


@pytest.mark.parametrize("answers", [True, False])
def test_a_drain_waits_for_commands_on_other_nodes(pair, answers):
    a, b = pair
    path = queue(a.backend, "kept", id=(id := id_kept_by(a)), timeout=50)
    a.reload(gateway=f"drain_timeout = {50 if answers else 0.2}")
    device = log_in(b, id)
    requests = [device.receive()]
    plain = a.api().send_command(id, "ask", "plain", timeout=50)
    requests.append(device.receive())
    a.process.terminate()
    if answers:
        wait_until(lambda: a.backend.command(id, "echo").status == 429)
        for request in requests:
            device.reply(request, request.body)
        assert plain.receive().value == "plain"
    else:
        assert plain.receive().failure == (503, "unreachable", True)
    assert a.wait() == 0
    assert restart(a).backend.get(path).value["state"] == ("answered" if answers else "unknown")


def test_scripts_reach_all_nodes(pair):
    a, b = pair
    here, there = log_in(a, "here"), log_in(b, "there")
    wait_for_device(a.backend, "there")
    assert here.call(GIVE, ["there", "echo", [1, None, b"\xff"]]) == [1, None, b"\xff"]
    assert here.call(GIVE, ["there", "fail"]) == ["jammed", False]
    assert here.call(GIVE, ["nowhere", "echo"]) == ["offline", False]
    for device in here, there:
        device.call(JOIN, "all")
    sender = a.connect()
    for number in range(50):
        sender.call(BROADCAST, ["all", number])
    for device in here, there:
        assert [(it.type, it.body) for it in device.receive_many(50)] == [(PUSH, n) for n in range(50)]
        assert_nothing_came(device)


def test_traces_and_events_come_from_the_devices_node(pair):
    a, b = pair
    device = log_in(b)
    wait_for_device(a.backend, "d")
    records = (tracer := a.api()).stream("/v1/devices/d/trace")
    a.backend.command("d", "echo")  # it follows the tap
    device.call(WORK, 7)
    assert next(it for _, it in records if it.get("type") == WORK)["body"] == 7
    tracer.close()

    page = a.backend.get("/v1/devices/d/events", limit=1).value
    assert page == b.backend.get("/v1/devices/d/events", limit=1).value and data_of(page["events"]) == [7]
    older = a.backend.get("/v1/devices/d/events", **{"from": page["next"]}).value
    assert [(it["topic"], it["data"]["node"]) for it in older["events"]] == [("online", "b")]
    device.close()
    wait_for_offline(a.backend, "d")
    wait_until(lambda: a.backend.get("/v1/devices/d/events").value["events"][0]["topic"] == "offline")


def test_the_newest_login_wins_though_a_clock_is_behind(start):
    ahead = start("a")
    ahead.stop()
    with open_store(ahead) as store:  # as after running with a clock that is an hour ahead
        store.execute("UPDATE store SET last_session = ?", [int(time.time() + 3600) * 10 ** 6])
    gateways = join(restart(ahead), start("b"))
    gateways[1].log.wait("this node's clock is behind")
    older = log_in(gateways[0])
    for turn in range(1, 21):
        gateway, other = gateways[turn % 2], gateways[1 - turn % 2]
        wait_for_device(gateway.backend, "d", session=older.session)
        newer = log_in(gateway)
        assert newer.session > older.session
        older.read_to_end()
        wait_until(lambda: ("offline", older.session, "replaced") in sessions(other, "d"))
        wait_for_device(other.backend, "d", session=newer.session)
        assert other.backend.command("d", "echo", turn).value == turn
        older = newer


def test_offline_commands_follow_the_device_in_order(pair, start):
    gateways = join(*pair, start("c"))
    apis = [gateway.backend for gateway in gateways]
    paths = [queue(apis[number % 3], number, **keyed(f"k{number}")) for number in range(6)]
    paths += [queue(apis[number % 3], number) for number in range(6, 9)]
    for api in apis:
        assert queue(api, 0, **keyed("k0")) == paths[0]
        assert api.command("d", "ask", "other", ttl=60, **keyed("k0")).failure == (409, "key_taken")
        assert api.delete(paths[4]).value["state"] == "cancelled"
        assert api.get("/v1/commands/" + "1" * 16 + "-" + "0" * 15 + "1").failure == (404, "not_found")
    for gateway, numbers in zip(gateways, ([0, 1, 2], [3, 5], [6, 7, 8])):
        device = log_in(gateway)
        for number in numbers:
            request = device.receive()
            assert request.body == number
            if number == numbers[-1]:  # and leaves before the next can be written
                device.reset()
            else:
                device.reply(request, -number)
        wait_for_command(apis[0], paths[numbers[-1]], "failed")
    for api in apis:
        assert wait_for_command(api, paths[7], "answered")["result"] == -7


def test_a_key_runs_once_though_all_nodes_get_it_at_once_and_nodes_come_and_go(pair, start):
    a, b = pair
    device = log_in(a)
    device.call(OTHER, ids := [f"d{number}" for number in range(12)])
    for id in ids:
        wait_for_device(b.backend, id)
        calls = [gateway.backend.send_command(id, "ask", id, **keyed("k")) for gateway in pair]
        device.reply(device.receive(), id)
        assert [call.receive().value for call in calls] == [id, id]
    for gateway in join(a, b, start("c"), start("d")):
        assert [gateway.backend.command(id, "ask", id, **keyed("k")).value for id in ids] == ids
    assert_nothing_came(device)


def test_a_dead_nodes_devices_turn_offline_and_its_commands_wait_for_it(start):
    a, = join(start("a", HASTY))
    queued = wait_until(lambda: a.backend.command("waiting", "ask", "once", ttl=60, **keyed("k")).body.get("id"))
    path = "/v1/commands/" + queued
    _, b, c = join(a, start("b"), start("c"))
    device = log_in(a)
    for gateway in b, c:
        wait_for_device(gateway.backend, "d")
    a.kill()
    for gateway in b, c:
        wait_for_offline(gateway.backend, "d")
        assert (nodes(gateway.backend)["a"]["state"], nodes(gateway.backend)["a"]["online"]) == ("lost", False)
    b.log.wait("a node is lost", node="a")
    ends = wait_until(lambda: b.backend.events(device="d") + c.backend.events(device="d"))
    assert len(ends) <= len(b.log.find("a node is lost"))  # only one of them stores it
    assert (ends[0]["topic"], ends[0]["data"]) == (
        "offline", {"session": device.session, "reason": "node_lost", "node": "a"})

    waiting = log_in(b, "waiting")
    assert b.backend.get(path).failure == (503, "unreachable")
    assert c.backend.command("waiting", "ask", "once", ttl=60, **keyed("k")).failure == (503, "unreachable")
    assert_nothing_came(waiting)
    restart(a)
    waiting.reply(waiting.receive(), "done")
    assert wait_for_command(a.backend, path, "answered")["result"] == "done"
    assert sessions(a, "d")[-1] == ("offline", device.session, "crash")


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


def test_a_deleted_bucket_of_claims_is_made_anew(start, nats):
    a, = join(start("a"))
    log_in(a)
    with nats.client() as client:
        assert client.jetstream("STREAM.DELETE.KV_moongate_main_claims")["success"]
    wait_until(lambda: a.backend.command("d", "echo", 1, **keyed("k")).status == 200)


def test_presence_traffic_follows_logins_and_not_idle_devices(start, nats):
    a, b = join(start("a", HASTY), start("b"))
    with nats.client() as spy:
        spy.subscribe(">")

        def until_heartbeat():
            """What the gateways publish, but for heartbeats and the upkeep of their watches."""
            subjects = []
            while not subjects or not subjects[-1].endswith(b".a.node"):
                if b"$JS.ACK" not in (line := spy.read_until((b"MSG", b"HMSG"))):  # else a watch's copy
                    subjects.append(line.split()[1])
            return [it for it in subjects if not it.endswith(b".node") and not it.startswith((b"$JS", b"_INBOX"))]

        a.connect().call(OTHER, ids := [f"d{number}" for number in range(300)])
        writes = []
        while len(set(writes)) < len(ids):
            writes += until_heartbeat()
        wait_until(lambda: len(listed(b.backend, limit=1000)) == len(ids))
        # A write is repeated only if the watch was given up while it was under way.
        for _ in range(6):
            writes += until_heartbeat()
        assert len(ids) <= len(writes) <= len(ids) * (1 + len(a.log.find("cut off")))


def test_junk_in_the_bucket_harms_nobody(pair, nats):
    a, b = pair
    chance, memory = random.Random(8), a.memory()
    with nats.client() as client:
        for key in "a.0", "a.7", "a.node", "z.node", "z.3", "a.16000000", "z.16000000", "z.99999999999", "z", "z.x.y":
            for value in b"\x92\xa4seat\x01", b"\x91\xa9heartbeat", chance.randbytes(40), b"\xc1":
                client.publish(f"$KV.moongate_main_presence.{key}", value)
        client.subscribe("flushed")
    log_in(a)
    wait_for_device(b.backend, "d")
    wait_until(lambda: list(nodes(b.backend)) == ["a", "b"] and listed(b.backend) == ["d"])
    assert a.memory() < memory + (100 << 20)


def run_of(client, node):
    found = client.jetstream("STREAM.MSG.GET.KV_moongate_main_presence",
                             last_by_subj=f"$KV.moongate_main_presence.{node}.node")
    return msgpack.unpackb(base64.b64decode(found["message"]["data"]))[5]


def test_damaged_requests_harm_nobody(pair, nats):
    a, b = pair
    chance, device = random.Random(8), log_in(a)
    shapes = {"command": "dbbnn", "kick": "b", "submit": "nnnndbbb", "inspect": "nnn", "history": "dbnnnnn",
              "broadcast": "nnnb", "tap": "nnndn", "trace": "nnb", "other": "n"}
    values = {"d": [b"d", b""], "n": [0, 0, 1, 1, 2, 7, 2 ** 32 - 1, 2 ** 53, 2 ** 64 - 1],
              "b": [b"", b"echo", b"\x01", b"\x92", b"\xc1", b"\xff\x00", b"x" * 300]}
    with nats.client() as client:
        own = f"_MOONGATE.main.{run_of(client, 'a'):x}"
        for kind, shape in chance.choices(list(shapes.items()), k=scaled(3000)):
            letter = msgpack.packb([kind, *(chance.choice(values[it]) for it in shape)])
            client.publish(f"{own}.0", letter[:chance.choice([None] * 9 + [-1])])
        client.subscribe("flushed")
    wait_for_device(b.backend, "d")
    wait_until(lambda: b.backend.command("d", "echo", 1).status == 200)
    assert device.call(WORK, 1)


def test_a_damaged_answer_is_no_answer(pair, nats):
    a, b = pair
    here, there = log_in(a, "here"), log_in(b)
    wait_for_device(a.backend, "d")
    with nats.client() as client:
        client.subscribe(f"_MOONGATE.main.{run_of(client, 'b'):x}.0")
        for cause in b"", b"\x07", b"\x80", b"\xc1":
            a.backend.send_command("d", "ask")
            here.send(GIVE, ["d", "ask"])
            for _ in range(2):
                client.publish(client.read_until(b"MSG").split()[3].decode(), msgpack.packb(["outcome", 1, 0, cause]))
                there.receive()
            assert a.backend.receive().failure == (503, "unreachable", True)
            assert here.receive().body == ["unreachable", True]


def test_a_copy_of_another_nodes_store_is_named(start, tmp_path):
    a = start("a")
    a.stop()
    shutil.copytree(a.folder / "data", tmp_path / "b/data")
    for gateway, other in (restart(a), "b"), (start("b"), "a"):
        assert gateway.log.wait("another node runs on a copy of this one's store", node=other)["level"] == "error"


def test_a_second_node_of_one_name_stays_out_until_the_first_is_gone(start):
    first, b = join(start("a", "node_timeout = 6"), start("b"))
    log_in(first, "first")
    twin = start("twin", node="a")
    assert twin.log.wait("another live node has this name", node="a")["level"] == "error"
    assert log_in(twin, "twin").call(ECHO, 1) == 1
    wait_until(lambda: "this one's name" in twin.backend.get("/v1/devices/first").body["message"])
    wait_until(lambda: listed(b.backend) == ["first"])
    first.stop()
    wait_until(lambda: listed(b.backend) == ["twin"])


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


def test_two_clusters_share_a_server_unawares(pair, start):
    other, = join(start("other", 'name = "other"', node="a"))
    log_in(pair[1], "ours"), log_in(other, "theirs")
    wait_for_device(pair[0].backend, "ours")
    assert (listed(pair[0].backend), listed(other.backend)) == (["ours"], ["theirs"])


def test_tls_and_credentials(gateway, tmp_path):
    security = Security(make_certificate(tmp_path), make_certificate(tmp_path, "client"))
    with Nats(tmp_path, security) as nats:
        def config(password):
            return (f'cluster {{ {nats.sink}, ca = "{security.server[0]}", user = "{USER}", '
                    f'certificate = "{security.client[0]}", key = "{security.client[1]}", '
                    f"password = {json.dumps(password)} }}")

        assert "uthoriz" in gateway.start(config=config("wrong")).log.wait("cut off")["error"]
        gateway.restart(config=config(PASSWORD)).log.wait("joined the cluster")


def test_the_manuals_permissions_are_enough(new_gateway, tmp_path):
    publish = ["_MOONGATE.main.>", "$KV.moongate_main_presence.>", "$KV.moongate_main_claims.>", "$JS.API.>", "$JS.FC.>"]
    user = {"user": "u", "password": "p",
            "permissions": {"publish": publish, "subscribe": ["_MOONGATE.main.>", "_INBOX.>"]}}
    with Nats(tmp_path, extra=f"authorization {{ users: [{json.dumps(user)}] }}") as nats:
        a, b = join(*(restart(new_gateway(name).configure(
            SCRIPT, admin="", config=block([nats], name, 'user = "u", password = "p"'))) for name in "ab"))
        log_in(b)
        wait_for_device(a.backend, "d")
        assert [it.backend.command("d", "echo", 1, **keyed("k")).value for it in (a, b)] == [1, 1]


def test_a_server_without_jetstream_is_named(gateway, tmp_path):
    with Nats(tmp_path, jetstream=False) as nats:
        gateway.start(config=block([nats], "a")).log.wait("cut off", error="the server runs without JetStream")
        assert "needs a restart" in gateway.try_reload(config=block([nats], "b"))["error"]
        assert "needs a restart" in gateway.try_reload(config="")["error"]


@pytest.mark.parametrize("keys, cause", [
    ('node = "a"', '"nats"'),
    ('nats = "http://h"', "must start with nats:// or tls://"),
    ('nats = "nats://h", node = "a.b"', '"node" must be 1 to 63 letters'),
    ('nats = "nats://h", name = "*"', '"name" must be 1 to 63 letters'),
    ('nats = "nats://h", password = "p"', '"password" needs "user"'),
])
def test_a_bad_block_is_explained(gateway, keys, cause):
    result = gateway.check(config=f"cluster {{ {keys} }}")
    assert result.returncode == 1 and cause in result.stderr
    assert gateway.place("cluster", "moongate.lua") in result.stderr

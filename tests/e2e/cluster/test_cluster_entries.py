"""The registry's entries are the same on every node."""
import base64

import pytest

from harness.binary import wait_until
from harness.cluster import block
from harness.cluster_nodes import join, restart
from harness.entries import SCRIPT, assert_revoked, disable_during, log_in, path, put, upload, verdict
from harness.faults import faults, slow_syncs
from harness.store import open_store


@pytest.fixture
def start(new_node):
    return lambda name: restart(new_node(name).configure(SCRIPT))


def test_a_change_is_on_every_node_when_the_call_returns(start):
    a, b = join(start("a"), start("b"))
    put(a.backend, "d", secret="old").value
    for change in (lambda: put(a.backend, "d", secret="new"), lambda: put(a.backend, "d", enabled=False),
                   lambda: upload(a.backend, "id,secret\nd,new\n"), lambda: a.backend.delete(path("d"))):
        put(b.backend, "d", secret="old", enabled=True).value
        device = log_in(b, "d", "old")
        change().value
        assert verdict(b, "d", "old") != "ok"
        assert_revoked(b, device)
    assert b.backend.get(path("d")).status == 404

    for n in range(10):
        a.backend.send("PUT", path(f"both{n}"), {"secret": "s"})
        b.backend.send("PUT", path(f"both{n}"), {"tenant": "acme"})
        a.backend.receive().value, b.backend.receive().value
        assert log_in((a, b)[n % 2], f"both{n}", "s").known["tenant"] == "acme"
        assert verdict((a, b)[n % 2], f"both{n}", "wrong") == "wrong_secret"

    rows = "".join(f"d{n},s,{'x' * 200}\n" for n in range(3000))
    a.backend.send("POST", "/v1/registry", raw=f"id,secret,site\n{rows}".encode())
    put(b.backend, "d7", tenant="acme").value
    a.backend.receive().value
    assert verdict(b, "d2999", "s") == "ok" and log_in(a, "d7", "s").known["tenant"] == "acme"


def test_changes_that_pass_an_import_are_kept_on_every_node(start):
    a, b = join(start("a"), start("b"))
    rows = "".join(f"d{n},new,{'x' * 200}\n" for n in range(9000))
    a.backend.send("POST", "/v1/registry", raw=f"id,secret,site\n{rows}".encode())
    changed = disable_during(a.backend, b)
    a.backend.receive().value
    for id in changed[::2]:
        put(b.backend, id, enabled=True).value
        assert {verdict(node, id, "new") for node in (a, b)} == {"ok"}
    a.backend.send("POST", "/v1/registry", raw=f"id,secret,one\n{rows.replace('new', 'last')}".encode())
    upload(b.backend, f"id,tenant,other\n{rows.replace('new', 'acme')}").value
    a.backend.receive().value
    for node in a, b, start("c"):
        put(node.backend, "caught up").value
        assert {verdict(node, id, "last") for id in changed[1::2]} <= {"disabled"}
        assert log_in(node, "d8999", "last").known["tenant"] == "acme"


def test_an_import_whose_node_dies_while_the_others_stage_it_changes_nothing(start, new_node):
    a = new_node("a").configure(SCRIPT)
    a.env |= faults()
    a, b = join(restart(a), start("b"))
    put(a.backend, "d0", secret="old").value
    rows = "".join(f"d{n},new,{'x' * 200}\n" for n in range(15000))
    with slow_syncs(a, 250), open_store(b) as store:
        a.backend.send("POST", "/v1/registry", raw=f"id,secret,site\n{rows}".encode())
        wait_until(lambda: store.execute("SELECT staging FROM credentials_state").fetchone()[0])
        a.kill()
    restart(a)
    upload(b.backend, "id,secret\nother,old\n").value
    for node in a, b:
        assert [verdict(node, *it) for it in (("d0", "old"), ("d1", "new"))] == ["ok", "unknown_id"]
    assert wait_until(lambda: len(b.backend.get("/v1/registry").value["devices"]) == 2)


def test_nodes_catch_up_and_logins_go_on_without_nats(start, nats):
    a, b = join(start("a"), start("b"))
    upload(a.backend, "id,secret\nkept,old\nchanged,old\ndeleted,old\n").value
    b.stop()
    put(a.backend, "changed", secret="new").value
    a.backend.delete(path("deleted")).value
    upload(a.backend, "id,secret\nadded,old\n").value
    expected = {"kept": "old", "changed": "new", "added": "old"}
    for begin in lambda: restart(b), lambda: start("c"):
        node = begin()
        assert {verdict(node, *it) for it in expected.items()} == {"ok"}
        assert verdict(node, "deleted", "old") == "unknown_id"

    nats.stop()
    b.stop()
    assert {verdict(node, "changed", "new") for node in (a, restart(b))} == {"ok"}
    refusal = put(b.backend, "changed", secret="newer")
    assert refusal.failure == (503, "unreachable") and "nothing was changed" in refusal.body["message"]
    nats.start()
    wait_until(lambda: put(b.backend, "changed", secret="newer").status == 200, pause=0.1)


def read_bucket(nats):
    found, sequence = b"", 0
    with nats.client() as client:
        while message := client.jetstream("STREAM.MSG.GET.KV_moongate_main_registry", seq=sequence + 1,
                                          next_by_subj=">").get("message"):
            found, sequence = found + base64.b64decode(message.get("data", "")), message["seq"]
    return found


def test_the_bucket_drops_replaced_rows_of_imports_and_nodes_still_catch_up(start, nats):
    hash, password = "$2a$05$CCCCCCCCCCCCCCCCCCCCC.E5YPO9kmyuRGyh0XouQYb4YMJKvyOeW", "U*U"
    a, away = join(start("a"), start("away"))
    upload(a.backend, "id,secret\ndeleted,oldest\nrotated,oldest\n").value
    away.stop()
    upload(a.backend, f"id,secret\ndeleted,{hash}\nkept,{hash}\nrotated,{hash}\n").value
    upload(a.backend, f"id,secret\nimported twice,{hash}\n").value
    assert read_bucket(nats).count(hash.encode()) >= 4
    upload(a.backend, "id,secret\nimported twice,new\n").value
    put(a.backend, "rotated", secret="new").value
    a.backend.delete(path("deleted")).value
    wait_until(lambda: read_bucket(nats).count(hash.encode()) == 1, pause=0.1)
    for node in a, restart(away), start("new"):
        assert verdict(node, "kept", password) == "ok" and verdict(node, "deleted", "oldest") == "unknown_id"
        assert {verdict(node, id, "new") for id in ("rotated", "imported twice")} == {"ok"}
        assert "damaged or missing" not in node.log.text


def test_entries_survive_joining_a_cluster_and_the_loss_of_the_bucket(start, new_gateway, nats):
    a, lone = start("a"), restart(new_gateway("b").configure(SCRIPT, admin=""))
    join(a)
    upload(lone.backend, "id,secret\nlone,old\nboth,old\n").value
    upload(a.backend, "id,secret\nfirst,old\nboth,new\n").value
    lone.stop()
    b = restart(lone.configure(config=block([nats], "b")))
    b.log.wait("this node's registry entries were added to the cluster's")
    join(a, b)
    put(b.backend, "last", secret="old").value
    expected = {"lone": "old", "first": "old", "both": "new", "last": "old"}
    assert {verdict(node, *it) for node in (a, b) for it in expected.items()} == {"ok"}

    with nats.client() as client:
        assert client.jetstream("STREAM.DELETE.KV_moongate_main_registry")["success"]
    c = join(a, b, start("c"))[2]
    put(a.backend, "after", secret="old").value
    assert {verdict(c, *it) for it in expected.items()} == {"ok"}

"""PUT and DELETE /v1/registry/ID on one gateway."""
import json
import subprocess

import pytest

from harness.binary import PATIENCE, moongate, wait_until
from harness.device import request
from harness.entries import SCRIPT, assert_revoked, log_in, path, put, stays, upload, verdict
from harness.faults import failing_syncs, faults, held_syncs, slow_syncs
from harness.gateway import ECHO, LOGIN, WORK
from harness.store import store_file
from harness.tenants import caller, tokens
from harness.web import WebServer

LISTED = 'devices { file = "devices.csv" }'
BCRYPT_OF_OLD = "$2b$04$3opl8DbWMe32rIQB9eh8XeAxOHIxWT6xlcWftbMKYmbnE.8GODPaK"
KEY, NEW_KEY = "11" * 16, "22" * 16


def start(gateway, /, rows=None, **parts):
    if rows is not None:
        parts |= {"config": LISTED, "files": {"devices.csv": "id,secret,tenant,site\n" + rows}}
    return gateway.start(SCRIPT, **{"admin": "", **parts}).api()


def test_a_device_is_added_changed_and_deleted_and_its_secret_shows_nowhere(gateway):
    api = start(gateway, workers=2, gateway='log_level = "debug"')
    assert verdict(gateway, "a/1", "first-s3cret") == "no_devices"
    record = put(api, "a/1", secret="first-s3cret", tenant="acme", attributes={"floor": 3}).value
    assert record.items() >= {"id": "a/1", "source": "api", "enabled": True, "tenant": "acme",
                              "attributes": {"floor": 3}}.items()
    gateway.kill()
    api = gateway.start().api()
    assert [verdict(gateway, *it) for it in (("a/1", "wrong"), ("a/1", None), ("b", "x"))] == [
        "wrong_secret", "missing_secret", "unknown_id"]
    device = log_in(gateway, "a/1", "first-s3cret")
    assert device.known == {"id": "a/1", "tenant": "acme", "floor": 3}
    assert api.get("/v1/devices/a%2F1").value["tenant"] == "acme"
    put(api, "a/1", secret="first-s3cret", attributes={"floor": 4}).value
    assert stays(device)
    for change in {"secret": "second-s3cret"}, {"tenant": "beta"}, {"tenant": None}, {"enabled": False}:
        put(api, "a/1", **change).value
        assert_revoked(gateway, device)
        assert verdict(gateway, "a/1", "first-s3cret") in ("wrong_secret", "disabled")
        put(api, "a/1", enabled=True).value
        device = log_in(gateway, "a/1", "second-s3cret")
    assert api.delete(path("a/1")).value == {"ok": True}
    assert_revoked(gateway, device)
    assert verdict(gateway, "a/1", "second-s3cret") == "unknown_id"
    assert api.get(path("a/1")).failure == api.delete(path("a/1")).failure == (404, "unknown_device")
    audit = api.wait_for_events(5, topic="$audit")
    gateway.stop()
    assert "s3cret" not in json.dumps(audit) + gateway.log.text
    assert b"s3cret" not in store_file(gateway).read_bytes()
    assert not list(store_file(gateway).parent.glob("*-wal"))


def test_a_record_hides_the_secrets_that_a_script_keeps_in_the_list(gateway):
    api = start(gateway, config=LISTED, files={"devices.csv": "id,secret,site,ftp_password\na,old,north,s3cret\n"})
    assert log_in(gateway, "a", "old").known["ftp_password"] == "s3cret"
    assert api.get(path("a")).value["attributes"] == {"site": "north"}


def test_a_bad_change_is_refused_without_showing_it(gateway):
    api = start(gateway)
    for body in ['{"secret": s3cret}', '"s3cret"', '{"secret": ""}', '{"secret": 5}', '{"psk": "s3cret"}',
                 '{"password": "s3cret"}', '{"secret": "sha256:s3cret"}', '{"secret": "$2b$04$s3cret"}',
                 '{"enabled": "no"}', '{"overlap": -1}', '{"attributes": [1]}', '{"id": "b"}',
                 json.dumps({"tenant": "t" * 65}), json.dumps({"secret": "s3cret" * 2000})]:
        reply = api.call("PUT", path("a"), raw=body.encode())
        assert reply.failure == (400, "bad_request") and b"s3cret" not in reply.raw, body
    assert put(api, "a\n").failure == (400, "bad_request")
    assert api.get("/v1/registry").value["devices"] == []


def test_an_overlap_ends_only_the_sessions_of_the_old_secret(gateway):
    api = start(gateway, f"listed,old,,\nhashed,{BCRYPT_OF_OLD},,\nmoved,old,,\n")
    put(api, "added", secret="old").value
    before = [log_in(gateway, id, "old") for id in ("listed", "added")]
    for id in "listed", "added", "hashed", "moved":
        put(api, id, secret="new", overlap=600).value
    during, moved = log_in(gateway, "hashed", "old"), log_in(gateway, "moved", "new")
    assert all(map(stays, [*before, during, moved]))
    for id, overlap in ("listed", 0), ("added", 0.2), ("moved", 0.1), ("hashed", 0.3):
        put(api, id, overlap=overlap).value
    for device in *before, during:
        assert_revoked(gateway, device)
    assert stays(moved)
    assert [verdict(gateway, "listed", it) for it in ("old", "new")] == ["wrong_secret", "ok"]


def test_a_record_shows_whether_the_device_has_switched_to_its_new_secret(gateway):
    api = start(gateway)
    assert "rotation" not in put(api, "a", secret="old").value
    put(api, "a", secret="new", overlap=600).value
    log_in(gateway, "a", "old")
    api = gateway.restart().api()
    assert api.get(path("a")).value["rotation"]["switched"] is False
    log_in(gateway, "a", "new")
    wait_until(lambda: api.get(path("a")).value["rotation"]["switched"])
    api = gateway.restart().api()
    assert api.get("/v1/registry").value["devices"][0]["rotation"]["switched"] is True
    assert put(api, "a", secret="newer", overlap=600).value["rotation"]["switched"] is False
    assert "rotation" not in put(api, "a", overlap=0).value


def test_an_entry_lies_over_the_list(gateway):
    api = start(gateway, "a,old,acme,north\nb,old,,\nc,old,,\nd,old,,\n", protocol="identity_only = true")
    device = log_in(gateway, "a", "old")
    put(api, "a", attributes={"floor": 1}, enabled=True).value
    assert stays(device) and verdict(gateway, "a") == "missing_secret"
    device = log_in(gateway, "a", "old")
    assert device.known == {"id": "a", "tenant": "acme", "site": "north", "floor": 1}
    assert api.delete(path("a")).failure == (409, "listed")
    imported = log_in(gateway, "b", "old")
    put(api, "b", secret="old").value
    gateway.reload(files={"devices.csv": "id,secret\nc,old\nd,old\n"})
    assert_revoked(gateway, device)
    assert verdict(gateway, "a") == "unknown_id"
    assert stays(imported)
    put(api, "tracker").value
    assert verdict(gateway, "tracker") == "ok"


def test_a_device_that_had_a_secret_needs_more_than_its_id_until_somebody_says_so(gateway):
    api = start(gateway, "noted,old,,\nbarred,old,,\nc,old,,\nd,old,,\n", protocol="identity_only = true")
    for id in "noted", "barred":
        log_in(gateway, id, "old")
    gateway.reload(files={"devices.csv": "id,secret\nc,old\nd,old\n"})
    for id, change in [("noted", {"attributes": {"stolen": True}}), ("barred", {"enabled": False}),
                       ("barred", {"enabled": True}), ("removed", {"secret": "s"}), ("removed", {}),
                       ("removed", {"secret": None}), ("keyless", {"psk": KEY}), ("keyless", {"psk": None}),
                       ("new", {"attributes": {"floor": 1}})]:
        put(api, id, **change).value
    upload(api, "id,enabled,source,last_heard\nexported,true,api,\n").value
    upload(api, json.dumps(api.get(path("c")).value | {"id": "copied"})).value
    assert verdict(gateway, "new") == "ok"
    for id in "noted", "barred", "removed", "keyless", "exported", "copied":
        assert verdict(gateway, id) == "unknown_id", id
        put(api, id).value
        assert verdict(gateway, id) == "ok"


@pytest.mark.parametrize("source", ["service", "allow_any"])
def test_an_entry_lies_over_a_service_and_allow_any(gateway, source):
    with WebServer() as service:
        service.answer = lambda _: (200, [], b'{"allow":true}')
        api = start(gateway, config="devices { %s }" % (
            f'url = "{service.url}"' if source == "service" else "allow_any = true"))
        device = log_in(gateway, "a", "any")
        put(api, "a", attributes={"floor": 1}).value
        assert stays(device)
        put(api, "a", enabled=False).value
        assert_revoked(gateway, device)
        assert verdict(gateway, "a", "any") == "disabled"
        put(api, "a", enabled=True).value
        upload(api, "id,site\na,\n").value
        assert verdict(gateway, "a", "any") == "ok"
        put(api, "a", secret="own").value
        assert [verdict(gateway, "a", it) for it in ("any", "own")] == ["wrong_secret", "ok"]
        device = log_in(gateway, "only logged in", "any")
        api.delete(path("only logged in")).value
        assert_revoked(gateway, device)
        assert api.get(path("only logged in")).status == 404


def test_a_login_that_is_under_way_does_not_outrun_a_change(gateway):
    api = start(gateway)
    for change in lambda: put(api, "a", secret="new"), lambda: api.delete(path("a")):
        put(api, "a", secret="old").value
        device = gateway.connect()
        device.send(LOGIN, {"id": "a", "secret": "old", "stall": True})
        question = device.receive()
        change().value
        device.reply(question)
        assert_revoked(gateway, device)


def test_logins_go_on_while_the_disk_hangs_or_fails(gateway):
    api = gateway.start(SCRIPT, admin="", env=faults()).api()
    put(api, "a", secret="old").value
    with held_syncs(gateway) as wait_for_sync:
        api.send("PUT", path("b"), {"secret": "old"})
        wait_for_sync()
        assert verdict(gateway, "a", "old") == "ok"
    api.receive().value
    with failing_syncs(gateway):
        assert put(api, "a", secret="new").failure == (503, "busy")
        assert verdict(gateway, "a", "old") == "ok"


def test_a_login_that_is_not_stored_yet_does_not_bring_a_deleted_record_back(gateway):
    api = gateway.start(SCRIPT, admin="", env=faults()).api()
    put(api, "a", secret="old").value
    with held_syncs(gateway) as wait_for_sync:
        gateway.api().delete("/v1/devices/nobody")  # The store hangs on this call's audit event.
        wait_for_sync()
        log_in(gateway, "a", "old")
        api.send("DELETE", path("a"))
        gateway.api().get("/v1/status").value
    api.receive().value
    assert api.get(path("a")).status == 404


def test_a_change_that_was_answered_has_its_audit_event_after_a_crash(gateway):
    api = gateway.start(SCRIPT, admin="", env=faults()).api()
    with slow_syncs(gateway, 50):
        for id in "ab":
            put(api, id).value
        gateway.kill()
    assert len(gateway.start().api().events(topic="$audit")) == 2


def test_a_tenant_changes_only_its_own_devices(gateway):
    admin = start(gateway, "listed,old,beta,\nnobody's,old,,\nown,old,acme,\n", admin=tokens())
    put(admin, "added", secret="old", tenant="beta").value
    acme = caller(gateway, "acme_admin")
    for attempt in (lambda id: put(acme, id, secret="mine"), lambda id: acme.delete(path(id)),
                    lambda id: upload(acme, f"id,secret\nown,mine\n{id},mine\n")):
        replies = {attempt(id)[::2] for id in ("listed", "nobody's", "added", "new")}
        assert len(replies) == 1 and replies.pop()[0] == 404
    assert put(acme, "own", tenant="beta").failure == (403, "forbidden")
    assert {verdict(gateway, id, "old") for id in ("listed", "nobody's", "added", "own")} == {"ok"}
    assert upload(acme, "id,secret\nown,mine\n").value["imported"] == 1
    assert log_in(gateway, "own", "mine").known["tenant"] == "acme"


@pytest.mark.parametrize("version", ["1_2", "1_3"])
def test_a_pre_shared_key_from_the_registry(gateway, version):
    api = start(gateway, listener="tls = { psk = true }")

    def connect(key):
        client = subprocess.Popen(
            ["openssl", "s_client", "-quiet", "-connect", "%s:%d" % gateway.address(), "-tls" + version,
             "-psk_identity", "a", "-psk", key], bufsize=0,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        client.stdin.write(request(ECHO, 1))
        return client

    def ends(key, change):
        """Whether the key got in. The change must then end its connection."""
        with connect(key) as client:
            try:
                got_in = client.stdout.read(2) == b"MG"
                change().value
                client.wait(PATIENCE)
                return got_in
            finally:
                client.kill()

    put(api, "a", psk=KEY).value
    assert put(api, "a", psk=NEW_KEY, overlap=5).failure == (400, "bad_request")
    assert ends(KEY, lambda: put(api, "a", psk=NEW_KEY))
    assert not ends(KEY, lambda: put(api, "a"))
    assert ends(NEW_KEY, lambda: put(api, "a", enabled=False))
    assert not ends(NEW_KEY, lambda: put(api, "a"))
    put(api, "a", enabled=True).value
    assert ends(NEW_KEY, lambda: upload(api, f"id,psk\na,{KEY}\n"))
    assert ends(KEY, lambda: api.delete(path("a")))


def test_the_verbs_and_an_export_that_is_read_back(gateway):
    api = start(gateway, "listed,old,acme,north\n")

    def ctl(*words, status=0, **options):
        result = moongate("ctl", "--url", "http://%s:%d" % api.address, "--token", api.token, *words,
                          **options)
        assert result.returncode == status, result.stderr
        return result.stdout

    ctl("register", "007", '{"attributes": {"floor": 3, "note": "=1+1"}}', "--secret-file", "-",
        "--tenant", "acme", input='o"ld\r\n')
    ctl("register", "007", "--secret-file", gateway.write("secret", "new"), "--overlap", "60")
    ctl("register", "007", "--secret-file", "-", input="", status=1)
    assert [verdict(gateway, "007", it) for it in ('o"ld', "new")] == ["ok", "ok"]
    ctl("import", gateway.write("more.csv", "id;secret\n359769031878322;old\n=cmd;old\n"))
    assert ctl("disable", "=cmd") == "disabled\n"
    device = log_in(gateway, "listed", "old")

    def settings():
        return [[it[key] for key in ("id", "enabled", "tenant", "attributes")]
                for it in api.get("/v1/registry").value["devices"]]

    before, export = settings(), ctl("registry", "--csv")
    ctl("enable", "=cmd")
    ctl("delete", "359769031878322")
    ctl("import", "-", input=export)
    assert settings() == before and len(before) == 4
    assert device.call(WORK, 1) and verdict(gateway, "007", "new") == "ok"
    assert verdict(gateway, "=cmd", "old") == "disabled"


def test_a_login_is_still_checked_against_its_entry_after_an_upgrade(gateway):
    api = start(gateway)
    put(api, "a", secret="old").value
    device = log_in(gateway, "a", "old")
    put(api, "a", secret="new", overlap=600).value
    gateway.upgrade(workers=2)
    put(api, "a", attributes={"floor": 1}).value
    assert upload(api, "id,secret\nb,other\n").status == 200
    assert stays(device) and verdict(gateway, "b", "other") == "ok"
    put(api, "a", secret="newer").value
    assert_revoked(gateway, device)

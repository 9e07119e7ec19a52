"""POST /v1/registry."""
import hashlib

from harness.binary import wait_until
from harness.entries import SCRIPT, assert_revoked, disable_during, log_in, path, put, stays, upload, verdict
from harness.faults import faults, slow_syncs
from harness.gateway import WORK
from harness.store import open_store


def fleet(count, secret):
    return "id,secret,site\n" + "".join(f"d{n},{secret},{'x' * 200}\n" for n in range(count))


def test_csv_and_json_lines(gateway):
    api = gateway.start(SCRIPT, admin="max_body = 1024").api()
    digest = "sha256:" + hashlib.sha256(b"two").hexdigest()
    text = f"Our fleet\r\n\r\nID;Secret;Tenant;Site;enabled\r\n007;one;acme;Köln;\r\nb;{digest};;;yes\r\nc;x;;;FALSE"
    assert upload(api, text.encode("utf-16"), encoding="UTF-16").value == {
        "imported": 3, "added": 3, "updated": 0, "unchanged": 0}
    devices = log_in(gateway, "007", "one"), log_in(gateway, "b", "two")
    assert devices[0].known == {"id": "007", "tenant": "acme", "site": "Köln"}
    assert (verdict(gateway, "b", digest), verdict(gateway, "c", "x")) == ("wrong_secret", "disabled")
    assert upload(api, "\ufeff" + text).value["unchanged"] == 3
    lines = '\n{"id": "007", "secret": "new"}\r\n\n{"id": "b", "secret": "new", "overlap": 0}\n{"id": 5}'
    assert upload(api, lines, overlap=600).value == {"imported": 3, "added": 1, "updated": 2, "unchanged": 0}
    assert_revoked(gateway, devices[1])
    assert stays(devices[0]) and api.get(path("5")).value["source"] == "api"
    assert upload(api, "id,token_count,password_changed_at\n5,3,today").value["updated"] == 1
    assert api.get(path("5")).value["attributes"] == {"token_count": "3", "password_changed_at": "today"}
    assert upload(api, fleet(3000, "s")).value["added"] == 3000


def test_a_bad_file_names_its_line_and_changes_nothing(gateway):
    api = gateway.start(SCRIPT, admin="", config="store { max_size = 4 * 1024 * 1024 }").api()
    for text, cause in [("id,secret\na,s3cret\nb,s\na,s\n", 'line 4: the id "a" is already on line 2'),
                        ("id,secret\na,s\n3.59769E+14,s\n", "line 3: the id"),
                        ("id,secret\na,s\nb,$2b$04$s3cret\n", "line 3: the secret"),
                        ("id,Password\na,s3cret\n", 'line 2: the column "password"'),
                        ("id,secret,API_Token\na,s,s3cret\n", 'line 2: the column "api_token"'),
                        ("id,secret\na,s\nb,CCHc6HsfCQ5t6\nc,s\n", "line 3: this secret may be a DES hash"),
                        ('{"id": "a"}\n{"id": "b", "secret": "CCHc6HsfCQ5t6"}\n{"id": "c"}',
                         "line 2: this secret may be a DES hash"),
                        ("id,enabled\na,\nb,maybe\n", "line 3: \"enabled\""),
                        ('id,attributes\na,"{x"\n', "line 2: \"attributes\""),
                        (b"id\na\n\xf6\n", "line 3: this is not UTF-8"), ("a,s3cret\n", "line 1: there is no header"),
                        ('{"id": "a"}\n{"secret": "s3cret"}', 'line 2: "id" is missing'),
                        ('{"id": "a"}\n\n{"id": "b", "secret": s3cret}', "line 3: this is not a JSON object"),
                        ("", "the body is empty")]:
        reply = upload(api, text)
        assert reply.failure == (400, "bad_request") and cause in reply.body["message"], reply.raw
        assert b"s3cret" not in reply.raw
    reply = upload(api, fleet(10000, "s"))
    assert reply.failure == (503, "busy") and "max_size" in reply.body["message"]
    assert api.get("/v1/registry").value["devices"] == []


def test_an_import_that_is_cut_off_is_undone(gateway):
    api = gateway.start(SCRIPT, admin="", env=faults()).api()
    put(api, "d0", secret="old", attributes={"kept": True}).value
    device = log_in(gateway, "d0", "old")

    def count(table):
        with open_store(gateway) as store:
            return store.execute(f"SELECT count(*) FROM {table}").fetchone()[0]

    with slow_syncs(gateway, 250):
        api.send("POST", "/v1/registry", raw=fleet(20000, "new").encode())
        wait_until(lambda: count("credentials") > 1, "the first staged rows")
        assert device.call(WORK, 1)
        put(gateway.api(), "d10", secret="meanwhile").value
        assert [verdict(gateway, *it) for it in (("d0", "old"), ("d1", "new"))] == ["ok", "unknown_id"]
        gateway.kill()
    api = gateway.start().api()
    assert [verdict(gateway, *it) for it in (("d0", "old"), ("d1", "new"))] == ["ok", "unknown_id"]
    assert verdict(gateway, "d10", "meanwhile") == "ok"
    upload(api, "id\nother\n").value
    assert [(it["id"], it["attributes"]) for it in api.get("/v1/registry").value["devices"]] == [
        ("d0", {"kept": True}), ("d10", {}), ("other", {})]
    assert (count("credentials"), count("credentials_undo")) == (3, 0)


def test_changes_that_pass_an_import_are_kept(gateway):
    api = gateway.start(SCRIPT, admin="").api()
    upload(api, fleet(500, "old").replace("x", "y")).value
    api.send("POST", "/v1/registry", raw=fleet(15000, "new").encode())
    changed = disable_during(api, gateway)
    assert api.receive().value["imported"] == 15000
    for id in changed:
        assert verdict(gateway, id, "new") == "disabled"
        assert put(api, id, enabled=True).value["attributes"] == {"site": "x" * 200}
        assert verdict(gateway, id, "new") == "ok"


def test_a_file_in_another_encoding_is_converted_in_pieces(gateway):
    api = gateway.start(SCRIPT, admin="").api()
    text = "id,site\n" + "".join(f"d{n},{'京😀' * (n % 7)}a\n" for n in range(900))
    for encoding in "UTF-16", "GB18030":
        upload(api, text.encode(encoding), encoding=encoding).value
        found = api.get("/v1/registry", limit=1000).value["devices"]
        assert sorted(f"{it['id']},{it['attributes']['site']}" for it in found) == sorted(text.split()[1:])
    for damaged in text.encode("UTF-16")[:-1], b"\xff\xfe\0\xdc" + text.encode("UTF-16-LE"):
        assert "it is not UTF-16 text" in upload(api, damaged, encoding="UTF-16").body["message"]

"""Tokens in the config. A changed one ends the calls that are under way with the old."""
from hashlib import sha256

import pytest

from harness.api import device_path
from harness.binary import moongate, wait_until
from harness.device import Device
from harness.gateway import ECHO, LOGIN

OLD, NEW = "old-" + "0" * 28, "new-" + "1" * 28
SCRIPT = """
p.on[LOGIN] = function(conn, id) conn:login(id) end
function p.commands.ask(conn) return conn:request(PUSH) end
"""


@pytest.fixture
def device(gateway):
    device = gateway.start(SCRIPT, admin=f'token = "{OLD}"').connect()
    device.call(LOGIN, "a")
    return device


def change(gateway):
    gateway.configure(admin=f'token = "{NEW}"')
    assert gateway.api(OLD).post("/v1/reload").status == 200


def test_a_trace_outlives_a_reload_but_not_its_token(gateway, device):
    records = gateway.api(OLD).stream(device_path("a", "trace"))
    gateway.reload()
    device.call(ECHO, "before")
    assert any(record.get("body") == "before" for _, record in records)
    change(gateway)
    device.call(ECHO, "after")
    assert "after" not in [record.get("body") for _, record in records]


def test_waiting_calls_end(gateway, device):
    poll = gateway.api(OLD).send("GET", "/v1/events", topic="never", wait=50)
    command = gateway.api(OLD).send_command("a", "ask", timeout=50)
    device.receive()
    change(gateway)
    assert poll.receive().failure == (401, "unauthorized")
    assert command.receive().failure == (504, "timeout", True)


def test_a_request_whose_body_is_held_back_is_refused(gateway, device):
    caller = gateway.own(Device(gateway.api(OLD).address))
    caller.write(f"DELETE /v1/devices/a HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {OLD}\r\n"
                 "Expect: 100-continue\r\nContent-Length: 2\r\n\r\n".encode())
    assert caller.read(12) == b"HTTP/1.1 100"
    change(gateway)
    caller.write(b"{}")
    assert b"HTTP/1.1 401" in caller.read_to_end()
    wait_until(lambda: gateway.api(NEW).get(device_path("a")).status == 200)


@pytest.mark.parametrize("changed", ["", 'b = { token = "b", role = "read" }',
                                     'b = { token = "b", role = "admin", tenant = "t" }',
                                     'b = { token = "c", role = "admin" }'])
def test_only_the_named_token_that_changed_loses_its_calls(gateway, changed):
    block = 'tokens = { a = { token = "a", role = "admin" }, %s }'
    device = gateway.start(SCRIPT, admin=block % 'b = { token = "b", role = "admin" }').connect()
    device.call(LOGIN, "a")
    poll = gateway.api("b").send("GET", "/v1/events", topic="never", wait=50)
    kept, ended = (gateway.api(token).stream(device_path("a", "trace")) for token in "ab")
    gateway.reload(admin=block % changed)
    device.call(ECHO, "after")
    assert poll.receive().failure == (401, "unauthorized")
    assert "after" not in [record.get("body") for _, record in ended]
    assert any(record.get("body") == "after" for _, record in kept)


@pytest.mark.parametrize("keys, cause", [
    ('tokens = { a = "hunter2" }', 'write each of "tokens" as NAME = { ... }'),
    ('tokens = { { token = "hunter2" } }', 'write each of "tokens" as NAME = { ... }'),
    ('tokens = { a = { token = os.getenv("UNSET") } }', 'token "a": "token" is missing'),
    ('tokens = { a = { token = "hunter2", role = "root" } }', '"read", "command", "admin"'),
    ('tokens = { a = { token = "hunter2", tenent = "t" } }', 'did you mean "tenant"'),
    ('tokens = { a = { token = "hunter2", tenant = "" } }', "must not be empty"),
    ('tokens = { a = { token = "sha256:hunter2" } }', "64 hex digits"),
    ('tokens = { a = { token = "sha256:%s" } }' % sha256(b"").hexdigest(), "empty text"),
    ('token = "hunter2", tokens = { a = { token = "sha256:%s" } }' % sha256(b"hunter2").hexdigest(),
     '"default" is the same token'),
    ('tls = { certificate = "none.pem" }', "cannot use a certificate from"),
])
def test_a_bad_block_is_named_without_its_secret(gateway, keys, cause):
    said = gateway.check(admin=keys).stderr
    assert cause in said and "moongate.lua:4: admin" in said and "hunter2" not in said


def test_a_digest_is_no_token(gateway):
    digest = "sha256:" + sha256(OLD.encode()).hexdigest()
    gateway.start(admin=f'token = "{digest}"')
    assert gateway.api(digest).get("/v1/token").status == 401
    assert gateway.api(OLD).get("/v1/token").value["role"] == "admin"


@pytest.mark.parametrize("keys", ["", f'token = "{NEW}"', f'token = "sha256:{sha256(NEW.encode()).hexdigest()}"'])
def test_ctl_reloads_after_the_token_was_changed(gateway, keys):
    gateway.start(admin="").configure(admin=keys).write("data/admin.token", NEW)
    assert moongate("ctl", "-c", gateway.config_path, "reload").stdout == "reloaded\n"
    assert gateway.api(NEW).get("/v1/token").status == 200
    for_reloads = (gateway.folder / "data/reload.token").read_text().strip()
    assert gateway.api(for_reloads).get("/v1/devices").status == 401


def test_a_guesser_at_the_same_address_locks_nobody_out(gateway):
    guesser = gateway.start(admin='token = "short"').api("")
    for n in range(150):
        guesser.token = f"guess-{n}"
        assert guesser.get("/v1/token").status == 401
    assert gateway.api("short").get("/v1/token").status == 200


def test_metrics_are_kept_from_tenants(gateway):
    remote = {"headers": {"X-Forwarded-For": "203.0.113.7"}}
    assert gateway.start(admin="").api("").get("/metrics", **remote).status == 200
    gateway.reload(admin='tokens = { a = { token = "a", tenant = "t" }, b = { token = "b" } }')
    assert [gateway.api(it).get("/metrics", **remote).status for it in ("", "a", "b")] == [401, 403, 200]
    assert [gateway.api(it).get("/metrics").status for it in ("", "a", "b")] == [200, 403, 200]

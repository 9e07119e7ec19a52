"""Commands with a time to live or an idempotency key."""
import time

from harness.binary import wait_until
from harness.gate import GATE, assert_nothing_came, open_gate
from harness.gateway import LOGIN, OTHER, WORK
from harness.store import REPORTER, data_of, keyed, log_in, queue, wait_for_command

SCRIPT = GATE + REPORTER + """
function p.commands.ask(conn, args) return conn:request(PUSH, args) end
function p.commands.slow(conn, args) gate() return conn:request(PUSH, args) end
function p.commands.whose(_, _, device) return device.id end
function p.commands.deep(_, args) return { { args } } end
p.on[OTHER] = function(conn, id) conn:attach(id) end
"""


def start(gateway, script="", **parts):
    return gateway.start(SCRIPT + script, admin="", **parts).api()


def test_a_stale_command_is_never_sent(gateway):
    api = start(gateway)
    stale, fresh = queue(api, "stale", ttl=1), queue(api, "fresh")
    assert api.command("d", "ask", "now").failure == (404, "offline", False)
    expired, = data_of(api.wait_for_events(1, topic="command"))
    assert (expired["state"], expired["sent"]) == ("expired", False)
    assert api.get(stale).value == expired

    device = log_in(gateway)
    asked = device.receive()
    assert (asked.body, api.get(fresh).value["state"]) == ("fresh", "sent")
    device.reply(asked, 2 ** 64 - 1)
    answered = wait_for_command(api, fresh, "answered")
    assert (answered["result"], answered["sent"]) == (2 ** 64 - 1, True)
    assert data_of(api.events(topic="command", device="d")) == [expired, answered]
    device = log_in(gateway)
    device.call(WORK)
    assert_nothing_came(device)


def test_queued_commands_outlast_a_crash_and_go_in_order(gateway):
    api = start(gateway, config="store { max_queued_commands = 4 }")
    paths = [queue(api, n) for n in range(4)]
    assert api.command("d", "ask", ttl=60).failure == (429, "busy", False)
    assert api.delete(paths[2]).value["state"] == api.delete(paths[2]).value["state"] == "cancelled"
    gateway.kill()

    api, device = gateway.start().api(), log_in(gateway)
    asked = device.receive()
    last = queue(api, 4)  # online, but behind the others
    assert api.delete(paths[0]).failure == (409, "too_late")
    for expected in (0, 1, 3, 4):
        assert asked.body == expected
        assert_nothing_came(device)
        device.reply(asked)
        asked = expected < 4 and device.receive()
    assert wait_for_command(api, last, "answered")["result"] is None
    for id in ("x", last[-33:-1] + "f", api.get("/v1/events").value["next"]):
        assert api.get("/v1/commands/" + id).failure == (404, "not_found")


def test_a_command_that_may_have_been_written_is_never_sent_again(gateway):
    api = start(gateway)
    crashed, dropped, silent = queue(api, 1), queue(api, 2), queue(api, 3, timeout=0.3)
    assert log_in(gateway).receive().body == 1
    gateway.kill()

    api, device = gateway.start().api(), log_in(gateway)
    assert device.receive().body == 2
    device.close()
    assert wait_for_command(api, dropped, "failed")["sent"] is True
    device = log_in(gateway)
    assert device.receive().body == 3
    assert wait_for_command(api, silent, "failed")["error"]["code"] == "timeout"
    assert api.get(crashed).value["state"] == "unknown"
    assert [it["state"] for it in data_of(api.events(topic="command"))] == [
        "unknown", "failed", "failed"]


def test_a_command_that_was_not_written_waits_for_the_next_login(gateway):
    api, device = start(gateway), log_in(gateway)
    api.send_command("d", "slow", 1, ttl=60)
    gateway.log.wait("at the gate")
    device.reset()
    gateway.api().wait_for_events(1, topic="offline")
    open_gate(gateway)
    reply = api.receive()
    assert (reply.status, reply.body["state"]) == (202, "queued")
    assert log_in(gateway).receive().body == 1


def test_a_command_that_expires_on_its_way_neither_starts_nor_writes(gateway):
    api = start(gateway, """
        p.on[LOGIN] = function(conn, id) conn:login(id) if id == "held" then gate() end end
        function p.commands.drop(conn) conn:close() end""")
    # The time to live must outlast four commits, or the commands would never be on their way.
    paths = queue(api, None, "drop", "held", ttl=3), queue(api, 1, "slow", "started", ttl=3)
    held, started = gateway.connect(), log_in(gateway, "started")
    held.send(LOGIN, "held")
    expires = max(wait_for_command(api, path, "sent")["expires"] for path in paths)
    wait_until(lambda: time.time() > expires + 0.01)
    open_gate(gateway)
    assert held.receive().type == LOGIN
    for path, device in zip(paths, (held, started)):
        assert wait_for_command(api, path, "expired")["sent"] is False
        assert_nothing_came(device)


def test_an_online_device_answers_as_it_does_without_a_ttl(gateway):
    api, device = start(gateway), log_in(gateway)
    api.send_command("d", "ask", 1, ttl=60)
    device.reply(device.receive(), "done")
    assert api.receive().value == "done"
    assert api.command("d", "nothing", ttl=60).failure == (404, "unknown_command", False)
    assert api.command("d", "deep", raw=b"[" * 30 + b"]" * 30, ttl=60).failure == (
        502, "bad_body", False)
    path = queue(api, None, "whose", "meter")
    device.call(OTHER, "meter")
    assert wait_for_command(api, path, "answered")["result"] == "meter"
    for options in ({"ttl": 0}, {"ttl": "x"}, keyed("k" * 256)):
        assert api.command("d", "ask", **options).failure == (400, "bad_request")


def test_a_repeated_key_gets_the_first_outcome(gateway):
    api = start(gateway, config="store { max_size = 2 ^ 20, device_share = 1 }")
    assert api.command("d", "ask", 1, **keyed("now")).failure == (404, "offline", False)
    path = queue(api, 1, **keyed("later"))
    assert queue(api, 1, **keyed("later")) == path != queue(api, 1, id="e", **keyed("later"))
    assert api.command("d", "ask", 2, ttl=60, **keyed("later")).failure == (409, "key_taken")
    device = log_in(gateway)
    device.reply(device.receive())
    wait_for_command(api, path, "answered")

    api.send_command("d", "ask", 3, **keyed("now"))
    asked = device.receive()
    twin = gateway.api().send_command("d", "ask", 3, **keyed("now"))
    device.reply(asked, "once")
    assert api.receive().value == twin.receive().value == "once"
    gateway.kill()

    api, device = gateway.start().api(), log_in(gateway)
    for size in (50000, 1000, 0):
        wait_until(lambda: device.ask(WORK, "x" * size).code == "busy")
    assert api.command("d", "ask", 3, **keyed("now")).value == "once"
    again = api.command("d", "ask", 1, ttl=60, **keyed("later"))
    assert (again.status, again.body) == (202, api.get(path).value)
    # Saving the device's latest values may have freed a little room.
    assert api.command("d", "ask", "x" * 300_000, **keyed("new")).failure == (429, "busy", False)
    assert_nothing_came(device)

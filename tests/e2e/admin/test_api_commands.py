"""Commands as a backend sees them, through the HTTP API."""
import random
import socket
import struct

from harness.api import device_path
from harness.binary import scaled, wait_until
from harness.device import ERROR, GOAWAY, RESPONSE
from harness.gateway import ECHO, LOGIN, PUSH, WORK

SCRIPT = """
p.on[LOGIN] = function(conn, body)
  conn:login(body.id)
  for _, id in ipairs(body.attach or {}) do conn:attach(id) end
  if body.slowly then conn:request(OTHER) end
  return "welcome"
end
function p.commands.echo(_, args) return args end
function p.commands.ask(conn, args) return conn:request(PUSH, args) end
function p.commands.who(conn, _, device) return { conn = conn.id, device = device and device.id } end
function p.commands.late(conn, seconds)
  pcall(gw.sleep, seconds)
  conn:send(PUSH)
end
"""


def start(gateway, script="", /, **parts):
    return gateway.start(SCRIPT + script, admin="", protocol="login = LOGIN", **parts).api()


def login(gateway, id="a", **more):
    device = gateway.connect()
    device.call(LOGIN, {"id": id, **more})
    return device


def assert_nothing_was_written(api, device):
    """A later command has run by now, and the device's next frame is still not a command's."""
    assert api.command("a", "echo", 1).value == 1
    assert device.call(ECHO, 1) == 1


def test_values_go_to_the_device_and_back(gateway):
    api, device = start(gateway), login(gateway)
    value = {"wide": [2 ** 64 - 1, -2 ** 63, 2 ** 53 + 1], "empty": [[], {}, None, ""], "é": 0.1}
    api.send_command("a", "ask", value)
    asked = device.receive()
    assert (asked.type, asked.body) == (PUSH, value)
    device.reply(asked, {**value, "bytes": b"\xff\0"})
    assert api.receive().value == {**value, "bytes": "/wA="}
    assert api.command("a", "echo").value == {}
    assert api.command("a", "echo", raw=b"null").value is None
    assert api.command("a", "echo", False).value is False
    assert api.command("a", "echo", "x" * 900_000).value == "x" * 900_000


def test_what_cannot_start_is_not_sent(gateway):
    api, device = start(gateway), login(gateway)
    assert api.command("b", "ask").failure == (404, "offline", False)
    for name in ("nothing", "ask\0", "__index", b"\xff"):
        assert api.command("a", name).failure == (404, "unknown_command", False)
    for body in (b"{", b"{} x", b"{on: 1}", b'"\xff"', b"18446744073709551616", b"[" * 999):
        assert api.command("a", "ask", raw=body).failure == (400, "bad_request")
    assert_nothing_was_written(api, device)


def test_a_device_s_error_is_502_whatever_its_code(gateway):
    api, device = start(gateway), login(gateway)
    for code in ("jammed", "timeout", "busy", "offline", "closed"):
        api.send_command("a", "ask")
        device.reply(device.receive(), {"code": code, "message": "why"}, flags=ERROR)
        reply = api.receive()
        assert reply.failure == (502, code, True) and reply.body["message"] == "why"
    api.send_command("a", "ask")
    device.reply(device.receive(), raw=b"\xc1")
    assert api.receive().failure == (502, "bad_body", True)


def test_a_script_s_failure_is_502(gateway):
    api = start(gateway, """
function p.commands.refuse() gw.fail("locked") end
function p.commands.crash(conn) conn:send(PUSH) error("oops") end
function p.commands.unpackable() return { print } end
function p.commands.no_json() return { [{}] = 1 } end
function p.commands.spin() while true do end end
""", gateway="handler_cpu = 0.05")
    login(gateway)
    assert api.command("a", "refuse").failure == (502, "locked", False)
    reply = api.command("a", "crash")
    assert reply.failure == (502, "internal", True) and "oops" in reply.body["message"]
    for name in ("unpackable", "no_json", "spin"):
        status, _, sent = api.command("a", name).failure
        assert (status, sent) == (502, False), name


def test_a_timeout_says_whether_it_was_sent(gateway):
    api, device = start(gateway), login(gateway)
    assert api.command("a", "late", 0.3, timeout=0.05).failure == (504, "timeout", False)
    assert api.command("a", "ask", timeout=1).failure == (504, "timeout", True)
    expired = device.receive()
    assert expired.flags, "the first command wrote after its time"

    api.send_command("a", "ask")
    asked = device.receive()
    device.reply(expired, "late")
    device.reply(asked, "in time")
    assert api.receive().value == "in time"


SPIN = 'p.on[WORK] = function() gw.log.info("spinning") while true do end end'


def saturate(gateway, device):
    since = len(gateway.log.lines)
    device.send(WORK)
    gateway.log.wait("spinning", since=since)


def test_a_saturated_worker_holds_up_no_answer(gateway):
    api = start(gateway, SPIN, gateway="handler_cpu = 60")
    saturate(gateway, login(gateway))
    assert api.command("a", "ask", timeout=0.05).failure == (504, "timeout", False)
    for path in ("/ready", "/v1/status", "/v1/devices", device_path("a")):
        assert api.get(path).status == 200
    gateway.kill()


def test_a_command_that_expired_in_the_queue_is_never_written(gateway):
    api, device = start(gateway, SPIN, gateway="handler_cpu = 0.2"), login(gateway)

    def expire_in_the_queue():
        saturate(gateway, device)
        _, _, sent = api.command("a", "ask", timeout=0.01).failure
        assert device.receive().flags & RESPONSE
        if sent:  # we were too slow, and the worker was free again
            assert device.receive().type == PUSH
        return not sent

    wait_until(expire_in_the_queue)
    assert_nothing_was_written(api, device)


def test_commands_are_held_until_the_login_is_answered(gateway):
    api, device = start(gateway, listener="max_commands = 2"), gateway.connect()
    device.send(LOGIN, {"id": "a", "slowly": True})
    challenge = device.receive()
    held = gateway.api().send_command("a", "ask", "held")
    assert api.command("a", "ask", "expired", timeout=0.1).failure == (504, "timeout", False)
    device.reply(challenge)
    welcome, asked = device.receive_many(2)
    assert (welcome.body, asked.body) == ("welcome", "held")
    device.reply(asked, 1)
    assert held.receive().value == 1
    assert_nothing_was_written(api, device)


def test_max_commands_counts_for_each_connection(gateway):
    api, device = start(gateway, listener="max_commands = 2"), login(gateway)
    login(gateway, "b")
    callers = [gateway.api().send_command("a", "ask", n) for n in range(2)]
    asked = device.receive_many(2)
    assert api.command("a", "ask").failure == (429, "busy", False)
    assert api.command("b", "echo", 1).value == 1
    for request in reversed(asked):
        device.reply(request, request.body)
    assert [caller.receive().value for caller in callers] == [0, 1]
    assert_nothing_was_written(api, device)


def test_a_connection_that_closes_mid_command(gateway):
    api = start(gateway)
    for end in (lambda it: it.close(), lambda it: it.reset(), lambda _: login(gateway),
                lambda _: gateway.api().delete(device_path("a"))):
        device = login(gateway)
        api.send_command("a", "ask")
        device.receive()
        end(device)
        assert api.receive().failure == (502, "closed", True)

    device = gateway.connect()
    device.send(LOGIN, {"id": "a", "slowly": True})
    device.receive()
    api.send_command("a", "ask")
    assert gateway.api().command("a", "ask", timeout=0.05).status == 504
    device.close()
    assert api.receive().failure == (404, "offline", False)


def test_a_device_that_leaves_before_the_first_write_is_offline(gateway):
    api = start(gateway, """
local gone
function p.on_close() gone = true end
function p.commands.after_close(conn)
  gw.log.info("waiting")
  repeat gw.sleep(0.005) until gone
  conn:request(PUSH)
end
""")
    device = login(gateway)
    api.send_command("a", "after_close")
    gateway.log.wait("waiting")
    device.reset()
    assert api.receive().failure == (404, "offline", False)


def test_attached_devices(gateway):
    api, bridge = start(gateway), login(gateway, attach=["meter"])
    assert api.command("a", "who").value == {"conn": "a"}
    assert api.command("meter", "who").value == {"conn": "a", "device": "meter"}
    assert api.delete(device_path("meter")).status == 200
    assert api.command("meter", "who").failure == (404, "offline", False)
    assert bridge.call(ECHO, 1) == 1
    assert api.delete(device_path("a")).status == 200
    assert gateway.close_reason(bridge) == "kicked"


def test_callers_that_hang_up_leave_nothing_behind(gateway):
    start(gateway)
    device, chance = login(gateway), random.Random(3)
    descriptors = gateway.descriptors()
    for _ in range(scaled(60) + 6):
        caller = gateway.api().send_command("a", "ask", timeout=chance.choice([0.3, 10]))
        asked = device.receive()
        if chance.random() < 0.5:
            caller.connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER,
                                              struct.pack("ii", 1, 0))
        caller.close()
        device.reply(asked)
    caller = gateway.api().send_command("a", "ask", timeout=0.3)  # this one is never answered
    device.receive()
    caller.close()
    gateway.wait_for_descriptors(descriptors)


def test_each_of_many_callers_gets_its_own_result(gateway):
    start(gateway, workers=2, reactors=2)
    devices = {str(n): login(gateway, str(n)) for n in range(30)}
    callers, chance = {id: gateway.api() for id in devices}, random.Random(2)
    for round in range(5):
        for id, caller in callers.items():
            caller.send_command(id, "ask", [id, round])
        for device in chance.sample(list(devices.values()), len(devices)):
            asked = device.receive()
            device.reply(asked, asked.body)
        assert all(caller.receive().value == [id, round] for id, caller in callers.items())


def test_a_command_outlives_a_reload_and_is_cut_off_by_drain_timeout(gateway):
    api, device = start(gateway, gateway="drain_timeout = 0.2"), login(gateway)
    api.send_command("a", "ask")
    asked = device.receive()
    gateway.reload()
    device.reply(asked, 1)
    assert api.receive().value == 1

    api.send_command("a", "ask")
    device.receive()
    gateway.process.terminate()
    assert device.receive().type == GOAWAY
    assert api.receive().failure[2] is True
    assert gateway.wait() == 0
    assert not gateway.log.find("a thread did not stop")

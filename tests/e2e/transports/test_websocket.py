"""What is particular to WebSocket. The rest is in tests/e2e/conformance."""
import json

import pytest

from harness.device import Device, request
from harness.gateway import ECHO, PUSH, WORK
from harness.vendor import script
from harness.websocket import (BINARY, CLOSE, MORE, PING, PONG, TEXT, WEBSOCKET, WebSocketDevice,
                               ws_frame)

# The key and its answer are the example in RFC 6455.
REQUEST = (b"GET / HTTP/1.1\r\nHost: a\r\nUpgrade: WebSocket\r\nConnection: keep-alive, Upgrade\r\n"
           b"Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n\r\n")
ACCEPT = b"Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n"

MIRROR = """
function p.decode(r, _, rule) return "any", { rule = rule, bytes = r:rest() } end
function p.on.any(conn, it) conn:send(it.bytes, { rule = it.rule }) end
"""


def start(gateway, body=MIRROR, options="", listener=""):
    return gateway.start(files=script(options, body), listener=WEBSOCKET + listener)


def connect(gateway, **options):
    return gateway.connect(kind=WebSocketDevice, **options)


def ask(gateway, data=REQUEST):
    """A bare socket that has sent `data`, and the head of the response."""
    device, head = gateway.connect(kind=Device), b""
    device.write(data)
    while not head.endswith(b"\r\n\r\n"):
        head += device.read(1)
    return device, head


def test_whole_messages_keep_their_form_and_bounds(gateway):
    device = connect(start(gateway))
    sent = [(TEXT, "grüß".encode()), (BINARY, b"abc"), (TEXT, b""), (BINARY, b"\xff" * 70000)]
    device.socket.sendall(b"".join(ws_frame(*it) for it in sent))
    assert [device.next() for _ in sent] == sent


def test_fragments_are_joined_around_a_ping(gateway):
    device = connect(start(gateway))
    device.socket.sendall(ws_frame(TEXT, b"gr\xc3", fin=0) + ws_frame(PING, b"there?"))
    assert device.next() == (PONG, b"there?")
    device.socket.sendall(ws_frame(MORE, b"", fin=0) + ws_frame(MORE, b"\xbcn"))
    assert device.next() == (TEXT, "grün".encode())


@pytest.mark.parametrize("form, opcode", [("text", TEXT), ("binary", BINARY)])
def test_answers_and_broadcasts_take_the_protocols_form(gateway, form, opcode):
    device = connect(start(gateway, """
        function p.on.frame(conn, bytes)
          conn:join("all")
          gw.broadcast("all", "one")
          gw.broadcast("all", "two", { rule = "binary" })
          return tostring(pcall(conn.send, conn, "\\xff", { rule = "text" }) or bytes)
        end""", f'frame = "{form}"'))
    device.ws.send("three")
    assert [device.next() for _ in range(3)] == [(opcode, b"one"), (BINARY, b"two"),
                                                 (opcode, b"three")]


def test_decode_alone_makes_a_vendor_protocol_with_login_and_requests(gateway):
    device = connect(start(gateway, """
        function p.decode(r)
          local kind, rest = r:rest():match("(%a+) (.*)")
          return kind, rest, kind == "is" and "name"
        end
        function p.on.hello(conn, id) conn:login(id) return conn:request("who", "name") end
        function p.on.work() return "worked" end""", 'login = "hello", inflight = 2'))
    device.ws.send("work early")
    device.ws.send("hello a")
    assert device.ws.recv() == "who"
    device.ws.send("is me")
    assert device.ws.recv() == "me"


def test_frame_rules_apply_inside_each_message(gateway):
    device = connect(start(gateway, "function p.on.frame(_, bytes) return bytes:upper() end",
                           'frame = { start = "<", stop = ">" }'))
    device.ws.send("<a><b>")
    assert [device.next(), device.next()] == [(BINARY, b"<A>"), (BINARY, b"<B>")]


def test_a_native_frame_may_fill_max_frame_but_not_span_messages(gateway):
    device = connect(gateway.start(listener=WEBSOCKET + "max_frame = 100"))
    assert device.call(ECHO, bytes(94)) == bytes(94)
    device.ws.send_binary(request(ECHO, 1, "cut")[:-1])
    assert device.wait_for_goodbye() == (1002, "bad_length")


def test_bad_frames_close_with_their_code_after_earlier_answers(gateway):
    start(gateway, listener="max_frame = 100")
    for data, goodbye in [
        (ws_frame(TEXT, b"a", mask=0), (1002, "bad_websocket")),
        (ws_frame(TEXT, b"a", rsv=1), (1002, "bad_websocket")),
        (ws_frame(MORE, b"a"), (1002, "bad_websocket")),
        (ws_frame(TEXT, b"a", fin=0) * 2, (1002, "bad_websocket")),
        (ws_frame(PING, b"a", fin=0), (1002, "bad_websocket")),
        (b"\x83\x80\0\0\0\0", (1002, "bad_websocket")),
        (ws_frame(CLOSE, b"\x03\xed"), (1002, "bad_websocket")),
        (ws_frame(CLOSE, b"\x03"), (1002, "bad_websocket")),
        (ws_frame(TEXT, b"\xff"), (1007, "bad_websocket")),
        (ws_frame(BINARY, bytes(60), fin=0) + ws_frame(MORE, bytes(41)), (1009, "frame_too_large")),
        (b"\x82\xff\x7f" + b"\xff" * 7 + bytes(5), (1009, "frame_too_large")),
        (ws_frame(CLOSE, b"\x0f\xa0bye"), (4000, "peer_closed")),
        (ws_frame(CLOSE), (1000, "peer_closed")),
    ]:
        device = connect(gateway)
        device.socket.sendall(ws_frame(TEXT, b"first") + data + ws_frame(TEXT, b"never"))
        assert device.next() == (TEXT, b"first")
        assert (device.next()[0], device.goodbye) == (CLOSE, goodbye), data


def test_bad_requests_get_a_status_and_a_cause(gateway):
    start(gateway)
    assert ACCEPT in ask(gateway)[1]
    for data, status, cause in [
        (b"GET / HTTP/1.1\r\nHost: a\r\n\r\n", 426, "does not ask for a WebSocket"),
        (REQUEST.replace(b": 13", b": 8"), 426, "Version"),
        (REQUEST.replace(b"GET", b"PUT"), 400, "GET"),
        (REQUEST.replace(b"1.1", b"1.0"), 400, "HTTP/1.1"),
        (REQUEST.replace(b"==", b""), 400, "Key"),
        (REQUEST.replace(b"Host: a", b"Host: a\r\n b"), 400, "folded"),
        (REQUEST.replace(b"Host: a\r\n", b"A: b\r\n" * 61), 431, "64 headers"),
        (REQUEST.replace(b"Host: a", b"Host: " + b"a" * 8192), 431, "8 KiB"),
        (REQUEST + b"early", 400, "before the upgrade"),
        (request(ECHO, 1), 400, "method"),
    ]:
        device, head = ask(gateway, data)
        assert head.startswith(b"HTTP/1.1 %d " % status), data
        assert cause in device.read_to_end().decode()
    assert "WebSocket" in gateway.log.wait("connection closed", reason="bad_upgrade")["cause"]


def test_the_hook_sees_the_request_and_what_it_sends_follows_the_upgrade(gateway):
    start(gateway, """
        function p.on_upgrade(conn, request)
          conn:send(gw.json.encode { request, conn.subprotocol })
          gw.sleep(1.1)
          return true
        end
        function p.on_connect(conn) conn:login("a") conn:set_idle(0) conn:send("second") end
        function p.decode() end
        function p.on.login() end""", 'subprotocols = { "v2", "v1" }, login = "login"',
          "ping_interval = 0.5, ping_timeout = 0.5, idle_timeout = 1, login_timeout = 1")
    device = connect(gateway, path="/a//b%2Fc?x=1+2&y=%26&z", subprotocols=["v0", "v1", "v2"],
                     header=["X-Twice: 1", "x-twice: 2 ", "X-Empty:"])
    seen, agreed = json.loads(device.next()[1])
    assert device.next() == (TEXT, b"second")
    assert agreed == device.ws.subprotocol == "v2"
    assert (seen["path"], seen["segments"]) == ("/a//b%2Fc", ["a", "b/c"])
    assert seen["query"] == {"x": "1 2", "y": "&", "z": ""}
    assert (seen["headers"]["x-twice"], seen["headers"]["x-empty"]) == ("1, 2", "")


def test_only_true_lets_a_device_in(gateway):
    start(gateway, MIRROR + """
        local verdicts = {
          yes = function() return true end,
          nothing = function() end,
          later = function() gw.sleep(0.01) return 503, { ["Retry-After"] = 5 } end,
          raises = function() error("oops") end,
          text = function() return "no" end,
          closes = function(conn) conn:close() return true end,
          splits = function() return 401, { A = "b\\r\\nInjected: c" } end,
        }
        function p.on_upgrade(conn, request)
          conn:send("secret")
          return verdicts[request.segments[1]](conn)
        end
        function p.on_connect() gw.log("connected") end""", 'subprotocols = "v1"')
    for path, status in [(b"nothing", 403), (b"later", 503), (b"raises", 500), (b"text", 500),
                         (b"closes", 403), (b"splits", 500)]:
        device, head = ask(gateway, REQUEST.replace(b"/", b"/" + path, 1))
        assert head.startswith(b"HTTP/1.1 %d " % status), path
        assert (b"Retry-After: 5\r\n" in head) == (path == b"later") and b"Injected" not in head
        assert b"secret" not in device.read_to_end()
    assert gateway.log.wait("connection closed", reason="refused")["cause"] == "status 403"
    assert not gateway.log.find("connected")
    head = ask(gateway, REQUEST.replace(b"/", b"/yes", 1))[1]
    assert ACCEPT in head and b"WebSocket-Protocol" not in head
    gateway.log.wait("connected")


def test_an_unfinished_request_or_message_times_out(gateway):
    start(gateway, listener="partial_timeout = 0.05")
    for data in ws_frame(TEXT, b"a", fin=0), ws_frame(TEXT, b"abc")[:-1], b"\x81":
        device = connect(gateway)
        device.socket.sendall(data)
        assert device.wait_for_goodbye() == (1008, "partial_timeout")
    gateway.reload(listener=WEBSOCKET + "handshake_timeout = 0.05")
    device = gateway.connect()
    device.write(REQUEST[:-1])
    assert gateway.close_reason(device) == "handshake_timeout"
    assert device.read_to_end()[:12] in (b"HTTP/1.1 408", b"")  # nothing if the write came late


@pytest.mark.parametrize("opcode", [PING, PONG])
def test_pings_and_pongs_are_keepalives(gateway, opcode):
    device = connect(start(gateway, listener="ping_interval = 0.02, ping_timeout = 30"))
    for _ in range(3):  # the gateway pings again only once it has heard something
        while device.next()[0] != PING:
            pass
        device.socket.sendall(ws_frame(opcode))
    gateway.reload(listener=WEBSOCKET + "ping_interval = 0.02, ping_timeout = 0.02")
    assert device.wait_for_goodbye() == (1008, "ping_timeout")


def test_a_script_closes_normally_and_a_drain_goes_away(gateway):
    gateway.start("p.on[WORK] = function(conn) conn:send(PUSH) conn:close() end", listener=WEBSOCKET)
    closed, drained = connect(gateway), connect(gateway)
    closed.notify(WORK)
    assert [it.type for it in closed.receive_to_end()] == [PUSH]
    assert closed.goodbye == (1000, "script")
    gateway.process.terminate()
    assert drained.wait_for_goodbye() == (1001, "shutdown")
    gateway.close_devices()
    assert gateway.wait() == 0


@pytest.mark.parametrize("options, body, complaint", [
    ("", "function p.on_upgrade() end", 'main.lua:3: on_upgrade needs a listener with transport'),
    ("", "function p.decode() end", 'main.lua:3: decode needs "frame" rules'),
    ('subprotocols = { "a b" }', "", "main.lua:2: gw.protocol: subprotocols is a list of names"),
])
def test_a_script_that_does_not_fit_is_refused(gateway, options, body, complaint):
    result = gateway.check(files=script(options, body))
    assert result.returncode == 1 and complaint in result.stderr


def test_a_reload_from_whole_messages_to_rules_replaces_the_listener(gateway):
    start(gateway).reload(files=script('frame = { stop = "\\n" }', MIRROR))
    gateway.log.wait("a removed listener is drained", listener="main")

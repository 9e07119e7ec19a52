"""The binary upgrade as an operator sees it. conformance/ has what each device keeps."""

import signal

import pytest

from harness.binary import moongate, wait_until
from harness.device import GOAWAY, Device, request
from harness.gateway import ECHO, LOGIN, OTHER, WORK
from harness.proxy import TRUSTED, binary_header
from harness.tls import PAIR, ROOT, SERVER, TLS, TlsDevice, TlsSocket, client_context
from harness.websocket import BINARY, MORE, PING, PONG, WEBSOCKET, WebSocketDevice, ws_frame

LOGS_IN = {"protocol": "login = LOGIN", "admin": ""}
LOG_IN = "p.on[LOGIN] = function(conn, id) conn:login(id) return conn.session end\n"


def log_in(gateway, id, *listener, **options):
    device = gateway.connect(*listener, **options)
    device.session = device.call(LOGIN, id)
    return device


def offline(api):
    return [(it["device"], it["data"]["reason"]) for it in api.events(topic="offline")]


def test_the_api_and_ctl_upgrade_and_the_old_process_ends(gateway):
    device = log_in(gateway.start(LOG_IN, **LOGS_IN), "a")
    first, api, idle, polling = gateway.process, gateway.api(), gateway.api(), gateway.api()
    assert idle.get("/v1/status").value["pid"] == first.pid
    newest = polling.get("/v1/events").value["next"]
    polling.send("GET", "/v1/events", after=newest, topic="never", wait=50)
    answer = api.post("/v1/upgrade").value
    gateway.follow(answer["pid"])
    assert first.wait(60) == 0
    assert polling.receive().value["events"] == []
    assert idle.get("/v1/status").value["pid"] == answer["pid"] != first.pid

    result = moongate("ctl", "--url", "http://%s:%d" % api.address, "--token", api.token, "upgrade")
    assert result.returncode == 0, result.stderr
    gateway.follow(idle.get("/v1/status").value["pid"])
    assert result.stdout == f"upgraded to {answer['version']}, pid {gateway.process.pid}\n"
    assert device.call(ECHO, 1) == 1
    audited = [it["data"] for it in api.wait_for_events(2, topic="$audit")]
    assert audited == 2 * [{"token": "default", "call": "POST /v1/upgrade", "status": 200}]
    assert "is using this data_dir" in moongate("run", gateway.config_path).stderr


def test_plain_data_comes_back_exactly_and_other_state_costs_only_its_connection(gateway):
    gateway.start(LOG_IN + r"""
        function p.on_reload(conn) conn.state.reloaded = true end
        function p.on_close(conn, reason) gw.log.info("goodbye", { why = reason }) end
        p.on[WORK] = function(conn, is_plain)
          local s = { text = "é", bytes = "\255\0", bin = gw.bin("a"), half = 0.5, nan = 0 / 0,
            huge = -math.huge, small = 5LL, wide = 0xffffffffffffffffULL, low = -3LL, no = false,
            null = gw.null, empty = gw.array(), ext = gw.ext(1, "x"), [true] = 1, [7] = { [1.5] = 2 } }
          s.self, s.conn, s.twin, s[s[7]] = s, conn, s[7], "keyed"
          for _ = 1, 100 do s.deep = { s.deep } end
          s.hooks = not is_plain and { done = print } or nil
          conn.state = s
          gw.shared.set("kept", { conn.id })
          gw.shared.set("brief", 1, 0.001)
        end
        p.on[OTHER] = function(conn)
          local s, depth = conn.state, 0
          assert(s.text == "é" and s.bytes == "\255\0" and s.bin == gw.bin("a") and s.half == 0.5)
          assert(s.nan ~= s.nan and s.huge == -math.huge and s.no == false and s.null == gw.null)
          assert(tostring(s.small) .. tostring(s.wide) .. tostring(s.low)
            == tostring(5LL) .. tostring(0xffffffffffffffffULL) .. tostring(-3LL))
          assert(gw.json.encode(s.empty) == "[]" and s.ext == gw.ext(1, "x") and s[true] == 1)
          assert(s.self == s and s.conn == conn and s.twin == s[7] and s[s.twin] == "keyed")
          while s.deep do s.deep, depth = s.deep[1], depth + 1 end
          return { depth, s.twin[1.5], s.reloaded, conn.session, gw.shared.get("kept"),
            gw.shared.get("brief") == nil }
        end""", **LOGS_IN)
    odd, plain = log_in(gateway, "odd"), log_in(gateway, "plain")
    odd.call(WORK, False)
    plain.call(WORK, True)
    gateway.upgrade()
    assert plain.call(OTHER) == [100, 2, True, plain.session, ["plain"], True]
    assert odd.read_to_end() == b""
    line = gateway.log.wait("a connection cannot survive the upgrade")
    assert (line["device"], line["error"]) == ("odd", "conn.state.hooks.done is a function")
    assert gateway.log.wait("goodbye")["why"] == "upgrade"
    assert wait_until(lambda: offline(gateway.api())) == [("odd", "upgrade")]


def test_another_config_applies_and_ends_only_the_devices_that_it_has_no_place_for(gateway):
    other = 'listener "%s" { listen = "127.0.0.1:0", script = "main.lua" }\n'
    gateway.start(LOG_IN, config=other % "old" + other % "kept", **LOGS_IN)
    lost, kept, address = log_in(gateway, "lost", "old"), log_in(gateway, "kept", "kept"), gateway.address("old")
    gateway.upgrade(LOG_IN + "p.on[WORK] = function() return 2 end", workers=2,
                    config=other % "kept" + other % "new" + 'sink "feed" { pull = true }')
    assert lost.read_to_end() == b""
    assert kept.call(WORK) == log_in(gateway, "new", "new").call(WORK) == 2
    api = gateway.api()
    assert offline(api) == [("lost", "upgrade")]
    assert api.get("/v1/devices/kept").value["listener"] == "kept"
    assert api.get("/v1/status").value["workers"] == 2
    assert [it["name"] for it in api.get("/v1/sinks").value["sinks"]] == ["feed"]
    gateway.log.wait("the old process has ended")
    with pytest.raises(ConnectionRefusedError):
        Device(address)


@pytest.mark.parametrize("changed", ["", 'listener "old" { listen = "127.0.0.1:0", script = "mqtt" }'])
def test_a_device_that_the_new_config_has_no_place_for_gets_its_last_handlers(gateway, changed):
    gateway.start(LOG_IN + """
        p.on[WORK] = function(conn, n) if n == 1 then gw.sleep(50) end conn:emit("work", n) end
        function p.on_close(conn, reason) conn:emit("closed", reason) end""", gateway="handler_timeout = 60",
                  config='listener "old" { listen = "127.0.0.1:0", script = "main.lua" }', **LOGS_IN)
    lost, kept = log_in(gateway, "lost", "old"), log_in(gateway, "kept")
    lost.write(request(ECHO, 7, 0) + request(WORK, 8, 1) + request(WORK, 9, 2))
    lost.receive()
    gateway.upgrade(config=changed)
    assert kept.call(ECHO, 1) == 1
    events = [(it["topic"], it["data"]) for it in gateway.api().events(device="lost")]
    assert events[1:3] == [("work", 2), ("closed", "upgrade")] and events[3][1]["reason"] == "upgrade"


def test_a_renamed_listener_keeps_its_devices(gateway):
    gateway.start(LOG_IN, **LOGS_IN).reload(listen="%s:%d" % gateway.address())
    device = log_in(gateway, "a")
    gateway.upgrade(files={"moongate.lua": gateway.config_path.read_text().replace('"main"', '"other"')})
    assert device.call(ECHO, 1) == 1
    assert gateway.api().get("/v1/devices/a").value["listener"] == "other"


def test_work_under_way_finishes_or_is_cut_off_and_calls_wait(gateway):
    gateway.start(LOG_IN + """
        p.on[WORK] = function() gw.log.info("sleeping") gw.sleep(50) end
        function p.commands.ask(conn, number) return conn:request(PUSH, number, { timeout = 50 }) end
        """, gateway="handler_timeout = 60", **LOGS_IN)
    slow, quick, deaf = (log_in(gateway, id) for id in ("slow", "quick", "deaf"))
    answered, unanswered, later, stored = (gateway.api() for _ in range(4))
    later.get("/v1/status")
    slow.write(request(WORK, 7) + request(ECHO, 8, "behind"))
    gateway.log.wait("sleeping")
    queued = stored.command("away", "ask", 4, ttl=50).body["id"]
    answered.send_command("quick", "ask", 1, timeout=50)
    unanswered.send_command("deaf", "ask", 2, timeout=50)
    question, ignored = quick.receive(), deaf.receive()
    gateway.process.send_signal(signal.SIGUSR2)
    gateway.log.wait("listening", count=2)
    quick.reply(question, "in time")
    assert answered.receive().value == "in time"
    later.send("GET", "/v1/status")
    gateway.follow(gateway.log.wait("upgraded")["pid"])

    assert later.receive().status == 200
    assert unanswered.receive().failure == (504, "timeout", True)
    cut, behind = slow.receive_many(2)
    assert (cut.sequence, cut.code, behind.body) == (7, "timeout", "behind")
    later.send_command("deaf", "ask", 3)
    question = deaf.receive()
    deaf.reply(ignored, "late")
    deaf.reply(question, "right")
    assert later.receive().value == "right"
    away = log_in(gateway, "away")
    away.reply(away.receive(), "once")
    wait_until(lambda: stored.get(f"/v1/commands/{queued}").value["state"] == "answered")
    assert offline(later) == []


def test_a_reload_and_an_upgrade_at_once_are_both_answered(gateway):
    gateway.start(admin="")
    upgrading, reloading = gateway.api(), gateway.api()
    upgrading.send("POST", "/v1/upgrade")
    gateway.log.wait("upgrading")
    gateway.configure("p.on[WORK] = function() return 2 end")
    assert reloading.post("/v1/reload").status == 200
    gateway.follow(upgrading.receive().value["pid"])
    assert gateway.connect().call(WORK) == 2


def test_handshakes_go_on_wherever_they_were(gateway):
    listener = 'listener "%s" { listen = "127.0.0.1:0", script = "main.lua", %s }\n'
    gateway.start("p.on[WORK] = function(conn) return { conn.peer, conn.tls and conn.tls.version } end",
                  admin="", files=SERVER.files("server"), listener=TRUSTED,
                  config=listener % ("tls", TLS) + listener % ("ws", WEBSOCKET))
    proxied, silent, greeted, http = (gateway.connect(it) for it in ("main", "tls", "tls", "ws"))
    header = binary_header("192.0.2.7", 99)
    proxied.write(header[:20])
    upgrade = (b"GET / HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
               b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n")
    http.write(upgrade[:50])
    message = request(ECHO, 1, "x" * 300)
    wire = (ws_frame(BINARY, message[:200], fin=0) + ws_frame(PING, b"ping") + ws_frame(MORE, message[200:]))
    cuts = {gateway.connect("ws", kind=WebSocketDevice): at for at in (1, 3, 6, 8, 50, 208, 210, 216, 218, 222, 240)}
    for device, at in cuts.items():
        device.socket.sendall(wire[:at])

    class Interrupted:
        """Upgrades twice between the gateway's part of the handshake and the device's last."""
        sendall, send, has_upgraded = greeted.socket.sendall, greeted.socket.send, False

        def recv(self, size):
            data = raw.recv(size)
            if not self.has_upgraded:
                self.has_upgraded = gateway.upgrade() and gateway.upgrade()
            return data

        def close(self):
            raw.close()

    raw = greeted.socket
    greeted.socket = TlsSocket(Interrupted(), client_context(), None)
    silent.socket = TlsSocket(silent.socket, client_context(), None)
    for device in (greeted, silent):
        assert device.call(WORK) == [device.peer, "1.3"]
    proxied.write(header[20:])
    assert proxied.call(WORK) == ["192.0.2.7:99"]
    http.write(upgrade[50:])
    assert http.read_line().startswith(b"HTTP/1.1 101")
    for device, at in cuts.items():
        device.socket.sendall(wire[at:])
        assert (device.next(), device.receive().body) == ((PONG, b"ping"), "x" * 300)


def test_a_relayed_connection_can_be_revoked_and_is_closed_slowly(gateway):
    revoked, kept = ROOT.issue("revoked"), ROOT.issue("kept")
    gateway.start(LOG_IN, files={**SERVER.files("server"), "ca.pem": ROOT.pem},
                  listener='tls = { %s client_ca = "ca.pem" }' % PAIR, **LOGS_IN)
    first = gateway.process
    devices = [log_in(gateway, id, kind=TlsDevice, context=client_context(certificate))
               for id, certificate in (("revoked", revoked), ("kept", kept))]
    gateway.upgrade(gateway="tls_relay_time = 0")
    gateway.reload(files={"ca.pem": ROOT.pem + ROOT.revocation_list(revoked)})
    assert gateway.close_reason(devices[0]) == "revoked" and devices[0].read_to_end() == b""
    assert devices[1].call(ECHO, 1) == 1 and first.poll() is None

    gateway.upgrade(gateway="tls_relay_time = 0.1")
    assert [it.type for it in devices[1].receive_to_end()] == [GOAWAY]
    assert first.wait(60) == 0
    again = gateway.connect(kind=TlsDevice, context=devices[1].context, session=devices[1].tls.session)
    assert again.tls.session_reused


def test_a_stop_reaches_relayed_devices_even_if_the_relay_is_told_too(gateway):
    gateway.start(files=SERVER.files("server"), listener=TLS)
    first, device = gateway.process, gateway.connect(kind=TlsDevice)
    device.call(ECHO)
    gateway.upgrade()
    first.terminate()
    gateway.process.terminate()
    assert [it.type for it in device.receive_to_end()] == [GOAWAY]
    assert gateway.wait() == first.wait() == 0


def test_a_shared_port_keeps_each_choice_and_the_bytes_before_one(gateway):
    script = r"""
        local p = require("moongate").protocol { frame = { start = "%s", stop = "\n" } }
        function p.on.frame(_, line) return "%s" .. line end
        return p"""
    config = 'listener "main" { listen = "127.0.0.1:0", scripts = { %s } }'
    gateway.start(files={"a.lua": script % ("<", "a"), "b.lua": script % (">", "b"),
                         "moongate.lua": config % '"a.lua", "b.lua"'})
    chosen, undecided, silent = (gateway.connect() for _ in range(3))
    undecided.write(b">half")
    chosen.write(b"<1\n")
    assert chosen.read_line() == b"<a1\n"
    gateway.upgrade(files={"moongate.lua": config % '"b.lua", "a.lua"'})
    for device, data in ((chosen, b"<2\n"), (undecided, b"\n"), (silent, b"<3\n")):
        device.write(data)
    assert [it.read_line() for it in (chosen, undecided, silent)] == [b"<a2\n", b">bhalf\n", b"<a3\n"]


def test_the_limits_count_inherited_connections(gateway):
    gateway.start(LOG_IN, listener="max_connections = 3", **LOGS_IN)
    devices = [log_in(gateway, id) for id in "abc"]
    gateway.upgrade(listener="max_connections = 2")
    assert [it.call(ECHO, 1) for it in devices] == [1, 1, 1]
    assert gateway.close_reason(gateway.connect()) == "connection_limit"
    metrics = gateway.api().metrics()
    assert (metrics["connections_active"], metrics["connections_before_login"]) == (3, 0)

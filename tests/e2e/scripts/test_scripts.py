"""Handlers, middleware, hooks and the connection object."""
import pytest

from harness.device import ERROR, RESPONSE, request
from harness.gate import assert_nothing_came
from harness.gateway import ECHO, OTHER, PUSH, WORK

ON_CLOSE = 'function p.on_close(_, reason) gw.log("on_close", { reason = reason }) end\n'


def test_an_error_is_logged_with_file_line_and_traceback(gateway):
    device = gateway.start("""
        local function inner(body)
          return body.missing.field + 1
        end
        p.on[WORK] = function(_, body)
          gw.sleep(0)
          local value = inner(body)
          return value
        end
    """).connect()
    assert device.ask(WORK, {}).code == "internal"
    line = gateway.log.wait("script error", level="error", peer=device.peer)
    assert gateway.place("body.missing") in line["error"]
    assert gateway.place("local value") in line["traceback"]
    assert device.call(WORK, {"missing": {"field": 1}}) == 2


@pytest.mark.parametrize("statement, cause", [
    ("counter = 1", 'global "counter"'),
    ("_G.counter = 1", 'global "counter"'),
    ("conn.counter = 1", "conn.state"),
    ("conn.send(PUSH)", "colon"),
    ("conn:send(0x0002)", "0x0100"),
    ("conn:after(1, 'missing')", '"missing"'),
    ("gw.sleep('long')", "seconds"),
    ("conn:request(PUSH, nil, { timout = 5 })", 'did you mean "timeout"'),
    ("gw.command('a', 'relay', {}, 5)", "the options are a table"),
    ("coroutine.yield()", "gw.sleep"),
    ("string.gsub('a', '.', function() gw.sleep(0) end)", "can wait only"),
    ("coroutine.wrap(function() gw.sleep(0) end)()", "can wait only"),
    ("os.exit(3)", "exit"),
    ("error({})", "table"),
    ("error()", "nil"),
])
def test_a_mistake_costs_one_message_and_names_its_line(gateway, statement, cause):
    device = gateway.start(f"p.on[WORK] = function(conn)\n{statement}\nend").connect()
    assert device.ask(WORK).code == "internal"
    error = gateway.log.wait("script error")["error"]
    assert gateway.place(statement) in error and cause in error
    assert device.call(ECHO, 1) == 1


def test_a_flood_of_errors_makes_a_bounded_log(gateway):
    device = gateway.start('p.on[WORK] = function() error("broken") end').connect()
    device.write_in_background(request(WORK, 1) * 3000)
    assert {response.code for response in device.receive_many(3000)} == {"internal"}
    gateway.stop()
    assert 0 < len(gateway.log.find("script error")) < 300


def test_pcall_catches_a_failure_also_across_a_wait(gateway):
    device = gateway.start("""
        p.on[WORK] = function()
          local ok, err = pcall(function() gw.sleep(0) gw.fail("mine", "why") end)
          return { ok, err.code, err.message }
        end
    """).connect()
    assert device.call(WORK) == [False, "mine", "why"]


def test_middleware_wraps_in_the_order_of_use(gateway):
    device = gateway.start("""
        p.use(function(conn, type, body, next) return "a(" .. next(conn, type, body) .. ")" end)
        p.use(function(conn, type, body, next)
          if body == "deny" then gw.fail("denied") end
          if body == "cached" then return "from cache" end
          gw.sleep(0)
          local ok, result = pcall(next, conn, type, body .. "!")
          return ok and "b(" .. result .. ")" or "caught " .. result.code
        end)
        p.use(function(_, _, _, next) return next() end)
        p.on[WORK] = function() gw.fail("inner") end
    """).connect()
    assert device.call(ECHO, "x") == "a(b(x!))"
    assert device.call(ECHO, "cached") == "a(from cache)"
    assert device.call(WORK, "x") == "a(caught inner)"
    assert device.ask(ECHO, "deny").code == "denied"


def test_next_keeps_its_own_arguments_through_waits_and_repeats(gateway):
    gateway.start("""
        local arrived = 0
        p.use(function(conn, type, body, next) return "<" .. next(conn, type, body .. "!") .. ">" end)
        p:use(function(_, _, _, next)
          arrived = arrived + 1
          while arrived < 2 do gw.sleep(0.001) end
          return next() .. next()
        end)
        p.use(function(conn, type, body, next) return next(conn, type, body:upper()) end)
    """)
    devices = {word: gateway.connect() for word in "ab"}
    for word, device in devices.items():
        device.write(request(ECHO, 1, word))
    assert [device.receive().body for device in devices.values()] == ["<A!A!>", "<B!B!>"]


def test_on_unknown_gets_the_types_without_a_handler(gateway):
    device = gateway.start("""
        function p.on_unknown(_, type, body) return { type, body } end
    """).connect()
    assert device.call(0xFFFF, "x") == [0xFFFF, "x"]
    assert device.call(ECHO, "x") == "x"
    assert device.ask(0x00FF).code == "unknown_type"


def test_on_connect_ends_before_the_first_frame_and_state_is_per_connection(gateway):
    gateway.start("""
        function p.on_connect(conn)
          conn:send(PUSH, "hello")
          gw.sleep(0.02)
          conn.state.peer = conn.peer
        end
        p.on[WORK] = function(conn) return conn.state end
    """)
    for device in [gateway.connect(), gateway.connect()]:
        device.send(WORK)
        assert [it.body for it in device.receive_many(2)] == ["hello", {"peer": device.peer}]


@pytest.mark.parametrize("refusal", ["error('broken')", "gw.fail('banned')", "conn:close()"])
def test_an_on_connect_that_fails_lets_no_frame_through(gateway, refusal):
    device = gateway.start(f"function p.on_connect(conn) gw.sleep(0.02) {refusal} end").connect()
    device.send(ECHO)
    assert device.receive_to_end() == []


def test_on_close_may_wait_and_fail(gateway):
    device = gateway.start("""
        function p.on_close(conn, reason)
          gw.sleep(0.01)
          gw.log("on_close", { reason = reason, sent = conn:send(PUSH), from = conn.peer })
          error("broken")
        end
    """).connect()
    device.close()
    gateway.log.wait("on_close", reason="peer_closed", sent=False, **{"from": device.peer})
    assert gateway.log.wait("script error")["handler"] == "on_close"
    assert gateway.connect().call(ECHO, 1) == 1


def test_close_flushes_first_and_names_its_reason_once(gateway):
    device = gateway.start(ON_CLOSE + """
        p.on[WORK] = function(conn)
          conn:send(PUSH, ("x"):rep(2 ^ 22))
          conn:close("banned")
          conn:close("again")
          return "bye"
        end
    """).connect()
    device.write(request(WORK, 1) + request(ECHO, 2))
    push, response = device.receive_to_end()
    assert (len(push.body), response.body) == (2**22, "bye")
    assert gateway.close_reason(device) == "banned"
    gateway.stop()
    assert [line["reason"] for line in gateway.log.find("on_close")] == ["banned"]


def test_a_kept_connection_never_reaches_the_one_that_took_its_place(gateway):
    first = gateway.start(ON_CLOSE + """
        local kept
        p.on[WORK] = function(conn) kept = conn end
        p.on[OTHER] = function()
          local _, err = pcall(kept.request, kept, PUSH)
          kept:set_idle(0.001)
          kept:close()
          return { kept:send(PUSH), err.code, kept.peer }
        end
    """).connect()
    first.call(WORK)
    baseline = gateway.descriptors() - 1
    first.close()
    gateway.wait_for_descriptors(baseline)
    second = gateway.connect()
    assert second.call(OTHER) == [False, "closed", first.peer]
    assert_nothing_came(second)


def test_handler_timeout_ends_a_handler_that_waits_too_long(gateway):
    device = gateway.start("""
        local ways = {
          one_wait = function() gw.sleep(1000) end,
          many_waits = function() while true do gw.sleep(0.01) end end,
          caught = function() while true do pcall(gw.sleep, 1000) end end,
          device = function(conn) conn:request(PUSH, nil, { timeout = 1000 }) end,
        }
        p.on[WORK] = function(conn, way) ways[way](conn) end
    """, gateway="handler_timeout = 0.05").connect()
    for way in ["one_wait", "many_waits", "caught", "device"]:
        device.send(WORK, way)
        if way == "device":
            assert device.receive().type == PUSH
        response = device.receive()
        assert (response.flags, response.code) == (RESPONSE | ERROR, "timeout"), way
        assert device.call(ECHO, way) == way
    assert gateway.place("one_wait") in gateway.log.wait("script error")["error"]


def test_each_listener_has_its_own_settings_and_modules(gateway):
    gateway.start("""
        local counter = require "lib.counter"
        p.on[WORK] = function() return { gw.settings, counter() } end
    """, listener="settings = { greeting = 'hi', list = { 1, 2 } }",
        config='listener "second" { listen = "127.0.0.1:0", script = "main.lua" }',
        files={"lib/counter.lua": "local n = 0 return function() n = n + 1 return n end"})
    assert gateway.connect().call(WORK) == [{"greeting": "hi", "list": [1, 2]}, 1]
    assert gateway.connect("second").call(WORK) == [{}, 1]


def test_what_a_device_says_cannot_forge_a_log_line(gateway):
    device = gateway.start("""
        p.on[WORK] = function(_, body) gw.log.debug("hidden") gw.log.warn(body.text, body) end
    """).connect()
    text = 'said "\n{"message":"forged"}'
    device.call(WORK, {"text": text, "peer": "other", "level": "error", "message": "forged",
                       "peer\0": "other", "message\0": "forged", "device": "another"})
    line = gateway.log.wait("said", level="warn", peer=device.peer)
    assert (line["message"], line.get("device"), line["device_"]) == (text, None, "another")
    assert not gateway.log.find(("forged", "hidden")) and not gateway.log.find(raw=True)

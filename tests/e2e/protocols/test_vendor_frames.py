"""Framing by a vendor's rules, on the reactor and, with a size function, on the worker."""
import contextlib
import functools
import operator
import os
import random
import re
import struct
import time
from pathlib import Path

import pytest

from harness.binary import wait_until
from harness.vendor import crc16, script

# AA | length | data | sum of the data. An answer is the frame's data and a newline.
RULES = {
    "reactor": '{ start = "\\xaa", length = { type = "u8", adjust = 1 }, check = { "sum8", from = 2 } }',
    "worker": '{ start = "\\xaa", check = { "sum8", from = 2 },'
              ' size = function(b) return b:byte(2) and b:byte(2) + 3 end }',
}
ECHO = """
    function p.decode(r, conn, rule)
      r:u8()
      local data = r:rest()
      assert(data ~= "bad decode", "cannot decode")
      return rule or "data", data
    end
    function p.on.data(conn, data)
      assert(data ~= "bad handler", "cannot handle")
      if data == "sleep" then gw.sleep(0.1) end
      conn:write(data .. "\\n")
    end
"""
HELLO = 'login = "hello", login_frame = { name = "hello", start = "HI", size = 6 }'


def frame(data):
    return b"\xaa" + bytes([len(data)]) + data + bytes([sum(data) & 0xff])


def answers(device, *lines):
    expected = b"".join(line + b"\n" for line in lines)
    assert device.read(len(expected)) == expected


def trickle(device, data):
    for i in range(len(data)):
        device.write(data[i:i + 1])
        time.sleep(0.001)


@pytest.fixture(params=RULES)
def rule(request):
    return RULES[request.param]


@pytest.fixture
def start(gateway, rule):
    def run(options="", body="", more_rules="", **parts):
        options = f"frame = {{ {rule}, {more_rules} }}, {options}"
        return gateway.start(files=script(options, ECHO + body), **parts).connect()

    return run


def test_half_and_merged_frames(start):
    device, lines = start(), [b"one", b"", b"\xaa\xaa", b"four", b"five"]
    stream = b"".join(map(frame, lines))
    for cut in range(1, len(stream)):
        device.write(stream[:cut])
        time.sleep(0.001)
        device.write(stream[cut:])
        answers(device, *lines)
    trickle(device, stream)
    answers(device, *lines)


def test_frames_keep_their_order_behind_a_waiting_handler(start):
    device = start(listener="input_watermark = 512")
    lines = [b"sleep"] + [b"%d" % i for i in range(3000)]
    device.write(b"".join(map(frame, lines)))
    device.half_close()
    answers(device, *lines)
    assert device.read_to_end() == b""


def test_login_and_data_in_one_write_before_a_fin(start):
    device = start(HELLO, """
        function p.on.hello(conn, id) gw.sleep(1.1); conn:login(id); conn:write(id .. "\\n") end
    """, listener="login_timeout = 1, partial_timeout = 1")
    device.write(b"HI-abc" + frame(b"one") + frame(b"two"))
    device.half_close()
    assert device.read_to_end() == b"abc\none\ntwo\n"


def test_a_login_frame_that_only_a_function_can_measure(gateway, rule):
    options = f"""frame = {rule}, login = "hello",
        login_frame = {{ name = "hello", size = function(b) return (b:find(";")) end }}"""
    device = gateway.start(files=script(options, ECHO + """
        function p.on.hello(conn, id) gw.sleep(0.05); if id == "ok;" then conn:login(id) end end
    """)).connect()
    device.write(b"-no;-" + b"n" * 300 + b";-ok;" + frame(b"one;"))
    device.half_close()
    assert device.read_to_end() == b"one;\n"


def test_a_login_handler_may_ask_the_device(gateway, rule):
    options = f'frame = {rule}, login = "hello", login_frame = {{ name = "login", stop = ";" }}'
    device = gateway.start(files=script(options, """
        function p.decode(r, conn, rule)
          local text = r:rest()
          return rule and "hello" or "data", text, text:match("^pin")
        end
        function p.on.hello(conn, id)
          local pin = conn:request("pin?", "pin", { rule = "login" })
          gw.sleep(0.05)
          conn:login(id .. pin)
        end
        function p.on.data(conn, data) conn:write(conn.id .. data:sub(2) .. "\\n") end
    """)).connect()
    device.write(b"me;")
    assert device.read(5) == b"pin?;"
    device.write(b"pin7;" + frame(b"!"))
    answers(device, b"mepin7!")


def test_a_refused_login_ends_what_was_held(gateway, start):
    device = start(HELLO, "function p.on.hello(conn) gw.sleep(0.02); conn:close('no') end")
    device.write(b"HI-abc" + b"HI-def" + frame(b"one"))
    assert device.read_to_end() == b""
    assert gateway.close_reason(device) == "no"


def test_only_login_types_pass_before_the_login(gateway, start):
    device = start('login = { "hello" }', "function p.on.hello() end",
                   listener="login_timeout = 1")
    device.write(frame(b"one"))
    assert device.read_to_end() == b""
    assert gateway.log.wait("frame refused", code="unauthorized")["handler"] == 'on["data"]'
    assert gateway.close_reason(device) == "login_timeout"


def test_noise_and_failing_scripts_cost_no_good_frame(gateway, start):
    device = start('garbage = "skip"')
    device.write(b"noise" + frame(b"one") + frame(b"cut off")[:5] + frame(b"two") +
                 frame(b"bad decode") + frame(b"bad handler") + frame(b"three"))
    answers(device, b"one", b"two", b"three")
    wait_until(lambda: sum(line.get("skipped", 0) for line in gateway.log.lines) == 10, "the count")
    for handler, text in ("decode", "cannot decode"), ('on["data"]', "cannot handle"):
        assert gateway.place(text) in gateway.log.wait("script error", handler=handler)["error"]


@pytest.mark.parametrize("ending", ["silence", "close"])
def test_a_false_start_loses_no_frame_behind_it(start, ending):
    device = start('garbage = "skip"',
                   listener="partial_timeout = 0.05" if ending == "silence" else "")
    device.write(b"\xaa\xf0" + frame(b"one") + b"\xaa\xf0" + frame(b"two"))
    if ending == "close":
        device.half_close()
    answers(device, b"one", b"two")
    if ending == "silence":
        device.write(frame(b"three"))
        answers(device, b"three")


def test_garbage_closes_after_the_frames_before_it(gateway, start):
    start(listener="partial_timeout = 0.05, max_frame = 100")
    for bad, reason in [(b"x", "garbage"), (frame(b"abc")[:-1] + b"?", "bad_check"),
                        (b"\xaa\xf0", "frame_too_large"), (b"\xaa\x09", "partial_timeout")]:
        device = gateway.connect()
        device.write(frame(b"sleep") + bad)
        assert device.read_to_end() == b"sleep\n"
        assert gateway.close_reason(device) == reason


def test_keepalives_reset_the_idle_clock_and_noise_does_not(gateway, start):
    alive = start('garbage = "skip"', more_rules='{ start = "\\xff", drop = true }',
                  listener="idle_timeout = 1")
    noisy = gateway.connect()
    for device in alive, noisy:
        device.write(frame(b"one"))

    def outlasts_the_noise():
        alive.write(b"\xff")
        with contextlib.suppress(ConnectionError):
            noisy.write(b"x")
        return gateway.log.find("connection closed", peer=noisy.peer, reason="idle_timeout")

    wait_until(outlasts_the_noise, pause=0.02)
    alive.write(frame(b"two"))
    answers(alive, b"one", b"two")


def test_a_keepalive_gets_its_reply(start):
    device = start(more_rules='{ start = "?", drop = true, reply = "!\\n" }')
    for _ in range(2):
        device.write(frame(b"one"))
        answers(device, b"one")
        device.write(b"??")
        answers(device, b"!", b"!")


def test_new_rules_apply_from_the_next_frame(gateway, start):
    device = start()
    device.write(frame(b"one") + frame(b"two")[:3])
    answers(device, b"one")
    gateway.reload(files=script('frame = { stop = ";" }', ECHO))
    device.write(frame(b"two")[3:] + b"-three;")
    answers(device, b"two", b"three")
    gateway.reload(files=script(f"frame = {RULES['worker']}", ECHO))
    device.write(frame(b"four"))
    answers(device, b"four")
    gateway.reload(files=script("", ""))  # The native protocol cannot take this device over.
    assert device.read_to_end() == b""


def test_a_drain_writes_no_goaway(gateway, start):
    device = start()
    device.write(frame(b"one"))
    answers(device, b"one")
    gateway.process.terminate()
    assert device.read_to_end() == b""
    device.close()
    assert gateway.wait() == 0


JT808 = """{ start = "\\x7e", stop = "\\x7e", check = { "xor8" },
             escape = { ["\\x7e"] = "\\x7d\\x02", ["\\x7d"] = "\\x7d\\x01" } }"""
GT06 = """{ start = "\\x78\\x78", length = { at = 2, type = "u8", adjust = 2 }, stop = "\\r\\n",
            check = { "crc16/x25", from = 2, type = "u16be" } },
          { name = "long", start = "\\x79\\x79", length = { at = 2, type = "u16be", adjust = 2 },
            stop = "\\r\\n", check = { "crc16/x25", from = 2, type = "u16be" } }"""
TELTONIKA = """{ start = "\\0\\0\\0\\0", length = { at = 4, type = "u32be", adjust = 4 },
                 check = { "crc16/arc", from = 8, type = "u32be" } }"""
MIRROR = """
    function p.decode(r, conn, rule) return 1, { rule = rule, bytes = r:rest() } end
    p.on[1] = function(conn, it) conn:send(it.bytes, it) end
"""


def jt808(data):
    data += bytes([functools.reduce(operator.xor, data)])
    return b"\x7e" + data.replace(b"\x7d", b"\x7d\x01").replace(b"\x7e", b"\x7d\x02") + b"\x7e"


def test_escaped_checks_and_doubled_markers(gateway):
    device = gateway.start(files=script(f"frame = {JT808}", "function p.on.frame(_, b) return b end")
                           ).connect()
    frames = [jt808(b"\x7c\x01"), jt808(b"\x7c\x02"), jt808(b"\x7e\x7d\x01")]
    trickle(device, b"\x7e" + b"\x7e".join(frames))
    device.half_close()
    assert device.read_to_end() == b"".join(frames)


def test_a_marker_inside_data(gateway):
    device = gateway.start(files=script(f"frame = {{ {GT06} }}", MIRROR)).connect()
    content = b"\x07\x13\r\n\x00\x01"
    whole = b"xx" + content + struct.pack(">H", crc16(content, 0x8408) ^ 0xffff) + b"\r\n"
    trickle(device, whole)
    assert device.read(len(whole)) == whole


@pytest.mark.parametrize("name, rules", [("jt808", JT808), ("gt06", GT06), ("teltonika", TELTONIKA)],
                         ids=["jt808", "gt06", "teltonika"])
def test_real_frames_are_read_and_written_back(gateway, name, rules):
    if "MOONGATE_VECTORS" not in os.environ:
        pytest.skip("MOONGATE_VECTORS is not set")
    stream = bytes.fromhex((Path(os.environ["MOONGATE_VECTORS"]) / f"{name}.hex").read_text())
    device = gateway.start(files=script(f"frame = {{ {rules} }}", MIRROR)).connect()
    cuts = sorted(random.Random(1).sample(range(len(stream)), 200))
    for begin, end in zip([0] + cuts, cuts + [len(stream)]):
        device.write(stream[begin:end])
    device.half_close()
    if name == "jt808":  # some devices leave a 7d unescaped
        stream = re.sub(b"\x7d(?![\x01\x02])", b"\x7d\x01", stream)
    assert device.read_to_end() == stream


def test_modbus_keepalives_between_replies_but_not_inside(gateway):
    device = gateway.start(files=script("""frame = {
        { start = "\\xff", size = 1, drop = true },
        { size = function(b) return #b >= 3 and 5 + b:byte(3) or nil end,
          check = { "crc16/modbus", type = "u16le" } } }""",
        "function p.on.frame(_, bytes) return bytes end")).connect()
    content = b"\x01\x03\x02\xff\xff"
    reply = content + struct.pack("<H", crc16(content, 0xa001))
    trickle(device, b"\xff" + reply + b"\xff\xff" + reply)
    device.half_close()
    assert device.read_to_end() == 2 * reply


def test_decode_and_size_functions_may_not_wait(gateway):
    device = gateway.start(files=script("""garbage = "skip",
        frame = { size = function(b) if b:byte() == 63 then gw.sleep(0) end return 1 end }""", """
        function p.decode(r) local c = r:rest(); if c == "w" then gw.sleep(0) end return "c", c end
        function p.on.c(_, c) return c end""")).connect()
    device.write(b"a?wb")
    assert device.read(2) == b"ab"
    for handler in "size", "decode":
        assert "cannot wait in decode" in gateway.log.wait("script error", handler=handler)["error"]


def test_a_line_cannot_smuggle_a_second_one(gateway):
    device = gateway.start(files=script('frame = { stop = "\\n" }', """
        function p.on.frame(conn, line) return (line:gsub("|", "\\n")) end""")).connect()
    device.write(b"a|b\nc\n")
    assert device.read(2) == b"c\n"
    assert "contain the stop marker" in gateway.log.wait("script error")["error"]


def test_broadcasts_and_files_are_framed_by_each_listener(gateway):
    join = "function p.on_connect(conn) conn:join('all'); conn:write('+') end"
    files = {
        **script('frame = { stop = ";" }', join + """
            function p.on.frame(conn, text)
              if text == "file" then conn:send_file("f", { chunk = 4 }) return "end" end
              gw.broadcast("all", 0x0100, "for native members")
              gw.broadcast("all", text)
            end"""),
        "other.lua": script('frame = { start = "<", stop = ">", preamble = "~" }', join)["main.lua"],
        "files/f": "0123456789",
    }
    gateway.start(files=files,
                  config='listener "other" { listen = "127.0.0.1:0", script = "other.lua" }')
    device, other = gateway.connect(), gateway.connect("other")
    assert device.read(1) == other.read(1) == b"+"
    device.write(b"hi;file;")
    assert other.read(5) == b"~<hi>"
    assert device.read(20) == b"hi;0123;4567;89;end;"


def test_a_reset_while_frames_are_held_frees_the_connection(gateway, start):
    device = start(HELLO, """
        function p.on.hello(conn, id) gw.log("asked"); gw.sleep(0.05); conn:login(id) end""")
    device.write(b"HI-abc" + frame(b"one")[:3])
    gateway.log.wait("asked")
    device.reset()
    assert gateway.close_reason(device) == "reset"


@pytest.mark.parametrize("bad, cause", [
    ('strat = "a"', 'unknown key "strat" (did you mean "start"?)'),
    ("start = 0x7e", '"start" must be a string of 1 to 64 bytes'),
    ('length = { type = "u16" }', 'length: "type" must be u8, u16be'),
    ('length = { type = "u8" }, size = 4', 'length: a rule has "size" or "length", not both'),
    ('check = { "crc16/modbsu" }', 'check: unknown check "crc16/modbsu" (did you mean "crc16/modb'),
    ('check = { "crc32", type = "u16le" }', 'check: "type" is too narrow for a check of 32 bits'),
    ('escape = { ["~"] = "}]" }', "escape: 0x7d starts a sequence, so it needs an entry too"),
    ('size = 1, check = { "crc16" }', '"size" is the whole frame\'s, with markers and check'),
])
def test_a_bad_rule_fails_with_its_line(gateway, bad, cause):
    result = gateway.check(files=script(f"""frame = {{
        {{ start = "a", size = 2, check = {{ "xor8" }} }},
        {{ stop = "b",
           {bad} }} }}""", ""))
    assert result.returncode == 1
    assert f"{gateway.place(bad)} gw.protocol: frame[2]: {cause}" in result.stderr


@pytest.mark.parametrize("options, body, cause", [
    ('frame = { start = "a" }', "", "frame[1]: nothing says where the frame ends"),
    ('garbage = "skip"', "", 'garbage is for a protocol with "frame" rules'),
    ('frame = { size = 1 }, after_timeout = "wait"', "", 'after_timeout must be "close" or seconds'),
    ("frame = { size = 1 }, ping_interval = 5", "", 'has no ping for "ping_interval"'),
    ("frame = { size = 1 }", "function p.on.data() end", "without decode, every frame goes to on."),
])
def test_a_bad_declaration_fails_at_load(gateway, options, body, cause):
    result = gateway.check(files=script(options, body))
    assert result.returncode == 1 and "main.lua:" in result.stderr and cause in result.stderr

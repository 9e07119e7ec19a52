"""A frame of a login type that is really a report is kept when its handler fails. A secret is not."""
import base64

import pytest

from harness.vendor import script


def kept(gateway):
    return [base64.b64decode(event["data"]["bytes"]) for event in gateway.api().events()
            if event["topic"] == "error"]


# Each type logs its device in, and fails if the line ends in "!".
LOGIN_TYPES = """
function p.decode(r) return r:rest():match("^(%a+) (.*)") end
function p.on_unknown(conn, type, text)
  if type == "auth" and not conn.id or type == "rekey" then gw.authenticate("d", text) end
  if type ~= "beat" then conn:login("d") end
  assert(text:sub(-1) ~= "!", "broken")
  return "ok"
end
"""


@pytest.mark.parametrize("identity_only, lines, expected", [
    (True, ["beat 1!", "fix 2!", "fix 3!", "beat 4!"], ["fix 2!", "fix 3!", "beat 4!"]),
    (True, ["auth secret!", "auth secret!", "fix 1!"], ["fix 1!"]),
    (False, ["beat 1!", "fix first!", "fix 2!", "beat 3!"], ["fix 2!", "beat 3!"]),
    (False, ["auth secret!", "auth secret!", "rekey secret!", "fix 1!"], ["fix 1!"]),
])
def test_reports_that_are_listed_under_login_are_kept(gateway, identity_only, lines, expected):
    device = gateway.start(admin="", files=script(r"""login = { "auth", "fix", "beat" },
        frame = { stop = "\n" }, identity_only = """ + str(identity_only).lower(), LOGIN_TYPES)).connect()
    device.write("".join(line + "\n" for line in [*lines, "fix end"]).encode())
    assert device.read(3) == b"ok\n"
    assert kept(gateway.restart()) == [line.encode() + b"\n" for line in expected]


@pytest.mark.parametrize("login", ['"auth"', '{ "auth", "fix" }'])
def test_a_secret_that_the_script_checks_itself_is_neither_kept_nor_logged(gateway, login):
    line = "auth password=hunter2"
    device = gateway.start(admin="", files=script(f"login = {login}, " r'frame = { stop = "\n" }', """
        function p.decode(r) return r:rest():match("^(%a+) (.*)") end
        function p.on_unknown(conn, type, text)
          conn:login("d")
          assert(text == "end", "cannot check " .. text .. ".")
          return "ok"
        end""")).connect()
    device.write(f"{line}\n{line}\nfix 1234\nfix end\n".encode())
    assert device.read(3) == b"ok\n"
    errors = [it["error"] for it in gateway.log.wait("script error", count=3) and gateway.log.find("script error")]
    assert "hunter2" not in gateway.log.text and "***" in errors[1] and errors[2].endswith("check 1234.")
    assert kept(gateway.restart()) == [b"fix 1234\n"]


def test_a_report_is_kept_if_its_type_is_the_only_login_type(gateway):
    device = gateway.start(admin="", files=script('login = "fix", ' r'frame = { stop = "\n" }',
                                                  LOGIN_TYPES)).connect()
    device.write(b"fix 1\nfix 2!\nbeat 3\n")
    assert device.read(6) == b"ok\nok\n"
    assert kept(gateway.restart()) == [b"fix 2!\n"]


@pytest.mark.parametrize("settings, secret", [('{ secret = "hunter2" }', "gw.settings.secret"),
                                              ('{ key = "hunter2" }', "gw.settings.key"),
                                              ('{ d = { password = "hunter2" }, pin = "1234" }',
                                               "gw.settings.d.password")])
def test_a_repeated_login_with_a_secret_from_the_settings_is_neither_kept_nor_logged(gateway, settings, secret):
    files = script(r'login = { "auth", "fix" }, frame = { stop = "\n" }', f"""
        function p.decode(r) return r:rest():match("^(%a+) (.*)") end
        function p.on.auth(conn, text)
          if text:match("%S+$") ~= {secret} then gw.fail("unauthorized") end
          assert(not conn.id, "again: " .. text)
          conn:login("d")
        end
        function p.on.fix(conn, text) return assert(text == "end") and "ok" end""")
    device = gateway.start(admin="", files=files, listener=f"settings = {settings}").connect()
    device.write(b"auth 1 hunter2\nauth 2 hunter2\nfix 51234\nfix end\n")
    assert device.read(3) == b"ok\n"
    assert gateway.log.wait("script error", count=2) and "hunter2" not in gateway.log.text
    assert kept(gateway.restart()) == [b"fix 51234\n"]

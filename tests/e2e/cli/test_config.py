"""The config file and `moongate check`. An error is `file:line: cause`, with exit status 1."""
import codecs
import re

import pytest

from harness.binary import moongate, wait_until
from harness.gateway import WORK

LISTENER = 'listener "a" {\n  listen = "127.0.0.1:0",\n  script = "main.lua",\n  %s\n}\n'
GOOD = LISTENER % ""


def assert_refused(gateway, name, line, *causes):
    for command in ("check", "run"):
        result = moongate(command, gateway.config_path)
        assert result.returncode == 1
        assert result.stderr.startswith(f"{gateway.folder / name}:{line}: "), result.stderr
        assert all(cause in result.stderr for cause in causes), result.stderr


@pytest.mark.parametrize("text, line, causes", [
    (LISTENER % "idle_timout = 5", 4,
     ['listener "a": unknown key "idle_timout" (did you mean "idle_timeout"?)']),
    (GOOD + "gateway {\n  -- worker = 1\n  worker = 2 }", 8, ['did you mean "workers"']),
    (GOOD + (LISTENER % "max_frame = -1").replace('"a"', '"b"'), 9, ['"b"', "max_frame", "-1"]),
    (LISTENER % 'idle_timeout = "5m"', 4, ["idle_timeout", "seconds"]),
    (LISTENER % "idle_timeout = 0 / 0", 4, ["idle_timeout"]),
    (LISTENER % "max_frame = 100.5", 4, ["max_frame", "whole"]),
    (LISTENER % "no_delay = 1", 4, ["no_delay", "true or false"]),
    (LISTENER % "low_watermark = 9000, high_watermark = 100", 4, ["low_watermark"]),
    (LISTENER % "settings = { f = ipairs }", 4, ["settings", "function"]),
    (GOOD + 'gateway { log_level = "loud" }', 6, ["loud", '"debug"']),
    (GOOD + "gateway { workers = 0 }", 6, ["workers"]),
    (GOOD + "gatway { }", 6, ['did you mean "gateway"']),
    (GOOD + "gateway = { }", 6, ["gateway", "="]),
    (GOOD + GOOD, 6, ["line 1"]),
    (GOOD + 'listener "b"', 6, ['"b"']),
    (GOOD + "gateway { workers = }", 6, ["near"]),
    (GOOD + 'error("my own")', 6, ["my own"]),
    (GOOD.replace("127.0.0.1:0", "127.0.0.1"), 2, ["listen"]),
    (GOOD.replace("127.0.0.1:0", "127.0.0.1:70000"), 2, ["listen"]),
    (GOOD.replace("main.lua", "gone.lua"), 3, ["gone.lua", "No such file"]),
    ('\nlistener "a" { script = "main.lua" }', 2, ['"listen" is missing']),
    ('\nlistener "a" { listen = "127.0.0.1:0" }', 2, ['"script" is missing']),
    ("", 1, ["no listener"]),
], ids=lambda value: "" if isinstance(value, str) else None)
def test_a_mistake_in_the_config(gateway, text, line, causes):
    gateway.configure(files={"moongate.lua": text})
    assert_refused(gateway, "moongate.lua", line, *causes)


@pytest.mark.parametrize("statement, cause", [
    ("local x = = 1", "near '='"),
    ("counter = 0", 'global "counter"'),
    ("p.on[1] = function() end", "0x0100"),
    ("function p.on_conect() end", 'did you mean "on_connect"'),
    ("gw.protocol { logn = 0x0100 }", 'did you mean "login"'),
    ("p = gw.protocol { idle_timout = 5 }", 'did you mean "idle_timeout"'),
    ("p = gw.protocol { login = LOGIN }", "no handler"),
    ("require 'absent'", '"absent" not found'),
    ("gw.sleep(1)", "can wait only"),
])
def test_a_mistake_in_the_script(gateway, statement, cause):
    gateway.configure(statement)
    assert_refused(gateway, "main.lua", 5, cause)


def test_a_script_that_never_finishes_loading(gateway):
    result = gateway.check("while true do end")
    assert result.returncode == 1 and gateway.place("while") + " stopped" in result.stderr


def test_a_module_that_only_a_handler_requires_is_checked_too(gateway):
    gateway.configure("p.on[WORK] = function() return require 'late' end",
                      files={"late.lua": "\n("})
    assert_refused(gateway, "late.lua", 2)


def test_a_long_path_is_given_whole(new_gateway):
    gateway = new_gateway("a folder (100%) with a long name " * 4).configure("error('here')")
    assert_refused(gateway, "main.lua", 5, "here")


def test_a_missing_config_is_named(tmp_path):
    result = moongate("check", tmp_path / "gone.lua")
    assert result.returncode == 1 and "gone.lua: No such file" in result.stderr


def test_check_passes_a_good_config_and_leaves_nothing_behind(gateway):
    assert gateway.check().returncode == 0
    assert moongate("check", cwd=gateway.folder).returncode == 0
    assert {path.name for path in gateway.folder.iterdir()} == {"moongate.lua", "main.lua"}


def test_paths_are_relative_to_the_config_and_getenv_works(gateway):
    gateway.configure("p.on[WORK] = function() return gw.settings.word end")
    gateway.config_path = gateway.write("conf/site.lua", """
        listener "main" {
          listen = "127.0.0.1:0", script = "../main.lua", settings = { word = os.getenv("WORD") },
        }
    """)
    assert gateway.start(env={"WORD": "hi"}).connect().call(WORK) == "hi"


def from_notepad(text):
    return codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()


def test_files_with_a_bom_and_crlf(gateway):
    script = 'local p = require("moongate").protocol {}\np.on[0x0102] = require "m"\nreturn p -- é'
    gateway.start(files={"moongate.lua": from_notepad(GOOD), "main.lua": from_notepad(script),
                         "m.lua": from_notepad("return function(_, n)\n\nreturn n + 1\nend\n")})
    device = gateway.connect("a")
    assert device.call(WORK, 1) == 2
    assert device.ask(WORK).code == "internal"
    assert "m.lua:3:" in gateway.log.wait("script error")["error"]
    gateway.configure(files={"moongate.lua": from_notepad(LISTENER % "bad = 1")})
    assert_refused(gateway, "moongate.lua", 4, '"bad"')


def test_a_file_in_utf16_is_refused_with_its_cause(gateway):
    gateway.configure(files={"moongate.lua": GOOD.encode("utf-16")})
    assert_refused(gateway, "moongate.lua", 1, "UTF-16")


def test_the_text_log(gateway):
    gateway.configure(gateway="log_format = 'text'").spawn()
    wait_until(lambda: re.search(r"^\S+Z info +ready .*workers=1", gateway.log.text, re.M), "ready")


def test_options_lists_the_keys():
    listing = moongate("options").stdout
    assert all(key in listing for key in ("handler_cpu", "max_frame", "idle_timeout"))


def test_an_unknown_command_gets_a_suggestion():
    result = moongate("chek")
    assert result.returncode == 2 and "moongate check" in result.stderr


def test_check_ctl_and_a_reload_read_the_file_of_variables(gateway):
    """The process has the first value, as it would from systemd."""
    old, new = "o" * 32, "n" * 32
    gateway.start(admin='tokens = { desk = { token = os.getenv("DESK"), role = "read" } }', env={"DESK": old})
    gateway.reload(files={"environment": f"DESK={new}\n"})
    assert moongate("check", gateway.config_path).returncode == 0
    assert "desk" in moongate("ctl", "--as", "desk", "whoami", cwd=gateway.folder).stdout
    assert "unauthorized" in moongate("ctl", "--token", old, "whoami", cwd=gateway.folder).stderr

"""What a newcomer types wrongly gets a message with the cause and the next step."""
import os
import shutil
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.binary import PATIENCE, SANITIZED, moongate


@pytest.mark.parametrize("words, message", [
    ("status", "try `moongate ctl status`"),
    ("run -c a.lua", "moongate run: unknown option -c"),
    ("check a.lua b.lua", 'the argument "b.lua" is one too many'),
    ("check absent.lua", "cannot read the config absent.lua: No such file"),
    ("new", "an argument is missing"),
    ("new absent gt6", "gps103, gt06, h02"),
    ("replay gt06", "give one script and one file"),
    ("replay gt06 - --jsn", 'unknown option --jsn (did you mean "json"?)'),
    ("replay gt06 - --device", "--device needs a value"),
])
def test_a_mistake_on_the_command_line(words, message):
    result = moongate(*words.split())
    assert result.returncode and message in result.stderr


def test_help_for_one_command_or_verb():
    assert moongate("help", "run").stdout == moongate("run", "--help").stdout
    text = moongate("ctl", "kick", "--help").stdout
    assert "kick ID" in text and "backup FILE" not in text


@pytest.mark.parametrize("line, advice", [
    ("gateway { workers = 1 reactors = 1 }", "a comma may be missing"),
    ("gateway { workers: 1 }", "without a colon"),
    ("workers: 1", "the file is Lua"),
    ('{ "workers": 1 }', "the file is Lua"),
    ("admin { listen = “127.0.0.1:0” }", "curly quotes"),
    ("gateway { log_level = warn }", "text needs straight quotes"),
    ("# workers", "a comment starts with --"),
    ("// workers", "a comment starts with --"),
    ("if 1 != 2 then end", '"~="'),
    ("if 1 && 2 then end", '"and"'),
    ("local n = 1 n += 1", '"n = n + 1"'),
    ("local n if n = 1 then end", '"=="'),
    ('listener "a" { port = 1 }', 'did you mean "listen"'),
    ('local url = "http://" .. os.getenv("NOT_SET")', "is not set"),
    ("local on = {} local type on[type] = 1", "square brackets"),
    ("gateway { zzz = 1 }", "`moongate options` lists the keys"),
])
def test_a_habit_from_another_language(tmp_path, line, advice):
    config = tmp_path / "moongate.lua"
    config.write_text(f"\n{line}\n", "utf-8")
    message = moongate("check", config).stderr
    assert message.startswith(f"{config}:") and advice in message


def test_a_script_that_does_not_require_the_api(gateway):
    gateway.configure(files={"main.lua": "return gw.protocol {}"})
    assert 'add: local gw = require "moongate"' in moongate("check", gateway.config_path).stderr


def test_a_port_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        config = tmp_path / "moongate.lua"
        config.write_text(f'listener "a" {{ listen = "127.0.0.1:{taken.getsockname()[1]}", script = "gt06" }}')
        assert "Address already in use. Choose another port" in moongate("run", config).stderr


@pytest.mark.skipif(os.geteuid() != 0 or SANITIZED, reason="it changes the user, which LeakSanitizer cannot follow")
def test_roots_check_finds_what_the_service_cannot_use():
    """The user daemon stands in for the package's, and has to be able to reach the folder."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        shutil.chown(folder, group="daemon")
        folder.chmod(0o750)

        def check(file, text, mode):
            (folder / file).write_text(text)
            (folder / file).chmod(mode)
            result = moongate("check", folder / "moongate.lua")
            return result.returncode, result.stderr

        listener = 'listener "a" { listen = "127.0.0.1:0", script = "a.lua" }\n'
        script = 'return require("moongate").protocol {}'
        check("a.lua", script, 0o644)
        status, message = check("moongate.lua", listener, 0o644)
        assert status == 1 and f"the user daemon cannot write to the data_dir {folder}/data" in message
        folder.chmod(0o755)  # It is not the package's, so root may be the one to run it.
        assert check("moongate.lua", listener, 0o644) == (0, "")
        folder.chmod(0o750)
        config = listener + 'gateway { data_dir = "/var/lib/moongate" }\n'
        assert check("moongate.lua", config, 0o644) == (0, "")
        status, message = check("a.lua", script, 0o600)
        assert status == 1 and "a.lua: Permission denied. The service runs as the user daemon" in message
        check("a.lua", script, 0o644)
        check("moongate.lua", config + 'assert(os.getenv("ONLY_IN_THE_FILE"))', 0o644)
        status, message = check("environment", "ONLY_IN_THE_FILE=1", 0o600)
        assert status == 0 and "environment, so a change there needs a restart" in message


@pytest.mark.parametrize("words, advice", [
    ("register lamp-1 a-password", "write: moongate ctl register ID [JSON] [--secret-file FILE]"),
    ("command lamp-1 send {topic:a}", "put the JSON in single ones"),
])
def test_arguments_that_are_not_json(words, advice):
    assert advice in moongate("ctl", *words.split()).stderr


def test_ctl_in_the_folder_of_another_gateway(tmp_path):
    (tmp_path / "moongate.lua").write_text('admin { listen = "127.0.0.1:1" }')
    assert "Is the gateway of moongate.lua running?" in moongate("ctl", "status", cwd=tmp_path).stderr


def test_send_suggests_tls_when_it_is_hung_up_on():
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        server.settimeout(PATIENCE)
        result = pool.submit(moongate, "send", "%s:%d" % server.getsockname(), 1, "--timeout", PATIENCE)
        with server.accept()[0] as connection:
            connection.recv(1)
        assert "needs --tls or --ca" in result.result().stderr


def test_slips_with_a_running_gateway(gateway):
    api = gateway.start("function p.commands.relay() end", admin="").api()

    def complaint(*words):
        return moongate("ctl", *words, cwd=gateway.folder).stderr

    assert "`moongate ctl record ID`" in complaint("command", "mistyped", "relay")
    assert "no overlap to change" in complaint("register", "mistyped", "--overlap", "0")
    assert api.get("/v1/registry/mistyped").failure == (404, "unknown_device")
    assert "the job has no devices" in complaint("start-job", '{"name":"relay","filter":{"search":"mistyped"}}')

    assert complaint("sinks") == ""
    gateway.configure(config='sink "new" { pull = true }')
    assert "moongate.lua has changed since the gateway loaded it" in complaint("sinks")
    assert complaint("--json", "sinks") == complaint("reload") == complaint("sinks") == ""

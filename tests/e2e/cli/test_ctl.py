"""`moongate ctl` against a running gateway."""
import json
import select
import socket
import subprocess

import pytest

from harness.binary import BINARY, moongate, wait_until
from harness.gateway import ECHO, LOGIN, WORK
from harness.store import PULL, data_of

SCRIPT = r"""
p.on[LOGIN] = function(conn, ids)
  conn:login(ids[1])
  for i = 2, #ids do conn:attach(ids[i]) end
end
p.on[WORK] = function(conn, list) conn:publish_all("report", list) end
function p.commands.echo(_, args) return args end
function p.commands.ask(conn) return conn:request(PUSH) end
function p.commands.fail(_, text) gw.fail("jammed", text) end
"""


@pytest.fixture
def ctl(gateway):
    """Runs in the gateway's folder, where the config names the port that the gateway took."""
    port = gateway.start(SCRIPT, admin="", config=PULL).api().address[1]
    gateway.write("ctl.lua", gateway.config_path.read_text().replace(
        'admin { listen = "127.0.0.1:0"', f'admin {{ listen = "127.0.0.1:{port}"'))

    def run(*arguments, status=0, config=("-c", "ctl.lua"), **env):
        result = moongate("ctl", *config, *arguments, cwd=gateway.folder,
                          env={"MOONGATE_TOKEN": "", **env})
        assert result.returncode == status, result.stderr
        return result.stderr if status and "--json" not in arguments else result.stdout

    return run


def record(text):
    return dict(line.split(None, 1) for line in text.splitlines())


def test_each_verb(gateway, ctl):
    device = gateway.connect()
    device.call(LOGIN, ["a/b c", "..", "-x"])
    assert record(ctl("status")).items() >= {"state": "ready", "devices": "3"}.items()
    assert record(ctl("device", "a/b c"))["peer"] == device.peer
    assert record(ctl("device", "--", "-x"))["attached"] == "yes"
    assert ctl("command", "..", "echo", "[18446744073709551615]") == "[18446744073709551615]\n"
    assert ctl("command", "..", "echo") == "{}\n"
    assert ctl("command", "..", "echo", "-5") == "-5\n"
    assert "was sent" in ctl("command", "..", "ask", "--timeout=0.2", status=1)
    assert ctl("kick", "..") == "kicked\n"
    assert "nothing was sent" in ctl("command", "..", "echo", status=1)
    assert json.loads(ctl("device", "..", "--json", status=1))["code"] == "offline"
    assert ctl("reload", "--force") == "reloaded\n"
    assert record(ctl("status"))["last_reload.ok"] == "yes"
    device.close()
    assert ctl("drain") == "draining\n"
    assert gateway.wait() == 0


def test_devices_are_listed_across_pages(gateway, ctl):
    ids = [f"d+{n:03}" for n in range(250)]
    gateway.connect().call(LOGIN, ids)
    titles, *rows = ctl("devices").splitlines()
    assert [row.split()[0] for row in rows] == ids
    assert {row.index("main") for row in rows} == {titles.index("LISTENER")}
    pages = map(json.loads, ctl("devices", "--json", "--prefix", "d+1").splitlines())
    assert [device["id"] for page in pages for device in page["devices"]] == ids[100:200]
    page = json.loads(ctl("devices", "--json", "--after", ids[0], "--limit", "2"))
    assert page["next"] == ids[2]


def test_device_text_cannot_drive_the_terminal(gateway, ctl):
    id, text = "a\u009b2J\u202e", "\x1b[2J\x07\x7f\u009b\r\nforged" + "x" * 9000
    gateway.connect().call(LOGIN, [id])
    echoed = ctl("command", id, "echo", json.dumps(text))
    assert json.loads(echoed) == text
    failure = ctl("command", id, "fail", json.dumps(text), status=1)
    assert "jammed: \\u001b[2J" in failure and failure.count("\n") == 1
    for output in (echoed, failure, ctl("devices"), ctl("device", id)):
        assert output.replace("\n", "").isprintable()


def test_it_works_while_scripts_and_the_device_list_are_broken(gateway, ctl):
    gateway.configure("error('broken')")
    gateway.write("ctl.lua", (gateway.folder / "ctl.lua").read_text() + 'devices { file = "gone" }')
    assert gateway.place("broken") in ctl("reload", status=1)


def test_a_records_values_line_up(ctl):
    lines = ctl("register", "a", '{"attributes":{"a_rather_long_name":"x"}}').splitlines()
    assert {line.rindex(" ") for line in lines} == {len("attributes.a_rather_long_name ")}


def test_likely_mistakes_are_pointed_out(gateway, ctl):
    assert "did you mean --secret-file?" in ctl("register", "a", "--secret", "x", status=2)
    gateway.connect().call(LOGIN, ["a"])
    gateway.write("new.csv", "id,secret\nimported,s\n")
    ctl("import", "new.csv")
    wait_until(lambda: gateway.api().get("/v1/registry/a").status == 200)
    for verb in "disable", "enable":
        for id, is_doubted in ("a", False), ("imported", False), (f"mistyped-{verb}", True):
            result = moongate("ctl", "-c", "ctl.lua", verb, id, cwd=gateway.folder)
            assert (result.stdout, "check its spelling" in result.stderr) == (f"{verb}d\n", is_doubted)
    for id, overlap, is_doubted in ("imported", ["--overlap", 9], False), ("improted", ["--overlap", 9], True), \
            ("another", [], False):
        result = moongate("ctl", "-c", "ctl.lua", "register", id, "--secret-file", "-", *overlap, input="new",
                          cwd=gateway.folder)
        assert (result.returncode, "check its spelling" in result.stderr) == (0, is_doubted)


def test_a_search_that_finds_no_event_says_so(gateway, ctl):
    def complaint(*options):
        return moongate("ctl", "-c", "ctl.lua", "events", *options, cwd=gateway.folder).stderr

    device = gateway.connect()
    device.call(LOGIN, ["a"])
    device.call(WORK, [1])
    assert "no stored event matches" in complaint("--topic", "reprot")
    assert "no stored event matches" in complaint("--device", "aa", "--last", "5")
    assert complaint("--topic", "report") == complaint("--topic", "reprot", "--json") == ""


def test_where_the_address_and_token_come_from(gateway, ctl):
    api = gateway.api()
    url = "http://%s:%d/" % api.address
    assert "ready" in ctl("status", "--url", url, config=(), MOONGATE_TOKEN=api.token)
    assert "ready" in ctl("--url", url[7:-1], "--token", api.token, "status", MOONGATE_TOKEN="x")
    assert "ready" in ctl("status", "--url", url, config=("-c", "moongate.lua"))
    assert "does not know the token" in ctl("status", status=1, MOONGATE_TOKEN="x")
    assert "give MOONGATE_TOKEN" in ctl("status", "--url", url, config=(), status=3)
    gateway.write("bare.lua", 'listener "a" { listen = "127.0.0.1:0", script = "main.lua" }')
    assert "no admin block" in ctl("status", config=("-c", "bare.lua"), status=3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nobody = "http://%s:%d" % closed.getsockname()
        assert "ready" in ctl("status", http_proxy=nobody, ALL_PROXY=nobody, no_proxy="", NO_PROXY="")
        assert f"cannot reach {nobody}" in ctl("status", "--url", nobody, status=3)
    (gateway.folder / "data/admin.token").unlink()
    assert "cannot read data/admin.token" in ctl("status", status=3)


def test_bad_usage(tmp_path):
    for arguments, cause in [
        ((), "give a verb"),
        (("stats",), 'did you mean "status"'),
        (("kick",), "write: moongate ctl kick ID"),
        (("kick", ""), "write: moongate ctl kick ID"),
        (("drain", "now"), "write: moongate ctl drain"),
        (("status", "--force"), "unknown option --force"),
        (("devices", "--limit"), "--limit needs a value"),
        (("command", "a", "b", "{on}"), "the arguments: "),
    ]:
        result = moongate("ctl", "-c", tmp_path / "none.lua", *arguments)
        assert result.returncode == 2 and cause in result.stderr
    assert "command ID NAME [JSON] [--timeout SECONDS]" in moongate("ctl", "--help").stdout


def test_trace_follows_a_device_until_the_gateway_stops(gateway, ctl):
    device = gateway.connect()
    device.call(LOGIN, ["a"])
    with subprocess.Popen([BINARY, "ctl", "-c", "ctl.lua", "trace", "a"], cwd=gateway.folder,
                          stdout=subprocess.PIPE, text=True) as trace:
        def traced():
            device.call(ECHO, {"text": "\x1b[2J", "list": [1, 2]})
            return select.select([trace.stdout], [], [], 0)[0]

        wait_until(traced, "the trace to start")
        traced()
        gateway.stop()
        output = trace.stdout.read()
    assert trace.returncode == 0
    assert f"{device.peer}  read      " in output and " hex=4d4701010101" in output
    assert "list: [1, 2]" in output and "text: \\u001b[2J" in output


def test_events_keep_the_deepest_value_and_any_brace_in_a_string(gateway, ctl):
    deep = 1
    for _ in range(31):
        deep = [deep]
    values = [deep, {'"}': "\\", "{": '\\"{'}]
    gateway.connect().call(WORK, values)
    assert data_of(map(json.loads, ctl("events").splitlines())) == values


def test_events(gateway, ctl):
    def events(*options):
        return [json.loads(line) for line in ctl("events", *options).splitlines()]

    device, values = gateway.connect(), [{"a": {"}\0\x9b": 2 ** 64 - 1}}, *range(250)]
    device.call(WORK, values)
    assert events() == gateway.api().events() and data_of(events()) == values
    assert data_of(events("--last", 2)) == values[-2:]
    assert data_of(events("--limit", 2)) == values[:2]
    assert events("--topic", "other") == [] and ctl("set-aside", "backend") == ""
    looked = events("--sink", "backend")
    assert data_of(looked) == values
    assert data_of(events("--sink", "backend", "--after", looked[9]["id"])) == values[10:]
    assert data_of(events("--sink", "backend", "--confirm")) == values
    assert events("--sink", "backend") == []

    with subprocess.Popen([BINARY, "ctl", "-c", "ctl.lua", "events", "--follow", "--last", "1"],
                          cwd=gateway.folder, stdout=subprocess.PIPE) as follower:
        try:
            for expected in (249, 250, 251):
                assert json.loads(follower.stdout.readline())["data"] == expected
                device.call(WORK, [expected + 1])
        finally:
            follower.kill()


def test_commands_for_an_offline_device(ctl):
    give = ("command", "d", "echo", "1", "--ttl", 60, "--key")
    queued = json.loads(ctl(*give, "k"))
    assert json.loads(ctl(*give, "k")) == json.loads(ctl("command-state", queued["id"])) == queued
    assert ctl("cancel", queued["id"]) == "cancelled\n"
    assert json.loads(ctl("command-state", queued["id"]))["state"] == "cancelled"
    for key in (" ", "a\nb"):
        assert "one line" in ctl(*give, key, status=1)


def test_it_follows_the_running_gateway_of_its_own_config(gateway, ctl):
    config = gateway.config_path.read_text()
    assert record(ctl("status", config=()))["state"] == "ready"
    gateway.write("other.lua", config)
    assert "give --url" in ctl("status", config=("-c", "other.lua"), status=3)

    gateway.write("moongate.lua", config.replace('admin { listen = "127.0.0.1', 'admin { listen = "127.0.0.2'))
    assert ctl("reload", config=()) == "reloaded\n"
    assert gateway.log.wait("admin listening", count=2)["address"].startswith("127.0.0.2:")
    assert record(ctl("status", config=()))["state"] == "ready"

    gateway.kill()
    assert "give --url" in ctl("status", config=(), status=3)

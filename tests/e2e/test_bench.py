"""moongate bench."""
import json
import signal
import socket
import subprocess

import pytest

from harness.binary import BINARY, PATIENCE, check_for_sanitizer_report, moongate

SCRIPT = """
    local REPORT = 0x0110
    p.on[LOGIN] = function(conn, body)
      if body.secret ~= "demo" or body.id == "sensor-13" then gw.fail("unauthorized") end
      conn:login(body.id)
      gw.log.info("in")
    end
    p.on[REPORT] = function(conn, body) %s end
"""


def start(gateway, report="", /, **parts):
    gateway.start(SCRIPT % report, protocol="login = LOGIN", **parts)
    return "%s:%d" % gateway.address()


def bench(address, options):
    result = moongate("bench", address, "--json", *options.split())
    figures = json.loads(result.stdout)
    assert result.returncode == (1 if figures["errors"] else 0)
    return figures


def test_each_device_reports_once_an_interval(gateway):
    address = start(gateway, 'gw.log.info("report", body)')
    figures = bench(address, '--devices 5 --id m%03dx --first 9 --interval 0.05 --duration 0.2 '
                             '--body {"n":7}')
    assert [figures[key] for key in ("joined", "stayed", "reports", "replies")] == [5, 5, 20, 20]
    assert list(figures["latency_ms"].values()) == sorted(figures["latency_ms"].values())
    gateway.log.wait("report", count=20, n=7)
    sources = {line["device"]: line["peer"].split(":")[0] for line in gateway.log.find("report")}
    assert sources == {f"m{9 + i:03}x": f"127.0.0.{1 + i}" for i in range(5)}


def test_latency_counts_from_when_a_report_was_due(gateway):
    figures = bench(start(gateway, "gw.sleep(0.05)"), "--devices 1 --interval 0.01 --duration 0.05")
    assert figures["replies"] == 5
    assert figures["latency_ms"]["max"] >= 5 * 50 - 40


def test_a_closed_loop_keeps_its_depth_and_takes_replies_in_any_order(gateway):
    gateway.start("""
        local now, most = 0, 0
        p.on[WORK] = function()
          now = now + 1
          if now > most then most = now end
          gw.sleep(0.02 + math.random() / 100)
          now = now - 1
        end
        p.on[OTHER] = function() return most end
    """, protocol="order_by = function() end")
    figures = bench("%s:%d" % gateway.address(),
                    "--no-login --type 0x0102 --devices 2 --depth 8 --duration 0.3")
    assert figures["replies"] == figures["reports"] >= 16
    assert gateway.connect().call(0x0103) == 16


def test_devices_answer_requests_and_pings_and_count_notifications(gateway):
    address = start(gateway, "conn:send(PUSH) assert(conn:request(PUSH, 42) == 42)",
                    listener="ping_interval = 0.02")
    figures = bench(address, "--devices 3 --interval 0.2 --duration 0.2")
    assert [figures[key] for key in ("replies", "requests", "notifications")] == [3, 3, 3]


def test_errors_are_counted_by_code(gateway):
    address = start(gateway, """
        if conn.id == "sensor-10" then gw.fail('a "code"') end
        if conn.id == "sensor-11" then conn:close() end
        if conn.id == "sensor-12" then gw.sleep(60) end
    """, gateway="drain_timeout = 0")
    figures = bench(address, "--devices 5 --first 10 --interval 0.1 --duration 0.1 --timeout 1")
    assert figures["errors"] == {"a ?code?": 1, "closed": 1, "unanswered": 1, "unauthorized": 1}
    assert (figures["joined"], figures["stayed"], figures["replies"]) == (4, 3, 2)


def test_it_stops_when_nobody_gets_in():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = "%s:%d" % ours.getsockname()
        assert bench(address, "--devices 3 --duration 999")["errors"] == {"ECONNREFUSED": 3}
        ours.listen()
        assert bench(address, "--devices 3 --timeout 0.05")["errors"] == {"join_timeout": 3}


def test_sigint_ends_it_with_a_result(gateway):
    command = [BINARY, "bench", start(gateway), "--devices", "2", "--depth", "1", "--duration", "60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        assert "/2 devices" in run.stderr.readline()
        gateway.log.wait("in", count=2)
        run.send_signal(signal.SIGINT)
        output, rest = run.communicate(timeout=PATIENCE)
    check_for_sanitizer_report(rest)
    assert run.returncode == 0
    assert "2 of 2 joined" in output and "p99.9" in output and "errors    0" in output


@pytest.mark.parametrize("options, cause", [
    ("--devices 0", "from 1 to"),
    ("--devices", "needs a value"),
    ("--id sensor", "needs one %d"),
    ("--id %s", "needs one %d"),
    ("--body {", "--body:"),
    ("--depth 1 --interval 1", "not both"),
    ("--bogus", "unknown option --bogus"),
])
def test_bad_usage_is_named(options, cause):
    result = moongate("bench", "127.0.0.1:0", *options.split())
    assert result.returncode == 2 and cause in result.stderr

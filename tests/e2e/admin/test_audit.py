"""The `$audit` events. test_every_route.py shows that each route has them."""
import json

import pytest

from harness.faults import faults, held_syncs
from harness.gateway import WORK
from harness.tenants import SCRIPT, caller, login, secret, tokens


@pytest.fixture
def admin(gateway):
    return gateway.start(SCRIPT, admin=tokens()).api()


def audited(api, count):
    return [event["data"] for event in api.wait_for_events(count, topic="$audit")]


def test_a_command_is_audited_with_its_arguments_but_no_secret(gateway, admin):
    login(gateway, "a", "acme")
    acme = caller(gateway, "acme_command")
    acme.command("a", "echo", {"on": 2**63 + 1, "apn": [{"Password": ["hunter2"], "n": 1}]}).value
    admin.post("/v1/reload", token=secret("admin"))
    assert audited(admin, 2) == [
        {"token": "acme_command", "call": "POST /v1/devices/a/commands/echo", "status": 200,
         "name": "echo", "args": {"on": 2**63 + 1, "apn": [{"Password": "[redacted]", "n": 1}]}},
        {"token": "default", "call": "POST /v1/reload", "status": 400}]
    assert len(audited(acme, 1)) == 1 and not caller(gateway, "beta_admin").events(topic="$audit")


def test_a_crash_neither_loses_nor_repeats_the_event_of_an_answered_command(gateway):
    api, sent = gateway.start(SCRIPT, admin=tokens(), env=faults()).api(), []
    def command(count):
        for _ in range(count):
            sent.append(f"{len(sent):4000}")
            api.command("a", "echo", sent[-1])
    for stored in 0, 200, 100:  # Half of the spool holds about 120 of these.
        command(stored)
        if stored:
            audited(api, len(sent))
        with held_syncs(gateway) as wait_for_sync:
            command(1)
            wait_for_sync()
            command(70)
            gateway.kill()
        api = gateway.start().api()
        assert [it["args"] for it in audited(api, len(sent))] == sent
    gateway.kill()
    assert len(audited(gateway.start().restart().api(), len(sent))) == len(sent)


def test_a_spool_that_a_power_cut_has_left_stale_repeats_nothing(gateway):
    spools = []
    for count in 1, 2:
        api = gateway.start(SCRIPT, admin=tokens()).api()
        api.command("a", "echo", count)
        audited(api, count)
        gateway.kill()
        spools.append((gateway.folder / "data/audit.spool").read_bytes())
    (gateway.folder / "data/audit.spool").write_bytes(spools[0])
    assert [it["args"] for it in audited(gateway.start().restart().api(), 2)] == [1, 2]


def test_large_and_deep_arguments_leave_the_events_readable(admin):
    bodies = ["x" * 5000, *(json.loads("[" * depth + "]" * depth) for depth in (31, 32))]
    for body in bodies:
        assert admin.command("a", "echo", body).failure == (404, "offline", False)
    assert [it["args"] for it in audited(admin, 3)] == ["[too large]", bodies[1], "[too large]"]


def test_a_call_is_audited_though_its_caller_hangs_up_or_it_stops_the_gateway(gateway, admin):
    device = login(gateway, "a")
    gone = caller(gateway, "command").send_command("a", "ask", timeout=0.3)
    device.receive()
    gone.close()
    assert audited(admin, 1)[0]["status"] == 504
    device.close()
    admin.post("/v1/drain").value
    assert gateway.wait() == 0
    assert audited(gateway.start().api(), 2)[1]["call"] == "POST /v1/drain"


def test_refused_calls_are_audited_up_to_a_bound_for_each_token(gateway, admin):
    reader = caller(gateway, "read")
    for _ in range(150):
        assert reader.post("/v1/drain").status == 403
    assert gateway.api("wrong").post("/v1/drain").status == 401
    caller(gateway, "command").post("/v1/drain")
    events = audited(admin, 101)
    while events[-1]["token"] != "command":
        events = audited(admin, len(events) + 1)
    assert len(events) < 110 and {it["status"] for it in events} == {403}
    gateway.log.wait("a caller of the API presented an unknown token")


def test_no_script_can_publish_one(gateway, admin):
    login(gateway, "a").send(WORK, {"topic": "$audit"})
    assert "gateway's own" in admin.wait_for_events(1, topic="error")[0]["data"]["error"]
    assert not admin.events(topic="$audit")

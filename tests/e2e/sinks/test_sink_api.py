"""/v1/sinks, its verbs in `moongate ctl`, and the filters and the rewind of a pull sink."""
import json
import random

from harness.binary import moongate, wait_until
from harness.gateway import OTHER, WORK
from harness.receivers import Webhook
from harness.store import data_of
from sinks.sink_setup import SCRIPT, blocks, expect, log_in, metric, start, status, wait_until_caught_up

ADMIN = 'admin { listen = "127.0.0.1:0" }\n'


def test_the_list_says_how_far_behind_a_sink_is_and_why(gateway, run):
    hook = run(Webhook)
    hook.stop()
    log_in(start(gateway, hook.sink), "a").call(WORK, [1])
    wait_until(lambda: status(gateway)["last_error"])
    assert status(gateway) == {"name": "out", "kind": "webhook", "lag": 2, "set_aside": 0,
                               "oldest": gateway.api().events()[0]["time"],
                               "last_error": "the endpoint answered 503"}


def test_a_reload_that_changes_the_filter_applies_to_what_was_read_already(gateway, run):
    hook = run(Webhook)
    hook.stop()
    log_in(start(gateway, hook.sink), "a").call(WORK, [1])
    wait_until(lambda: status(gateway)["last_error"])
    gateway.reload(config=blocks(hook.sink, 'topics = "report"', 'token = "new"'))
    wait_until(lambda: hook.requests[-1].headers["Authorization"])
    hook.start()
    wait_until_caught_up(gateway)
    assert data_of(hook.events()) == [1]


def test_a_rewind_delivers_what_a_mistyped_filter_passed_over(gateway, run):
    hook = run(Webhook)
    api = gateway.start(SCRIPT, config=blocks(hook.sink, 'topics = "reports"')).api()
    log_in(gateway, "a").call(WORK, [1])
    wait_until_caught_up(gateway)
    gateway.reload(config=blocks(hook.sink, 'topics = "report"'))
    api.post("/v1/sinks/out/rewind", {"since": 0}).value
    assert data_of(wait_until(hook.events)) == [1]


def test_a_pull_sink_gets_only_what_its_filter_takes(gateway):
    api = gateway.start(SCRIPT, config=ADMIN + """
        listener "other" { listen = "127.0.0.1:0", script = "main.lua" }
        sink "out" { pull = true, topics = "report", listeners = "main" }""").api()
    device = log_in(gateway, "a")
    gateway.connect("other").call(WORK, [1])
    assert api.get("/v1/events", sink="out").value["lag"] == 0
    device.call(WORK, [2])
    device.call(OTHER, "noise")
    assert data_of(api.events(sink="out")) == [2]


def test_a_pull_sinks_lag_counts_only_what_its_filter_takes(gateway):
    def sink(topic):
        return ADMIN + f'sink "out" {{ pull = true, topics = "{topic}" }}'

    api, chance = gateway.start(SCRIPT, config=sink("a")).api(), random.Random(5)
    device, topic, cursor = log_in(gateway, "a"), "a", {}
    for _ in range(150):
        step = chance.random()
        if step < 0.7:
            device.call(OTHER, chance.choice("abc"))
        elif step < 0.92:
            page = api.get("/v1/events", sink="out", limit=chance.randint(1, 3), **cursor).value
            cursor = {"after": page["next"]}
            assert page["lag"] == status(gateway)["lag"]
        elif step < 0.96:
            api.post("/v1/sinks/out/rewind", {"since": 0})
        else:
            gateway.reload(config=sink(topic := chance.choice("abc")))
        listed, waiting = status(gateway), api.get("/v1/events", sink="out", limit=1000).value["events"]
        assert all(it["topic"] == topic for it in waiting)
        assert (listed["lag"], listed["oldest"]) == (len(waiting), waiting[0]["time"] if waiting else None)


def test_the_lag_of_a_long_backlog_is_counted_with_no_call(gateway):
    device = log_in(gateway.start(SCRIPT, config=ADMIN), "a")
    for n in range(12):
        device.call(WORK, [str(n) * 400_000, "x" * 100_000])
        device.call(OTHER, "rare")
    gateway.reload(config=ADMIN + 'sink "out" { pull = true, topics = "rare" }')
    wait_until(lambda: metric(gateway, "lag_events") == 12)


def test_a_rewind_outlasts_the_cursor_that_a_pulling_backend_has(gateway):
    api = gateway.start(SCRIPT, config=ADMIN + 'sink "out" { pull = true, topics = "report" }').api()
    log_in(gateway, "a").call(WORK, [1, 2, 3])
    page = api.get("/v1/events", sink="out").value
    assert api.get("/v1/events", sink="out", after=page["next"]).value["lag"] == 0
    assert api.post("/v1/sinks/out/rewind", {"after": page["events"][0]["id"]}).value["lag"] == 2
    gateway.kill()
    api = gateway.start().api()
    again = api.get("/v1/events", sink="out", after=page["next"], limit=1).value
    assert data_of(again["events"]) == [2]
    assert data_of(api.get("/v1/events", sink="out", after=again["next"]).value["events"]) == [3]


def test_a_rewind_goes_by_time_and_never_forward(gateway, run):
    hook = run(Webhook)
    device = log_in(start(gateway, hook.sink, 'topics = "report"'), "a")
    api = gateway.api()
    device.call(WORK, [1])
    first = api.events(topic="report")[0]
    wait_until(lambda: device.call(OTHER, "tick") or api.events()[-1]["time"] > first["time"])
    device.call(WORK, [2])
    expect(hook, {"a": [1, 2]})
    wait_until_caught_up(gateway)
    api.post("/v1/sinks/out/rewind", {"since": hook.events()[1]["time"]})
    wait_until(lambda: data_of(hook.events()) == [1, 2, 2])
    hook.stop()
    for since in 0, 2 ** 35:
        assert api.post("/v1/sinks/out/rewind", {"since": since}).value["lag"] >= 2
    hook.start()
    wait_until_caught_up(gateway)
    # The batch of the first rewind may have been on its way, and the second then sends it again.
    assert data_of(hook.events())[3:] in ([1, 2], [1, 2, 1, 2])


def test_bad_calls_are_refused(gateway):
    api = gateway.start(SCRIPT, config=ADMIN + 'sink "out" { pull = true }').api()
    for body in (None, [], {}, {"after": "x"}, {"after": 1}, {"since": "now"}, {"since": -1},
                 {"since": 1798781321000}, {"since": 0, "after": "x"}, {"snice": 0}):
        assert api.post("/v1/sinks/out/rewind", body).failure == (400, "bad_request")
    foreign = "0000000000000001-0000000000000000"
    assert api.post("/v1/sinks/out/rewind", {"after": foreign}).failure == (409, "other_store")
    for method, path in ("POST", "rewind"), ("POST", "set-aside/retry"), ("DELETE", "set-aside"):
        assert api.call(method, f"/v1/sinks/none/{path}").failure == (404, "unknown_sink")


def test_the_verbs(gateway, run):
    def ctl(*arguments):
        result = moongate("ctl", "--url", "http://%s:%d" % api.address, "--token", api.token, *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    hook = run(Webhook)
    log_in(start(gateway, hook.sink, 'topics = "online"'), "a")
    api = gateway.api()
    wait_until(hook.events)
    assert ctl("sinks").splitlines()[1].split()[:2] == ["out", "webhook"]
    assert json.loads(ctl("rewind", "out", "--since", "0", "--json"))["name"] == "out"
    wait_until(lambda: len(hook.events()) == 2)
    ctl("rewind", "out", "--after", hook.events()[0]["id"])
    for verb in "retry-set-aside", "delete-set-aside":
        assert ctl(verb, "out").split() == ["events", "0"]

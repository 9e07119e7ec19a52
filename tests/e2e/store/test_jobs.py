"""Jobs, and the list of commands."""
import collections
import random
import time

from harness.binary import moongate, wait_until
from harness.faults import failing_syncs, faults, slow_syncs
from harness.gate import assert_nothing_came
from harness.jobs import (OTHER_FILES, OTHER_LISTENER, ROOMY, SCRIPT, counts, create, listed, log_in, wait_for_counts,
                          wait_for_only)
from harness.store import keyed, open_store, queue


def start(gateway, **parts):
    return gateway.start(SCRIPT, **{"admin": "", "listener": ROOMY, **parts}).api()


def ids(count):
    return [f"d{n:04}" for n in range(count)]


def test_a_job_reaches_online_devices_and_waits_for_the_others(gateway):
    api, online, broken = start(gateway), log_in(gateway, "a"), log_in(gateway, "b")
    job = create(api, "ask", {"n": 2 ** 64 - 1}, devices=["c", "a", "b", "a"], ttl=60, timeout=30)
    asked = online.receive()
    assert asked.body == {"n": 2 ** 64 - 1}
    online.reply(asked, "done")
    broken.receive()
    broken.close()
    status = wait_for_counts(api, job, answered=1, failed=1, queued=1)
    assert (status["state"], status["timeout"], status["rate"]) == ("running", 30, None)
    assert abs(status["expires"] - status["created"] - 60) < 30

    api = gateway.restart().api()
    late = log_in(gateway, "c")
    late.reply(late.receive())
    assert wait_for_counts(api, job, answered=2, failed=1)["state"] == "done"
    assert api.delete("/v1/jobs/" + job).value["state"] == "done"
    commands = listed(api, job=job, limit=2)
    assert [(it["device"], it["state"], it["job"]) for it in commands] == [
        ("a", "answered", job), ("b", "failed", job), ("c", "answered", job)]
    assert sorted((it["data"] for it in api.events(topic="command")), key=lambda it: it["id"]) == commands


def test_commands_are_listed_by_any_mix_of_filters(gateway):
    api, draw = start(gateway), random.Random(1)
    log_in(gateway, "d0000")
    jobs = []
    for _ in range(4):
        jobs.append(create(api, "mark", devices=draw.sample(ids(5), 4)))
        api.delete(queue(api, 1, id=draw.choice(ids(5)[1:])))
    api.delete("/v1/jobs/" + jobs[1])
    everything = wait_until(lambda: all(it["state"] in ("answered", "cancelled") for it in listed(api, device="d0000"))
                            and listed(api))
    assert len(everything) == 20 and everything == sorted(everything, key=lambda it: it["id"])
    for _ in range(25):
        choices = {"device": ids(5), "state": ["queued", "answered", "cancelled"], "job": jobs}
        query = {key: draw.choice(values) for key, values in choices.items() if draw.random() < 0.5}
        matching = [it for it in everything if query.items() <= it.items()]
        assert listed(api, limit=draw.randint(2, 9), **query) == matching
        assert listed(api, limit=draw.randint(2, 9), order="newest", **query) == matching[::-1]
    assert [it["id"] for it in listed(api, "jobs", limit=3, order="newest")] == jobs[::-1]
    assert [it["id"] for it in listed(api, "jobs", limit=3)] == jobs
    for query in ({"state": "done"}, {"order": "up"}, {"job": "x"}, {"after": "x"}, {"after": jobs[0]}, {"device": ""}):
        assert api.get("/v1/commands", **query).failure == (400, "bad_request")
    for id in ("x", everything[0]["id"], jobs[0][:-1] + ("0" if jobs[0][-1] != "0" else "1")):
        assert api.get("/v1/jobs/" + id).failure == api.delete("/v1/jobs/" + id).failure == (404, "not_found")


def test_a_filter_selects_from_the_registry(gateway):
    api = start(gateway, config='devices { file = "devices.csv" }',
                files={"devices.csv": "id,secret\n" + "".join(f"{id},s\n" for id in ids(1100))})
    log_in(gateway, "acme/on"), log_in(gateway, "acme/off").close()
    api.wait_for_events(1, topic="offline")
    for filter, wanted in [
        ({}, ["acme/off", "acme/on", *ids(1100)]), ({"search": "D109"}, ids(1100)[1090:]), ({"search": "none"}, []),
        ({"online": True}, ["acme/on"]), ({"tenant": "acme", "online": False}, ["acme/off"]),
        ({"listener": "main"}, ["acme/off", "acme/on"]), ({"tenant": "acme", "silent_for": 1e6}, []),
    ]:
        job = create(api, "mark", filter=filter)
        wait_until(lambda: api.get("/v1/jobs/" + job).value["state"] != "selecting")
        assert [it["device"] for it in listed(api, job=job, limit=1000)] == wanted
        assert api.get("/v1/jobs/" + job).value["total"] == len(wanted)


def test_a_small_job_overtakes_a_large_selection_but_keeps_each_device_s_order(gateway):
    everyone = [f"d{n:05}" for n in range(12_000)]
    api = start(gateway, config='devices { file = "devices.csv" }', env=faults(),
                files={"devices.csv": "id\n" + "\n".join(everyone)})
    with slow_syncs(gateway, 250):
        gateway.api().send("POST", "/v1/jobs", {"name": "mark", "filter": {}})
        large = wait_until(lambda: listed(api, "jobs"))[0]["id"]
        by_list = create(api, "ask", devices=["d00000", "d11999", "new"])
        by_filter = create(api, "mark", filter={"search": "d1199"})
        wait_for_counts(api, by_filter, queued=10)
        jobs = listed(api, "jobs")
    assert [it["state"] for it in jobs] == ["selecting", "running", "running"]
    wait_until(lambda: api.get("/v1/jobs/" + large).value["state"] == "running")
    wait_for_counts(api, large, queued=len(everyone))
    for id, wanted in {"d00000": [large, by_list], "d11999": [large, by_list, by_filter],
                       "d11990": [large, by_filter], "new": [by_list]}.items():
        assert [(it["job"], it["name"]) for it in listed(api, device=id)] == [
            (job, "ask" if job == by_list else "mark") for job in wanted]


def test_a_tenant_sees_and_reaches_only_its_own(gateway):
    tokens = {name: name * 16 for name in ("root", "acme", "rival")}
    gateway.start(SCRIPT, admin='token = "%s", tokens = { %s }' % (tokens["root"], ", ".join(
        f'{name} = {{ token = "{tokens[name]}", role = "command", tenant = "{name}" }}' for name in ("acme", "rival"))))
    root, acme, rival = map(gateway.api, tokens.values())
    log_in(gateway, "acme/a"), log_in(gateway, "rival/b")
    named = create(acme, "mark", devices=["acme/a", "rival/b", "nobody"])
    wait_for_counts(acme, named, answered=1, queued=2)
    wait_for_counts(acme, create(acme, "mark", filter={}), answered=1)
    wait_for_counts(root, create(root, "mark", filter={}), answered=2)
    assert acme.post("/v1/jobs", {"name": "mark", "filter": {"tenant": "rival"}}).failure == (403, "forbidden")
    assert rival.get("/v1/jobs/" + named).failure == rival.delete("/v1/jobs/" + named).failure == (404, "not_found")
    assert listed(rival, "jobs") == listed(rival, job=named) == listed(rival, device="acme/a") == []
    assert [len(listed(api, "jobs")) for api in (root, acme)] == [3, 2]
    assert [it["state"] for it in listed(rival)] == ["answered"]
    assert len(root.events(topic="mark", device="rival/b")) == 1


def test_an_offline_device_is_checked_by_the_script_of_its_last_listener(gateway):
    api = start(gateway, config=OTHER_LISTENER, files=OTHER_FILES)
    log_in(gateway, "a").close()
    api.wait_for_events(1, topic="offline")
    assert api.command("a", "set", {"level": 1}, ttl=60).failure == (400, "bad_request", False)
    queue(api, {"on": True}, "set", "a"), queue(api, {"level": 1}, "set", "stranger")
    job = {"name": "set", "args": {"level": 1}}
    assert api.post("/v1/jobs", {**job, "filter": {"listener": "main"}}).failure == (400, "bad_request")
    wait_for_counts(api, create(api, **job, filter={}), failed=1)
    wait_for_counts(api, create(api, **job, devices=["a", "stranger"]), failed=1, queued=1)


def test_the_rate_also_holds_for_devices_that_come_later_all_at_once(gateway):
    api = start(gateway)
    job = create(api, "mark", devices=ids(30), rate=50)
    began = time.monotonic()
    log_in(gateway, "hub", ids(30))
    wait_for_counts(api, job, answered=30)
    assert time.monotonic() - began > 29 / 50 - 0.11


def test_cancelling_a_paced_job_frees_the_commands_behind_it(gateway):
    api = start(gateway)
    log_in(gateway, "hub", ids(700))
    slow = create(api, "mark", "slow", devices=ids(700), rate=0.001)
    wait_for_counts(api, slow, answered=1, queued=699)
    behind = create(api, "mark", "behind", devices=ids(3))
    wait_for_counts(api, behind, answered=1, queued=2)
    api = gateway.restart().api()
    log_in(gateway, "hub", ids(700))
    cancelled = api.delete("/v1/jobs/" + slow).value
    assert (cancelled["state"], counts(cancelled)) == ("cancelled", {"answered": 1, "cancelled": 699})
    wait_for_counts(api, behind, answered=3)
    api.wait_for_events(703, topic="command")
    assert [it["data"] for it in api.events(topic="mark")] == ["slow"] + ["behind"] * 3


def test_a_job_expires_and_is_forgotten_after_the_retention(gateway):
    api = start(gateway, config="store { max_queued_commands = 1 }")
    queue(api, 1, id="full")
    job = create(api, "mark", devices=["full", "away"], ttl=0.5)
    wait_for_counts(api, job, expired=1, failed=1)
    assert listed(api, state="failed")[0]["error"]["code"] == "busy"
    gateway.reload(config="store { retention = 1 }")
    wait_until(lambda: api.get("/v1/jobs/" + job).status == 404 and not listed(api, job=job))


def test_no_command_runs_twice_across_kills(gateway):
    api, fleet = start(gateway), ids(1200)
    job = create(api, "mark", devices=fleet, rate=1500)
    for _ in range(3):
        ended = len(fleet) - api.get("/v1/jobs/" + job).value["counts"]["queued"]
        log_in(gateway, "hub", fleet)
        wait_until(lambda: api.get("/v1/jobs/" + job).value["counts"]["queued"] <= max(len(fleet) - ended - 100, 0))
        gateway.kill()
        api = gateway.start().api()
    log_in(gateway, "hub", fleet)
    status = wait_until(lambda: (it := api.get("/v1/jobs/" + job).value)["state"] == "done" and it)
    states = {it["device"]: it["state"] for it in listed(api, job=job, limit=1000)}
    runs = collections.Counter(it["device"] for it in api.events(topic="mark"))
    assert sorted(states) == fleet and counts(status) == collections.Counter(states.values())
    assert all(runs[id] == 1 if state == "answered" else state == "unknown" and runs[id] <= 1
               for id, state in states.items())


def test_a_job_goes_on_through_upgrades_and_so_does_a_resumable_command(gateway):
    api, fleet, loading = start(gateway), ids(600), log_in(gateway, "loading")
    log_in(gateway, "hub", fleet)
    job = create(api, "mark", devices=fleet, rate=600)
    for _ in range(3):
        gateway.upgrade()
    wait_for_counts(api, job, answered=len(fleet))
    assert sorted(it["device"] for it in api.events(topic="mark")) == fleet

    job = create(api, "load", devices=["loading"], timeout=30)
    cut_off = loading.receive()
    gateway.upgrade()
    loading.reply(cut_off, 1)
    loading.reply(loading.receive(), 3)
    wait_for_counts(api, job, answered=1)


def test_a_job_loses_and_repeats_nothing_while_the_disk_fails(gateway):
    api = start(gateway, env=faults())
    log_in(gateway, "hub", ids(600))
    job = create(api, "mark", filter={"search": "d"}, rate=1000)
    with failing_syncs(gateway):
        assert api.post("/v1/jobs", {"name": "ask", "devices": ["a"]}).status in (429, 503)
    gateway.log.wait("the store can write again")
    wait_for_counts(api, job, answered=600)
    assert sorted(it["device"] for it in api.events(topic="mark")) == ids(600)
    assert len(listed(api, "jobs")) == 1


def test_a_restored_job_runs_nothing(gateway, tmp_path):
    api = start(gateway)
    job = create(api, "load", devices=["a", "b"])
    log_in(gateway, "a").receive()
    (tmp_path / "copy.db").write_bytes(api.send("GET", "/v1/backup").connection.getresponse().read())
    gateway.stop()
    assert moongate("restore", tmp_path / "copy.db", gateway.config_path).returncode == 0
    api = gateway.start().api()
    wait_for_counts(api, job, unknown=2)
    assert [(it["state"], it["sent"]) for it in listed(api)] == [("unknown", True)] * 2


def test_a_bad_job_is_refused_with_its_cause(gateway):
    api, good = start(gateway, admin="max_body = 2 ^ 22"), {"name": "mark", "devices": ["a"]}
    for change, cause in [
        ({"name": 5}, '"name"'), ({"rat": 1}, 'did you mean "rate"'), ({"rate": 0}, '"rate"'), ({"ttl": "1"}, '"ttl"'),
        ({"timeout": 3601}, '"timeout"'), ({"devices": None}, "either"), ({"filter": {}}, "either"),
        ({"devices": []}, '"devices"'), ({"devices": ["a", 7]}, '"devices"[1]'), ({"devices": ["a\0"]}, '"devices"[0]'),
        ({"devices": ["a"] * 100_001}, "100000"), ({"args": "x" * 70_000}, '"args"'),
        ({"devices": None, "filter": {"listner": "a"}}, '"listener"'), ({"devices": None, "filter": []}, "object"),
        ({"devices": None, "filter": {"tenant": None}}, '"tenant"'), ({"devices": None, "filter": {"online": 1}}, '"online"'),
        ({"name": "set", "args": {"on": 1}}, '"on"'),
    ]:
        reply = api.post("/v1/jobs", {**good, **change})
        assert reply.status == 400 and cause in reply.body["message"], reply.raw
    for raw in (b"", b"[]", b"{", b'{"name":"mark","devices":["a"],"devices":["b"]}'):
        assert api.post("/v1/jobs", raw=raw).failure == (400, "bad_request")
    assert api.post("/v1/jobs", {**good, "name": "nothing"}).failure == (404, "unknown_command")
    assert listed(api, "jobs") == listed(api) == []

    first = api.post("/v1/jobs", good, **keyed("k")).value
    assert api.post("/v1/jobs", good, **keyed("k")).value == first
    assert api.post("/v1/jobs", {**good, "ttl": 5}, **keyed("k")).failure == (409, "key_taken")


def test_only_a_thousand_jobs_may_be_open(gateway):
    api, body = start(gateway), {"name": "mark", "devices": ["a"]}
    first = create(api, **body)
    gateway.stop()
    with open_store(gateway) as store:
        store.execute("PRAGMA synchronous = OFF")
        for number in range(2, 1001):
            store.execute("INSERT INTO jobs SELECT ?, tag, name, scope, key, digest, created, expires, timeout, rate,"
                          " next_start, 0, 0, NULL FROM jobs WHERE number = 1", [number])
            store.execute("INSERT INTO job_counts VALUES (?, 0, 1)", [number])
    api = gateway.start().api()
    assert api.post("/v1/jobs", body).failure == (429, "busy")
    api.delete("/v1/jobs/" + first)
    wait_until(lambda: api.post("/v1/jobs", body).status == 202)


def test_a_job_leaves_the_last_of_the_store_to_events(gateway):
    api = start(gateway, config="store { max_size = 2 ^ 21 }")
    job = api.post("/v1/jobs", {"name": "mark", "devices": [f"{n:05}" for n in range(50_000)]}).value
    assert (job["state"], job["total"]) == ("selecting", 50_000)
    wait_until(lambda: api.post("/v1/jobs", {"name": "mark", "devices": ["a"]}).status == 429, pause=0.1)
    assert api.metrics()["store_room_bytes"] > 0
    api.delete("/v1/jobs/" + job["id"])
    wait_for_counts(api, job["id"], cancelled=50_000)


def test_arguments_are_checked_before_queueing_and_again_before_running(gateway):
    api = start(gateway)
    refused = api.command("a", "set", {"on": 1}, ttl=60)
    assert refused.failure == (400, "bad_request", False) and '"on"' in refused.body["message"]
    queue(api, {"on": True}, "set", "a")
    assert api.get("/v1/scripts").value["scripts"][0]["arguments"] == {"set": {"on": "boolean"}}
    gateway.reload(SCRIPT + 'p.arguments.set.level = "number"')
    log_in(gateway, "a")
    assert '"level"' in wait_for_only(api, state="failed", sent=False)["error"]["message"]
    assert api.command("a", "set", {"on": True}).failure == (400, "bad_request", False)


def test_a_resumable_command_gives_up_when_it_gets_no_further(gateway):
    api = start(gateway)
    create(api, "load", devices=["a"], timeout=30)
    for attempt in range(11):
        device = log_in(gateway, "a")
        asked = device.receive()
        if attempt == 1:
            device.reply(asked, 1)
            device.receive()
        device.close()
        wait_for_only(api, **({"state": "queued", "resumed": attempt + 1} if attempt < 10 else {"state": "failed"}))
    assert listed(api)[0]["progress"] == {"done": 1, "total": 3}
    assert_nothing_came(log_in(gateway, "a"))


def test_ctl_starts_follows_and_cancels_a_job(gateway):
    def ctl(*words):
        result = moongate("ctl", "--url", "http://%s:%d" % api.address, "--token", api.token, *words)
        assert result.returncode == 0, result.stderr
        return [line.split() for line in result.stdout.splitlines()]

    api = start(gateway)
    job = dict(ctl("start-job", '{"name":"mark","devices":["a","b"]}'))["id"]
    assert dict(ctl("job", job))["counts.queued"] == "2"
    assert ctl("jobs")[1][:3] == [job, "mark", "running"]
    assert dict(ctl("cancel-job", job))["state"] == "cancelled"
    assert [row[1:4] for row in ctl("commands", "--job", job)[1:]] == [[id, "mark", "cancelled"] for id in "ab"]

"""A record merges what all nodes know of its device."""
import time

from harness.cluster import block, wait_for_whole
from harness.gateway import ECHO
from harness.records import ANYONE, LISTED, ids, latest, leave, log_in, publish, record, refusal, refused, start
from harness.store import data_of

NAMES = [f"d{number:02}" for number in range(12)]


def test_every_node_gives_the_same_merged_records(nats, new_gateway):
    a, b = nodes = [new_gateway(name) for name in "ab"]
    files = {"devices.csv": "id,secret\n" + "".join(f"{id},word\n" for id in NAMES)}
    apis = [start(node, config=LISTED + block([nats], name), files=files) for node, name in zip(nodes, "ab")]
    wait_for_whole(*apis)
    first = log_in(a, "d00", secret="word", tenant="old")
    publish(first, "position", "at a")
    publish(first, "battery", 1)
    leave(apis[1], first, "d00")
    moved = log_in(b, "d00", secret="word", tenant="new")
    publish(moved, "position", "at b")
    for number, id in enumerate(NAMES[1:7]):
        log_in(nodes[number % 2], id, secret="word")
    for node in nodes:
        refusal(node, "stranger")

    for api in apis:
        found = record(api, "d00")
        assert (found["online"], found["peer"], found["tenant"]) == (True, moved.peer, "new")
        assert found["last_offline"]["reason"] == "peer_closed" and "incomplete" not in found
        assert latest(api, "d00") == {"position": "at b", "battery": 1}
        for limit in 1, 5, 100:
            assert ids(api, limit=limit) == NAMES
            assert ids(api, limit=limit, online="true") == NAMES[:7]
            assert ids(api, limit=limit, online="false") == ids(api, limit=limit, silent_for=3600) == NAMES[7:]
        assert ids(api, tenant="old") == [] and ids(api, tenant="new") == ["d00"]
        assert [(it["id"], it["count"]) for it in refused(api)] == [("stranger", 2)]
        assert api.get("/v1/registry/stranger").failure == (404, "unknown_device")

    time.sleep(0.02)
    moved.call(ECHO)
    assert record(apis[0], "d00")["last_heard"] > found["last_heard"]


def test_a_history_follows_its_device_across_nodes(nats, new_gateway):
    nodes = [new_gateway(name) for name in "abc"]
    apis = [start(node, config=ANYONE + block([nats], name)) for node, name in zip(nodes, "abc")]
    wait_for_whole(*apis)
    for visit in range(5):
        device = log_in(nodes[visit % 3], "d")
        publish(device, "report", *range(3 * visit, 3 * visit + 3))
        if not visit:
            publish(device, "position", "first")
        leave(apis[0], device, "d")
    log_in(nodes[2], "d")

    for api in apis:
        whole = api.get("/v1/devices/d/events").value
        assert data_of(it for it in whole["events"] if it["topic"] == "report") == [*range(15)][::-1]
        assert data_of(api.get("/v1/devices/d/events", topic="position").value["events"]) == ["first"]
        for limit in 1, 4:
            events, page = [], {"more": True, "next": ""}
            while page["more"]:
                page = api.get("/v1/devices/d/events", limit=limit, **{"from": page["next"]}).value
                events += page["events"]
            assert events == whole["events"] and not whole["more"]

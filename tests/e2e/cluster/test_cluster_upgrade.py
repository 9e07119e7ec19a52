"""The other nodes of a cluster see nothing of a node's upgrade."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from harness.cluster import block, nodes, wait_for_device, wait_for_offline
from harness.cluster_nodes import join, listed, sessions
from harness.link import Link
from harness.store import log_in


def upgrade_amid(node, *calls):
    """Upgrades three times, while a thread for each call repeats it with the numbers from 0."""
    is_over = False

    def repeat(call):
        for number in itertools.count():
            call(number)
            if is_over:
                return

    with ThreadPoolExecutor(len(calls)) as pool:
        callers = [pool.submit(repeat, call) for call in calls]
        try:
            for _ in range(3):
                node.upgrade()
        finally:
            is_over = True
        for caller in callers:
            caller.result()


def test_devices_stay_listed_and_commands_wait_in_both_directions(pair):
    a, b = pair
    ids = [f"d{n}" for n in range(6)]
    devices = [log_in(b, id) for id in ["gone", *ids]]
    log_in(a, "other")
    devices[0].close()  # which leaves a vacant slot
    wait_for_device(b.backend, "other")
    wait_for_device(a.backend, ids[-1])
    wait_for_offline(a.backend, "gone")

    def call(api, id, number):
        assert api.command(id, "echo", number).value == number
        assert listed(api) == [*ids, "other"]

    upgrade_amid(b, partial(call, a.api(), "d0"), partial(call, b.api(), "other"))
    assert [topic for topic, *_ in sessions(b, "d0")] == ["online"]
    assert len(a.log.find("a node ")) == 1 and nodes(a.backend)["b"]["state"] == "ready"
    devices[1].close()
    wait_for_offline(a.backend, "d0")
    log_in(b, "new")
    wait_for_device(a.backend, "new")
    assert listed(a.backend) == [*ids[1:], "new", "other"]


def test_an_upgrade_waits_until_a_distant_node_holds_its_commands(nats, start):
    with Link(nats.port, delay=0.03) as link:
        a, b = join(start("a", through=link), start("b"))
        log_in(b, "d")
        wait_for_device(a.backend, "d")

        def call(api, pause, number):
            assert api.command("d", "echo", number, timeout=10).value == number
            time.sleep(pause)  # Each caller has its own, so that a command is always on its way.

        upgrade_amid(b, *(partial(call, a.api(), n / 200) for n in range(8)))
        a.stop()


def test_an_upgrade_joins_a_cluster_but_does_not_leave_one(nats, start, new_node):
    a, b = start("a"), new_node("b").start(config="")
    log_in(b, "d")
    b.upgrade(config=block([nats], "b"))
    b.backend = b.api()
    join(a, b)
    assert a.backend.command("d", "echo", 1).value == 1
    for config in "", block([nats], "c"):
        assert "needs a restart" in b.try_upgrade(config=config)["error"]

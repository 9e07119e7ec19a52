"""Three gateways on three NATS servers behind HAProxy, killed and restarted under load."""
import collections
import concurrent.futures
import contextlib
import http.client
import itertools
import threading

from harness.api import Api
from harness.binary import wait_until
from harness.cluster import Balancer, Port, block, nats_cluster, wait_for_whole
from harness.device import REQUEST, RESPONSE, Device
from harness.gateway import LOGIN, WORK
from harness.store import REPORTER, keyed

SCRIPT = REPORTER + "function p.commands.ask(conn, args) return conn:request(PUSH, args) end"
IDS = [f"d{number}" for number in range(6)]
TOKEN = "the-same-on-every-node"
PACE = 0.05


class Load:
    """Devices that report and backends that give commands, each noting what it saw."""

    def __init__(self, devices, backends):
        self.devices, self.backends = devices, backends
        self.calls_over, self.over = threading.Event(), threading.Event()
        self.numbers = itertools.count()
        self.acknowledged = {id: [] for id in IDS}
        self.runs = []     # the numbers of the commands that devices got
        self.replies = collections.defaultdict(list)  # by a command's number

    def ask(self, device, type, body):
        device.send(type, body)
        while not (frame := device.receive()).flags & RESPONSE:
            if frame.flags & REQUEST:
                self.runs.append(frame.body)
                device.reply(frame, frame.body)
        return frame.code is None

    def play_device(self, id):
        while not self.over.wait(PACE):
            with contextlib.suppress(OSError, EOFError), contextlib.closing(Device(self.devices)) as device:
                good = self.ask(device, LOGIN, id)
                while good and not self.over.wait(PACE):
                    if good := self.ask(device, WORK, number := next(self.numbers)):
                        self.acknowledged[id].append(number)

    def call(self, number, **options):
        """Through a new connection, and so through any node. None if that broke."""
        with contextlib.closing(Api(self.backends, TOKEN)) as api:
            with contextlib.suppress(OSError, http.client.HTTPException):
                return api.command(IDS[number % len(IDS)], "ask", number, timeout=2, **options)
        return None

    def play_backend(self, with_key):
        while not self.calls_over.wait(PACE):
            number = next(self.numbers)
            options = {"ttl": 600, **keyed(str(number))} if with_key else {}
            for _ in range(3 if with_key else 1):  # a key makes any repeat safe
                if reply := self.call(number, **options):
                    self.replies[number].append(reply)

    def wait_for_progress(self):
        def counts():
            return [*map(len, self.acknowledged.values()), len(self.runs) // 3]

        before = counts()
        wait_until(lambda: all(now > then + 1 for now, then in zip(counts(), before)), "progress", 0.05)


def add_event_stream(server):
    stream = {"name": "MOONGATE", "subjects": ["moongate.events.>"], "num_replicas": 3}
    wait_until(lambda: "error" not in server.ask("STREAM.CREATE.MOONGATE", **stream), "a stream", pause=0.1)


def leader_of_presence(servers):
    call = "STREAM.INFO.KV_moongate_main_presence"
    leader = wait_until(lambda: servers[0].ask(call).get("cluster", {}).get("leader"))
    return servers[int(leader.removeprefix("nats-"))]


def wait_for_end(api, id):
    def ended():
        reply = api.get("/v1/commands/" + id)
        return reply.status == 200 and reply.body["state"] not in ("queued", "sent") and reply.body

    return wait_until(ended, "an accepted command to end")


def verdicts(load, api):
    """The numbers of the commands that were said to be answered, and to be unsent."""
    answered, unsent = set(), set()
    for number, replies in load.replies.items():
        ids = {reply.body["id"] for reply in replies if reply.status == 202}
        assert len(ids) <= 1, "a key made two commands"
        ends = [wait_for_end(api, id) for id in ids]
        results = [it["result"] for it in ends if it["state"] == "answered"]
        results += [reply.body for reply in replies if reply.status == 200]
        assert set(results) <= {number}
        if results:
            answered.add(number)
        if replies[-1].status >= 400:  # an earlier refusal does not use the key up
            ends.append(replies[-1].body)
        if any(it.get("sent") is False for it in ends):
            unsent.add(number)
    return answered, unsent


def test_nothing_is_lost_and_nothing_runs_twice(new_gateway, tmp_path):
    with contextlib.ExitStack() as stack:
        servers = nats_cluster(stack, tmp_path)
        add_event_stream(servers[0])
        urls = ", ".join(f"nats://127.0.0.1:{server.port}" for server in servers)
        ports, admins = ([stack.enter_context(Port()).port for _ in range(3)] for _ in range(2))
        gateways = [new_gateway(name).start(
            SCRIPT, listen=f"127.0.0.1:{port}",
            config=block(servers, name, "node_timeout = 3") + f"""
                admin {{ listen = "127.0.0.1:{admin}", token = "{TOKEN}" }}
                sink "bus" {{ nats = "{urls}", timeout = 1, max_backoff = 0.2, create_stream = false }}""")
            for name, port, admin in zip("abc", ports, admins)]
        load = Load(*(stack.enter_context(Balancer(tmp_path, it, admins)).address for it in (ports, admins)))

        def settle(gateways):
            wait_for_whole(*(gateway.api(TOKEN) for gateway in gateways))
            load.wait_for_progress()

        with concurrent.futures.ThreadPoolExecutor(len(IDS) + 4) as pool:
            players = [pool.submit(load.play_device, id) for id in IDS]
            callers = [pool.submit(load.play_backend, number % 2) for number in range(4)]
            try:
                settle(gateways)
                gateways[0].kill()
                settle(gateways[1:])
                gateways[0].start()
                settle(gateways)
                (victim := leader_of_presence(servers)).kill()
                survivor = next(server for server in servers if server is not victim)
                for gateway in gateways:
                    gateway.restart()
                    settle(gateways)
                load.calls_over.set()
                for caller in callers:
                    caller.result()
                answered, unsent = verdicts(load, gateways[0].api(TOKEN))
            finally:
                load.calls_over.set()
                load.over.set()
        for player in players:
            player.result()

        assert max(collections.Counter(load.runs).values()) == 1
        assert answered and answered <= set(load.runs) and unsent.isdisjoint(load.runs)
        acknowledged = {(id, number) for id in IDS for number in load.acknowledged[id]}
        wait_until(lambda: acknowledged <= {(it["device"], it["data"]) for it in survivor.events()
                                            if it["topic"] == "report"}, "every acknowledged event", 0.05)

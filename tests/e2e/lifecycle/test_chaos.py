"""Good, slow, silent and garbage peers all at once, amid reloads and kicks, and then a drain."""
import contextlib
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.api import device_path
from harness.binary import wait_until
from harness.device import DEFLATE, GOAWAY, REQUEST, RESPONSE, Device, frame, request
from harness.faults import faults
from harness.gateway import ECHO, LOGIN, OTHER, PUSH, WORK

NAP, UNKNOWN = 0x0104, 0x0105
SCRIPT = """
p.on[LOGIN] = function(conn, id) conn:login(id) conn:join("all") return id end
p.on[WORK] = function(conn, body) conn:publish("report", body) return body end
p.on[OTHER] = function() error("a bug") end
p.on[0x0104] = function(conn, body) gw.sleep(0.001) conn:send(PUSH, body) return body end
function p.commands.ask(conn) return conn:request(PUSH) end
function p.on_close(conn, reason) gw.log.info("gone", { who = conn.id, why = reason }) end
"""
CODES = {OTHER: "internal", UNKNOWN: "unknown_type"}

# Small, so that each pause and each timeout is met.
LISTENER = """send_buffer = 8192, input_watermark = 8192, low_watermark = 4096,
              high_watermark = 8192, login_timeout = %s"""
QUEUES = ("connections", "connections_active", "connections_paused", "connections_before_login",
          "devices_online", "worker_queue_bytes", "parked_frames", "parked_bytes", "output_bytes",
          "waits", "store_queue_bytes")
SECONDS = 1


def total(metrics, *names):
    assert {key.split("{")[0] for key in metrics} >= set(names)
    return sum(value for key, value in metrics.items() if key.split("{")[0] in names)


class Chaos:
    """Each kind of peer is a method, which plays one connection."""

    def __init__(self, gateway):
        self.address, self.impatient = gateway.address(), gateway.address("impatient")
        self.over = self.draining = False
        self.online, self.kicked, self.cut_off, self.stored = set(), set(), set(), set()

    def check(self, response, sequence, type, body):
        assert (response.sequence, response.type) == (sequence, type)
        if not (self.draining and response.code == "busy"):
            assert response.code == CODES.get(type) and (response.code or response.body == body)
            if type == WORK:
                self.stored.add(body[0])

    def converse(self, device, id, chance, pause):
        asked = list(enumerate([(LOGIN, id)] + [
            (chance.choice((ECHO, ECHO, WORK, NAP, OTHER, UNKNOWN)),
             [f"{id}/{n}", chance.randbytes(int(2 ** chance.uniform(0, 14)))]) for n in range(59)]))
        for batch in (asked[:20], asked[20:40], asked[40:]):
            device.write_in_background(b"".join(
                request(type, sequence, body, flags=chance.choice((0, DEFLATE)))
                for sequence, (type, body) in batch))
            for sequence, (type, body) in batch:
                while not (response := device.receive()).flags & RESPONSE:
                    assert response.type in (PUSH, GOAWAY)
                self.check(response, sequence, type, body)
                if type == LOGIN and not response.code:  # the drain may refuse it
                    self.online.add(id)
                time.sleep(pause)

    def good(self, id, chance, pause=0):
        with contextlib.closing(Device(self.address, receive_buffer=8192)) as device:
            try:
                self.converse(device, id, chance, pause)
            except (EOFError, ConnectionError):
                self.cut_off.update({id} & self.online)
            else:
                with contextlib.suppress(EOFError, OSError):  # it may be closed by now
                    device.half_close()
                    assert not any(it.flags & RESPONSE for it in device.receive_to_end())
            self.online.discard(id)

    def slow(self, id, chance):
        self.good(id, chance, pause=0.002)

    def deaf(self, id, chance):
        """Asks for much, reads nothing, and goes without a word."""
        device = Device(self.address, receive_buffer=4096)
        with contextlib.closing(device):
            device.socket.send(request(LOGIN, 0, id) + request(NAP, 1, bytes(20000)) * 5)
            time.sleep(chance.uniform(0, 0.05))
            device.reset()

    def silent(self, _, chance):
        with contextlib.closing(Device(self.impatient)) as device:
            device.write(request(LOGIN, 0, "never whole")[:chance.randrange(15)])
            assert device.read_to_end()[4:6] in (b"", GOAWAY.to_bytes(2, "big"))

    def garbage(self, _, chance):
        stream = bytearray(request(LOGIN, 0, "twin") + frame(
            ECHO, flags=REQUEST | DEFLATE, sequence=1, raw=chance.randbytes(20)) * 3)
        stream[chance.randrange(len(stream))] = chance.randrange(256)
        with contextlib.closing(Device(self.address)) as device:
            device.write(stream.replace(b"MG", b"GM", chance.randrange(2)))
            time.sleep(0.01)

    def play(self, kind, name):
        chance, count = random.Random(name), 0
        while not self.over:
            count += 1
            with contextlib.suppress(ConnectionError):  # refused in the drain, or reset
                kind(f"{name}-{count}", chance)

    @contextlib.contextmanager
    def peers(self, act):
        kinds = [self.good] * 3 + [self.slow] * 2 + [self.deaf, self.silent, self.garbage]
        self.over = False
        with ThreadPoolExecutor(len(kinds)) as pool:
            players = [pool.submit(self.play, kind, f"{act}-{n}") for n, kind in enumerate(kinds)]
            try:
                yield
            finally:
                self.over = True
                for player in players:
                    player.result()

    def meddle(self, api):
        """For a while, and on a slow machine until there is something to check."""
        chance, end = random.Random(1), time.monotonic() + SECONDS
        cut_off, stored = len(self.cut_off), len(self.stored)

        def once():
            assert api.post("/v1/reload").status == 200
            for act in ("ask", "kick"):
                id = chance.choice(sorted(self.online.copy()) or ["nobody"])
                if act == "ask":
                    assert api.command(id, "ask", timeout=0.01).status in (404, 502, 504)
                elif api.delete(device_path(id)).status != 404:
                    self.kicked.add(id)
            return (time.monotonic() > end and len(self.cut_off) > cut_off + 1
                    and len(self.stored) > stored + 20)

        wait_until(once, "enough chaos", pause=0.05)

    def check_closes(self, log, *reasons):
        """Whoever lacks a response was closed once, and for a cause that the test gave."""
        for id in self.cut_off:
            log.wait("gone", who=id)
            line, = log.find("gone", who=id)
            assert line["why"] in (*reasons, *["kicked"] * (id in self.kicked)), line


@pytest.mark.parametrize("odds", [{}, {"short": 3, "again": 8, "reset": 300}], ids=["", "faults"])
def test_every_request_is_answered_in_order_or_closed_and_nothing_is_left(gateway, odds):
    api = gateway.start(
        SCRIPT, protocol="login = LOGIN", admin="", reactors=2, workers=2, env=faults(**odds),
        gateway="handler_cpu = 100", listener=LISTENER % 100,
        config='listener "impatient" { listen = "127.0.0.1:0", script = "main.lua", %s }'
               % (LISTENER % 0.05)).api()
    buffers, descriptors = api.metrics()["buffer_bytes"], gateway.descriptors()
    chaos, resets = Chaos(gateway), ["reset"] * bool(odds)

    with chaos.peers("first"):
        chaos.meddle(api)
    gateway.wait_for_descriptors(descriptors)
    wait_until(lambda: not total(api.metrics(), *QUEUES), "empty queues")
    wait_until(lambda: api.metrics()["buffer_bytes"] <= buffers, "the buffers' return")
    metrics = api.metrics()
    assert total(metrics, "closes_total") == metrics["accepts_total"]
    chaos.check_closes(gateway.log, *resets)

    with chaos.peers("second"):
        chaos.meddle(api)
        chaos.draining = True
        gateway.process.terminate()
        assert gateway.wait() == 0  # a debug build also asserts that it holds no buffer
        chaos.over = True
    chaos.check_closes(gateway.log, "shutdown", *resets)
    stored = [it["data"][0] for it in gateway.start().api().events(topic="report")]
    assert len(stored) == len(set(stored)) and chaos.stored <= set(stored)

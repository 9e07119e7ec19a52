"""Work that waits on a worker is counted, in every kind of protocol, so that no limit is reached."""
import random

import pytest

from harness.binary import wait_until
from harness.device import Device
from harness.gateway import LOGIN, OTHER, PUSH, WORK
from harness.protocols import PROTOCOLS, Vendor
from harness.tls import SERVER, TLS, TlsDevice
from harness.websocket import WEBSOCKET, WebSocketDevice

MIB = 2**20

# `hold` waits until the device "keeper" gets the command `open`. That needs no room on the worker,
# since the command has been waiting from the start.
HOLD = """
local is_open = false
local function hold() while not is_open do gw.sleep(0.02) end end
function p.commands.open(conn) ask(conn, "now?") is_open = true end
"""

# Counts each connection's reports, which must come in order, and tells it of the last.
COUNTER = HOLD + """
function report(conn, value)
  if not value.at_once then hold() end
  conn.state.count = (conn.state.count or 0) + 1
  assert(value.n == conn.state.count, "out of order")
  if value.last then tell(conn, "got " .. value.n) end
end
"""


@pytest.fixture(params=PROTOCOLS, ids=lambda kind: kind.__name__.lower())
def kind(request):
    return request.param


def tables(count):
    """Decodes to about 80 bytes for each."""
    return [[]] * count


def count_waiting(api):
    metrics = api.metrics()
    return metrics["parked_frames"] + metrics["waits"]


class Fleet:
    def __init__(self, gateway, kind, script, limits="", *, listener="", device=Device, files={}):
        self.gateway, self.kind, self.device = gateway, kind, device
        gateway.start(files={**kind.files(script), **files}, admin="", listener=listener,
                      gateway=f"worker_memory = {16 * MIB}, handler_cpu = 100, {limits}")
        self.api = gateway.api()
        self.keeper = self.connect().log_in("keeper")
        self.opening = gateway.api().send_command("keeper", "open", timeout=120)
        assert self.keeper.hear() == "now?"

    def connect(self):
        return self.kind(self.gateway.connect(kind=self.device))

    def log_in(self, count):
        return [self.connect().log_in(f"d{n}") for n in range(count)]

    def await_frames(self, count):
        """Returns once that many frames are with the worker."""
        wait_until(lambda: count_waiting(self.api) > count, "the frames")  # the keeper waits too

    def open(self):
        self.keeper.reply()
        assert self.opening.receive().value is None

    def assert_nothing_failed(self):
        assert self.api.metrics()["worker_resets_total"] == 0
        assert [it for it in self.gateway.log.lines if it["message"] == "script error"] == []


@pytest.mark.parametrize("transport", [{}, {"listener": TLS, "device": TlsDevice,
                                            "files": SERVER.files("server")}], ids=["tcp", "tls"])
def test_a_fleet_flushes_its_backlog(gateway, kind, transport):
    fleet = Fleet(gateway, kind, COUNTER, **transport)
    peers, count = fleet.log_in(60), 1500
    backlog = b"".join(peers[0].report({"n": n, "last": n == count}) for n in range(1, count + 1))
    for peer in peers:
        peer.write(backlog)
    fleet.await_frames(len(peers) * count)
    assert fleet.api.metrics()['lua_memory_bytes{thread="worker-0"}'] < 8 * MIB
    fleet.open()
    assert {peer.hear() for peer in peers} == {f"got {count}"}
    fleet.assert_nothing_failed()


def test_large_uploads_wait_while_small_reports_go_on(gateway, kind):
    fleet = Fleet(gateway, kind, COUNTER)
    bystander, *peers = fleet.log_in(41)
    upload = bystander.report({"n": 1, "last": True, "rows": tables(10_000)})
    for peer in peers:
        peer.write(upload)
    fleet.await_frames(len(peers))
    bystander.write(bystander.report({"n": 1, "last": True, "at_once": True}))
    assert bystander.hear() == "got 1"
    fleet.open()
    assert {peer.hear() for peer in peers} == {"got 1"}
    fleet.assert_nothing_failed()


def test_strangers_get_a_small_share(gateway, kind):
    fleet = Fleet(gateway, kind, COUNTER + "function check(_, it) if it.rows then hold() end end")
    strangers = [fleet.connect() for _ in range(80)]
    for n, stranger in enumerate(strangers):
        stranger.write(stranger.login({"id": f"s{n}", "rows": tables(4000)}))
    fleet.await_frames(len(strangers))
    good = fleet.connect().log_in("good")
    good.write(good.report({"n": 1, "last": True, "at_once": True, "rows": tables(10_000)}))
    assert good.hear() == "got 1"
    fleet.open()
    for stranger in strangers:
        stranger.await_welcome()
    fleet.assert_nothing_failed()


def test_frames_timers_and_closes_wait_before_max_waiting(gateway, kind):
    fleet = Fleet(gateway, kind, COUNTER + """
        function p.commands.later(conn) conn:after(0.1, "late") end
        function p.timers.late(conn) hold() tell(conn, "late") end
        function p.on_close(conn) hold() conn:publish("gone", 1) end""", "max_waiting = 8")
    timed, leaving, *peers = fleet.log_in(22)
    assert fleet.api.command("d0", "later").value is None
    for peer in peers:
        peer.write(peer.report({"n": 1, "last": True}))
    fleet.await_frames(len(peers))
    leaving.device.close()
    assert fleet.api.command("d0", "later").failure == (429, "busy", False)
    fleet.open()
    assert {peer.hear() for peer in peers} == {"got 1"}
    assert timed.hear() == "late"
    wait_until(lambda: "gone" in {event["topic"] for event in fleet.api.events()}, "on_close")
    fleet.assert_nothing_failed()


def test_hooks_of_new_connections_wait_too(gateway):
    gateway.start(HOLD + """
        p.on[WORK] = function() is_open = true end
        function p.on_upgrade(_, request)
          local rows = {}
          for i = 1, 5000 do rows[i] = {} end
          if request.path ~= "/keeper" then hold() end
          return #rows == 5000
        end""", listener=WEBSOCKET, gateway=f"worker_memory = {16 * MIB}", admin="")
    keeper, api = gateway.connect(kind=WebSocketDevice, path="/keeper"), gateway.api()
    devices = [gateway.connect() for _ in range(100)]
    for device in devices:
        device.write(b"GET / HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                     b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: " + b"A" * 22 + b"==\r\n\r\n")
    wait_until(lambda: count_waiting(api) >= len(devices), "the requests")
    keeper.call(WORK)
    assert {device.read(12) for device in devices} == {b"HTTP/1.1 101"}


def test_a_reply_is_found_behind_frames_that_wait_as_bytes(gateway, kind):
    fleet = Fleet(gateway, kind, COUNTER + 'function p.commands.ask(conn) ask(conn, "?") return 1 end')
    peer, = fleet.log_in(1)
    peer.write(b"".join(peer.report({"n": n, "last": n == 3000}) for n in range(1, 3001)))
    fleet.await_frames(3000)
    call = gateway.api().send_command("d0", "ask")
    assert peer.hear() == "?"
    peer.reply()
    peer.device.half_close()
    assert call.receive().value == 1
    fleet.open()
    assert peer.hear() == "got 3000"


def test_the_search_for_replies_is_bounded(gateway):
    fleet = Fleet(gateway, Vendor, COUNTER + 'function p.commands.ask(conn) ask(conn, "?") end')
    peers = fleet.log_in(20)
    for peer in peers:
        peer.write(b"".join(peer.report({"n": n, "last": n == 100, "rows": tables(150)})
                            for n in range(1, 101)))
    fleet.await_frames(2000)
    calls = [gateway.api().send_command(f"d{n}", "ask", timeout=60) for n in range(20)]
    assert calls[-1].receive().failure[:2] == (429, "busy")
    fleet.open()
    for peer in peers:
        assert "got 100" in (peer.hear() for _ in range(2))
    assert fleet.api.metrics()["worker_resets_total"] == 0


def test_a_reply_from_before_its_request_answers_nothing(gateway):
    fleet = Fleet(gateway, Vendor, COUNTER + """
        function p.commands.ask(conn) return conn:request("?", "key") end""",
                  listener="input_watermark = 16384")
    peer, = fleet.log_in(1)
    peer.write(b"".join(peer.report({"n": n}) for n in range(1, 301)) + peer.line("reply", "stale"))
    fleet.await_frames(301)
    call = gateway.api().send_command("d0", "ask")
    assert peer.hear() == "?"
    peer.write(peer.line("reply", "own"))
    assert call.receive().value == "own"
    fleet.open()


@pytest.mark.parametrize("seed", range(3))
def test_decode_runs_once_for_each_frame_and_in_order(gateway, seed):
    """Waits and requests come at random, so frames are decoded on arrival, late and in a search."""
    gateway.start(files=Vendor.files("""
        local decode = p.decode
        function p.decode(r, conn)
          local type, value, key = decode(r)
          if type == "report" then
            conn.state.decoded = (conn.state.decoded or 0) + 1
            value.decoded = conn.state.decoded
          end
          return type, value, key
        end
        function report(conn, value)
          conn.state.count = (conn.state.count or 0) + 1
          assert(value.n == conn.state.count and value.n == value.decoded)
          if value.act == "sleep" then gw.sleep(0.002) end
          if value.act == "ask" then ask(conn, "?") end
          if value.act == "end" then tell(conn, "done") end
        end"""), listener="input_watermark = 2048")
    peer, dice = Vendor(gateway.connect()).log_in("d"), random.Random(seed)
    count = 0
    for _ in range(20):
        acts = dice.choices(["", "sleep", "ask"], [50, 2, 1], k=dice.randrange(200)) + ["end"]
        peer.write(b"".join(peer.report({"n": n, "act": act}) for n, act in enumerate(acts, count + 1)))
        count += len(acts)
        for _ in range(acts.count("ask")):
            assert peer.hear() == "?"
            peer.reply()
        assert peer.hear() == "done"
    assert [it for it in gateway.log.lines if it["message"] == "script error"] == []


@pytest.mark.parametrize("refers_to_table", [False, True])
def test_transfers_do_not_pile_up_old_scripts(gateway, refers_to_table):
    firmware = bytes(400_000)
    gateway.start("""
        local big = {}
        for i = 1, 2 ^ 18 - 1 do big[i] = i end
        p.on[OTHER] = function() return #big end
        p.on[WORK] = function(conn)
          local size = conn:send_file(PUSH, "a.bin")
          return %s
        end""" % ("big and size" if refers_to_table else "size"), files={"files/a.bin": firmware},
                  gateway=f"worker_memory = {24 * MIB}", listener="send_buffer = 4096", admin="")
    devices = []
    for _ in range(15):
        devices.append(gateway.connect(receive_buffer=4096))
        devices[-1].send(WORK)
        assert devices[-1].receive().type == PUSH
        gateway.reload()
    outcomes = []
    for device in devices:
        while (frame := device.receive()).type == PUSH:
            pass
        outcomes.append(frame.code or frame.body)
    assert outcomes[-1] == len(firmware)
    assert set(outcomes) == ({len(firmware), "busy"} if refers_to_table else {len(firmware)})
    assert gateway.api().metrics()["worker_resets_total"] == 0


def test_chunks_that_were_sent_take_no_room(gateway):
    """The script's own data fills over half of the worker, and the transfers never end."""
    gateway.start("""
        local big = {}
        for i = 1, 10 do big[i] = gw.random_bytes(16):rep(2 ^ 16) end
        p.on[OTHER] = function() return #big end
        p.on[WORK] = function(conn, offset)
          conn:send_file(PUSH, "a.bin", { offset = offset, chunk = 2 ^ 17 })
        end""", files={"files/a.bin": random.Random(1).randbytes(400_000)},
                  gateway=f"worker_memory = {18 * MIB}", listener="send_buffer = 4096")
    for offset in range(100):
        device = gateway.connect(receive_buffer=4096)
        device.send(WORK, offset)
        device.read(1)
    assert gateway.connect().call(OTHER) == 10


def test_chunks_that_were_sent_are_freed(gateway):
    """What stays on a fiber's stack depends on how the code was compiled, so each round starts anew."""
    gateway.start("""
        p.on[LOGIN] = function() require("jit").flush() end
        p.on[OTHER] = function() collectgarbage() return collectgarbage("count") * 1024 end
        p.on[WORK] = function(conn, offset)
          conn:send_file(PUSH, "a.bin", { offset = offset, chunk = 2 ^ 17 })
        end""", files={"files/a.bin": random.Random(1).randbytes(400_000)},
                  listener="send_buffer = 4096, allow_ffi = true")
    control, stalled = gateway.connect(), 60
    for empty_transfers in range(0, 500, 50):
        control.call(LOGIN)
        for _ in range(empty_transfers):
            control.call(WORK, 400_000)
        before = control.call(OTHER)
        for offset in range(stalled):
            device = gateway.connect(receive_buffer=4096)
            device.send(WORK, offset)
            device.read(1)
        assert control.call(OTHER) - before < stalled * 16_384


def test_a_wait_keeps_no_garbage_of_an_earlier_handler(gateway):
    """It takes over that handler's fiber, and interpreted code leaves the most on the stack."""
    gateway.start("""
        local function parse(text, body, depth)
          return depth == 0 and #text or 1 + parse(text, body, depth - 1)
        end
        require("jit").off(parse)
        p.on[LOGIN] = function() collectgarbage() return collectgarbage("count") * 1024 end
        p.on[OTHER] = function(_, body) return parse(body.text, body, 40) end
        p.on[WORK] = function(conn) conn:request(PUSH) end""", listener="allow_ffi = true")
    uploader, devices = gateway.connect(), [gateway.connect() for _ in range(300)]
    before = uploader.call(LOGIN)
    for n, device in enumerate(devices):
        uploader.call(OTHER, {"text": f"{n:60000}"})
        device.send(WORK)
        device.receive()
    assert uploader.call(LOGIN) - before < len(devices) * 16_384

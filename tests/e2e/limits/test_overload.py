"""A full worker under each `overload`, `buffer_memory`, and the deadline for a slow reader."""
import contextlib
import signal
import time

import pytest

from harness.binary import wait_until
from harness.device import PING, frame, request
from harness.gate import GATE, open_gate
from harness.gateway import ECHO, OTHER, WORK
from harness.websocket import WEBSOCKET, WebSocketDevice

MIB = 2**20
TIGHT = "send_buffer = 16384,"

# WORK takes longer than `overload_after`, so whatever came with it has waited too long.
SLOW = {"waits": "p.on[WORK] = function() gw.sleep(0.5) end\n",
        "burns": """p.on[WORK] = function()
                      local stop = os.clock() + 0.5
                      while os.clock() < stop do end
                    end
                 """}
NOTES = "p.on[OTHER] = function(conn, body) conn:send(PUSH, body) return body end\n"


def start(gateway, policy, handler="waits", **parts):
    return gateway.start(SLOW[handler] + NOTES, gateway="handler_cpu = 100", admin="", **parts,
                         listener=f'overload = "{policy}", overload_after = 0.4'
                         ).connect()


def metric(gateway, name):
    return gateway.api().metrics()[name]


@pytest.mark.parametrize("handler, protocol", [
    ("waits", ""), ("burns", ""), ("waits", "order_by = function() return 1 end")])
def test_busy_answers_late_requests_in_order_and_loses_no_notification(gateway, handler, protocol):
    device = start(gateway, "busy", handler, protocol=protocol)
    device.write(request(WORK, 1) + request(ECHO, 2) + frame(OTHER, "kept") + request(ECHO, 3))
    assert [(it.sequence, it.code or it.body) for it in device.receive_many(4)] == [
        (1, None), (2, "busy"), (None, "kept"), (3, "busy")]
    assert metric(gateway, 'overloads_total{action="busy"}') == 2
    assert device.call(ECHO, "recovered") == "recovered"


def test_what_waited_in_the_socket_is_late_too(gateway):
    device = gateway.start(GATE + "p.on[WORK] = function() gate() end", admin="", listener="""
        overload = "busy", overload_after = 0.4, input_watermark = 1""").connect()
    device.write(request(WORK, 0) + request(ECHO, 1))
    wait_until(lambda: metric(gateway, 'pauses_total{cause="input_watermark"}'), "the pause")
    device.write(request(ECHO, 2))
    time.sleep(0.41)
    open_gate(gateway)
    assert [it.code for it in device.receive_many(3)] == [None, "busy", "busy"]
    assert device.call(ECHO, "recovered") == "recovered"


def test_shed_drops_only_late_notifications_of_low_priority(gateway):
    device = start(gateway, "shed", protocol="low_priority = { OTHER }")
    device.write(frame(OTHER, "early") + frame(WORK) + frame(OTHER, "late") + frame(ECHO)
                 + request(OTHER, 1, "asked"))
    assert [it.body for it in device.receive_many(3)] == ["early", "asked", "asked"]
    assert metric(gateway, 'overloads_total{action="shed"}') == 1


def test_shed_goes_by_the_types_that_a_vendor_protocol_decodes(gateway):
    device = gateway.start("""
        function p.decode(r) return r:rest() end
        p.on = { work = function() gw.sleep(0.5) end,
                 position = function() return "P" end, alarm = function() return "A" end }
    """, protocol=r'frame = { stop = "\n" }, low_priority = "position"',
        listener='overload = "shed", overload_after = 0.4').connect()
    device.write(b"position\nwork\nposition\nalarm\n")
    assert device.read(4) == b"P\nA\n"


def test_low_priority_takes_frame_types(gateway):
    assert "low_priority: a frame type" in gateway.check(protocol='low_priority = "x"').stderr


def test_close_ends_the_connection_whose_frame_is_late(gateway):
    device, other = start(gateway, "close"), gateway.connect()
    device.write(request(WORK, 1) + frame(OTHER, "never") + request(ECHO, 2))
    assert [it.sequence for it in device.receive_to_end()] == [1]
    assert gateway.close_reason(device) == "overload"
    assert other.call(ECHO, 1) == 1


def test_a_reader_that_trickles_above_the_high_watermark_is_closed(gateway):
    device = gateway.start('p.on[WORK] = function(_, size) return ("x"):rep(size) end',
                           listener=TIGHT + "slow_reader_timeout = 0.3"
                           ).connect(receive_buffer=4096)
    device.send(WORK, 7 * MIB)
    with pytest.raises(ConnectionResetError):
        while device.read(1024):
            time.sleep(0.001)
    assert gateway.close_reason(device) == "slow_reader"


def write_or_lose(device, data):
    with contextlib.suppress(ConnectionError):
        device.write(data)


def evictions(gateway):
    return metric(gateway, 'closes_total{reason="buffer_memory"}')


def test_half_sent_frames_cannot_wedge_the_rest(gateway):
    """They all grow in step. As many buffers of the small one's size would fit, so it is never the largest."""
    gateway.start(gateway="buffer_memory = 8 * 2 ^ 20", reactors=2, admin="")
    small, whole = gateway.connect(), request(ECHO, 1, bytes(5000))
    small.write(whole[:-1])
    half = request(ECHO, 1, bytes(MIB - 100))[:60000]
    devices = [gateway.connect() for _ in range(800)]
    gateway.process.send_signal(signal.SIGSTOP)
    for device in devices:
        device.write(half)
    gateway.process.send_signal(signal.SIGCONT)
    wait_until(lambda: evictions(gateway) >= 650, "evictions", pause=0.05)
    wait_until(lambda: metric(gateway, "buffer_bytes") < 9 * MIB, "the budget", pause=0.05)
    small.write(whole[-1:])
    assert small.receive().body == bytes(5000)
    assert gateway.connect().call(ECHO, "in") == "in"


def test_the_largest_holder_goes_first_from_another_reactor(gateway):
    gateway.start('p.on[WORK] = function(conn) conn:send(PUSH, ("x"):rep(2 ^ 22)) end',
                  gateway="buffer_memory = 16 * 2 ^ 20", listener=TIGHT, reactors=2, admin="")
    deaf = gateway.connect(receive_buffer=4096)
    deaf.notify(WORK)
    wait_until(lambda: metric(gateway, "output_bytes") > 3 * MIB, "output")
    whole, devices = request(ECHO, 1, bytes(50000)), []
    while not evictions(gateway):
        for _ in range(8):
            devices.append(gateway.connect())
            devices[-1].write(request(PING, 0) + whole[:-1])
            devices[-1].receive()
            gateway.connect().close()  # takes the turn of the reactor that `deaf` is on
    assert gateway.close_reason(deaf) == "buffer_memory"
    assert evictions(gateway) == 1


def test_frames_queued_on_a_worker_count_and_are_freed(gateway):
    gateway.start(GATE + "p.on[WORK] = function(conn) pcall(conn.request, conn, PUSH) gate() end",
                  gateway="buffer_memory = 4 * 2 ^ 20", admin="")
    device = gateway.connect()
    device.notify(WORK)
    device.receive()
    write_or_lose(device, frame(ECHO, bytes(1000)) * 7000)
    wait_until(lambda: evictions(gateway), "the eviction")
    wait_until(lambda: not metric(gateway, "parked_bytes") > 1000, "the queue to go")
    open_gate(gateway)
    assert gateway.close_reason(device) == "buffer_memory"


def test_unfinished_websocket_messages_count(gateway):
    gateway.start(listener=WEBSOCKET, gateway="buffer_memory = 2 ^ 21", admin="")
    for _ in range(8):
        device = gateway.connect(kind=WebSocketDevice)
        with contextlib.suppress(ConnectionError):
            device.socket.sendall(b"\x82\xff" + (10**6).to_bytes(8, "big") + bytes(4 + 500_000))
    wait_until(lambda: evictions(gateway) >= 4, "evictions")
    assert gateway.connect(kind=WebSocketDevice).call(ECHO, 1) == 1

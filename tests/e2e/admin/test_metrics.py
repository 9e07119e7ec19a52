"""GET /metrics."""
import subprocess

from harness.binary import wait_until
from harness.device import request
from harness.gateway import ECHO, LOGIN, OTHER, PUSH, WORK


def wait_for(api, **expected):
    """Keys are names without the prefix. A pair is (labels, value)."""
    wanted = {name + (f"{{{value[0]}}}" if isinstance(value, tuple) else ""):
              value[1] if isinstance(value, tuple) else value for name, value in expected.items()}
    try:
        wait_until(lambda: wanted.items() <= api.metrics().items())
    except AssertionError:
        assert {name: api.metrics().get(name) for name in wanted} == wanted


def test_promtool_finds_nothing_and_no_token_is_needed(gateway):
    gateway.start('gw.counter("odd_Name_ms"):add()', admin="", reactors=2, workers=2)
    gateway.connect().call(ECHO, 1)
    text = gateway.api(token="").get("/metrics").raw
    checked = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True)
    assert (checked.returncode, checked.stdout, checked.stderr) == (0, b"", b"")


def test_traffic_is_counted_exactly(gateway):
    gateway.start("p.on[LOGIN] = function(conn) conn:login('a') end", admin="", reactors=2)
    api, known, stranger = gateway.api(), gateway.connect(), gateway.connect()
    known.call(LOGIN)
    for _ in range(10):
        stranger.call(ECHO, "abc")
    wait_for(api, accepts_total=2, connections=('thread="reactor-1"', 1), connections_active=2,
             connections_before_login=1, devices_online=1, frames_read_total=11,
             frames_written_total=11, read_bytes_total=14 + 10 * 18,
             written_bytes_total=14 + 10 * 18)
    known.close()
    stranger.write(b"no")
    wait_for(api, closes_total=('reason="peer_closed"', 1), connections_active=0,
             connections_before_login=0, devices_online=0)
    wait_for(api, closes_total=('reason="bad_magic"', 1))


def test_descriptors_follow_the_sockets(gateway):
    api = gateway.start(admin="", reactors=2, workers=2).api()
    before = api.metrics()["descriptors"]
    gateway.wait_for_descriptors(before)
    devices, other = [gateway.connect() for _ in range(20)], gateway.api()
    other.get("/live")
    wait_for(api, descriptors=before + 21)
    for client in [*devices, other]:
        client.close()
    wait_for(api, descriptors=before)


def test_no_label_comes_from_a_device_or_its_script(gateway):
    gateway.start("""
        p.on[WORK] = function(_, body) gw.fail(body) end
        p.on[OTHER] = function(conn, body) conn:close(body) end
        p.on[LOGIN] = function(_, body) gw.counter(body):add() end""", admin="")
    api, device = gateway.api(), gateway.connect()
    names = api.metrics().keys()
    assert device.ask(WORK, "chosen").code == "chosen"
    assert device.ask(LOGIN, "chosen").code == "internal"
    device.call(OTHER, "chosen")
    wait_for(api, refusals_total=('code="other"', 1), closes_total=('reason="script"', 1))
    assert api.metrics().keys() == names


def test_a_script_counter_adds_up_over_workers_and_reloads(gateway):
    gateway.start("""
        local seen = gw.counter("seen")
        p.on[WORK] = function(_, amount) seen:add(amount) end""", admin="", workers=2)
    devices = [gateway.connect(), gateway.connect()]
    devices[0].call(WORK, 5)
    devices[1].call(WORK)
    gateway.reload()
    devices[1].call(WORK, 10)
    assert devices[0].ask(WORK, -1).code == "internal"
    wait_for(gateway.api(), script_total=('name="seen"', 16), reloads_total=('result="ok"', 1))


def test_queues_show_while_they_fill_and_return_to_zero(gateway):
    gateway.start("""
        local is_released = false
        p.on[LOGIN] = function() is_released = true end
        p.on[WORK] = function() while not is_released do gw.sleep(0.02) end end
        p.on[OTHER] = function(conn) conn:send(PUSH, ("x"):rep(1e6)) end""",
                  admin="", listener="input_watermark = 1000, send_buffer = 4096")
    api, waiting, slow = gateway.api(), gateway.connect(), gateway.connect(receive_buffer=4096)
    waiting.write(request(WORK, 0) + b"".join(request(ECHO, n, "x" * 20) for n in range(50)))
    wait_for(api, parked_frames=50, parked_bytes=50 * 21, waits=1,
             pauses_total=('cause="input_watermark"', 1))
    slow.notify(OTHER)
    wait_for(api, pauses_total=('cause="high_watermark"', 1))
    during = api.metrics()
    assert 500_000 < during["output_bytes"] < 1_000_020 and during["short_writes_total"] >= 1
    assert during["connections_paused"] >= 1 and during["connection_output_bytes_count"] == 1

    assert slow.receive().type == PUSH
    slow.call(LOGIN)
    waiting.receive_many(51)
    wait_for(api, parked_frames=0, parked_bytes=0, waits=0, output_bytes=0, connections_paused=0,
             worker_queue_bytes=('thread="reactor-0"', 0))


def test_histograms_hold_a_handlers_wait(gateway):
    gateway.start("p.on[WORK] = function() gw.sleep(0.2) end", admin="")
    api = gateway.api()
    gateway.connect().call(WORK)
    wait_for(api, queue_wait_seconds_count=1, handler_seconds_count=1, write_wait_seconds_count=1,
             end_to_end_seconds_count=1, handler_seconds_bucket=('le="0.131072"', 0))
    metrics = api.metrics()
    assert 0.2 <= metrics["handler_seconds_sum"] <= metrics["end_to_end_seconds_sum"]


def test_samples_are_weighted_to_stand_for_every_frame(gateway):
    gateway.start(admin="")
    device = gateway.connect()
    device.write(b"".join(request(ECHO, n, {"n": n}) for n in range(2000)))
    device.receive_many(2000)
    assert 2000 - 61 <= gateway.api().metrics()["queue_wait_seconds_count"] <= 2000


def test_a_long_handler_and_its_garbage_are_counted(gateway):
    gateway.start("""
        p.on[WORK] = function()
          local kept, stop = {}, os.clock() + 0.1
          for i = 1, 50000 do kept[i] = { i } end
          while os.clock() < stop do end
        end""", admin="", gateway="handler_cpu = 10")
    device = gateway.connect()
    device.call(WORK)
    device.call(ECHO)
    metrics = gateway.api().metrics()
    assert metrics["long_handlers_total"] >= 1
    assert metrics['busy_seconds_total{thread="worker-0"}'] > 0.05
    assert metrics['lua_collection_seconds_total{thread="worker-0"}'] > 0
    assert metrics['lua_memory_bytes{thread="worker-0"}'] > 100_000

"""One peer cannot take every place, and nothing that a stranger does stops its clock."""
import contextlib
import select
import socket
import time

import pytest

from harness.binary import wait_until
from harness.device import PING, Device, frame, request
from harness.gateway import ECHO, LOGIN, OTHER, WORK
from harness.gate import GATE, OPEN
from harness.proxy import TRUSTED, binary_header
from harness.tls import SERVER, TLS, TlsDevice
from harness.udp import UDP, UdpDevice

LOGS_IN = "p.on[LOGIN] = function(conn, id) conn:login(id) end\n"
HOG, GOOD = "127.0.0.66", "127.0.0.7"
FEW_DESCRIPTORS = ["prlimit", "--nofile=160"]


def start(gateway, script=LOGS_IN, protocol="login = LOGIN", **parts):
    return gateway.start(script, protocol=protocol, **{"admin": "", "reactors": 2, **parts})


def hog(gateway, count, listener="main", source=HOG):
    return [gateway.connect(listener, source=source) for _ in range(count)]


def is_closed(device):
    """For one that is sent nothing."""
    poller = select.poll()
    poller.register(device.socket, select.POLLIN)
    return bool(poller.poll(0))


def still_open(devices):
    return [device for device in devices if not is_closed(device)]


def is_served(device):
    with contextlib.suppress(EOFError, ConnectionError):
        return device.call(PING, "in") == "in"
    return False


def log_in(device, id):
    device.call(LOGIN, id)
    assert device.call(ECHO, id) == id
    return device


def closes(gateway, reason):
    return gateway.api().metrics()[f'closes_total{{reason="{reason}"}}']


def test_at_the_descriptor_limit_devices_and_the_gateway_itself_are_served(gateway):
    start(gateway, LOGS_IN + "p.on[WORK] = function(_, url) return gw.http.get(url).status end",
          config='listener "other" { listen = "127.0.0.1:0", script = "main.lua" }',
          prefix=FEW_DESCRIPTORS)
    neighbour = log_in(gateway.connect(source=HOG), "neighbour")
    crowd = hog(gateway, 300)
    wait_until(lambda: len(still_open(crowd)) < 160, "the limit")
    good = [log_in(gateway.connect(name, source=GOOD), f"{name}{n}")
            for name in ("main", "other") for n in range(10)]
    api = gateway.api()
    assert api.get("/live").status == 200
    assert good[0].call(WORK, "http://%s:%d/live" % api.address) == 200
    gateway.reload()
    assert neighbour.call(ECHO, 1) == 1
    assert closes(gateway, "displaced") >= 20 and not gateway.log.find("cannot accept")


def test_the_admin_port_cannot_take_the_descriptors_of_devices(gateway):
    start(gateway, prefix=FEW_DESCRIPTORS)
    crowd = [gateway.own(Device(gateway.api().address, source=HOG)) for _ in range(300)]
    wait_until(lambda: len(still_open(crowd)) < 160, "the limit")
    for n in range(20):
        log_in(gateway.connect(source=GOOD), str(n))
    assert gateway.api().get("/v1/status").status == 200
    assert not gateway.log.find("cannot accept") and not gateway.log.find("admin cannot accept")


def test_devices_that_fill_the_descriptors_leave_room_for_the_admin_port(gateway):
    start(gateway, prefix=FEW_DESCRIPTORS)
    devices = []
    while is_served(device := gateway.connect()):
        devices.append(log_in(device, str(len(devices))))
    assert len(devices) > 60
    gateway.log.wait("connection refused", limit="descriptors")
    assert gateway.api().get("/v1/status").status == 200
    assert all(map(is_served, devices))


@pytest.mark.parametrize("limit", ["max_connections", "max_connections_before_login"])
def test_the_oldest_stranger_of_the_address_with_the_most_makes_room(gateway, limit):
    start(gateway, listener=f"{limit} = 8")
    strangers = []
    for source in ["127.0.0.8"] * 2 + [HOG] * 6:
        strangers.append(gateway.connect(source=source))
        # Its age counts from just after the first answer, which the second answer shows to be past.
        assert is_served(strangers[-1]) and is_served(strangers[-1])
    for n, source in enumerate([GOOD, "127.0.0.9"]):
        assert is_served(gateway.connect(source=source))
        assert gateway.close_reason(strangers[2 + n]) == "displaced"
    assert all(map(is_served, strangers[:2] + strangers[4:]))


def test_devices_that_have_logged_in_are_never_displaced(gateway):
    start(gateway, listener="max_connections = 4")
    devices = [log_in(gateway.connect(source=HOG), str(n)) for n in range(4)]
    assert gateway.close_reason(gateway.connect(source=GOOD)) == "connection_limit"
    assert all(map(is_served, devices))


@pytest.mark.parametrize("protocol", ["login = LOGIN", ""])
def test_silent_sockets_do_not_keep_a_tls_device_out(gateway, protocol):
    start(gateway, protocol=protocol, listener=TLS + "max_connections_before_login = 10",
          files=SERVER.files("server"))
    crowd = hog(gateway, 30)
    wait_until(lambda: len(still_open(crowd)) == 10, "the limit")
    log_in(gateway.connect(kind=TlsDevice, source=GOOD), "good")


@pytest.mark.parametrize("limit", ["max_connections", "max_connections_per_ip"])
def test_a_silent_socket_soon_makes_room_for_its_own_address(gateway, limit):
    start(gateway, listener=f"{limit} = 3")
    crowd = hog(gateway, 4)
    wait_until(lambda: len(still_open(crowd)) == 3, "the limit")
    wait_until(lambda: is_served(gateway.connect(source=HOG)), "room", pause=0.2)
    gateway.log.wait("connection closed", reason="displaced")
    assert len(still_open(crowd)) < 3


def test_a_storm_from_one_address_does_not_displace_the_logins_under_way(gateway):
    start(gateway, GATE + """
        p.on[LOGIN] = function(conn, id)
          if id ~= "opener" then gate() end
          conn:login(id)
        end
    """, listener="max_connections_before_login = 4")
    opener = log_in(gateway.connect(), "opener")
    first = hog(gateway, 4)
    for n, device in enumerate(first):
        device.send(LOGIN, str(n))
    gateway.log.wait("at the gate", count=4)
    until = time.monotonic() + 1.2  # past the grace of a silent one
    while time.monotonic() < until:
        assert not is_served(gateway.connect(source=HOG))
        time.sleep(0.02)
    opener.call(OPEN, "gate")
    assert [device.receive().code for device in first] == [None] * 4
    assert is_served(gateway.connect(source=HOG))


def working(gateway, count, source, **options):
    devices = []
    for _ in range(count):
        devices.append(gateway.connect(source=source, **options))
        assert is_served(devices[-1])
    return devices


def test_without_a_login_a_whole_frame_makes_a_device(gateway):
    start(gateway, protocol="", listener="max_connections = 12")
    devices = working(gateway, 6, GOOD)
    crowd = hog(gateway, 6)
    for stranger in crowd:
        stranger.write(request(PING, 1)[:-1])
    # The next connection may reach its reactor before the other reactor has taken the last of these.
    wait_until(lambda: gateway.api().metrics()["connections_active"] == 12, "the crowd to be in")
    assert not is_served(gateway.connect(source=HOG))
    assert all(is_served(gateway.connect(source=f"127.0.0.{n}")) for n in range(2, 6))
    wait_until(lambda: len(still_open(crowd)) == 2, "four to make room")
    assert all(map(is_served, devices))


@pytest.mark.parametrize("transport, kind", [("", Device), (UDP, UdpDevice)], ids=["tcp", "udp"])
def test_without_a_login_only_the_excess_of_an_address_makes_room(gateway, transport, kind):
    start(gateway, protocol="", listener=transport + "max_connections = 45")
    crowd = working(gateway, 45, HOG, kind=kind)
    for n in range(2, 6):
        working(gateway, 1, f"127.0.0.{n}", kind=kind)
    wait_until(lambda: closes(gateway, "displaced") == 4, "four to make room")
    assert all(map(is_served, crowd[:40]))
    assert closes(gateway, "displaced") == 4


def test_without_a_login_one_address_cannot_take_all_descriptors(gateway):
    start(gateway, protocol="", prefix=FEW_DESCRIPTORS)
    while is_served(gateway.connect(source=HOG)):
        pass
    working(gateway, 3, GOOD)


def test_refused_connections_do_not_use_up_the_accept_rate(gateway):
    """If they did, the good device would wait for 100 s."""
    start(gateway, protocol="", listener="accept_rate = 2, max_connections_per_ip = 1")
    working(gateway, 1, HOG)
    hog(gateway, 200)
    working(gateway, 1, GOOD)


def test_behind_a_balancer_the_named_address_makes_room_and_ipv6_by_its_network(gateway):
    start(gateway, listener=TRUSTED + "max_connections = 5")

    def connect(host):
        device = gateway.connect()
        device.write(binary_header(host, 1))
        return device

    bystander = connect("192.0.2.1")
    assert is_served(bystander)
    crowd = [connect(f"2001:db8::{n}") for n in range(1, 5)]
    assert all(map(is_served, crowd))
    assert not is_served(connect("2001:db8::99"))
    log_in(connect("2001:db8:0:1::1"), "good")
    wait_until(lambda: len(still_open(crowd)) == 3, "one to make room")
    assert is_served(bystander)


def test_one_address_cannot_take_all_udp_peers(gateway):
    start(gateway, listener=UDP + "max_connections = 6")
    neighbour = log_in(gateway.connect(kind=UdpDevice, source=HOG), "neighbour")
    for _ in range(5):
        assert is_served(gateway.connect(kind=UdpDevice, source=HOG))
    log_in(gateway.connect(kind=UdpDevice, source=GOOD), "good")
    gateway.log.wait("connection closed", reason="displaced")
    assert neighbour.call(ECHO, 1) == 1


@pytest.mark.parametrize("source", [HOG, "127.0.0.1"])
def test_silent_sockets_do_not_keep_callers_off_the_admin_port(gateway, source):
    start(gateway, admin="max_connections = 2")
    kept = gateway.api()
    assert kept.get("/v1/status").status == 200
    crowd = [gateway.own(Device(kept.address, source=source)) for _ in range(100)]
    wait_until(lambda: len(still_open(crowd)) == 65, "the limit")
    assert gateway.api().get("/v1/status").status == kept.get("/v1/status").status == 200
    assert gateway.api("").get("/live").status == 200


SLOW = """
p.on[LOGIN] = function(conn, how)
  if how == "ask" then conn:request(PUSH, nil, { timeout = 50 }) end
  if how == "large" then return ("x"):rep(500000) end
  gw.sleep(0.02)
  gw.fail("unauthorized")
end
"""


@pytest.mark.parametrize("sent, limit", [
    (request(PING, 1, bytes(1000)) * 10000, ""),
    (request(LOGIN, 1, "large") * 100, ""),
    (request(LOGIN, 1) * 5000, ""),
    (request(LOGIN, 1, "ask"), ""),
    (frame(OTHER) * 50000, "message_rate = 10"),
], ids=["pings", "unread answers", "login after login", "no reply", "past its rate"])
def test_a_stranger_that_never_reads_is_closed_at_the_login_timeout(gateway, sent, limit):
    gateway.configure(gateway="drain_timeout = 0.05")
    start(gateway, SLOW, listener="login_timeout = 0.3, send_buffer = 4096," + limit)
    gateway.connect(receive_buffer=4096).write_in_background(sent)
    wait_until(lambda: closes(gateway, "login_timeout") == 1, "the login timeout", pause=0.05)


def test_a_stranger_cannot_stay_by_sending_a_fin_and_not_reading(gateway):
    start(gateway, SLOW, listener="login_timeout = 0.3, close_timeout = 0.05, send_buffer = 4096")
    before = gateway.descriptors()
    stranger = gateway.connect(receive_buffer=4096)
    stranger.write(request(PING, 1, bytes(1000)) * 100)
    stranger.socket.shutdown(socket.SHUT_WR)
    gateway.log.wait("connection closed", peer=stranger.peer)
    gateway.wait_for_descriptors(before)

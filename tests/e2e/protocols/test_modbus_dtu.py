"""pymodbus is the meters, and a thread here the bridge that dials in."""
import contextlib
import select
import socket
import subprocess
import sys
import threading

import pytest

from harness.binary import PATIENCE, ROOT, SANITIZED, wait_until
from harness.shipped import Shipped
from harness.vendor import crc16

BRIDGE = "860000000000001"
METER = """{
  number = { address = 0 },
  voltage = { table = "input", address = 0, scale = 0.1 },
  temperature = { table = "input", address = 1, type = "i16" },
  energy = { table = "input", address = 2, type = "f32", order = "cdab" },
  pulses = { table = "input", address = 4, type = "u64" },
  relay = { table = "coil", address = 9 },
  door = { table = "discrete", address = 0 },
  missing = { address = 500 },
}"""
VALUES = {"voltage": 230.1, "temperature": -200, "energy": 123456.5, "pulses": 2 ** 64 - 1,
          "relay": True, "door": True}
TIMES = f"timeout = {1 if SANITIZED else 0.25}, quiet = 0.01, gap = 0, interval = 0.05"


def rtu(text):
    data = bytes.fromhex(text)
    return data + crc16(data, 0xA001).to_bytes(2, "little")


@contextlib.contextmanager
def pymodbus(framing):
    """Yields a connection to it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()

    def connect():
        assert slave.poll() is None
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(address)

    with subprocess.Popen([sys.executable, ROOT / "tests/e2e/peers/modbus_slave.py",
                           str(address[1]), framing]) as slave:
        try:
            with wait_until(connect, "pymodbus") as connection:
                yield connection
        finally:
            slave.kill()


@pytest.fixture
def bus():
    with pymodbus("rtu") as connection:
        yield connection


@contextlib.contextmanager
def bridged(gateway, bus, echoes=False):
    """Yields a set of units that are cut off from the bus. Each reply comes between heartbeats."""
    link, cut_off = gateway.connect().socket, set()

    def carry():
        link.sendall(BRIDGE.encode())
        while select.select([link, bus], [], [])[0]:
            for source in select.select([link, bus], [], [], 0)[0]:
                if not (data := source.recv(512)):
                    return
                if source is bus:
                    link.sendall(b"\xff" + data + b"\xff")
                elif data[0] not in cut_off:
                    link.sendall(data if echoes else b"")
                    bus.sendall(data)

    thread = threading.Thread(target=carry)
    thread.start()
    try:
        yield cut_off
    finally:
        bus.shutdown(socket.SHUT_RD)  # the thread may be about to write
        thread.join(PATIENCE)


def start(gateway, units, times=TIMES):
    return Shipped(gateway, "modbus_dtu.lua", f"id\n{BRIDGE}\n",
                   rf'heartbeat = "\xff", {times}, units = {{ {units} }}')


def test_a_dead_unit_does_not_stop_the_rest(gateway, bus):
    fleet = start(gateway, ", ".join([METER] * 3))
    with bridged(gateway, bus):
        for unit in (1, 3):
            assert fleet.wait("reading", f"{BRIDGE}-{unit}", count=2) == {
                "unit": unit, "values": {**VALUES, "number": unit},
                "errors": {"missing": "Modbus exception 2"}}
        online = {device["id"] for device in fleet.api.get("/v1/devices").value["devices"]}
        assert online == {BRIDGE, f"{BRIDGE}-1", f"{BRIDGE}-3"}
        gateway.log.wait("a unit does not answer", unit=2)


def test_a_unit_goes_offline_and_comes_back(gateway, bus):
    fleet, unit = start(gateway, METER), f"{BRIDGE}-1"
    with bridged(gateway, bus) as cut_off:
        fleet.wait("reading", unit)
        cut_off.add(1)
        assert fleet.wait("offline", unit)["reason"] == "timeout"
        cut_off.clear()
        fleet.wait("online", unit, count=2)
        assert not fleet.find("offline", BRIDGE)


def test_a_disabled_unit_does_not_stop_the_rest(gateway, bus):
    fleet = start(gateway, f"[1] = {METER}, [3] = {METER}")
    assert fleet.api.call("PUT", f"/v1/registry/{BRIDGE}-1", {"enabled": False}).status < 300
    with bridged(gateway, bus):
        fleet.wait("reading", f"{BRIDGE}-3", count=2)
        assert not fleet.find("reading", f"{BRIDGE}-1")


@pytest.mark.parametrize("echoes", [False, True])
def test_commands(gateway, bus, echoes):
    fleet, unit = start(gateway, METER, "gap = 0"), f"{BRIDGE}-1"
    command = fleet.api.command
    with bridged(gateway, bus, echoes):
        fleet.wait("reading", unit)
        for arguments in ({"address": 1, "value": -2}, {"address": 2, "values": [7, 8]},
                          {"address": 8, "table": "coil", "value": True}):
            assert command(unit, "write", arguments).value == {"ok": True}
        assert command(unit, "read", {"address": 0, "count": 4}).value == {
            "values": [1, 65534, 7, 8]}
        assert command(unit, "read", {"address": 7, "count": 3, "table": "coil"}).value == {
            "values": [False, True, True]}
        assert command(BRIDGE, "read", {"unit": 3, "address": 0}).value == {"values": [3]}
        assert command(unit, "read", {"address": 500}).failure == (502, "exception", True)
        assert command(unit, "write", {"address": 500, "value": 1}).failure == (502, "exception", True)
        assert command(unit, "write", {"value": 1}).failure == (400, "bad_request", False)
        for arguments in ({"address": 0}, {"address": 0, "value": 65536},
                          {"address": 0, "value": 1, "table": "input"}):
            assert command(unit, "write", arguments).failure == (502, "bad_arguments", False)


def test_a_bridge_that_is_a_server_is_dialled_and_polled(gateway, bus):
    gateway.configure(connect="%s:%d" % bus.getpeername())
    fleet = Shipped(gateway, "modbus_dtu.lua", "id\nhall\n",
                    f'id = "hall", gap = 0, interval = 0.05, units = {{ {METER} }}')
    assert fleet.wait("reading", "hall-1", count=2)["values"] == {**VALUES, "number": 1}
    assert fleet.api.command("hall", "read", {"unit": 3, "address": 0}).value == {"values": [3]}


def test_modbus_tcp_polls_and_writes(gateway):
    with pymodbus("tcp") as server:
        gateway.configure(connect="%s:%d" % server.getpeername())
        fleet = Shipped(gateway, "modbus_tcp.lua", "id\nplc\n",
                        f'id = "plc", {TIMES}, units = {{ {METER}, {METER}, {METER} }}')
        for unit in (1, 3):
            assert fleet.wait("reading", f"plc-{unit}", count=2) == {
                "unit": unit, "values": {**VALUES, "number": unit},
                "errors": {"missing": "Modbus exception 2"}}
        command = fleet.api.command
        for arguments in ({"address": 1, "value": -2}, {"address": 2, "values": [7, 8]}):
            assert command("plc-3", "write", arguments).value == {"ok": True}
        assert command("plc", "read", {"unit": 3, "address": 0, "count": 4}).value == {
            "values": [3, 65534, 7, 8]}
        assert command("plc-1", "write", {"address": 500, "value": 1}).failure == (502, "exception", True)
        assert not fleet.find("reading", "plc-2")


def test_a_reply_that_nobody_asked_for_is_kept_raw(gateway):
    fleet = start(gateway, "")
    gateway.connect().write(BRIDGE.encode() + rtu("09 03 02 1234"))
    assert fleet.wait("raw", BRIDGE)["hex"] == "0903021234"


@pytest.mark.parametrize("point, complaint", [
    ("{ adress = 0 }", 'unknown key "adress"'),
    ('{ address = 0, type = "float" }', "type is u16"),
    ('{ address = 65535, type = "u32" }', "address is 0 to 65535"),
])
def test_a_bad_register_map_fails_the_check(gateway, point, complaint):
    settings = f"units = {{ {{ v = {point} }} }}"
    result = gateway.check(**Shipped.parts("modbus_dtu.lua", "id\n", settings))
    assert result.returncode == 1 and f"settings.units[1].v: {complaint}" in result.stderr

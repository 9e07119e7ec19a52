"""A report in each shipped protocol but the trackers', beside the native one of scripts/sensor.lua."""
import functools
import random
import re
import struct

from kit.load import BRIEFLY, cost, cost_in_lock_step, json_lines
from kit.page import compared
from kit.run import Table, interleave
from kit.servers import ANYBODY, REPORT, moongate, scratch_file, shipped

from harness.device import request
from harness.websocket import WEBSOCKET
from protocols.test_modbus_dtu import rtu

DEVICES, VARIANTS = 100, 4096
NUMBERS = [f"3563070424{n:05}" for n in range(DEVICES)]
REGISTER_MAP = """{ voltage = { address = 0, scale = 0.1 }, current = { address = 1, type = "i16" },
    energy = { address = 2, type = "f32" } }"""
REGISTERS = struct.pack(">Hhf", 2301, -12, 1234.5)
draw = random.Random(1)


def unstored(source):
    """The script, keeping each event in the connection where it would have stored it."""
    source = source.replace(":publish_events(", ":publish(nil, ")
    changed, count = re.subn(r"([\w.]+):publish(?:_all)?\(", r"keep(\1, ", source)
    assert count
    return "local function keep(conn, _, value) conn.state.kept = value end " + changed


def reading():
    return {"ts": draw.getrandbits(31), "temp": round(draw.uniform(-20, 40), 2),
            "hum": draw.randrange(100), "bat": draw.randrange(3000, 4200)}


def variants(name, make):
    return json_lines(name, (make() for _ in range(VARIANTS)))


def in_hex(logins, make, count=VARIANTS, **options):
    def lines(name, frames):
        return scratch_file(name, "".join(frame.hex() + "\n" for frame in frames))

    return {"protocol": "hex", "login_file": lines("logins", logins),
            "body_file": lines("frames", (make() for _ in range(count))), **options}


def native():
    return {"type": REPORT, "body_file": variants("readings", reading), "expect": '{"ok": true}'}


def mqtt():
    return {"protocol": "mqtt", "body_file": variants("payloads", reading)}


def lines_of_json():
    return {"protocol": "text", "login": '{"type":"login","id":"{id}"}', "expect": '{"',
            "body_file": variants("lines", lambda: {"type": "report", "data": reading()})}


def ocpp():
    def call():
        value = {"timestamp": "2030-01-02T03:04:05Z", "sampledValue": [{"value": str(draw.getrandbits(20))}]}
        return [2, draw.randbytes(8).hex(), "MeterValues", {"connectorId": 1, "meterValue": [value]}]

    return {"protocol": "text", "websocket": "/ocpp/{id}", "subprotocol": "ocpp1.6", "expect": "[3,",
            "body_file": variants("calls", call)}


def both_ways(measure, contestants):
    """`measure(contestant, stored)` gives the cost of a report."""
    yield [cell for stored in (True, False)
           for cell in compared(interleave(functools.partial(measure, stored=stored), contestants))]


# The module that stores the events, where that is not the script itself.
PUBLISHERS = {"ocpp": "ocpp/calls"}


def start(script, listener, stored):
    publisher = PUBLISHERS.get(script, script)
    path = "main.lua" if publisher == script else publisher + ".lua"
    files = {} if stored else {path: unstored(shipped(publisher))}
    return moongate(shipped(script), listener=listener, files=files, config=ANYBODY)


def played(script, make_load, listener=""):
    def measure(contestant, stored):
        script, listener, load = contestant
        with start(script, listener, stored) as gateway:
            return cost(gateway, devices=DEVICES, depth=1 if stored else 16, **BRIEFLY, **load)

    return both_ways(measure, [(script, listener, make_load()), ("sensor", "", native())])


def rtu_meter():
    return rtu("01 03 0000 0004"), lambda _: rtu("01 03 08" + REGISTERS.hex())


def tcp_meter():
    return bytes(12), lambda question: question[:4] + b"\0\x0b\1\3\x08" + REGISTERS


def dlt645_meter():
    answer = bytes.fromhex("68 010000000000 68 91 08 33333433 ab896745")
    return bytes(20), lambda _: answer + bytes([sum(answer) % 256, 0x16])


def poll_meters(script, units, meter, stored):
    """The gateway asks, so a round trip is a meter's answer and the next question."""
    settings = f"settings = {{ interval = 1e-6, gap = 0, units = {{ {units} }} }}"
    polling = shipped("common/polling")
    direct = polling.replace("backlog.publish(conn, device, ", 'device:publish("reading", ')
    files = {"common/polling.lua": polling if stored else unstored(direct)}
    question, answer = meter()
    with moongate(shipped(script), listener=settings, files=files, config=ANYBODY) as gateway:
        bridges = [gateway.connect() for _ in NUMBERS]
        for bridge, number in zip(bridges, NUMBERS):
            bridge.write(number.encode())
        return cost_in_lock_step(gateway, bridges, b"", lambda it: it.write(answer(it.read(len(question)))))


def polled(*meter):
    return both_ways(lambda measure, stored: measure(stored), [functools.partial(poll_meters, *meter), hear_sensors])


def hear_sensors(stored):
    with start("sensor", "", stored) as gateway:
        sensors = [gateway.connect() for _ in NUMBERS]
        for sensor, number in zip(sensors, NUMBERS):
            sensor.call(0x0100, {"id": number})
        return cost_in_lock_step(gateway, sensors, request(REPORT, 1, reading()))


TABLE = Table("protocols", ["Stored, µs", "Native, µs", "Not stored, µs", "Native, µs"], {
    "mqtt": (played, "mqtt", mqtt, "settings = { json = true }"),
    "json-lines": (played, "json_lines", lines_of_json),
    "ocpp": (played, "ocpp", ocpp, WEBSOCKET),
    "modbus": (polled, "modbus_dtu", REGISTER_MAP, rtu_meter),
    "modbus-tcp": (polled, "modbus_tcp", REGISTER_MAP, tcp_meter),
    "dlt645": (polled, "dlt645", '["000000000001"] = { energy = { id = "00010000" } }', dlt645_meter),
})

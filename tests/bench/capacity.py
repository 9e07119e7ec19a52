"""The memory that each kind of connection takes, and whether the manual's formula adds up to what a
mixed fleet takes."""
import contextlib
import json
import os
import ssl
import time
from typing import NamedTuple

from kit.load import OVER_TLS, Fleet, holding, play
from kit.machine import MIB, kernel_memory, resident
from kit.page import figure, number_in
from kit.run import Table, main, require, scaled
from kit.servers import ANYBODY, LISTED, PUBLISH, SCRATCH, device_list, moongate, scratch_file, shipped

from harness import tls
from harness.binary import wait_until
from harness.receivers import Mosquitto
from harness.udp import UDP
from harness.websocket import WEBSOCKET

FLEETS, SMALL_FLEETS = (4000, 16000), (1000, 4000)  # a difference leaves out what does not grow with them
REPORTING = {"type": PUBLISH, "body": json.dumps({"temp": 21.5, "hum": 40, "bat": 97})}
SETTLE, TOLERANCE = 3, 0.15
CLIENT = {name: scratch_file(*file)
          for name, file in zip(("cert", "key"), tls.ROOT.issue("device").files("device").items())}


class Kind(NamedTuple):
    what: str
    listener: str = ""
    script: str = "main.lua"
    load: dict = {}


MQTT = {"protocol": "mqtt"}
KINDS = {
    "tcp": Kind("Logged in"),
    "sensor": Kind("With `scripts/sensor.lua`, which keeps a `conn.state`", "", "sensor.lua", {"type": 0x0110}),
    "websocket": Kind("Logged in", WEBSOCKET, load={"websocket": "/"}),
    "udp": Kind("Logged in", UDP, load={"udp": True}),
    "mqtt": Kind("No subscription", "", "mqtt.lua", MQTT),
    "mqtt-subscribed": Kind("One of its own", "", "mqtt.lua", {**MQTT, "subscribe": "devices/{id}/commands/#"}),
    "tls": Kind("After an X25519 exchange", tls.TLS, load={**OVER_TLS, "groups": "X25519"}),
    "tls-p256": Kind("After P-256", tls.TLS, load={**OVER_TLS, "groups": "P-256"}),
    "tls-certificate": Kind("X25519 and a client certificate", 'tls = { %s client_ca = "root.pem" },' % tls.PAIR,
                            load={**OVER_TLS, "groups": "X25519", **CLIENT}),
}


@contextlib.contextmanager
def gateway_for(kinds, devices=ANYBODY, files=()):
    """It has a listener named after each kind, and has been busy enough to fill its caches."""
    listeners = "".join(f'listener "{name}" {{ listen = "127.0.0.1:0", script = "{KINDS[name].script}", '
                        f"{KINDS[name].listener} }}\n" for name in kinds)
    files = {"sensor.lua": shipped("sensor"), "mqtt.lua": shipped("mqtt"), "root.pem": tls.ROOT.pem, **dict(files)}
    with moongate(config=devices + listeners, files=files, admin="") as gateway:
        play(gateway, **REPORTING, devices=100, depth=1, duration=1.5)
        yield gateway


def options_of(name):
    """TLS devices come slowly, so that no memory of waiting handshakes is counted."""
    load = KINDS[name].load
    options = {**REPORTING, **load, "interval": 2, "listener": [name], "connect_rate": 500 if "tls" in load else 5000}
    return {key: value for key, value in options.items() if key != "type" or "protocol" not in options}


def settled_kernel_memory():
    """The kernel frees closed sockets a while later."""
    def settled():
        readings.append(kernel_memory())
        return len(readings) > 3 and max(readings[-4:]) - min(readings[-4:]) < MIB / 2

    readings = []
    wait_until(settled, "a quiet kernel", pause=0.25)
    return readings[-1]


def usage(server):
    """(process, kernel). Loopback has both ends of each socket, and only one is the server's."""
    time.sleep(scaled(SETTLE))
    return resident(server), kernel_memory() / 2


def each(server, hold, fleets=FLEETS):
    """Cells for the bytes that one more connection takes. `hold(count, first)` adds some."""
    few, more = scaled(fleets[0]), scaled(fleets[1] - fleets[0])
    settled_kernel_memory()
    with hold(few, 1):
        before = usage(server)
        with hold(more, 1 + few):
            return [figure(max(round((b - a) / more), 0)) for a, b in zip(before, usage(server))]


def connection(name):
    def hold(count, first):
        return holding(gateway, count, first=first, **options_of(name))

    with gateway_for([name]) as gateway:
        process, kernel = each(gateway, hold, SMALL_FLEETS if "tls" in KINDS[name].load else FLEETS)
    yield KINDS[name].what, process, "0" if name == "udp" else kernel  # its sockets are all the devices'


def handshake():
    @contextlib.contextmanager
    def hold(count, _):
        for device in [gateway.connect("tls") for _ in range(count)]:
            device.write(hello)
            device.read(1)
        yield

    outgoing = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        tls.client_context().wrap_bio(ssl.MemoryBIO(), outgoing, False, "localhost").do_handshake()
    hello = outgoing.read()
    with gateway_for(["tls"]) as gateway:
        yield "While it is unfinished", each(gateway, hold, SMALL_FLEETS)[0], ""


def mosquitto():
    @contextlib.contextmanager
    def hold(count, first):
        with Fleet(broker, devices=count, first=first, duration=600, **options) as fleet:
            wait_until(lambda: len(os.listdir(f"/proc/{broker.process.pid}/fd")) > first + count, pause=0.1)
            yield
            assert fleet.stop()["stayed"] == count

    for name in "mqtt", "mqtt-subscribed":
        options = {**options_of(name), "listener": (), "connect_rate": 500}  # its backlog is 100
        with Mosquitto(SCRATCH) as broker:
            broker.leave()
            broker.address = lambda: ("127.0.0.1", broker.port)
            yield f"Mosquitto, as `{name}`", *each(broker, hold, SMALL_FLEETS)


def listed():
    def size(rows):
        with moongate(config=LISTED, files=device_list(rows)) as gateway:
            return resident(gateway)

    yield "A row of `devices.csv`, online or not", figure((size(200_000) - size(100_000)) / 100_000), ""


def base():
    with gateway_for(["tcp", "mqtt", "tls"]) as gateway:
        yield "The gateway itself, with warm caches", figure(usage(gateway)[0]), ""


SIZES = Table("sizes", ["What", "Process, bytes", "Kernel, bytes"], {
    "base": (base,),
    "listed": (listed,),
    **{name: (connection, name) for name in KINDS},
    "tls-handshake": (handshake,),
    "mosquitto": (mosquitto,),
})

MIX = {"sensor": 6000, "mqtt-subscribed": 3000, "websocket": 1000, "tls": 2000}
NODES = 3


def formula(mix, rows):
    """The manual's, with the sizes that it gives or that this run has measured."""
    sizes = SIZES.rows()
    counts = {"base": 1, "listed": rows, **mix}
    return sum(count * number_in(cell) for name, count in counts.items() for cell in sizes[name][0][1:] if cell)


def mixed():
    """One node of three, and then with its half of what a lost one held."""
    own = {name: scaled(count) for name, count in MIX.items()}
    taken_over = {name: count // (NODES - 1) for name, count in own.items()}
    rows, held, first = NODES * sum(own.values()), dict.fromkeys(own, 0), 1
    with gateway_for(MIX, LISTED, device_list(rows)) as gateway, contextlib.ExitStack() as stack:
        kernel_before = settled_kernel_memory() / 2
        for what, more in ("Its own devices", own), ("After a failover", taken_over):
            for name, count in more.items():
                stack.enter_context(holding(gateway, count, first=first, **{**options_of(name), "interval": 10}))
                held[name] += count
                first += count
            predicted, measured = formula(held, rows), sum(usage(gateway)) - kernel_before
            require(abs(predicted / measured - 1) < TOLERANCE, "the formula matches")
            yield (what, f"{sum(held.values()):,}", figure(predicted / MIB, "MiB"), figure(measured / MIB, "MiB"),
                   f"{predicted / measured - 1:+.0%}")


main(SIZES, Table("formula", ["When", "Devices", "The formula", "Measured", "Off by"], {"mixed": (mixed,)}), runs=1)

"""The number of connections, handlers that wait, and each transport."""
import contextlib

from kit.load import BRIEFLY, OVER_TLS, cost, cost_in_lock_step, play, reports
from kit.page import compared
from kit.run import Table, interleave
from kit.servers import MIRROR, TITLES, WAIT, column, contest, moongate

from harness.device import request
from harness.dial import DialledDevice, Server
from harness.proxy import TRUSTED, ProxiedDevice
from harness.udp import UDP
from harness.websocket import WEBSOCKET


def count(devices):
    load = {"devices": devices, "depth": 1, "no_login": True, "warm_up": 0.1, "duration": 0.8, **reports()}
    yield compared(contest(["moongate", "floor"], lambda server: cost(server, **load)))


COUNTS = Table("connections", ["Moongate, µs", "Floor, µs"],
               {f"{devices}-open": (count, devices) for devices in (1000, 5000, 19000)})

WAITERS = ["moongate", "tarantool"]


def wait(ms):
    def measure(server):
        result = play(server, devices=1000, interval=0.05, type=WAIT, body=ms, expect=ms, no_login=True,
                      **BRIEFLY)
        return result["server"]["cpu_us_per_reply"], result["latency_ms"]["p50"]

    results = contest(WAITERS, measure)
    yield *compared(column(results, 0), "µs"), *compared(column(results, 1), "ms")


WAITS = Table("waits", [f"{what}: {TITLES[name]}" for what in ("CPU", "Latency") for name in WAITERS],
              {f"wait-{ms}ms": (wait, ms) for ms in (0, 1, 10)})


def transport(settings, options):
    def measure(side):
        with moongate(**side[0]) as gateway:
            return cost(gateway, **load, **side[1])

    load = {"devices": 100, "depth": 1, **BRIEFLY, **reports()}
    yield compared(interleave(measure, [(settings, options), ({}, {})]))


@contextlib.contextmanager
def accepted(devices, listener="", **options):
    with moongate(listener=listener) as gateway:
        yield gateway, [gateway.connect(**options) for _ in range(devices)]


@contextlib.contextmanager
def dialled(devices):
    """A listener dials one device."""
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(contextlib.closing(Server().listen())) for _ in range(devices)]
        gateway = stack.enter_context(moongate(config="".join(
            f'listener "to{n}" {{ connect = "{it.address}", script = "main.lua" }}\n'
            for n, it in enumerate(servers))))
        yield gateway, [gateway.own(DialledDevice(it)) for it in servers]


def in_lock_step(start):
    def measure(begin):
        with begin(32) as (gateway, devices):
            return cost_in_lock_step(gateway, devices, request(MIRROR, 1, {"temp": 21.5}))

    yield compared(interleave(measure, [start, accepted]))


TRANSPORTS = Table("transports", ["CPU, µs", "The same load over TCP, µs"], {
    "tls": (transport, {"tls": True}, OVER_TLS),
    "websocket": (transport, {"listener": WEBSOCKET}, {"websocket": "/"}),
    "websocket-tls": (transport, {"listener": WEBSOCKET, "tls": True}, {"websocket": "/", **OVER_TLS}),
    "udp": (transport, {"listener": UDP}, {"udp": True}),
    "proxy": (in_lock_step, lambda devices: accepted(devices, TRUSTED, kind=ProxiedDevice)),
    "dial-out": (in_lock_step, dialled),
})

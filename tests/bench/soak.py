"""Runs light, mixed traffic for ten minutes, and fails unless the gateway's memory stays flat.

The first third of the time is for the caches to fill. After
that, the last third may hold no more than ALLOWANCE over the middle one.
"""
import collections
import random
import statistics
import time

from kit.machine import MIB
from kit.run import Table, main, require, scaled

from harness.api import device_path
from harness.device import DEFLATE, PING, Device
from harness.gateway import ECHO, LOGIN, OTHER, WORK, running

SCRIPT = """
p.on[LOGIN] = function(conn, id) conn:login(id) conn.state.last = {} end
p.on[WORK] = function(conn, body) conn:publish("report", body) conn.state.last = body end
p.on[OTHER] = function(_, body) gw.sleep(0) error("failed on " .. body) end
function p.commands.relay(conn, args) return conn:request(PUSH, args) end
"""
DEVICES, STEPS_A_SECOND, RELOAD_SECONDS, ALLOWANCE = 200, 300, 5, MIB
GAUGES = {"resident": "Resident bytes", "lua_memory_bytes": "Lua's bytes", "buffer_bytes": "Bytes in buffers",
          "descriptors": "Descriptors"}


class Traffic:
    def __init__(self, gateway):
        self.gateway, self.api, self.random = gateway, gateway.api(), random.Random(1)
        self.address, self.counts = gateway.address(), collections.Counter()
        self.devices = [self.log_in() for _ in range(DEVICES)]

    def log_in(self):
        """Always under a new id, so that whatever is kept for each id shows."""
        self.counts["login"] += 1
        device = Device(self.address)
        device.id = f"device-{self.counts['login']}"
        device.call(LOGIN, device.id)
        return device

    def body(self):
        return {f"key-{self.random.getrandbits(self.random.choice((2, 30)))}": self.random.random(),
                "text": "x" * int(2 ** self.random.uniform(0, 14))}

    def echo(self, device):
        body = self.body()
        assert device.call(ECHO, body, flags=self.random.choice((0, DEFLATE))) == body

    def ping(self, device):
        device.call(PING)

    def publish(self, device):
        device.call(WORK, self.body())

    def fail(self, device):
        assert device.ask(OTHER, self.random.random()).code == "internal"

    def command(self, device):
        self.api.send_command(device.id, "relay", {"on": True})
        device.reply(device.receive(), "done")
        assert self.api.receive().value == "done"

    def churn(self, device):
        self.random.choice((lambda: None, device.reset, lambda: device.write(b"garbage"),
                            lambda: device.write(b"MG\1\0\1\1\0\1\0\0half a frame"),
                            lambda: self.api.delete(device_path(device.id)).value))()
        device.close()
        self.devices[self.devices.index(device)] = self.log_in()

    def step(self):
        weights = {self.echo: 8, self.ping: 1, self.publish: 4, self.fail: 1, self.command: 2,
                   self.churn: 4}
        action, = self.random.choices(list(weights), weights.values())
        action(self.random.choice(self.devices))
        self.counts[action.__name__] += 1

    def reload(self):
        self.counts["reload"] += 1
        self.gateway.configure(f"{SCRIPT}-- version {self.counts['reload']}")
        assert self.api.post("/v1/reload").status == 200

    def sample(self):
        metrics = {**self.api.metrics(), "resident": self.gateway.memory(),
                   "descriptors": self.gateway.descriptors()}  # a leaked one is in no metric
        return [sum(value for name, value in metrics.items() if name.split("{")[0] == gauge)
                for gauge in GAUGES]


def soak(gateway, seconds):
    """One sample a second."""
    traffic, samples, began = Traffic(gateway), [], time.monotonic()
    while (second := int(time.monotonic() - began)) < seconds:
        for _ in range(STEPS_A_SECOND):
            traffic.step()
        samples.append(traffic.sample())
        if len(samples) % RELOAD_SECONDS == 0:
            traffic.reload()
        time.sleep(max(0, began + second + 1 - time.monotonic()))
    for device in traffic.devices:
        device.close()
    return samples


def thirds(seconds):
    with running(SCRIPT, protocol="login = LOGIN", admin="", workers=2,
                 config="store { retention = 10 }") as gateway:
        samples = soak(gateway, scaled(seconds))
    size = len(samples) // 3
    for (gauge, title), values in zip(GAUGES.items(), zip(*samples)):
        medians = [statistics.median(values[n * size:][:size]) for n in range(3)]
        require(gauge != "resident" or medians[2] - medians[1] <= ALLOWANCE, "memory stays flat")
        yield title, *(f"{it:,.0f}" for it in medians)


main(Table("soak", ["Median", "First third", "Second", "Last"], {"ten-minutes": (thirds, 600)}), runs=1)

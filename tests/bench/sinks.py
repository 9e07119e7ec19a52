"""The sinks: their rate near and far, a quiet device's wait, their memory, and random kills."""
import contextlib
import functools
import json
import random
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from kit.machine import ON_SERVER_CORE, cpu_us, on_load_core
from kit.page import compared, figure
from kit.run import Table, interleave, main, require, scaled
from kit.servers import SCRATCH

from harness.binary import wait_until
from harness.gateway import WORK, running
from harness.kafka import TOPIC, Kafka
from harness.link import Link
from harness.postgres import Postgres
from harness.receivers import Mosquitto, Nats, Webhook
from sink_setup import SCRIPT, blocks, expect, log_in, set_aside, wait_until_caught_up


class DurablePostgres(Postgres):
    def __init__(self, folder):
        super().__init__(folder, settings="shared_buffers = 128MB\nmax_wal_size = 1GB")


RECEIVERS = {"postgres": DurablePostgres, "kafka": Kafka, "nats": Nats, "mqtt": Mosquitto, "webhook": Webhook}

REPORT = {"temp": 21.5, "humidity": 40, "battery": 3.61, "status": "ok"}
FAR, BACKLOG, LONGEST_RUN = 0.02, 100_000, 2


@functools.cache
def full_store(devices, count):
    """A data_dir with that many reports, and after them one from the device "quiet"."""
    folder = SCRATCH / f"store-{devices}-{count}"
    with running(SCRIPT, gateway=f'data_dir = "{folder}"', config='sink "out" { pull = true }') as gateway:
        fleet = [log_in(gateway, f"sensor-{n}") for n in range(devices)]
        burst = max(500 // devices, 5)
        for _ in range(count // devices // burst):
            for device in fleet:
                device.send(WORK, [REPORT] * burst)
            for device in fleet:
                device.receive()
        log_in(gateway, "quiet").call(WORK, ["from the backlog"])
    return folder


@contextlib.contextmanager
def receiver_of(kind, folder):
    """It drops what it gets, if it can."""
    with on_load_core(), kind(Path(folder)) as receiver:
        if kind is Webhook:
            receiver.answer = lambda _: receiver.requests.clear() or (200, [], b"")
        if kind is Mosquitto:
            receiver.leave()
        yield receiver


@contextlib.contextmanager
def emptying(store, kind, delay, watched=(), receiver=None):
    """Yields a gateway that has just begun to deliver a copy of the store, its API, and its link or
    else its receiver, which is a new one unless it is given."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        receiver = receiver or stack.enter_context(receiver_of(kind, folder))
        keys = ", require_subscriber = false" * (kind is Mosquitto)
        with on_load_core():
            link = None if delay is None else stack.enter_context(Link(receiver.port, delay, watched))
        data = shutil.copytree(store, f"{folder}/data")
        sink = receiver.sink_at(link.port) if link else receiver.sink
        if kind is Kafka and not link:
            sink = f'kafka = "{receiver.mock}"'
        gateway = stack.enter_context(running(SCRIPT, gateway=f'data_dir = "{data}"', admin="", prefix=ON_SERVER_CORE,
                                              config=f'sink "out" {{ {sink}{keys} }}'))
        yield gateway, gateway.api(Path(data, "admin.token").read_text().strip()), link or receiver
        gateway.kill()


def delivered(api):
    return api.metrics()['sink_delivered_total{sink="out"}']


def measure_rate(kind, devices, delay):
    """(events a second, CPU µs for an event), from a fifth of a second after the first delivery."""
    count = scaled(600_000 if devices > 1 else BACKLOG * 4)
    with emptying(full_store(devices, count), kind, delay) as (gateway, api, _):
        wait_until(lambda: delivered(api))
        began = time.monotonic()
        wait_until(lambda: time.monotonic() > began + 0.2 or delivered(api) > count / 4, pause=0.02)
        first, began, cpu = delivered(api), time.monotonic(), cpu_us(gateway)
        wait_until(lambda: time.monotonic() > began + LONGEST_RUN or delivered(api) >= count, pause=0.02)
        events = max(delivered(api) - first, 1)
        return events / (time.monotonic() - began), (cpu_us(gateway) - cpu) / events


def rates(kind):
    for devices in 1000, 1:
        far, near = interleave(functools.partial(measure_rate, kind, devices), [FAR, None])
        # To keep their order, MQTT sends one event of each device in a round trip.
        possible = min(near[0], devices / FAR) if kind is Mosquitto else near[0]
        require(devices == 1 or far[0] >= possible / 2, f"{kind.__name__} keeps half of its possible rate at 20 ms")
        yield devices, *compared([far[0], near[0]]), figure(near[1])


def copy_again(postgres, _events, folder):
    """Returns the command by which psql loads the same rows into the same table."""
    psql = ["psql", "-qX", postgres.url, "-c"]
    subprocess.run([*psql, f"\\copy moongate_events to {folder}/rows"], check=True)
    postgres.sql("TRUNCATE moongate_events; CHECKPOINT")
    return [*psql, f"\\copy moongate_events from {folder}/rows"]


def produce_again(kafka, events, folder):
    """Returns the command by which kcat sends messages of the same form, with the same guarantees."""
    with open(f"{folder}/lines", "w") as lines:
        for event in events:
            print(event["device"], json.dumps(event, separators=",:"), file=lines)
    return ["kcat", "-P", "-b", kafka.mock, "-t", TOPIC, "-K", " ", "-H", "id=" + event["id"], "-H", "topic=report",
            "-X", "enable.idempotence=true", "-X", "partitioner=murmur2", "-l", f"{folder}/lines"]


def beside_tool(kind, prepare):
    def deliver(devices, count, receiver, folder):
        """Returns the sink's rate, and the tool's command for the same events."""
        with emptying(full_store(devices, count), kind, None, receiver=receiver) as (_, api, _):
            began = time.monotonic()
            wait_until(lambda: delivered(api) >= count, pause=0.01)
            rate = count / (time.monotonic() - began)
            sample = api.get("/v1/events", last=1).value["events"][0]
        events = ({**sample, "topic": "report", "data": REPORT, "device": f"sensor-{n % devices}"} for n in range(count))
        return rate, prepare(receiver, events, folder)

    def measure(devices):
        """Both are timed from their start to their last confirmation."""
        count = scaled(600_000 if devices > 1 else BACKLOG * 4)
        with tempfile.TemporaryDirectory() as folder, receiver_of(kind, folder) as receiver:
            # The first load of a new server is slow for anybody, since it must make its log's files.
            deliver(devices, count, receiver, folder)
            ours, command = deliver(devices, count, receiver, folder)
            began = time.monotonic()
            subprocess.run([*ON_SERVER_CORE, *command], check=True)
            return ours, count / (time.monotonic() - began)

    for devices in 1000, 1:
        (ours, tools), = interleave(measure, [devices])
        require(ours >= tools / 2, f"{kind.__name__} reaches half the rate of its own tool")
        yield devices, *compared([ours, tools])


def quiet(kind):
    def measure(case):
        """The waits of the event at the end of the backlog, and of a new one."""
        devices, delay = case
        store = full_store(devices, scaled(BACKLOG))
        with emptying(store, kind, delay, [b"from the backlog", b"new report"]) as (gateway, _, link):
            ready = time.monotonic()
            log_in(gateway, "new").call(WORK, ["new report"])
            stored = time.monotonic()
            wait_until(lambda: len(link.arrivals) == 2)
            began = min(ready, link.first_connected)
            return link.arrivals[b"from the backlog"] - began, max(link.arrivals[b"new report"] - stored, 0)

    for devices in 1, 1000:
        waits = sum(interleave(measure, [(devices, 0), (devices, FAR)]), ())
        require(max(waits) < 1, f"{kind.__name__} delivers a quiet device's event within 1 s")
        yield devices, *(figure(wait * 1000, "ms") for wait in waits)


def memory(kind):
    def measure(count):
        with emptying(full_store(1000, scaled(count)), kind, FAR) as (gateway, api, _):
            wait_until(lambda: delivered(api) > scaled(BACKLOG) / 2)
            return gateway.peak_memory() / 2 ** 20

    large, small = interleave(measure, [600_000, BACKLOG])
    require(large < small * 1.25, f"{kind.__name__} needs no more memory for more lag")
    yield compared([large, small], "MiB")


def kills(kind):
    chance, wanted = random.Random(1), {f"d{n}": [] for n in range(6)}
    with tempfile.TemporaryDirectory() as folder, kind(Path(folder)) as receiver, \
            Link(receiver.port, 0.002) as link, running(SCRIPT, config=blocks(receiver.sink_at(link.port))) as gateway:
        count, devices = scaled(100), {}
        for _ in range(count):
            for id in chance.choices(list(wanted), k=4):
                values = [len(wanted[id]) + n for n in range(chance.randint(1, 5))]
                devices[id] = devices.get(id) or log_in(gateway, id)
                devices[id].call(WORK, values)
                wanted[id] += values
            time.sleep(chance.random() * 0.03)
            if chance.random() < 0.5:
                gateway.kill()
                gateway.close_devices()
                gateway.start()
                devices = {}
            else:
                receiver.events()
                # Mosquitto acknowledges what it has only in memory, and writes it when it stops.
                (receiver.stop if kind is Mosquitto else receiver.kill)()
                link.cut()
                receiver.start()
        expect(receiver, wanted)
        wait_until_caught_up(gateway)
        ids = [event["id"] for event in receiver.events()]
        repeats = len(ids) - len(set(ids))
        require(not set_aside(gateway), f"{kind.__name__} sets nothing aside")
        require(not (receiver.delivered_once and repeats), f"{kind.__name__} repeats nothing")
    yield count, len(set(ids)), repeats


def table(name, columns, function):
    return Table(f"sink-{name}", columns, {f"{key}-{name}": (function, kind) for key, kind in RECEIVERS.items()})


TABLES = [
    table("rate", ["Devices", "Events a second at 20 ms", "On loopback", "CPU there, µs"], rates),
    Table("sink-tools", ["Devices", "Events a second", "With `\\copy` or `kcat`"],
          {"postgres-tool": (beside_tool, DurablePostgres, copy_again), "kafka-tool": (beside_tool, Kafka, produce_again)}),
    table("quiet", ["Busy devices", "Last of the backlog", "New event", "The last, at 20 ms", "New, at 20 ms"], quiet),
    table("memory", ["Peak at a lag of 600,000", "At 100,000"], memory),
    table("kills", ["Kills", "Events, all in order", "Repeats"], kills),
]

if __name__ == "__main__":
    main(*TABLES, runs=1)

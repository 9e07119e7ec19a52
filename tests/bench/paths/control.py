"""What backends and operators ask for: commands, a broadcast, the list, a reload and a start."""
import json
import os
import random
import subprocess
import time

from kit.load import BRIEFLY, api_of, holding, play, reports
from kit.machine import ON_SERVER_CORE, on_load_core
from kit.page import compared
from kit.run import Table, interleave, scaled
from kit.servers import JOIN, LISTED, SERVERS, SOURCES, device_list, moongate, reload, scratch_file

from harness.binary import BINARY

FLEET = 19000
LISTENER = f'listener "main" {{ listen = "127.0.0.1:0", script = "{SOURCES}/gateway.lua" }}'


def commands(callers):
    def push(gateway):
        result = play(gateway, devices=1000, interval=0, push="relay", push_body='{"on":true}',
                      callers=callers, **api_of(gateway), **BRIEFLY)
        return result["server"]["cpu_us_per_push"], result["pushes"]["latency_ms"]["p50"] * 1000

    def request(gateway):
        result = play(gateway, devices=callers, depth=1, **load, **BRIEFLY)
        return result["server"]["cpu_us_per_reply"], result["latency_ms"]["p50"] * 1000

    def measure(ask):
        with moongate(admin="") as gateway:
            return ask(gateway)

    load = reports()
    cpu, latency = zip(*interleave(measure, [push, request]))
    yield f"CPU for a command, {callers} under way", *compared(cpu, "µs"), "A device's request"
    yield "Its median latency", *compared(latency, "µs"), "The same"


def broadcast():
    def measure(name):
        with SERVERS[name](**{"admin": ""} if name == "moongate" else {}) as server:
            result = play(server, devices=FLEET, interval=0, login_type=JOIN, push="tell_all", broadcast=True,
                          push_body='{"interval":60}', duration=1, **api_of(server))
        return result["pushes"]["latency_ms"]["p50"]

    yield ("Until all 19,000 have it", *compared(interleave(measure, ["moongate", "floor"]), "ms"),
           "The floor's loop of `send`")


def milliseconds(action):
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def command(*words):
    return lambda: subprocess.run([*ON_SERVER_CORE, *words], check=True, stdout=subprocess.DEVNULL,
                                  env={"LC_ALL": "C", "PATH": os.environ["PATH"]})


def listing():
    def fetch(after=""):
        path = "/v1/devices?limit=1000" + (after and f"&after={after}")
        return api.send("GET", path).connection.getresponse().read()

    with moongate(admin="") as gateway, holding(gateway, scaled(FLEET), interval=0), on_load_core():
        api, cursors, pages = gateway.api(), [""], []
        while cursors[-1] is not None:
            pages.append(json.loads(fetch(cursors[-1])))
            cursors.append(pages[-1].get("next"))
        assert sum(len(page["devices"]) for page in pages) == scaled(FLEET)
        times = interleave(milliseconds, [lambda: list(map(fetch, cursors[:-1])), lambda: json.dumps(pages)])
    yield "List 19,000, in pages of 1,000", *compared(times, "ms"), "Python's `json.dumps` of them"


def reloading():
    with (moongate(config=LISTED, files=device_list(100_000), admin="") as gateway,
          holding(gateway, scaled(FLEET), interval=10, **reports())):
        times = interleave(milliseconds, [lambda: reload(gateway), command(BINARY, "check", gateway.config_path)])
    yield "With 19,000 online and 100,000 listed", *compared(times, "ms"), "`moongate check` of the same files"


def long_list():
    draw = random.Random(1)
    rows = "".join(f"sensor-{draw.getrandbits(56):014x},{draw.randbytes(16).hex()}\n" for _ in range(scaled(10**6)))
    file, config = scratch_file("devices.csv", "id,secret\n" + rows), scratch_file("listed.lua", LISTED + LISTENER)
    times = interleave(milliseconds, [command(BINARY, "check", config), command("sort", file)])
    yield "`moongate check` of a million rows in no order", *compared(times, "ms"), "`sort` of the file"


def start_up():
    def ours():
        gateway.spawn(prefix=ON_SERVER_CORE)
        gateway.log.wait("ready")

    def measure(name):
        if name == "moongate":
            gateway.stop()
            return milliseconds(ours)
        began = time.perf_counter()
        with SERVERS[name]():
            return (time.perf_counter() - began) * 1000

    with moongate(admin="") as gateway:
        yield "Until it listens", *compared(interleave(measure, ["moongate", "tarantool"]), "ms"), "Tarantool"


TABLE = Table("control", ["Figure", "Moongate", "Beside", "Which is"], {
    "commands-1": (commands, 1),
    "commands-64": (commands, 64),
    "broadcast": (broadcast,),
    "listing": (listing,),
    "reload": (reloading,),
    "long-list": (long_list,),
    "start-up": (start_up,),
})

"""Moongate and its peers, each on the server's core. All have `address()` and `process`."""
import atexit
import contextlib
import functools
import json
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from harness.binary import BINARY, ROOT
from harness.gateway import running
from harness.tls import ROOT as AUTHORITY
from harness.tls import SERVER, TLS
from kit.machine import ON_SERVER_CORE, cpu_us
from kit.run import interleave, options, scaled

SOURCES, BUILT = ROOT / "tests/bench/servers", BINARY.parent / "tests"

# The frame types of servers/gateway.lua.
JOIN, REPORT, DECODE, MIRROR, WAIT, PUBLISH = 0x0104, 0x0110, 0x0111, 0x0112, 0x0113, 0x0114
DOWNLOAD = 0x0115

ANYBODY = "devices { allow_any = true }\n"
LISTED = 'devices { file = "devices.csv" }\n'
LONGEST_WARM_UP = 40
JARS = ["msgpack-core", "jctools-core", "postgresql",
        *(f"netty-{part}" for part in "buffer codec common handler resolver transport".split())]

_lasting = contextlib.ExitStack()
atexit.register(_lasting.close)
SCRATCH = Path(_lasting.enter_context(tempfile.TemporaryDirectory()))


def scratch_file(name, content):
    (SCRATCH / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return SCRATCH / name


CERTIFICATE, KEY = (scratch_file(*file) for file in SERVER.files("server").items())
CA = scratch_file("root.pem", AUTHORITY.pem)


def shipped(name):
    return (ROOT / f"scripts/{name}.lua").read_text()


def device_list(count, first=1):
    """The `files` for LISTED, with the ids and the secret that `moongate bench` uses."""
    return {"devices.csv": b"id,secret\n" + b"".join(b"sensor-%d,demo\n" % (first + n) for n in range(count))}


def moongate(source=None, *, tls=False, listener="", files=(), prefix=ON_SERVER_CORE, **parts):
    """`source` is a whole script, by default servers/gateway.lua. `parts` are the harness's."""
    files = {"main.lua": source or (SOURCES / "gateway.lua").read_text(), **SERVER.files("server"),
             **dict(files)}
    return running(None, files=files, listener=(TLS if tls else "") + listener, prefix=prefix, **parts)


def reload(gateway):
    """Unlike the harness's, it writes no file, so all its time is the gateway's."""
    since = len(gateway.log.lines)
    gateway.process.send_signal(signal.SIGHUP)
    outcome = gateway.log.wait(("reloaded", "reload failed"), since=since)
    assert outcome["message"] == "reloaded", outcome


def event_pages(api, **query):
    """The text of each page of events, which is not parsed."""
    more = True
    while more:
        text = api.send("GET", "/v1/events", limit=1000, **query).connection.getresponse().read()
        rest = json.loads(text[:text.index(b"[") + 1] + text[text.rindex(b"]"):])
        query["after"], more = rest["next"], rest["more"]
        yield text


class Peer:
    """A program that prints its port."""

    def __init__(self, *command):
        with tempfile.TemporaryFile("w+") as log:
            self.process = subprocess.Popen([*ON_SERVER_CORE, *command], stdout=subprocess.PIPE, stderr=log)
            port = self.process.stdout.readline()
            log.seek(0)
            assert port, log.read()
        self.port = int(port)

    def address(self):
        return "127.0.0.1", self.port

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()


@functools.cache
def netty_class_path():
    path = ":".join([str(SCRATCH), *(f"/usr/share/java/{jar}.jar" for jar in JARS)])
    subprocess.run(["javac", "-cp", path, "-d", SCRATCH, *SOURCES.glob("*.java")], check=True)
    return path


def netty(mode, tls=False):
    return Peer("java", "-Dio.netty.leakDetection.level=disabled", "-cp", netty_class_path(),
                "NettyPeer", mode, *([CERTIFICATE, KEY] if tls else []))


SERVERS = {
    "moongate": moongate,
    "floor": functools.partial(Peer, BUILT / "floor"),
    "netty-inline": functools.partial(netty, "inline"),
    "netty-pool": functools.partial(netty, "pool"),
    "tarantool": functools.partial(Peer, "tarantool", SOURCES / "tarantool.lua"),
}
TITLES = {"moongate": "Moongate", "floor": "Floor", "netty-inline": "Netty inline",
          "netty-pool": "Netty, pool", "tarantool": "Tarantool"}


def warm_up(jvm, exercise):
    """Repeats `exercise(jvm)` until the JIT has all but finished, or the time is up."""
    stop = time.monotonic() + scaled(LONGEST_WARM_UP)
    while time.monotonic() < stop:
        before = cpu_us(jvm, "Compiler"), cpu_us(jvm)
        exercise(jvm)
        if cpu_us(jvm, "Compiler") - before[0] < 0.03 * (cpu_us(jvm) - before[1]):
            return


def contest(names, measure, *, warm=None, jvms=None, runs=None, **settings):
    """Each server's median of `measure(server)`, or None for one that --beside leaves out.

    Each run has a new process. But given `warm`, a JVM is warmed up with that and stays for all runs;
    and given the dict `jvms`, it stays in there for later contests.
    """
    def once(name):
        if name in kept:
            return measure(kept[name])
        with SERVERS[name](**settings) as server:
            return measure(server)

    present = [name for name in names if name in ["moongate", *(options.beside or names)]]
    with contextlib.ExitStack() as stack:
        kept, owner = ({}, stack) if jvms is None else (jvms, _lasting)
        for name in present:
            if warm and name.startswith("netty"):
                kept[name] = kept.get(name) or owner.enter_context(SERVERS[name](**settings))
                warm_up(kept[name], warm)
        figures = dict(zip(present, interleave(once, present, runs)))
    return [figures.get(name) for name in names]


def column(results, index):
    """One figure of each server, from a contest whose measure gives several."""
    return [it and it[index] for it in results]

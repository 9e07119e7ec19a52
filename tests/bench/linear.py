"""Shows that time and memory grow no faster than the input: the cost of a byte at a usual size, and
at ten times it. It fails if a byte of the larger costs over LIMIT times as much.

Time is the CPU time of all threads, the best of the runs. Memory is how far one input raises the peak
of a new process. A small receive buffer has each frame arrive in many reads, which is where going over
the same bytes again would show.
"""
import json
import random
import tempfile
import zlib
from pathlib import Path

import msgpack

from kit.machine import cpu_us
from kit.page import figure
from kit.run import Table, main, options, require

from harness.device import DEFLATE
from harness.gateway import LOGIN, WORK, Gateway
from harness.vendor import script

USUAL, BYTES_A_RUN, LIMIT = 100_000, 3_000_000, 3
SETTINGS = {"listener": "receive_buffer = 8192, max_decoded = 2 ^ 30",
            "gateway": "handler_cpu = 100", "admin": ""}
NATIVE = """
p.on[LOGIN] = function(conn) conn:login("d") end
p.on[WORK] = function(_, body) return body end
function p.commands.echo(_, args) return args end
"""
VENDOR = 'function p.decode() return "it" end  function p.on.it() return "k" end'


# Each of these starts the gateway, and returns what plays one input.
def native(flags=0):
    def start(gateway):
        device = gateway.start(NATIVE, **SETTINGS).connect()

        def play(body):
            assert not device.ask(WORK, raw=zlib.compress(body) if flags else body, flags=flags).code
        return play
    return start


def vendor(rule, answer_size):
    def start(gateway):
        files = script(f'frame = {{ {{ {rule} }} }}, garbage = "skip"', VENDOR)
        device = gateway.start(files=files, **SETTINGS).connect()

        def play(stream):
            device.write(stream)
            assert b"k" in device.read(answer_size)
        return play
    return start


def http(gateway):
    gateway.start(NATIVE, **SETTINGS).connect().call(LOGIN)
    api = gateway.api()

    def play(text):
        assert api.command("d", "echo", raw=text).status == 200
    return play


def text(size):
    return msgpack.packb(random.Random(1).randbytes(size // 2).hex())


def nested(size):
    """A thousand values, 3 deep at the usual size and 30 at ten times it."""
    return b"\xdc\x03\xe8" + (b"\x81\xa1k" * (3 * size // USUAL) + b"\1") * 1000


def wide(size):
    return {f"{n:08}": 1 for n in range(size // 10)}


ESCAPED = r'escape = { ["~"] = "}\2", ["}"] = "}\1" }'
CASES = {
    "frame": (native(), text),
    "inflated": (native(DEFLATE), text),
    "nesting": (native(), nested),
    "wide-map": (native(), lambda size: msgpack.packb(wide(size))),
    "wide-array": (native(), lambda size: msgpack.packb([[1]] * (size // 2))),
    "vendor-line": (vendor(r'stop = "\r\n"', 3), lambda size: b"\r" * size + b"\n"),
    "vendor-escaped": (vendor(f'start = "~", stop = "~", {ESCAPED}', 3),
                       lambda size: b"~" + b"}\2" * (size // 2) + b"~"),
    "vendor-length": (vendor(f'start = "~", length = {{ type = "ascii7" }}, {ESCAPED}', 2),
                      lambda size: b"~%07d" % (size // 2) + b"}\2" * (size // 2)),
    "noise": (vendor('start = "<<", stop = ">", max = 1000', 4),
              lambda size: b"<" * size + b" " * 1000 + b"<<it>"),
    "http-text": (http, lambda size: json.dumps("\n" * (size // 2)).encode()),
    "http-wide": (http, lambda size: json.dumps(wide(size * 2 // 3)).encode()),
}


def measure(start, make, size):
    """Nanoseconds, and bytes of memory, for a byte of input."""
    data, times = make(size), []
    with tempfile.TemporaryDirectory() as folder:
        gateway = Gateway(Path(folder))
        try:
            play = start(gateway)
            play(make(10))
            (gateway.proc / "clear_refs").write_text("5")  # forgets the peak so far
            before = gateway.memory()
            play(data)
            memory = gateway.peak_memory() - before
            count = BYTES_A_RUN // size
            for _ in range(options.runs):
                began = cpu_us(gateway)
                for _ in range(count):
                    play(data)
                times.append((cpu_us(gateway) - began) * 1000 / count)
        finally:
            gateway.stop()
    return min(times) / len(data), memory / len(data)


def compare(name):
    usual, tenfold = (measure(*CASES[name], size) for size in (USUAL, 10 * USUAL))
    # Under a byte for each byte of input, memory is the noise of whole pages.
    ratios = tenfold[0] / usual[0], max(tenfold[1], 1) / max(usual[1], 1)
    require(max(ratios) <= LIMIT, f"{name} is linear")
    yield figure(usual[0]), f"{ratios[0]:.2f}×", f"{usual[1]:.1f}", f"{ratios[1]:.2f}×"


main(Table("linear", ["CPU for a byte, ns", "At ten times the size", "Memory for a byte", "At ten times the size"],
           {name: (compare, name) for name in CASES}), runs=5)

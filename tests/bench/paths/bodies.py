"""Bodies of many sizes and kinds: decoded whole, and decoded and sent back."""
import random

import msgpack

from kit.load import BRIEFLY, cost, json_lines
from kit.page import compared
from kit.run import Table
from kit.servers import DECODE, MIRROR, TITLES, column, contest

NAMES = ["moongate", "netty-inline", "tarantool"]
POOL_BYTES = 2**23  # of different bodies, so that no server finds a string that it still has
KIB = 1024

draw = random.Random()
jvms = {}  # one for the whole table, since a new one compiles for ten seconds


def word(size):
    return draw.randbytes(size // 2).hex()


def record():
    return {"channel": word(6), "value": draw.random(), "ok": draw.random() < 0.9}


def records(size):
    body = {"id": word(10), "ts": draw.getrandbits(31), "temp": draw.random(), "state": word(20)}
    count = (size - 64) // len(msgpack.packb(record()))
    return {**body, "readings": [record() for _ in range(count)]} if count else body


def strings():
    return {f"text{n}": word(40) + "é温" * (n % 2) for n in range(20)}


def floats():
    return {"id": word(10), "wave": [draw.gauss(0, 1) for _ in range(110)]}


def nested(depth=6):
    if not depth:
        return draw.randrange(1000)
    return {"left": nested(depth - 1), "right": [nested(depth - 1)]}


def shaped(keys):
    return {key: (draw.randrange(1000), draw.random(), word(8))[n % 3] for n, key in enumerate(keys)}


def one_of_many_shapes():
    """Each of six fields is there or not."""
    return shaped(["id", "ts", "temp", *(f"option{n}" for n in range(6) if draw.random() < 0.5)])


def new_shape():
    return shaped(word(8) for _ in range(6))


def rows(make, *arguments):
    draw.seed(1)
    size = round(sum(len(msgpack.packb(make(*arguments))) for _ in range(8)) / 8)
    load = {"devices": 32, "depth": min(max(32 * KIB // size, 1), 32), "no_login": True,
            "body_file": json_lines("bodies", (make(*arguments) for _ in range(POOL_BYTES // size)))}

    def measure(server):
        return (cost(server, **load, **BRIEFLY, type=DECODE, expect="true"),
                cost(server, **load, **BRIEFLY, type=MIRROR, expect_echo=True))

    results = contest(NAMES, measure, warm=measure, jvms=jvms)
    yield f"{size:,}", "Decode", *compared(column(results, 0))
    yield "", "And send back", *compared(column(results, 1))


TABLE = Table("bodies", ["Bytes", "CPU, µs", *map(TITLES.get, NAMES)], {
    "64B": (rows, records, 64),
    "1KiB": (rows, records, KIB),
    "16KiB": (rows, records, 16 * KIB),
    "256KiB": (rows, records, 256 * KIB),
    "strings": (rows, strings),
    "floats": (rows, floats),
    "nested": (rows, nested),
    "64-shapes": (rows, one_of_many_shapes),
    "new-shapes": (rows, new_shape),
})

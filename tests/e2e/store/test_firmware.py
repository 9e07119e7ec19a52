"""A rollout with the shipped sensor script, and gw.file."""
import hashlib
import random

from harness.gateway import LOGIN, WORK
from harness.jobs import create, wait_for_counts, wait_for_only
from harness.shipped import Shipped

OFFER, BLOCK, INSTALL = 0x0210, 0x0211, 0x0212
OLD, NEW = (random.Random(seed).randbytes(10_000) for seed in (1, 2))


class Sensor:
    """Keeps the part of an image that it has, as in flash memory."""

    def __init__(self, gateway):
        self.gateway, self.sha256, self.image, self.received = gateway, None, b"", 0

    def connect(self):
        self.link = self.gateway.connect()
        self.link.call(LOGIN, {"id": "s", "secret": "x"})

    def take(self, count):
        """Answers that many requests, or up to the last."""
        for _ in range(count):
            asked = self.link.receive()
            if asked.type == INSTALL:
                return self.link.reply(asked, hashlib.sha256(self.image).hexdigest() == asked.body["sha256"])
            if asked.type == OFFER and asked.body["sha256"] != self.sha256:
                self.sha256, self.image = asked.body["sha256"], b""
            if asked.type == BLOCK:
                assert asked.body["offset"] == len(self.image)
                self.image += asked.body["data"]
                self.received += len(asked.body["data"])
            self.link.reply(asked, {"offset": len(self.image)})


def roll_out(gateway):
    gateway.write("files/v2.bin", OLD)
    api = Shipped(gateway, "sensor.lua", "id,secret\ns,x\n").api
    return api, create(api, "firmware", {"file": "v2.bin"}, devices=["s"], timeout=60), Sensor(gateway)


def test_a_rollout_resumes_after_a_dropped_link_a_stop_and_a_crash(gateway):
    api, job, sensor = roll_out(gateway)
    sensor.connect()
    sensor.take(4)
    wait_for_only(api, state="sent", progress={"done": 3072, "total": 10_000})
    sensor.link.close()
    wait_for_only(api, state="queued", resumed=1, progress={"done": 3072, "total": 10_000})
    sensor.connect()
    sensor.take(3)
    gateway.restart()
    sensor.connect()
    sensor.take(2)
    gateway.kill()

    api = gateway.start().api()
    sensor.connect()
    sensor.take(99)
    wait_for_only(api, state="answered", result=True, resumed=3, progress={"done": 10_000, "total": 10_000})
    wait_for_counts(api, job, answered=1)
    assert (sensor.image, sensor.received) == (OLD, len(OLD))


def test_a_replaced_file_gives_no_device_a_mix(gateway):
    api, job, sensor = roll_out(gateway)
    sensor.connect()
    sensor.take(3)
    (gateway.folder / "files/v2.bin").write_bytes(NEW)
    sensor.take(99)
    wait_for_counts(api, job, answered=1)
    assert sensor.image == OLD

    job = create(api, "firmware", {"file": "v2.bin"}, devices=["s"], timeout=60)
    sensor.take(3)
    sensor.link.close()
    gateway.write("files/v2.bin", OLD[::-1])
    sensor.connect()
    sensor.take(99)
    wait_for_counts(api, job, answered=1)
    assert sensor.image == OLD[::-1]


def test_a_device_that_asks_for_each_block_keeps_its_version(gateway):
    gateway.start("""
        p.on[WORK] = function(_, it)
          if it.peeks then gw.file("a", 0, 0) end
          local bytes, size, sha256 = gw.file(it.name or "a", it.offset, it.size)
          return { gw.bin(bytes), size, sha256 }
        end""", files={"files/a": OLD})
    early, late = gateway.connect(), gateway.connect()
    assert early.call(WORK, {"size": 0}) == [b"", 10_000, hashlib.sha256(OLD).hexdigest()]
    gateway.write("files/a", NEW)
    assert late.call(WORK, {})[0] == NEW
    for offset in (0, 4000, 8000, 8000, 10_000):
        assert early.call(WORK, {"offset": offset, "size": 4000})[0] == OLD[offset:offset + 4000]
    assert early.ask(WORK, {"offset": 5, "peeks": True}).code == "file_changed"
    assert early.call(WORK, {"size": 5})[0] + early.call(WORK, {"offset": 5, "peeks": True})[0] == NEW
    for asked, code in [({"offset": 10_001}, "bad_offset"), ({"offset": -1}, "bad_offset"), ({"size": 0.5}, "internal"),
                        ({"name": "../main.lua"}, "internal"), ({"name": "missing"}, "unknown_file")]:
        assert early.ask(WORK, asked).code == code

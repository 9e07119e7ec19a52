"""`conn:send_file`, beside a floor that writes as many bytes."""
import random
import time

from harness.device import Device
from kit.machine import MIB, cpu_us, on_load_core
from kit.page import compared
from kit.run import Table, interleave, scaled
from kit.servers import DOWNLOAD, SERVERS, moongate

KIB = 1024


def download(devices, size):
    def one_round(fleet):
        for device in fleet:
            device.send(DOWNLOAD, size)
        for device in fleet:
            while not (frame := device.receive()).sequence:
                pass
            assert frame.body == size

    def measure(start):
        with start() as server, on_load_core():
            fleet = [Device(server.address()) for _ in range(scaled(devices))]
            one_round(fleet)
            before, rounds, stop = cpu_us(server), 0, time.monotonic() + scaled(0.5)
            while time.monotonic() < stop:
                one_round(fleet)
                rounds += 1
            used = cpu_us(server) - before
            for device in fleet:
                device.close()
        return used / (rounds * len(fleet) * size / MIB)

    files = {"files/firmware.bin": random.Random(1).randbytes(size)}
    yield compared(interleave(measure, [lambda: moongate(files=files), SERVERS["floor"]]))


TABLE = Table("downloads", ["CPU for a MiB, µs", "Floor"], {
    "1-of-64KiB": (download, 1, 64 * KIB),
    "1-of-16MiB": (download, 1, 16 * MIB),
    "200-of-256KiB": (download, 200, 256 * KIB),
})

#!/usr/bin/python3
"""The resident memory that an idle, logged-in MQTT connection takes in Moongate and in Mosquitto.

Usage: tests/bench/mqtt_memory.py [CONNECTIONS]

Each server first sees every device log in and leave twice, a few at a time. That fills the caches
whose size does not depend on the number of connections, such as the store's. "cold" counts those too.
The kernel's memory for the sockets is the same for both, and is left out.
"""
import contextlib
import resource
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))
from harness.binary import BINARY, ROOT, wait_until
from harness.device import Device
from harness.mqtt import Client, connect

BATCH = 50


def moongate(folder, port, ids):
    (folder / "devices.csv").write_text("id,secret\n" + "".join(f"{id},pw\n" for id in ids))
    (folder / "moongate.lua").write_text(f"""
        gateway {{ reactors = 1, workers = 1 }}
        devices {{ file = "devices.csv" }}
        listener "mqtt" {{ listen = "127.0.0.1:{port}", script = "{ROOT}/scripts/mqtt.lua" }}""")
    return [BINARY, "run", folder / "moongate.lua"]


def mosquitto(folder, port, _):
    (folder / "mosquitto.conf").write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")
    return ["/usr/sbin/mosquitto", "-c", folder / "mosquitto.conf"]


def resident(process):
    time.sleep(1)  # for the work that follows the last answer
    lines = Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("Anonymous:")) * 1024


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def log_in(port, ids, start, subscribed):
    source = f"127.0.1.{start // BATCH % 250 + 1}"  # below any limit for one address
    clients = [Client(Device(("127.0.0.1", port), source=source), 4) for _ in ids]
    for client, id in zip(clients, ids):
        client.write(connect(id, version=4, keepalive=600))
    for client, id in zip(clients, ids):
        assert client.receive() == (0x20, b"\0\0")
        assert not subscribed or client.subscribe(f"devices/{id}/commands/#") == [1]
    return [client.device for client in clients]


def measure(server, count, subscribed):
    ids = [f"device-{n:06}" for n in range(count)]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        command = server(folder, port, ids)
        process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        stack.callback(process.kill)
        wait_until(lambda: is_listening(port), "the server")
        sizes = [resident(process)]
        for stay in False, False, True:
            for start in range(0, count, BATCH):
                for device in log_in(port, ids[start:start + BATCH], start, subscribed):
                    stack.callback(device.close) if stay else device.close()
            sizes.append(resident(process))
    cold, _, warm, full = sizes
    return (full - warm) // count, (full - cold) // count


def main(count=10_000):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    print(f"Bytes for each of {count} connections")
    for subscribed in False, True:
        for server in moongate, mosquitto:
            warm, cold = measure(server, count, subscribed)
            print(f"{server.__name__:10} {subscribed:d} subscriptions: {warm:5}  cold: {cold:5}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""Measures TLS: CPU per request beside Netty's SslHandler, and memory per idle connection.

    /usr/bin/python3 tests/bench/tls.py [cpu [RUNS] | memory]

Each server is pinned to one core, with one I/O thread, and the load to another. Netty needs
libnetty-java, libmsgpack-java and default-jdk-headless.
"""
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "e2e"))

from harness.binary import BINARY
from harness.gateway import Gateway
from harness.tls import PAIR, ROOT, SERVER

SCRIPT = """
p.on[0x0110] = function(_, report)
  local sum = report.hum + report.bat
  for _, sample in ipairs(report.samples) do sum = sum + sample end
  return { ok = true, sum = sum }
end
"""
JARS = ["msgpack-core", "jctools-core"] + [
    "netty-" + part for part in "buffer codec common handler resolver transport".split()]
ON_SERVER_CORE, ON_LOAD_CORE = (
    ["taskset", "-c", str(core)] for core in sorted(os.sched_getaffinity(0))[:2])


@contextlib.contextmanager
def moongate(folder, tls=""):
    gateway = Gateway(folder).start(SCRIPT, listener="tls = { %s }" % (PAIR + tls),
                                    prefix=ON_SERVER_CORE)
    try:
        yield gateway.address()[1], gateway.process.pid
    finally:
        gateway.stop()


def class_path(folder):
    return ":".join([str(folder), *(f"/usr/share/java/{jar}.jar" for jar in JARS)])


@contextlib.contextmanager
def netty(folder, mode):
    command = ["java", "-cp", class_path(folder), "TlsPeer", "server.pem", "server.key", mode]
    with subprocess.Popen(ON_SERVER_CORE + command, cwd=folder, stdout=subprocess.PIPE) as process:
        try:
            yield int(process.stdout.readline()), process.pid
        finally:
            process.kill()


def resident(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def measure(folder, server, devices, warm_up_ms, measured_ms, group="X25519", *certificate):
    with server as (port, pid):
        before = resident(pid)
        command = [BINARY.parent / "tests/tls-load", port, pid, devices, warm_up_ms, measured_ms,
                   group, "root.pem", *certificate]
        with subprocess.Popen(ON_LOAD_CORE + list(map(str, command)), cwd=folder, text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as load:
            assert load.stdout.readline() == "idle\n"
            grown = resident(pid) - before
            return {**json.loads(load.communicate("\n")[0]), "bytes": grown // devices}


def cpu(folder, runs=3):
    subprocess.run(["javac", "-cp", class_path(folder), "-d", folder, HERE / "TlsPeer.java"],
                   check=True)
    results = {"moongate": [], "inline": [], "pool": []}
    for _ in range(int(runs)):
        for name, figures in results.items():
            ours = name == "moongate"
            server = moongate(folder) if ours else netty(folder, name)
            result = measure(folder, server, 1000, 1000 if ours else 10000, 2000)
            print(name, result, flush=True)
            figures.append(result["request_us"])
    ours, inline, pool = map(statistics.median, results.values())
    print(f"CPU per request: {ours} us; {ours / inline:.2f} of Netty inline ({inline} us), "
          f"{ours / pool:.2f} of Netty with a pool ({pool} us)")


def memory(folder):
    """OpenSSL keeps the handshake's key shares, so their group matters."""
    for group, *certificate in ["X25519"], ["P-256"], ["X25519", "device.pem"]:
        server = moongate(folder, 'client_ca = "root.pem"' if certificate else "")
        result = measure(folder, server, 5000, 0, 0, group, *certificate)
        print(f"{group}, {'a' if certificate else 'no'} client certificate: {result['bytes']} bytes "
              f"per idle connection, {result['connect_us']} us of CPU to connect", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        device = ROOT.issue("device")
        files = {**SERVER.files("server"), "root.pem": ROOT.pem,
                 "device.pem": device.pem + device.key}
        for name, content in files.items():
            Path(temporary, name).write_bytes(content)
        for name in sys.argv[1:2] or ("cpu", "memory"):
            {"cpu": cpu, "memory": memory}[name](Path(temporary), *sys.argv[2:])

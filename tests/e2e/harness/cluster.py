"""Gateways in a cluster, the NATS servers under them, and HAProxy in front."""
import json

from harness.api import device_path
from harness.binary import wait_until
from harness.receivers import Nats
from harness.server import Server


def block(servers, node, *keys):
    """A cluster block. `servers` have a `port`."""
    urls = ", ".join(f"nats://127.0.0.1:{server.port}" for server in servers)
    return f'cluster {{ nats = "{urls}", node = "{node}", {", ".join(keys)} }}\n'


def nodes(api):
    return {node["name"]: node for node in api.get("/v1/nodes").value["nodes"]}


def wait_for_whole(*apis):
    """Waits until each knows of just these nodes as online, and of all their devices."""
    def is_whole(api):
        return (sum(node["online"] is True for node in nodes(api).values()) == len(apis)
                and "incomplete" not in api.get("/v1/devices", limit=1).value)

    wait_until(lambda: all(map(is_whole, apis)), "a whole cluster", pause=0.02)


def wait_for_device(api, id, **fields):
    """Waits until it is shown with these fields."""
    def shown():
        reply = api.get(device_path(id))
        return reply.status == 200 and fields.items() <= reply.body.items() and reply.body

    return wait_until(shown, f"{id} with {fields}")


def wait_for_offline(api, id):
    wait_until(lambda: api.get(device_path(id)).status == 404, f"{id} to be offline")


class Port(Server):
    """Keeps a port for a program that is started and stopped by others."""

    def __exit__(self, *_):
        self._claim.close()


def nats_cluster(stack, folder):
    """Three servers with JetStream, which end with the ExitStack."""
    routes = [stack.enter_context(Port()).port for _ in range(3)]
    urls = json.dumps([f"nats://127.0.0.1:{port}" for port in routes])
    servers = []
    for number, port in enumerate(routes):
        (home := folder / f"nats-{number}").mkdir()
        servers.append(stack.enter_context(Nats(home, extra=f"""
            server_name: nats-{number}
            cluster {{ name: test, listen: 127.0.0.1:{port}, routes: {urls} }}""")))
    return servers


class Balancer(Server):
    """HAProxy before some ports. With `probes`, it asks /ready at those, in the same order."""

    def __init__(self, folder, ports, probes=()):
        super().__init__()
        lines = ["global", "maxconn 200", "nbthread 1", "listen all", "mode tcp",
                 f"bind 127.0.0.1:{self.port}", "option redispatch 1", "option httpchk GET /ready",
                 *(f"timeout {what} 60s" for what in ("connect", "client", "server", "check"))]
        for number, port in enumerate(ports):
            check = f"check port {probes[number]} inter 100ms fall 1 rise 1" if probes else ""
            lines.append(f"server s{number} 127.0.0.1:{port} {check}")
        path = folder / f"haproxy-{self.port}.cfg"
        path.write_text("\n".join(lines) + "\n")
        self.address = "127.0.0.1", self.port
        self.command = ["haproxy", "-db", "-q", "-f", path]
        self.start()

"""The gateway's own connections, when they die, when an address is dead, and whom they trust."""
import contextlib
import json
import socket
import subprocess
import threading
import time

import pytest

from harness import dial
from harness.binary import PATIENCE, moongate, wait_until
from harness.faults import FIRST_ADDRESS, TWO_ADDRESSES, faults
from harness.gateway import ECHO, LOGIN, OTHER, PUSH, WORK
from harness.receivers import PASSWORD, USER, Mosquitto, Nats, Security, Webhook
from harness.redis import RedisServer
from harness.server import Server
from harness.web import WebServer, make_certificate

SCRIPT = """
    local function result_of(ok, result)
      return ok and result or { code = result.code, detail = result.detail }
    end
    p.on[WORK] = function(_, options) return result_of(pcall(gw.http.request, options)) end
    p.on[OTHER] = function(_, call)
      local redis = gw.redis(call[1])
      return result_of(pcall(redis.call, redis, unpack(call, 2)))
    end
    p.on[PUSH] = function(conn, body) conn:publish("report", body) end
    p.on[LOGIN] = function(_, id) return gw.authenticate(id, "secret") ~= nil end
"""
UNORDERED = "order_by = function() end"


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def web(stack):
    return stack.enter_context(WebServer())


def hang_up_once(web):
    """The server reads the next request whole, and closes its connection with no answer."""
    usual = web.answer

    def answer(_):
        web.answer = usual
        raise ConnectionAbortedError

    web.answer = answer


@pytest.mark.parametrize("options, repeats", [
    ({"body": "once"}, False),
    ({"method": "POST"}, False),
    ({"method": "PUT", "body": "once", "idempotent": False}, False),
    ({}, True),
    ({"method": "put", "body": "again"}, True),
    ({"body": "again", "idempotent": True}, True),
])
def test_only_an_idempotent_request_is_repeated(gateway, web, options, repeats):
    device, options = gateway.start(SCRIPT).connect(), {"url": web.url, **options}
    assert device.call(WORK, options)["ok"]
    hang_up_once(web)
    got = device.call(WORK, options)
    assert got["ok"] if repeats else got["code"] == "unreachable" and "not sent again" in got["detail"]
    assert device.call(WORK, options)["ok"]
    assert len(web.requests) == 3 + repeats
    assert web.requests[0].peer == web.requests[1].peer


def test_a_login_outlives_a_dead_connection_to_the_device_service(gateway, web):
    web.answer = lambda _: (200, [], b'{"allow": true}')
    device = gateway.start(SCRIPT, config=f'devices {{ url = "{web.url}" }}').connect()
    assert device.call(LOGIN, "a")
    hang_up_once(web)
    assert device.call(LOGIN, "b")


class ForgetfulBalancer:
    """Relays TCP. After `forget`, the connections that are open stay so, but carry nothing."""

    def __init__(self, port):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.connections, self._forgotten = [], []
        threading.Thread(target=self._accept, args=(port,), daemon=True).start()

    def _accept(self, port):
        with contextlib.suppress(OSError):
            while True:
                pair = self._listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                self.connections.append(pair)
                for ends in pair, pair[::-1]:
                    threading.Thread(target=self._relay, args=(pair, *ends), daemon=True).start()

    def _relay(self, pair, source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if pair not in self._forgotten:
                    target.sendall(data)

    def forget(self):
        self._forgotten = list(self.connections)

    def close(self):
        for end in self._listener, *(end for pair in self.connections for end in pair):
            with end, contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Http2Front(Server):
    """HAProxy, which offers HTTP/2 before a web server and tells it the version in a header."""

    def __init__(self, folder, web):
        super().__init__()
        self.certificate, key = make_certificate(folder)
        (folder / "front.pem").write_bytes(self.certificate.read_bytes() + key.read_bytes())
        (folder / "front.cfg").write_text(f"""
            global
              maxconn 50
              nbthread 1
            listen front
              mode http
              bind 127.0.0.1:{self.port} ssl crt {folder}/front.pem alpn h2,http/1.1
              timeout connect 60s
              timeout client 60s
              timeout server 60s
              http-request set-header Version %[req.ver]
              server web 127.0.0.1:{web.server_port}\n""")
        self.command = ["haproxy", "-db", "-q", "-f", folder / "front.cfg"]
        self.start()


def forgetful_front(stack, folder, web):
    front = stack.enter_context(Http2Front(folder, web))
    balancer = stack.enter_context(contextlib.closing(ForgetfulBalancer(front.port)))
    return balancer, f"https://127.0.0.1:{balancer.port}", front.certificate


@pytest.mark.parametrize("method, version", [("GET", "2.0"), ("POST", "1.1")])
def test_forgotten_connections_cost_one_call(gateway, web, stack, tmp_path, method, version):
    balancer, url, ca = forgetful_front(stack, tmp_path, web)
    device = gateway.start(SCRIPT, gateway=f'http_ca = "{ca}"', protocol=UNORDERED).connect()
    call = {"url": url + "/held", "method": method, "timeout": PATIENCE}
    for count in 1, 2, 3:
        device.send(WORK, call)
        web.wait_for_requests(count)
    web.gate.set()
    assert all(frame.body["ok"] for frame in device.receive_many(3))
    kept = len(balancer.connections)
    assert (web.requests[0].headers["Version"], kept) == (version, 1 if version == "2.0" else 3)

    balancer.forget()
    assert device.call(WORK, {**call, "timeout": 0.2})["code"] == "timeout"
    assert all(device.call(WORK, call)["ok"] for _ in range(3))
    assert len(balancer.connections) == kept + 1
    assert device.call(WORK, {"url": url, "method": "POST"})["ok"]
    assert web.requests[-1].headers["Version"] == "1.1"


def test_a_slow_call_does_not_break_the_others_on_its_connection(gateway, web, stack, tmp_path):
    _, url, ca = forgetful_front(stack, tmp_path, web)
    device = gateway.start(SCRIPT, gateway=f'http_ca = "{ca}"', protocol=UNORDERED).connect()
    device.send(WORK, {"url": url + "/held/patient", "timeout": PATIENCE})
    web.wait_for_requests(1)
    assert device.call(WORK, {"url": url + "/held/hasty", "timeout": 0.1})["code"] == "timeout"
    web.gate.set()
    assert device.receive().body["ok"]
    assert [request.path for request in web.requests].count("/held/patient") == 1


def test_a_webhook_leaves_a_forgotten_connection(gateway, stack, tmp_path):
    hook = stack.enter_context(Webhook())
    balancer, url, ca = forgetful_front(stack, tmp_path, hook)
    sink = f'sink "out" {{ webhook = "{url}", ca = "{ca}", timeout = 1, max_backoff = 0.05 }}'
    device = gateway.start(SCRIPT, config=sink).connect()
    for number in 1, 2:
        device.call(PUSH, number)
        wait_until(lambda: number in [event["data"] for event in hook.events()], "the event")
        balancer.forget()
    assert hook.requests[0].headers["Version"] == "2.0"


@pytest.fixture(params=["refusing", "silent"])
def behind_dead_address(request, stack):
    """Gives HOST:PORT for a server's port, where the host's first address is dead."""
    def place(port):
        dead = stack.enter_context(socket.socket())
        dead.bind((FIRST_ADDRESS, port))
        if request.param == "silent":  # With its backlog full, the kernel ignores connections.
            dead.listen(0)
            stack.enter_context(socket.create_connection((FIRST_ADDRESS, port)))
        return f"{TWO_ADDRESSES}:{port}"

    return place


def test_http_tries_the_second_address(gateway, web, behind_dead_address):
    device = gateway.start(SCRIPT, env=faults()).connect()
    url = "http://" + behind_dead_address(web.server_port)
    assert device.call(WORK, {"url": url, "body": "hi", "timeout": 4})["body"] == "hi"


def test_ctl_tries_the_second_address(gateway, behind_dead_address):
    api = gateway.start(admin="").api()
    url = "http://" + behind_dead_address(api.address[1])
    result = moongate("ctl", "--url", url, "--token", api.token, "nodes", env=faults())
    assert result.returncode == 0, result.stderr


def test_redis_tries_the_second_address(gateway, stack, tmp_path, behind_dead_address):
    redis = stack.enter_context(RedisServer(tmp_path))
    device = gateway.start(SCRIPT, env=faults(), gateway="redis_timeout = 4").connect()
    assert device.call(OTHER, ["redis://" + behind_dead_address(redis.port), "PING"]) == "PONG"


def test_dial_out_tries_the_second_address(gateway, behind_dead_address):
    server = gateway.own(dial.Server()).listen()
    gateway.start(connect=behind_dead_address(server.port), listener="connect_timeout = 0.3", env=faults())
    assert gateway.own(dial.DialledDevice(server)).call(ECHO, 1) == 1


def test_nats_tries_the_second_address(gateway, stack, tmp_path, behind_dead_address):
    address = behind_dead_address(stack.enter_context(Nats(tmp_path)).port)
    gateway.start(config=f'cluster {{ nats = "nats://{address}", node_timeout = 6 }}', env=faults())
    gateway.log.wait("joined the cluster")


class RedisAtFirstAddress(RedisServer):
    def __init__(self, folder, port):
        self.first_port = port
        super().__init__(folder)

    def start(self):
        self.command += ["--bind", FIRST_ADDRESS, "--port", str(self.first_port)]
        self.host, self.port = FIRST_ADDRESS, self.first_port
        super().start()


@pytest.mark.parametrize("write", [["INCR", "n"], ["EVAL", "return redis.call('INCR', 'n')", 0]])
def test_redis_leaves_a_primary_that_was_demoted(gateway, stack, tmp_path, write):
    new = stack.enter_context(RedisServer(tmp_path))
    old = stack.enter_context(RedisAtFirstAddress(tmp_path, new.port))
    device = gateway.start(SCRIPT, env=faults(), protocol=UNORDERED).connect()
    call = [f"redis://{TWO_ADDRESSES}:{new.port}", *write]
    assert (device.call(OTHER, call), old.cli("GET", "n")) == (1, "1")
    old.cli("REPLICAOF", "127.0.0.1", str(new.port))
    for _ in range(20):
        device.send(OTHER, call)
    # Those that were under way get their own replies, and the rest reach the new primary.
    replies = [frame.body for frame in device.receive_many(20)]
    rejected = [reply for reply in replies if isinstance(reply, dict)]
    assert rejected and all("READONLY" in reply["detail"] for reply in rejected)
    assert device.call(OTHER, call) == 20 - len(rejected) + 1


@pytest.mark.parametrize("block, kind", [('sink "out"', Nats), ("cluster", Nats), ('sink "out"', Mosquitto)])
def test_ca_replaces_the_systems_authorities(gateway, stack, tmp_path, block, kind):
    security = Security(make_certificate(tmp_path), make_certificate(tmp_path, "client"))
    server = stack.enter_context(kind(tmp_path, security))
    (system := tmp_path / "system").mkdir()
    (system / "server.pem").write_bytes(security.server[0].read_bytes())
    subprocess.run(["openssl", "rehash", system], check=True)
    env = {"SSL_CERT_FILE": str(system / "server.pem"), "SSL_CERT_DIR": str(system)}
    keys = (f'{server.sink}, certificate = "{security.client[0]}", key = "{security.client[1]}", '
            f'user = "{USER}", password = {json.dumps(PASSWORD)}')

    gateway.start(SCRIPT, env=env, config=f'{block} {{ {keys}, ca = "{security.client[0]}" }}')
    gateway.connect().call(PUSH, 1)
    assert "certificate" in gateway.log.wait(("a sink failed", "cut off"))["error"]
    if kind is Nats:  # Without `ca`, those authorities do count.
        gateway.restart(config=f"{block} {{ {keys} }}")
        wait_until(lambda: gateway.log.find("joined the cluster") or server.events(), "a connection")


@pytest.mark.parametrize("scheme", ["tls", "nats"])
def test_nats_over_tls_outlives_a_connection_that_ends_without_a_goodbye(gateway, stack, tmp_path, scheme):
    """TSan reports it if the reading thread of nats.c then writes to the connection."""
    certificate, key = make_certificate(tmp_path)
    server = stack.enter_context(Nats(tmp_path, extra=f'tls {{ cert_file: "{certificate}", key_file: "{key}" }}'))
    balancer = stack.enter_context(contextlib.closing(ForgetfulBalancer(server.port)))
    gateway.start(config=f'cluster {{ nats = "{scheme}://127.0.0.1:{balancer.port}", node_timeout = 6 }}',
                  env={"SSL_CERT_FILE": str(certificate)})
    gateway.log.wait("joined the cluster")
    balancer.forget()
    time.sleep(0.7)  # A heartbeat leaves meanwhile, and no answer orders the two threads.
    balancer.connections[-1][0].shutdown(socket.SHUT_WR)
    gateway.log.wait("joined the cluster", count=2)

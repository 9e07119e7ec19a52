"""What sinks deliver to, each read back by a client that is not the gateway's.

All have `sink`, the key of a sink block that leads to them; `events()`, what they hold in the order
of arrival; and `stop`, `kill` and `start`. With `security` they want TLS, a client certificate and a
password. With `limit` they refuse an event of more bytes than that.
"""
import base64
import contextlib
import json
import re
import socket
import ssl
import subprocess
from pathlib import Path
from typing import NamedTuple

import paho.mqtt.client as paho

from harness.binary import PATIENCE, wait_until
from harness.server import Server
from harness.web import WebServer

USER, PASSWORD = "gateway", 'hush"hu\\sh'


class Security(NamedTuple):
    server: tuple[Path, Path]  # a certificate and its key
    client: tuple[Path, Path]

    def context(self):
        context = ssl.create_default_context(cafile=self.server[0])
        context.check_hostname = False
        context.load_cert_chain(*self.client)
        return context


class Receiver:
    delivered_once = False  # whether the receiver never shows a repeat

    def sink_at(self, port):
        """The same as `sink`, through a link that listens on that port."""
        return self.sink.replace(f":{self.port}", f":{port}")


class NatsClient:
    """The text protocol, as far as requests need it."""

    def __init__(self, port, security):
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE)
        with self.socket.makefile("rb", buffering=0) as greeting:
            assert greeting.readline().startswith(b"INFO")
        if security:
            self.socket = security.context().wrap_socket(self.socket, server_hostname="127.0.0.1")
        self.input = self.socket.makefile("rb")
        hello = json.dumps({"verbose": False, "user": USER, "pass": PASSWORD})
        self.socket.sendall(f"CONNECT {hello}\r\nSUB answers 1\r\n".encode())

    def read_until(self, word):
        while not (line := self.input.readline()).startswith(word):
            assert line and not line.startswith(b"-ERR"), line
        return line

    def subscribe(self, subject):
        self.socket.sendall(f"SUB {subject} 2\r\nPING\r\n".encode())
        self.read_until(b"PONG")

    def publish(self, subject, data):
        self.socket.sendall(b"PUB %b %d\r\n%b\r\n" % (subject.encode(), len(data), data))

    def jetstream(self, call, **body):
        text = json.dumps(body) if body else ""
        self.socket.sendall(f"PUB $JS.API.{call} answers {len(text)}\r\n{text}\r\n".encode())
        return json.loads(self.input.read(int(self.read_until(b"MSG").split()[-1])))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.input.close()
        self.socket.close()


class Nats(Receiver, Server):
    def __init__(self, folder, security=None, limit=None, *, jetstream=True, extra=""):
        super().__init__()
        self.folder, self.security, self.stream, self._read = folder, security, "MOONGATE", []
        self.message_ids, self.chained = [], 0
        self.sink = f'nats = "{"tls" if security else "nats"}://127.0.0.1:{self.port}"'
        lines = [f"listen: 127.0.0.1:{self.port}", extra]
        if jetstream:
            lines += [f'jetstream {{ store_dir: "{folder}" }}']
        if security:
            lines += [f'tls {{ cert_file: "{security.server[0]}", key_file: "{security.server[1]}",'
                      f' ca_file: "{security.client[0]}", verify: true }}',
                      f"authorization {{ user: {USER}, password: {json.dumps(PASSWORD)} }}"]
        (folder / "nats.conf").write_text("\n".join(lines))
        self.command = ["nats-server", "--config", folder / "nats.conf", "--log", folder / "nats.log"]
        self.start()
        if limit:
            self.add_stream("LIMITED", "moongate.events.>", max_msg_size=limit)

    def client(self):
        return NatsClient(self.port, self.security)

    def _retry(self, work):
        """The result of `work(client)`. While servers elect a leader, they drop requests unanswered."""
        def attempt():
            with self.client() as client, contextlib.suppress(TimeoutError):
                client.socket.settimeout(1)
                return [work(client)]

        return wait_until(attempt, "an answer from JetStream")[0]

    def ask(self, call, **body):
        """For a JetStream call that does no harm if it is repeated."""
        return self._retry(lambda client: client.jetstream(call, **body))

    def add_stream(self, name, subject, **settings):
        self.stream = name
        answer = self.ask(f"STREAM.CREATE.{name}", name=name, subjects=[subject], **settings)
        assert "error" not in answer, answer

    def events(self):
        # nats-server 2.9 crashes if it is asked for a message of a stream that is being created.
        if not any(file.stat().st_size for file in self.folder.glob("jetstream/*/streams/*/msgs/*.blk")):
            return []
        return self._retry(self._read_new)

    def _read_new(self, client):
        call = f"STREAM.MSG.GET.{self.stream}"
        while message := client.jetstream(call, seq=len(self._read) + 1).get("message"):
            event = json.loads(base64.b64decode(message["data"]))
            headers = base64.b64decode(message["hdrs"]).decode()
            id = re.search(r"Nats-Msg-Id: (.*)\r\n", headers)[1]
            self.chained += "Nats-Expected-Last-Msg-Id" in headers
            assert id.startswith(event["id"])
            self.message_ids.append(id)
            self._read.append({**event, "route": message["subject"].split(".")})
        return self._read


class Mosquitto(Receiver, Server):
    """Its subscriber has a lasting session, and so misses nothing around a restart."""

    def __init__(self, folder, security=None, limit=None, *, extra="", filters=("#",)):
        super().__init__()
        self.sink = f'mqtt = "{"mqtts" if security else "mqtt"}://127.0.0.1:{self.port}"'
        lines = [f"listener {self.port} 127.0.0.1", "user root", "log_dest stdout", extra,
                 "persistence true", f"persistence_location {folder}/", "max_queued_messages 100000",
                 "set_tcp_nodelay true", f"message_size_limit {limit}" if limit else "",
                 f"allow_anonymous {'false' if security else 'true'}"]
        self._read, self.messages, self._filters = [], [], list(filters)
        self._subscriber = paho.Client("reader", clean_session=False)
        self._subscriber.on_message = lambda _client, _data, message: self._take(message)
        self._subscriber.username_pw_set(USER, PASSWORD)
        if security:
            subprocess.run(["mosquitto_passwd", "-c", "-b", folder / "passwords", USER, PASSWORD],
                           check=True, capture_output=True)
            lines += [f"certfile {security.server[0]}", f"keyfile {security.server[1]}",
                      f"cafile {security.client[0]}", "require_certificate true",
                      f"password_file {folder}/passwords"]
            self._subscriber.tls_set_context(security.context())
        (folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
        self.command = ["mosquitto", "-c", folder / "mosquitto.conf"]
        self.start()

    def _take(self, message):
        self.messages.append((message.topic, message.payload))
        if message.payload.startswith(b'{"id":'):
            self._read.append({**json.loads(message.payload), "route": message.topic.split("/"),
                               "qos": message.qos})

    def start(self):
        super().start()
        self._subscriber.connect("127.0.0.1", self.port)
        for filter in self._filters:
            self.subscribe(filter)

    def leave(self):
        """Ends the subscription, so that the broker keeps nothing."""
        self._subscriber.unsubscribe("#")

    def subscribe(self, filter):
        granted = []
        self._subscriber.on_subscribe = lambda *_: granted.append(True)
        self._subscriber.subscribe(filter, qos=1)
        wait_until(lambda: self._subscriber.loop(0.01) == 0 and granted, "a subscription")

    def events(self):
        for _ in range(200):
            self._subscriber.loop(0)
        return self._read


class Webhook(Receiver, WebServer):
    """`judge(events)` gives the status for a batch. Stopped, it answers 503."""

    def __init__(self, _folder=None, security=None, limit=None):
        super().__init__(security and security.server)
        if security:
            self.socket.context.load_verify_locations(security.client[0])
            self.socket.context.verify_mode = ssl.CERT_REQUIRED
        self.port = self.server_port
        self.sink = f'webhook = "{self.url}/hook?key=hush"'
        self._login = security and "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        self._limit, self._read = limit, []
        self.answer = self._answer
        self.start()

    def _answer(self, request):
        events = json.loads(request.body)["events"]
        if self._login and request.headers["Authorization"] != self._login:
            status = 401
        elif self._limit and any(len(json.dumps(event)) > self._limit for event in events):
            status = 413
        elif (status := self.judge(events)) < 300:
            self._read += events
        return status, [], b""

    def start(self):
        self.judge = lambda events: 200

    def stop(self):
        self.judge = lambda events: 503

    kill = stop

    def events(self):
        return self._read

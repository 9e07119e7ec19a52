"""An HTTP or HTTPS server on loopback for the gateway to call."""
import http.server
import ssl
import subprocess
import threading
from typing import NamedTuple

from harness.binary import PATIENCE, wait_until


class Request(NamedTuple):
    method: str
    path: str
    headers: object
    body: bytes
    peer: tuple


def make_certificate(folder, name="server", subject="IP:127.0.0.1"):
    """A self-signed certificate and its key."""
    certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-days", "2", "-subj", f"/CN={name}",
                    "-addext", f"subjectAltName={subject}", "-out", certificate, "-keyout", key],
                   check=True, capture_output=True)
    return certificate, key


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        web = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body, self.client_address)
        web.requests.append(request)
        if self.path.startswith("/held"):
            web.gate.wait(PATIENCE)
        status, headers, content = web.answer(request)
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(content))]:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve

    def log_message(self, *_):
        pass


class WebServer(http.server.ThreadingHTTPServer):
    """`answer(request)` gives (status, headers, body). Paths under /held first wait for `gate`."""
    request_queue_size = 256

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests = []
        self.gate = threading.Event()
        self.answer = lambda request: (200, [], request.body)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def wait_for_requests(self, count):
        wait_until(lambda: len(self.requests) >= count, f"{count} HTTP requests")

    def handle_error(self, *_):
        """The gateway hangs up on requests that it has given up."""

    def server_close(self):
        self.gate.set()
        self.shutdown()
        super().server_close()

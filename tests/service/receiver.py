"""A receiver of webhooks on loopback, which checks each with the library of Standard Webhooks."""

import base64
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from standardwebhooks import Webhook

SECRET = "whsec_" + base64.b64encode(b"a secret for the tests' webhooks").decode()


class Quiet(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": "0"}).items():
            self.send_header(name, value)
        self.end_headers()


@contextmanager
def serving(handler):
    class Server(ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, *_):
            """The client has gone."""

    with Server(("127.0.0.1", 0), handler) as server:
        server.address = f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.address}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Delivery(NamedTuple):
    path: str
    headers: dict
    body: bytes
    event: dict
    at: float


@contextmanager
def receiver(status=lambda delivery: 204):
    """Its `heard` lists the requests that were rightly signed. A redirect leads to /elsewhere."""
    heard = []

    class Handler(Quiet):
        def do_POST(self):
            body, headers = self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)
            delivery = Delivery(self.path, headers, body, Webhook(SECRET).verify(body, headers), time.monotonic())
            heard.append(delivery)
            self.answer(status(delivery), Location="/elsewhere")

    with serving(Handler) as server:
        server.heard = heard
        yield server

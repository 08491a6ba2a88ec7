"""The three stand-ins behind one address on loopback."""

import json
import secrets
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.protocols.stand_in.base import Refused, require
from tests.protocols.stand_in.chat import Chat
from tests.protocols.stand_in.messages import Messages
from tests.protocols.stand_in.responses import Responses


class Server(ThreadingHTTPServer):
    """A test may put stand-ins with other options in place of these three."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.messages = Messages()
        self.responses = Responses()
        self.chat = Chat()

    @property
    def refusals(self):
        exchanges = self.messages.exchanges + self.responses.exchanges + self.chat.exchanges
        return [str(exchange.refusal) for exchange in exchanges if exchange.refusal]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if urlsplit(self.path).path == "/v1/models":
            self._send_json(200, {"object": "list", "data": []})
        else:
            self._send_json(404, {"error": {"message": "No such route."}})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = urlsplit(self.path).path
        api = {
            "/v1/messages": self.server.messages,
            "/v1/messages/count_tokens": self.server.messages,
            "/v1/responses": self.server.responses,
            "/v1/chat/completions": self.server.chat,
        }.get(path)
        if api is None:
            self._send_json(404, {"error": {"message": "No such route."}})
            return
        try:
            self._answer(api, path, body)
        except Refused as refusal:
            self._send_json(refusal.status, api.error(refusal))

    def _answer(self, api, path, body):
        if api is self.server.messages:
            require(self.headers["anthropic-version"], "anthropic-version: header is required")
        if path.endswith("/count_tokens"):
            self._send_json(200, api.count(body))
            return
        response = api.answer(body, self.headers)
        if body.get("stream"):
            self._send(200, "text/event-stream", "".join(api.stream(body, response)))
        else:
            self._send_json(200, response)

    def _send_json(self, status, body):
        self._send(status, "application/json", json.dumps(body))

    def _send(self, status, content_type, text):
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            name = "request-id" if self.path.startswith("/v1/messages") else "x-request-id"
            self.send_header(name, f"req_{secrets.token_hex(12)}")
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *args):
        pass


@contextmanager
def serving():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

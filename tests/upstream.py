"""A scripted provider on loopback."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 1000, "completion_tokens": 100}


@dataclass
class Raw:
    """A response as it goes over the wire. A body that isn't a dict is sent piece by piece."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


def refusal(status, message="No. Your key is sk-FAKE-123.", code=None, **headers):
    return Raw({"error": {"message": message, "code": code}}, status, headers)


def completion(model, text, usage=USAGE):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": text},
        "finish_reason": "stop",
    }
    return {
        "id": "r1",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [choice],
        "usage": usage,
    }


def calls_a_tool(call_id, name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    body = completion("gpt-4o", None)
    [choice] = body["choices"]
    choice["message"]["tool_calls"] = [{"id": call_id, "type": "function", "function": function}]
    choice["finish_reason"] = "tool_calls"
    return Raw(body)


def event(**fields):
    return f"data: {json.dumps({'id': 'r1', 'object': 'chat.completion.chunk'} | fields)}\n\n"


def delta(text, finish=None):
    return event(choices=[{"index": 0, "delta": {"content": text}, "finish_reason": finish}])


def stream(request, text):
    yield from map(delta, re.findall(r"\S+\s*", text))
    yield delta("", "stop")
    if (request.get("stream_options") or {}).get("include_usage"):
        yield event(choices=[], usage=USAGE)
    yield "data: [DONE]\n\n"


def repeats_ids(request):
    """A model with a perfect memory for IDs, and nothing else to say."""
    found = re.findall(r"[A-Z]{2,3}-\d{4}", json.dumps(request["messages"]))
    return " ".join(dict.fromkeys(found)) or "You never told me."


class Provider(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.headers = [], []
        self.paths = []
        self.script = []  # Used up first; then `answer` is.
        self.answer = repeats_ids


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self._send(Raw({"object": "list", "data": [{"id": "gpt-4o", "object": "model"}]}))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.headers.append(self.headers)
        self.server.paths.append(self.path)
        said = self.server.script.pop(0) if self.server.script else self.server.answer(request)
        if isinstance(said, str):
            said = Raw(
                stream(request, said)
                if request.get("stream")
                else completion(request["model"], said)
            )
        with suppress(ConnectionError):
            self._send(said)

    def _send(self, raw):
        is_json = isinstance(raw.body, dict)
        self.send_response(raw.status)
        kind = {"Content-Type": "application/json" if is_json else "text/event-stream"}
        for name, value in (kind | raw.headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        for piece in [json.dumps(raw.body)] if is_json else raw.body:
            self.wfile.write(piece if isinstance(piece, bytes) else piece.encode())

    def log_message(self, *args):
        pass


@contextmanager
def running_provider():
    with Provider() as provider:
        threading.Thread(target=provider.serve_forever, args=[0.01], daemon=True).start()
        yield provider
        provider.shutdown()

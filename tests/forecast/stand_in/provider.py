"""Answers calls from a script, keeps the bill, and serves both on a loopback port."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.forecast.stand_in.models import MODELS
from tests.forecast.stand_in.prompt import Refused, blocks_of, read_prompt

_COMMON_FIELDS = ("model", "messages", "tools", "tool_choice", "max_tokens", "temperature", "user")


class Provider:
    """Set `now`, a Unix time, and `reply` before each call. All conversations share its caches."""

    def __init__(self):
        self.now = 0
        self.reply = {"role": "assistant", "content": "Noted."}
        self.reset()

    def reset(self):
        """Empties the caches and the bill."""
        self.bill = 0
        self._calls = 0
        self._caches = {name: model.new_cache() for name, model in MODELS.items()}

    def complete(self, body):
        name = body.get("model")
        if name not in MODELS:
            raise Refused(f"there is no model {name}")
        model, cache = MODELS[name], self._caches[name]
        prompt = read_prompt(body)
        unknown = {mark.field for block in prompt.blocks for mark in block.marks}
        unknown -= {cache.mark_field}
        unknown |= body.keys() - {*_COMMON_FIELDS, *model.fields}
        if unknown:
            raise Refused(f"{name} doesn't take {', '.join(sorted(unknown))}")

        use = cache.serve(prompt, self.reply, self.now)
        output_tokens = sum(len(block.tokens) for block in blocks_of(self.reply))
        self.bill += model.prices.cost(prompt.size, output_tokens, use)
        self._calls += 1
        finish_reason = "tool_calls" if self.reply.get("tool_calls") else "stop"
        return {
            "id": f"chatcmpl-{self._calls}",
            "object": "chat.completion",
            "created": int(self.now),
            "model": name,
            "choices": [{"index": 0, "message": self.reply, "finish_reason": finish_reason}],
            "usage": {
                "prompt_tokens": prompt.size,
                "completion_tokens": output_tokens,
                "total_tokens": prompt.size + output_tokens,
                **model.cache_usage(prompt.size, use),
            },
        }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            status, answer = 200, self.server.provider.complete(body)
        except Refused as refusal:
            error = {"type": "invalid_request_error", "message": str(refusal)}
            status, answer = 400, {"error": error}
        content = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(provider):
    """Yields the base URL at which the provider answers."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.provider = provider
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()

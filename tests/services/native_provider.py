"""A provider that speaks only Messages or only Responses, and refuses what their makers refuse."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.protocols.stand_in import Messages, Refused, Responses

KEY = "sk-FAKE-native"


def anthropic_error(status, kind, message):
    return status, {"type": "error", "error": {"type": kind, "message": message}}


def anthropic_reply(*blocks, stop_reason="end_turn"):
    thinking = {"type": "thinking", "thinking": "Musing about XY-0000.", "signature": "c2ln"}
    return 200, {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "claude-haiku-4-5",
        "content": [thinking, *blocks],
        "stop_reason": stop_reason,
        "usage": {"input_tokens": 600, "cache_read_input_tokens": 400, "output_tokens": 100},
    }


def responses_reply(*items, status="completed"):
    summary = [{"type": "summary_text", "text": "Musing about XY-0000."}]
    return 200, {
        "id": "resp_1",
        "object": "response",
        "model": "gpt-4o",
        "status": status,
        "output": [{"type": "reasoning", "id": "rs_1", "summary": summary}, *items],
        "usage": {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100},
    }


def _check_messages(body, headers):
    Messages().check(body)
    assert headers["x-api-key"] == KEY
    assert headers["anthropic-version"]
    assert body.keys() <= {"model", "messages", "system", "tools", "tool_choice", "max_tokens"}
    assert body["max_tokens"] > 0
    assert all(block["text"].strip() for block in body.get("system", []))
    for tool in body.get("tools", []):
        assert tool.keys() <= {"name", "description", "input_schema"}
        assert re.fullmatch(r"[\w-]{1,64}", tool["name"], re.ASCII)
        assert tool["input_schema"]["type"] == "object"
        assert not tool["input_schema"].keys() & {"oneOf", "anyOf", "allOf"}
    waiting = []
    for at, message in enumerate(body["messages"]):
        assert message.keys() == {"role", "content"}
        assert message["role"] == ("assistant" if at % 2 else "user")
        blocks = message["content"]
        assert blocks
        assert sorted(block.get("tool_use_id", "") for block in blocks[: len(waiting)]) == waiting
        assert all(block["type"] != "tool_result" for block in blocks[len(waiting) :])
        assert all(block["text"].strip() for block in blocks if block["type"] == "text")
        calls = [block for block in blocks if block["type"] == "tool_use"]
        assert all(isinstance(call["input"], dict) and body["tools"] for call in calls)
        waiting = sorted(call["id"] for call in calls)
    assert body["messages"][-1]["role"] == "user"


def _check_responses(body, headers):
    Responses().check(body)
    assert headers["authorization"] == f"Bearer {KEY}"
    assert body.keys() <= {"model", "input", "tools", "store", "max_output_tokens"}
    assert body["store"] is False
    assert all(tool["name"] and tool["strict"] is False for tool in body.get("tools", []))
    waiting = set()
    for item in body["input"]:
        if item["type"] == "function_call":
            assert isinstance(item["arguments"], str)
            waiting.add(item["call_id"])
        elif item["type"] == "function_call_output":
            waiting.remove(item["call_id"])
        else:
            assert item["role"] in ("system", "user", "assistant")
            assert isinstance(item["content"], str)
    assert not waiting


def _answer(path, body):
    """Calls the first tool with the last id that it was shown, or else repeats every id."""
    ids = re.findall(r"[A-Z]{2,3}-\d{4}", json.dumps(body))
    text = " ".join(dict.fromkeys(ids)) or "You never told me."
    may_call = ids and body.get("tools") and "tool_choice" not in body
    call = {"name": body["tools"][0]["name"]} if may_call else None
    if path == "/v1/messages" and call:
        block = {"type": "tool_use", "id": "toolu_1", "input": {"order": ids[-1]}} | call
        return anthropic_reply(block, stop_reason="tool_use")
    if path == "/v1/messages":
        return anthropic_reply({"type": "text", "text": text})
    if call:
        arguments = json.dumps({"order": ids[-1]})
        return responses_reply(
            {"type": "function_call", "call_id": "c", "arguments": arguments} | call
        )
    content = [{"type": "output_text", "text": text}]
    return responses_reply({"type": "message", "role": "assistant", "content": content})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, answer = self._reply_to(body)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def _reply_to(self, body):
        server = self.server
        if self.path != server.path:
            return anthropic_error(404, "not_found_error", "Not found")
        server.requests.append(body)
        check = _check_messages if self.path == "/v1/messages" else _check_responses
        try:
            check(body, self.headers)
        except (AssertionError, KeyError, Refused) as error:
            server.refused.append(error)
            return anthropic_error(400, "invalid_request_error", "Refused")
        return server.script.pop(0) if server.script else _answer(self.path, body)

    def log_message(self, *args):
        pass


@contextmanager
def native_provider(api):
    """Yields the server, and fails the test afterwards if it had to refuse a request."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.path = f"/v1/{api}"
        server.requests = []
        server.refused = []
        server.script = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
    assert server.refused == []

"""Anthropic's Messages API, as for a model that binds its thinking and takes no prefill."""

import json

from tests.protocols.stand_in import message_rules as rules
from tests.protocols.stand_in.base import (
    StandIn,
    count_tokens,
    named_event,
    new_id,
    pieces,
    require,
)
from tests.protocols.stand_in.signatures import Signatures


class Messages(StandIn):
    def __init__(self, **options):
        super().__init__(**options)
        self._signatures = Signatures()

    def check(self, body, headers=None):
        rules.check_shape(body)
        require("max_tokens" in body, "max_tokens: Field required")
        marks = rules.check_marks(body)
        require(self.takes_marks or not marks, rules.EXTRA.format("cache_control"))
        turns = rules.live_turns(body["messages"])
        rules.check_order(turns, body.get("tools", []))
        tokens = count_tokens(_prompt(body))
        require(
            tokens <= self.window, f"prompt is too long: {tokens} tokens > {self.window} maximum"
        )
        require(
            tokens + body["max_tokens"] <= self.window,
            "input length and `max_tokens` exceed context limit: "
            f"{tokens} + {body['max_tokens']} > {self.window}",
        )
        return self._signatures.check(body, headers or {}, turns)

    def count(self, body):
        rules.check_shape(body)
        return {"input_tokens": count_tokens(_prompt(body))}

    def _respond(self, body, prefix, reply):
        content = _content(body, reply)
        self._signatures.sign(prefix, content)
        stop_reason = "end_turn"
        if reply.calls:
            stop_reason = "tool_use"
        elif reply.pauses:
            stop_reason = "pause_turn"
        return {
            "id": new_id("msg"),
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": stop_reason,
            "stop_sequence": None,
            "usage": self._usage(body) | {"output_tokens": count_tokens(content)},
        }

    def _usage(self, body):
        prompt = _prompt(body)
        tokens = count_tokens(prompt)
        read = 0
        written = 0
        if rules.check_marks(body):
            read = self._read_cache(prompt)
            written = max(tokens - read - 1, 0)
        return {
            "input_tokens": tokens - read - written,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
        }

    def stream(self, body, response):
        usage = response["usage"]
        start = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
        events = [{"type": "message_start", "message": response | start}, {"type": "ping"}]
        for index, block in enumerate(response["content"]):
            empty, deltas = _deltas(block)
            events.append({"type": "content_block_start", "index": index, "content_block": empty})
            for delta in deltas:
                events.append({"type": "content_block_delta", "index": index, "delta": delta})
            events.append({"type": "content_block_stop", "index": index})
        stop = {"stop_reason": response["stop_reason"], "stop_sequence": None}
        output = {"output_tokens": usage["output_tokens"]}
        events.append({"type": "message_delta", "delta": stop, "usage": output})
        events.append({"type": "message_stop"})
        return map(named_event, events)

    def error(self, refusal):
        error = {"type": "invalid_request_error", "message": str(refusal)}
        return {"type": "error", "error": error, "request_id": new_id("req")}


def _prompt(body):
    tools = [tool for tool in body.get("tools", []) if not tool.get("defer_loading")]
    blocks = [block for turn in rules.live_turns(body["messages"]) for block in turn.blocks]
    return [*tools, *rules.blocks_of(body.get("system")), *blocks]


def _content(body, reply):
    waiting = rules.waiting_server_calls(rules.live_turns(body["messages"]))
    content = [_search_result(call) for call in waiting]
    if reply.compaction and not waiting:
        content.append({"type": "compaction", "content": reply.compaction})
    thinks = (body.get("thinking") or {}).get("type") in ("adaptive", "enabled")
    if thinks and reply.thought is not None:
        content.append({"type": "thinking", "thinking": reply.thought})
        if reply.redacts:
            content.append({"type": "redacted_thinking"})
    if reply.searches:
        content.append(_search())
        content.append(_search_result(content[-1]["id"]))
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    if reply.pauses:
        content.append(_search())
    for name, arguments in reply.calls:
        call = {"type": "tool_use", "id": new_id("toolu"), "name": name, "input": arguments}
        content.append(call)
    return content


def _search():
    call = {"type": "server_tool_use", "id": new_id("srvtoolu"), "name": "web_search"}
    return call | {"input": {"query": "release notes"}}


def _search_result(call):
    page = {"type": "web_search_result", "title": "Release notes", "url": "https://example.com/"}
    content = [page | {"encrypted_content": new_id("page")}]
    return {"type": "web_search_tool_result", "tool_use_id": call, "content": content}


def _deltas(block):
    """Gives a block as its stream opens it, and the deltas that fill it."""
    kind = block["type"]
    if kind == "text":
        deltas = [{"type": "text_delta", "text": text} for text in pieces(block["text"])]
        return block | {"text": ""}, deltas
    if kind == "thinking":
        texts = pieces(block["thinking"])
        deltas = [{"type": "thinking_delta", "thinking": text} for text in texts]
        deltas.append({"type": "signature_delta", "signature": block["signature"]})
        return block | {"thinking": "", "signature": ""}, deltas
    if kind in ("tool_use", "server_tool_use"):
        texts = pieces(json.dumps(block["input"]))
        deltas = [{"type": "input_json_delta", "partial_json": text} for text in texts]
        return block | {"input": {}}, deltas
    if kind == "compaction":
        delta = {"type": "compaction_delta", "content": block["content"]}
        return block | {"content": None}, [delta]
    return block, []

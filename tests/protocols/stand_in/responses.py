"""OpenAI's Responses API."""

import json
import time

from openai.types.responses import ResponseInputItemParam
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from tests.protocols.stand_in.base import (
    StandIn,
    check_fields,
    count_tokens,
    fields_by,
    named_event,
    new_id,
    openai_error,
    pieces,
    require,
    takes_breakpoints,
)

# Codex sends these to OpenAI, though the SDK lacks them.
CODEX_REQUEST_FIELD = "client_metadata"
CODEX_ITEM_FIELD = "internal_chat_message_metadata_passthrough"
REQUEST_FIELDS = {*ResponseCreateParamsStreaming.__annotations__, CODEX_REQUEST_FIELD}
ITEM_FIELDS = fields_by("type", ResponseInputItemParam)
INPUT_PARTS = {
    "input_text": {"text"},
    "input_image": {"detail", "file_id", "image_url"},
    "input_file": {"detail", "file_data", "file_id", "file_url", "filename"},
}
OUTPUT_PARTS = {"output_text": {"text", "annotations", "logprobs"}, "refusal": {"refusal"}}
CALLS = ("function", "custom_tool", "computer", "shell", "apply_patch")
UNKNOWN = "Unknown parameter: '{}'."


def kind_of(item):
    return item.get("type") or "message"


class Responses(StandIn):
    def __init__(self, **options):
        super().__init__(**options)
        self._encrypted = set()
        self._follower = {}  # The id of the item that came after each reasoning item.
        self._stored = {}

    def check(self, body, headers=None):
        """Gives the items that the model reads."""
        check_fields(body, REQUEST_FIELDS, UNKNOWN)
        check_fields(body.get("stream_options") or {}, {"include_obfuscation"}, UNKNOWN)
        require(body.get("model"), "Missing required parameter: 'model'.")
        require(body.get("input"), "Missing required parameter: 'input'.")
        require(
            self.takes_marks or "prompt_cache_key" not in body, UNKNOWN.format("prompt_cache_key")
        )
        for tool in body.get("tools") or []:
            require("cache_control" not in tool, UNKNOWN.format("tools.cache_control"))
        items = body["input"]
        if isinstance(items, str):
            items = [{"role": "user", "content": items}]
        for index, item in enumerate(items):
            self._check_item(body, item, f"input[{index}]")
        require(
            "compaction_trigger" not in map(kind_of, items[:-1]),
            "A 'compaction_trigger' item must be the last item.",
        )
        if previous := body.get("previous_response_id"):
            require(previous in self._stored, "No such response.", "previous_response_not_found")
            items = self._stored[previous] + items
        ids = [item["id"] for item in items if item.get("id")]
        require(len(ids) == len(set(ids)), "Duplicate item found. Remove duplicate items.")
        self._check_reasoning(items, ids)
        _check_calls(items)
        items = _from_last_compaction(items)
        tokens = count_tokens(_prompt(body, items)) + (body.get("max_output_tokens") or 0)
        require(
            tokens <= self.window,
            "Your input exceeds the context window of this model.",
            "context_length_exceeded",
        )
        return items

    def _check_item(self, body, item, where):
        kind = kind_of(item)
        require(kind in ITEM_FIELDS, f"Invalid value for '{where}.type': '{kind}'.")
        check_fields(item, {*ITEM_FIELDS[kind], CODEX_ITEM_FIELD}, UNKNOWN.format(where + ".{}"))
        if kind == "message":
            roles = ("user", "assistant", "system", "developer")
            require(item.get("role") in roles, f"Invalid value for '{where}.role'.")
            require(item.get("content") not in (None, []), f"Missing '{where}.content'.")
            self._check_parts(body, item["content"], item["role"], where)
        elif kind in ("function_call_output", "custom_tool_call_output"):
            require(item.get("output") is not None, f"Missing '{where}.output'.")
            self._check_parts(body, item["output"], "tool", where)
        elif kind in ("reasoning", "compaction"):
            if encrypted := item.get("encrypted_content"):
                message = f"The encrypted content of {where} could not be verified."
                require(encrypted in self._encrypted, message, "invalid_encrypted_content")
            else:
                message = f"Item {where} not found. Items are not persisted when `store` is false."
                require(body.get("store") is not False, message)

    def _check_parts(self, body, parts, role, where):
        if isinstance(parts, str):
            return
        allowed = OUTPUT_PARTS if role == "assistant" else INPUT_PARTS
        for part in parts:
            kind = part.get("type")
            require(kind in allowed, f"Invalid value in {where}: '{kind}' for the role '{role}'.")
            known = {"type", *allowed[kind]}
            if kind in INPUT_PARTS and self.takes_marks and takes_breakpoints(body["model"]):
                known.add("prompt_cache_breakpoint")
            check_fields(part, known, UNKNOWN.format(where + ".content.{}"))

    def _check_reasoning(self, items, ids):
        for item, after in zip(items, [*items[1:], {"role": "user"}], strict=True):
            if kind_of(item) != "reasoning":
                continue
            is_reply = after.get("role") == "assistant" or kind_of(after).endswith("_call")
            follower = self._follower.get(item.get("id"))
            require(
                is_reply and (follower is None or after.get("id") in (None, follower)),
                f"Item '{item.get('id')}' of type 'reasoning' was provided without its required "
                "following item.",
            )
        for reasoning, follower in self._follower.items():
            require(
                follower not in ids or reasoning in ids,
                f"Item '{follower}' was provided without its required 'reasoning' item.",
            )

    def _respond(self, body, items, reply):
        if kind_of(items[-1]) == "compaction_trigger":
            output = [self._encrypted_item("compaction", "cmp")]
        else:
            output = self._output(body, reply)
        prompt = _prompt(body, items)
        input_tokens = count_tokens(prompt)
        output_tokens = count_tokens(output)
        reasoning = count_tokens([item for item in output if item["type"] == "reasoning"])
        cached = self._read_cache(prompt)
        response = {
            "id": new_id("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "status": "completed",
            "model": body["model"],
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": input_tokens,
                "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
                "output_tokens": output_tokens,
                "output_tokens_details": {"reasoning_tokens": reasoning},
                "total_tokens": input_tokens + output_tokens,
            },
        }
        if body.get("store") is not False:
            self._stored[response["id"]] = items + output
        return response

    def _output(self, body, reply):
        output = []
        if reply.searches:
            action = {"type": "search", "query": "release notes"}
            output.append(_item("web_search_call", "ws", action=action))
        if reply.text:
            part = {"type": "output_text", "text": reply.text, "annotations": []}
            phase = "commentary" if reply.calls else "final_answer"
            output.append(_item("message", "msg", role="assistant", content=[part], phase=phase))
        for name, arguments in reply.calls:
            call = {"call_id": new_id("call"), "name": name, "arguments": json.dumps(arguments)}
            output.append(_item("function_call", "fc", **call))
        if body.get("reasoning") and reply.thought is not None:
            summary = [{"type": "summary_text", "text": reply.thought}] if reply.thought else []
            reasoning = self._encrypted_item("reasoning", "rs") | {"summary": summary}
            self._follower[reasoning["id"]] = output[0]["id"]
            output.insert(0, reasoning)
        if reply.compaction:
            output.insert(0, self._encrypted_item("compaction", "cmp"))
        return output

    def _encrypted_item(self, kind, prefix):
        encrypted = new_id("gAAAA")
        self._encrypted.add(encrypted)
        return {"type": kind, "id": new_id(prefix), "encrypted_content": encrypted}

    def stream(self, body, response):
        start = response | {"status": "in_progress", "output": [], "usage": None}
        events = [{"type": "response.created", "response": start}]
        for index, item in enumerate(response["output"]):
            events += [event | {"output_index": index} for event in _item_events(item)]
        events.append({"type": "response.completed", "response": response})
        for number, event in enumerate(events):
            yield named_event(event | {"sequence_number": number})

    def error(self, refusal):
        return openai_error(refusal)


def _item(kind, prefix, **fields):
    return {"type": kind, "id": new_id(prefix), "status": "completed", **fields}


def _prompt(body, items):
    return [body.get("tools"), body.get("instructions"), *items]


def _from_last_compaction(items):
    starts = [index for index, item in enumerate(items) if kind_of(item) == "compaction"]
    return items[max(starts, default=0) :]


def _check_calls(items):
    waiting = {}
    for item in items:
        kind = kind_of(item)
        if kind.removesuffix("_call") in CALLS:
            waiting[item["call_id"]] = kind
        elif kind.removesuffix("_call_output") in CALLS:
            require(
                waiting.pop(item["call_id"], None) == kind.removesuffix("_output"),
                f"No tool call found for function call output with call_id {item['call_id']}.",
            )
    require(not waiting, f"No tool output found for function call {', '.join(waiting)}.")


def _item_events(item):
    place = {"item_id": item["id"]}
    if item["type"] == "message":
        [part] = item["content"]
        place["content_index"] = 0
        yield {"type": "response.output_item.added", "item": item | {"content": []}}
        yield {"type": "response.content_part.added", "part": part | {"text": ""}, **place}
        for text in pieces(part["text"]):
            yield {"type": "response.output_text.delta", "delta": text, "logprobs": [], **place}
        yield {"type": "response.output_text.done", "text": part["text"], "logprobs": [], **place}
        yield {"type": "response.content_part.done", "part": part, **place}
    elif item["type"] == "function_call":
        yield {"type": "response.output_item.added", "item": item | {"arguments": ""}}
        for text in pieces(item["arguments"]):
            yield {"type": "response.function_call_arguments.delta", "delta": text, **place}
    else:
        yield {"type": "response.output_item.added", "item": item}
    yield {"type": "response.output_item.done", "item": item}

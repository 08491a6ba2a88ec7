"""OpenAI's Chat Completions, and look-alikes. A model named deepseek-* is in thinking mode."""

import json
import time

from openai.types.chat import ChatCompletionContentPartParam, ChatCompletionMessageParam
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

from tests.protocols.stand_in.base import (
    Refused,
    StandIn,
    check_fields,
    count_tokens,
    fields_by,
    new_id,
    openai_error,
    pieces,
    require,
    takes_breakpoints,
)

REQUEST_FIELDS = set(CompletionCreateParamsStreaming.__annotations__)
MESSAGE_FIELDS = fields_by("role", ChatCompletionMessageParam)
PART_FIELDS = fields_by("type", ChatCompletionContentPartParam)
UNKNOWN = "Unknown parameter: '{}'."


def is_deepseek(body):
    return body["model"].startswith("deepseek")


class Chat(StandIn):
    """With `merges_replies`, results may follow several assistant messages, as some servers let."""

    def __init__(self, takes_stream_options=True, merges_replies=False, **options):
        super().__init__(**options)
        self.takes_stream_options = takes_stream_options
        self.merges_replies = merges_replies
        self._reasoning_of_call = {}

    def check(self, body, headers=None):
        require(body.get("model"), "You must provide a model parameter.")
        self._check_request_fields(body)
        messages = body.get("messages")
        require(messages, "Invalid 'messages': empty array.")
        for index, message in enumerate(messages):
            self._check_message(body, message, f"messages[{index}]")
        self._check_calls(messages)
        if is_deepseek(body):
            self._check_deepseek(body)
        tokens = count_tokens([body.get("tools"), messages])
        room = body.get("max_completion_tokens") or body.get("max_tokens") or 0
        require(
            tokens + room <= self.window,
            f"This model's maximum context length is {self.window} tokens. However, you requested "
            f"{tokens + room} tokens ({tokens} in the messages, {room} in the completion).",
            "context_length_exceeded",
        )

    def _check_request_fields(self, body):
        known = set(REQUEST_FIELDS)
        if is_deepseek(body):
            known.add("thinking")
        if not self.takes_marks:
            known -= {"prompt_cache_key", "prompt_cache_options"}
        check_fields(body, known, UNKNOWN)
        if "stream_options" in body:
            if not self.takes_stream_options:
                raise Refused("body.stream_options: Extra inputs are not permitted", status=422)
            require(body.get("stream"), "'stream_options' is only allowed when 'stream' is on.")

    def _check_message(self, body, message, where):
        role = message.get("role")
        require(role in MESSAGE_FIELDS, f"Invalid value for '{where}.role'.")
        known = set(MESSAGE_FIELDS[role])
        if role == "assistant":
            known.add("annotations")  # A reply has it, and replies are sent back whole.
            if is_deepseek(body):
                known.add("reasoning_content")
        check_fields(message, known, UNKNOWN.format(where + ".{}"))
        content = message.get("content")
        require(message.get("tool_calls") != [], f"Invalid '{where}.tool_calls': empty array.")
        require(content != [], f"Invalid '{where}.content': empty array.")
        require(content is not None or message.get("tool_calls"), f"'{where}.content' is null.")
        if isinstance(content, list):
            for part in content:
                self._check_part(body, part, role, where)

    def _check_part(self, body, part, role, where):
        kind = part.get("type")
        is_allowed = kind == "text" or (role == "user" and kind in PART_FIELDS)
        require(is_allowed, f"Invalid value in {where}: '{kind}' for the role '{role}'.")
        known = PART_FIELDS[kind] - {"prompt_cache_breakpoint"}
        if self.takes_marks and takes_breakpoints(body["model"]):
            known.add("prompt_cache_breakpoint")
        check_fields(part, known, UNKNOWN.format(where + ".content.{}"))

    def _check_calls(self, messages):
        unanswered = "An assistant message with 'tool_calls' must be followed by tool messages."
        waiting = set()
        previous_role = None
        for message in messages:
            role = message["role"]
            if role == "tool":
                require(
                    message.get("tool_call_id") in waiting,
                    "Messages with role 'tool' must be a response to a preceding 'tool_calls'.",
                )
                waiting.remove(message["tool_call_id"])
            else:
                is_merged = self.merges_replies and role == previous_role == "assistant"
                require(is_merged or not waiting, unanswered)
                waiting.update(call["id"] for call in message.get("tool_calls") or [])
            previous_role = role
        require(not waiting, unanswered)

    def _check_deepseek(self, body):
        require(body["messages"][-1]["role"] != "assistant", "The last message must be a user's.")
        if not body.get("tools"):
            return
        missing = "The `reasoning_content` in the thinking mode must be passed back to the API."
        for message in body["messages"]:
            if message["role"] != "assistant":
                continue
            reasoning = message.get("reasoning_content")
            require(isinstance(reasoning, str), missing)
            for call in message.get("tool_calls") or []:
                require(self._reasoning_of_call.get(call["id"], reasoning) == reasoning, missing)

    def _respond(self, body, checked, reply):
        message = {"role": "assistant", "content": reply.text or None}
        if is_deepseek(body):
            message["reasoning_content"] = reply.thought or ""
        for name, arguments in reply.calls:
            function = {"name": name, "arguments": json.dumps(arguments)}
            call = {"id": new_id("call"), "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(call)
            self._reasoning_of_call[call["id"]] = message.get("reasoning_content")
        prompt = [body.get("tools"), *body["messages"]]
        finish = "tool_calls" if reply.calls else "stop"
        return {
            "id": new_id("chatcmpl"),
            "object": "chat.completion",
            "created": int(time.time()),
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {
                "prompt_tokens": count_tokens(prompt),
                "prompt_tokens_details": {"cached_tokens": self._read_cache(prompt)},
                "completion_tokens": count_tokens(message),
                "total_tokens": count_tokens([prompt, message]),
            },
        }

    def stream(self, body, response):
        [choice] = response["choices"]
        start = response | {"object": "chat.completion.chunk", "usage": None}
        choices = [{"delta": delta, "finish_reason": None} for delta in _deltas(choice["message"])]
        choices.append({"delta": {}, "finish_reason": choice["finish_reason"]})
        chunks = [start | {"choices": [{"index": 0, **fields}]} for fields in choices]
        if (body.get("stream_options") or {}).get("include_usage"):
            chunks.append(start | {"choices": [], "usage": response["usage"]})
        for chunk in chunks:
            yield f"data: {json.dumps(chunk)}\n\n"
        yield "data: [DONE]\n\n"

    def error(self, refusal):
        return openai_error(refusal)


def _deltas(message):
    yield {"role": "assistant"}
    if "reasoning_content" in message:
        yield {"reasoning_content": message["reasoning_content"]}
    for text in pieces(message["content"] or ""):
        yield {"content": text}
    for index, call in enumerate(message.get("tool_calls", [])):
        function = call["function"] | {"arguments": ""}
        yield {"tool_calls": [call | {"index": index, "function": function}]}
        for text in pieces(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": text}}]}

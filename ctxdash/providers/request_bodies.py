"""Writes one of our own requests as the body that each API takes.

Ours have Chat's form, with a string for every content and each tool call's results right after it.
"""

import json
from typing import Any

from ctxdash.providers.apis import Api

Json = dict[str, Any]

_NOTHING = "…"  # Anthropic refuses blank text.
_REFUSED_ATOP_A_SCHEMA = ("oneOf", "anyOf", "allOf")  # By Anthropic.


def request_body(api: Api, request: Json, max_tokens: int) -> Json:
    """Takes a request with a model, messages and perhaps tools."""
    if api == Api.MESSAGES:
        return _messages_body(request) | {"max_tokens": max_tokens}
    if api == Api.RESPONSES:
        return _responses_body(request) | {"max_output_tokens": max_tokens}
    return _chat_body(request) | {"max_tokens": max_tokens}


def _chat_body(request: Json) -> Json:
    """Adds the `reasoning_content` that DeepSeek demands beside tools, and others refuse."""
    uses_tools = request.get("tools") or _called_tools(request)
    if not (uses_tools and "deepseek" in request["model"].lower()):
        return request
    messages = [
        {"reasoning_content": ""} | message if message["role"] == "assistant" else message
        for message in request["messages"]
    ]
    return request | {"messages": messages}


def _called_tools(request: Json) -> list[str]:
    calls = [call for message in request["messages"] for call in message.get("tool_calls", ())]
    return sorted({call["function"]["name"] for call in calls})


def _messages_body(request: Json) -> Json:
    """Writes Anthropic's body.

    A later system message goes as the user's text, in its place: only some models take one there.
    """
    system: list[Json] = []
    turns: list[Json] = []
    for message in request["messages"]:
        if message["role"] == "system" and not turns:
            system.append(_text_block(message["content"]))
            continue
        role = "assistant" if message["role"] == "assistant" else "user"
        if not turns and role == "assistant":
            turns.append({"role": "user", "content": [_text_block("")]})
        if not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": []})
        turns[-1]["content"] += _blocks(message)
    body = {"model": request["model"], "messages": turns}
    if system:
        body["system"] = system
    return body | _messages_tools(request)


def _blocks(message: Json) -> list[Json]:
    text = message["content"] or ""
    if message["role"] == "tool":
        result = text if text.strip() else _NOTHING
        return [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": result}]
    calls = [
        {
            "type": "tool_use",
            "id": call["id"],
            "name": call["function"]["name"],
            "input": json.loads(call["function"]["arguments"]),
        }
        for call in message.get("tool_calls", ())
    ]
    if calls and not text.strip():
        return calls
    return [_text_block(text), *calls]


def _text_block(text: str) -> Json:
    return {"type": "text", "text": text if text.strip() else _NOTHING}


def _messages_tools(request: Json) -> Json:
    if request.get("tools"):
        return {"tools": [_messages_tool(tool["function"]) for tool in request["tools"]]}
    if names := _called_tools(request):  # Some servers refuse tool blocks without any tools.
        bare = [_messages_tool({"name": name, "parameters": {}}) for name in names]
        return {"tools": bare, "tool_choice": {"type": "none"}}
    return {}


def _messages_tool(function: Json) -> Json:
    schema = {
        name: value
        for name, value in function["parameters"].items()
        if name not in _REFUSED_ATOP_A_SCHEMA
    }
    tool = {"name": function["name"], "input_schema": schema | {"type": "object"}}
    if "description" in function:
        tool["description"] = function["description"]
    return tool


def _responses_body(request: Json) -> Json:
    items = [item for message in request["messages"] for item in _items(message)]
    body = {"model": request["model"], "input": items, "store": False}
    if request.get("tools"):
        # Here schemas are strict unless told otherwise, which would make every field required.
        body["tools"] = [
            {"type": "function", **tool["function"], "strict": False} for tool in request["tools"]
        ]
    return body


def _items(message: Json) -> list[Json]:
    text = message["content"] or ""
    if message["role"] == "tool":
        return [
            {"type": "function_call_output", "call_id": message["tool_call_id"], "output": text}
        ]
    calls = [
        {"type": "function_call", "call_id": call["id"], **call["function"]}
        for call in message.get("tool_calls", ())
    ]
    if calls and not text:
        return calls
    return [{"type": "message", "role": message["role"], "content": text}, *calls]

"""Writes a history and its tools as a Chat Completions request that a provider will take."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ctxdash.prompts.blocks import blocks_of
from ctxdash.rehearsal.history import RawMessage
from ctxdash.rehearsal.kept import KeptCall

NO_RESULT = "[No result of its own was logged for this call.]"
_NOTHING = "…"  # An empty message is refused.
_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", dict: "object"}


def chat_request(
    model: str, messages: Sequence[RawMessage], schemas: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    request: dict[str, Any] = {"model": model, "messages": chat_messages(messages)}
    if schemas:
        by_name = {_tool_name(schema["name"]): schema for schema in schemas}
        request["tools"] = [_tool(name, schema) for name, schema in by_name.items()]
    return request


def chat_messages(messages: Iterable[RawMessage]) -> list[RawMessage]:
    """Gives every tool call one result right after it, and drops cache marks and thinking."""
    sent: list[RawMessage] = []
    waiting: list[str] = []  # The ids of the last reply's calls that have no result yet.
    for message in messages:
        for plain in _plain_messages(message):
            if plain["role"] == "tool" and plain["tool_call_id"] in waiting:
                waiting.remove(plain["tool_call_id"])
                sent.append(plain)
                continue
            sent += [_result(call_id, NO_RESULT) for call_id in waiting]
            waiting = [call["id"] for call in plain.get("tool_calls", ())]
            if plain["role"] == "tool":
                plain = {"role": "user", "content": f"[A tool's result]\n{plain['content']}"}
            sent.append(plain)
    return sent + [_result(call_id, NO_RESULT) for call_id in waiting]


def guessed_schemas(names: Iterable[str], calls: Iterable[KeptCall]) -> list[dict[str, Any]]:
    """Makes up bare schemas for tools whose own weren't stored, from how they were called."""
    fields: dict[str, dict[str, Any]] = {name: {} for name in names}
    for call in calls:
        known = fields.setdefault(call.name, {})
        for name, value in call.arguments.items():
            known.setdefault(name, _type_of(value))
    return [
        {"name": name, "parameters": {"type": "object", "properties": properties}}
        for name, properties in fields.items()
    ]


def _type_of(value: object) -> dict[str, Any]:
    if isinstance(value, list):
        return {"type": "array", "items": _type_of(value[0] if value else "")}
    return {"type": _JSON_TYPES.get(type(value), "string")}


def _plain_messages(message: RawMessage) -> Iterator[RawMessage]:
    """Yields a message with a string for its content; several, for several results."""
    content = message.get("content")
    results = [block for block in blocks_of(content) if block.get("type") == "tool_result"]
    text = _text_of(content)
    for block in results:
        yield _result(block["tool_use_id"], _text_of(block.get("content")))
    if message["role"] == "tool":
        yield _result(message["tool_call_id"], text)
    elif calls := message.get("tool_calls"):
        tool_calls = [_tool_call(call) for call in calls]
        yield {"role": "assistant", "content": text or None, "tool_calls": tool_calls}
    elif text or not results:
        yield {"role": message["role"], "content": text if text.strip() else _NOTHING}


def _text_of(content: object) -> str:
    return "\n".join(block["text"] for block in blocks_of(content) if "text" in block)


def _result(call_id: str, text: str) -> RawMessage:
    return {"role": "tool", "tool_call_id": call_id, "content": text or _NOTHING}


def _tool_call(call: Mapping[str, Any]) -> dict[str, Any]:
    function = call["function"] | {"name": _tool_name(call["function"]["name"])}
    return {"id": call["id"], "type": "function", "function": function}


def _tool(name: str, schema: Mapping[str, Any]) -> dict[str, Any]:
    parameters = schema.get("parameters")
    if not isinstance(parameters, Mapping):
        parameters = {"type": "object", "properties": {}}
    function = {"name": name, "parameters": parameters}
    if description := schema.get("description"):
        function["description"] = str(description)
    return {"type": "function", "function": function}


def _tool_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "tool"

"""Restates a span's input and output, in whatever shape its framework gave them, as chat messages."""

import re
from collections.abc import Mapping
from typing import Any

from ctxdash.formats import apis
from ctxdash.formats.apis import gemini
from ctxdash.formats.fields import decoded, json_text, listed, mapping, objects
from ctxdash.prompts.responses_items import as_messages

_ROLE_PREFIX = re.compile(r"^(system|developer|user|assistant|tool): ", re.MULTILINE)
_MEDIA = ("blob", "uri", "file")


def unwrapped(value: object) -> Any:
    """Parses a string that holds JSON. Exports often encode it twice."""
    return decoded(decoded(value)) if isinstance(value, str) and value[:1] in '"[{' else value


def request_of(given: object) -> dict[str, Any]:
    """Restates an input as a chat request, which has no messages if the shape is unknown."""
    value = unwrapped(given)
    if isinstance(value, Mapping) and "role" not in value:
        return _request_of_body(value)
    if isinstance(value, str):
        return {"messages": _messages_in_text(value)}
    return _request_of_items(objects(listed(value)))


def _request_of_body(body: Mapping[str, Any]) -> dict[str, Any]:
    """Reads a provider's request body, or the arguments of a framework's function."""
    request = apis.as_chat(body)
    inner = request.get("messages") or request.get("prompt") or request.get("args")
    if isinstance(inner, list) and len(inner) == 1:
        inner = inner[0]
    return {
        "messages": request_of(inner)["messages"] if inner else [],
        "system": request.get("system"),
        "tools": objects(request.get("tools")),
    }


def _messages_in_text(text: str) -> list[dict[str, str]]:
    """Splits text at lines that start like "user: ". Text that opens otherwise is one message."""
    opening, *pieces = _ROLE_PREFIX.split(text)
    if opening:
        return [{"role": "user", "content": text}]
    roles_and_contents = zip(pieces[::2], pieces[1::2], strict=True)
    return [{"role": role, "content": content} for role, content in roles_and_contents]


def _request_of_items(given: list[dict[str, Any]]) -> dict[str, Any]:
    tools = []
    items = []
    for item in given:
        # LangChain's handler lists each tool's schema as a message.
        if "function" in mapping(item.get("content")):
            tools.append(item["content"])
        else:
            items.append(item)
    if any(str(item.get("type")).startswith("function_call") for item in items):
        return {"messages": as_messages(items), "tools": tools}
    return {"messages": [message_of(item) for item in items if "role" in item], "tools": tools}


def reply_of(given: object) -> dict[str, Any] | None:
    """Restates an output as an assistant message. One of an unknown shape becomes its JSON text."""
    value = unwrapped(given)
    first = mapping(next(iter(listed(value)), None))
    if "role" in first or "role" in mapping(first.get("message")):
        return message_of(mapping(first.get("message")) or first) | {"role": "assistant"}
    if response := apis.read_body(first):
        return response.reply
    if "toolName" in first:
        return {
            "role": "assistant",
            "content": [_block(call | {"type": "tool-call"}) for call in objects(value)],
        }
    return {"role": "assistant", "content": json_text(value)} if value else None


def message_of(item: Mapping[str, Any]) -> dict[str, Any]:
    content = item.get("parts", item.get("content"))
    calls = item.get("tool_calls") or mapping(item.get("additional_kwargs")).get("tool_calls")
    return {
        "role": item.get("role") or "user",
        "content": list(map(_block, content)) if isinstance(content, list) else content,
        "tool_calls": [{"arguments": call.get("args", "")} | call for call in objects(calls)],
        "tool_call_id": item.get("tool_call_id"),
    }


def _block(part: Any) -> Any:
    """Restates a part of a message as a content block: GenAI's, the AI SDK's or Gemini's."""
    kind = str(mapping(part).get("type") or "").replace("-", "_")
    if not kind:
        return gemini.block_of(part)
    call_id = part.get("id") or part.get("toolCallId")
    if kind == "tool_call":
        return _tool_use_block(part, call_id)
    if kind in ("tool_call_response", "tool_result") and "tool_use_id" not in part:
        result = part.get("response", part.get("result", part.get("output")))
        return {"type": "tool_result", "tool_use_id": call_id, "content": json_text(result)}
    if kind in _MEDIA:
        return {
            "type": "image" if part.get("modality") == "image" else "file",
            "source": {"data": part.get("content") or part.get("uri")},
        }
    if kind == "text" and "text" not in part:
        return part.get("content")
    return part


def _tool_use_block(part: Mapping[str, Any], call_id: object) -> dict[str, Any]:
    return {
        "type": "tool_use",
        "id": call_id,
        "name": part.get("name") or part.get("toolName"),
        "input": part.get("arguments") or part.get("input") or part.get("args") or {},
    }

"""A span's input and output, in whatever shape its framework gave them, as chat messages."""

import re
from collections.abc import Mapping
from typing import Any

from ctxdash.formats import apis
from ctxdash.formats.apis import gemini, openai_responses
from ctxdash.formats.fields import decoded, json_text, listed, mapping, objects

_ROLE_PREFIX = re.compile(r"^(system|developer|user|assistant|tool): ", re.MULTILINE)
_MEDIA = ("blob", "uri", "file")


def unwrapped(value: object) -> Any:
    """Exports often encode JSON twice."""
    return decoded(decoded(value)) if isinstance(value, str) and value[:1] in '"[{' else value


def request_of(given: object) -> dict[str, Any]:
    """With no messages if its shape is unknown."""
    value = unwrapped(given)
    if isinstance(value, Mapping) and "role" not in value:
        request = dict(apis.as_chat(value))
        inner = request.get("messages") or request.get("prompt") or request.get("args")
        inner = inner[0] if isinstance(inner, list) and len(inner) == 1 else inner
        messages = request_of(inner)["messages"] if inner else []
        return {
            "messages": messages,
            "system": request.get("system"),
            "tools": objects(request.get("tools")),
        }
    if isinstance(value, str):
        opening, *rest = _ROLE_PREFIX.split(value)
        pairs = [("user", value)] if opening else zip(rest[::2], rest[1::2], strict=True)
        return {"messages": [{"role": role, "content": text} for role, text in pairs]}
    items = objects(listed(value))
    # LangChain's handler lists each tool's schema as a message.
    tools = [i["content"] for i in items if "function" in mapping(i.get("content"))]
    items = [i for i in items if "function" not in mapping(i.get("content"))]
    if any(str(item.get("type")).startswith("function_call") for item in items):
        return {"messages": openai_responses.messages_of(items), "tools": tools}
    return {"messages": [message_of(item) for item in items if "role" in item], "tools": tools}


def reply_of(given: object) -> dict[str, Any] | None:
    value = unwrapped(given)
    first = mapping(next(iter(listed(value)), None))
    if "role" in first or "role" in mapping(first.get("message")):
        return message_of(mapping(first.get("message")) or first) | {"role": "assistant"}
    if outcome := apis.read_body(first):
        return outcome.reply
    if "toolName" in first:
        return {
            "role": "assistant",
            "content": [_block(b | {"type": "tool-call"}) for b in objects(value)],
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
    """GenAI's parts, the AI SDK's and Gemini's."""
    kind = str(mapping(part).get("type") or "").replace("-", "_")
    if not kind:
        return gemini.block_of(part)
    name, call_id = (
        part.get("name") or part.get("toolName"),
        part.get("id") or part.get("toolCallId"),
    )
    if kind == "tool_call":
        arguments = part.get("arguments") or part.get("input") or part.get("args") or {}
        return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
    if kind in ("tool_call_response", "tool_result") and "tool_use_id" not in part:
        result = part.get("response", part.get("result", part.get("output")))
        return {"type": "tool_result", "tool_use_id": call_id, "content": json_text(result)}
    if kind in _MEDIA:
        is_image = part.get("modality") == "image"
        return {
            "type": "image" if is_image else "file",
            "source": {"data": part.get("content") or part.get("uri")},
        }
    return part.get("content") if kind == "text" and "text" not in part else part

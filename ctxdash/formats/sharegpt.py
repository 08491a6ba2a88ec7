"""ShareGPT conversations, restated as transcripts."""

from collections.abc import Mapping
from typing import Any

from ctxdash.formats.entry import Entry, Identities
from ctxdash.formats.fields import decoded, listed, objects
from ctxdash.formats.transcript import read_transcript
from ctxdash.lib.i18n import gettext_noop

_ROLE_OF_SPEAKER = {
    "gpt": "assistant",
    "chatgpt": "assistant",
    "bard": "assistant",
    "bing": "assistant",
    "observation": "tool",
    "function_response": "tool",
}


def is_sharegpt(value: Mapping[str, Any]) -> bool:
    return "conversations" in value and "messages" not in value


def read_sharegpt(value: Mapping[str, Any], identities: Identities) -> Entry:
    items = value["conversations"]
    if not isinstance(items, list) or len(objects(items)) < len(items):
        raise ValueError(gettext_noop("conversations is not a list of objects"))
    tools = objects(decoded(value.get("tools")))
    messages = [_as_message(item) for item in items]
    return read_transcript({**value, "messages": messages, "tools": tools}, identities)


def _as_message(item: Mapping[str, Any]) -> dict[str, Any]:
    speaker = str(item.get("from") or item.get("role") or "").strip().lower()
    content = item.get("value", item.get("content"))
    if speaker != "function_call":
        return {"role": _ROLE_OF_SPEAKER.get(speaker, speaker), "content": content}
    tool_calls = objects(listed(decoded(content)))
    return {
        "role": "assistant",
        "content": None if tool_calls else content,
        "tool_calls": tool_calls,
    }

"""ShareGPT conversations, restated as transcripts."""

from collections.abc import Mapping
from typing import Any

from ctxdash.formats.fields import decoded, listed, objects

_ROLES = {
    "gpt": "assistant", "chatgpt": "assistant", "bard": "assistant", "bing": "assistant",
    "observation": "tool", "function_response": "tool",
}  # fmt: skip


def as_transcript(value: Mapping[str, Any]) -> dict[str, Any]:
    turns = value["conversations"]
    if not isinstance(turns, list) or len(objects(turns)) < len(turns):
        raise ValueError("conversations is not a list of objects")
    tools = objects(decoded(value.get("tools")))
    return {**value, "messages": [_message(turn) for turn in turns], "tools": tools}


def _message(turn: Mapping[str, Any]) -> dict[str, Any]:
    speaker = str(turn.get("from") or turn.get("role") or "").strip().lower()
    said = turn.get("value", turn.get("content"))
    if speaker != "function_call":
        return {"role": _ROLES.get(speaker, speaker), "content": said}
    calls = objects(listed(decoded(said)))
    return {"role": "assistant", "content": None if calls else said, "tool_calls": calls}

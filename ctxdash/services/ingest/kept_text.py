"""Reads a stored message back from its kept text, far enough to number its lines as ingest did."""

import json
import re
from contextlib import suppress

from ctxdash.prompts.messages import Kind, Message, ToolCall

_STRING = re.compile(r'("(?:[^"\\]|\\.)*")(\s*:)?')
_ATTACHMENT = re.compile(r"\[\w+\]")


def message_from(role: str, kind: str, text: str, tool_names: str) -> Message:
    """Rebuilds a message. Kept text holds its tool calls last, each as `name(arguments)`."""
    names = [name for name in tool_names.split(", ") if name]
    message = Message(role, Kind(kind), tool_names=names)
    if kind == Kind.ASSISTANT and names:
        text, message.tool_calls = _split_off_calls(text, names)
    if text:
        message.texts.append(text)
    return message


def _split_off_calls(text: str, names: list[str]) -> tuple[str, list[ToolCall]]:
    lines = text.split("\n")
    while len(lines) > 1 and _ATTACHMENT.fullmatch(lines[-1]):
        lines.pop()
    text = "\n".join(lines)
    opening = re.compile(rf"^({'|'.join(map(re.escape, names))})\(", re.MULTILINE)
    calls: list[ToolCall] = []
    stop = len(text)
    for match in reversed(list(opening.finditer(text))):
        is_closed = text[stop - 1 : stop] == ")"
        # Once each tool has its call, a line of prose that looks like one must also hold JSON.
        is_expected = match[1] not in {call.name for call in calls}
        if is_closed and (is_expected or text.startswith("{", match.end())):
            calls.append(ToolCall(match[1], _readable(text[match.end() : stop - 1])))
            stop = max(0, match.start() - 1)
    return text[:stop], calls[::-1]


def _readable(arguments: str) -> str:
    """Gives arguments whose JSON a redaction has broken as a list of their strings."""
    if not arguments.startswith("{"):
        return arguments
    with suppress(ValueError, RecursionError):
        json.loads(arguments)
        return arguments
    values = []
    for literal, colon in _STRING.findall(arguments):
        if not colon:
            with suppress(ValueError):
                values.append(json.loads(literal, strict=False))
    return json.dumps(values, ensure_ascii=False)

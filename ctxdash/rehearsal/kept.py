"""Reads a stored message's text back into prose, tool calls and tool results."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from ctxdash.lib.json_depth import parse_json
from ctxdash.prompts.messages import Kind

# Redaction leaves `"pin": [SECRET]` where a number stood.
_STRING_OR_PLACEHOLDER = re.compile(r'"(?:[^"\\]|\\.)*"|(\[[A-Z_]+\])')


class KeptCall(NamedTuple):
    id: str  # Empty if it wasn't stored.
    name: str
    arguments: dict[str, Any]


class KeptResult(NamedTuple):
    id: str
    text: str


@dataclass
class KeptMessage:
    kind: Kind
    prose: str = ""
    calls: list[KeptCall] = field(default_factory=list)
    results: list[KeptResult] = field(default_factory=list)
    tool_names: Sequence[str] = ()
    is_signed: bool = False
    is_guessed: bool = False  # The places of its calls or results weren't stored.


def read_kept(
    kind: Kind,
    text: str,
    *,
    tool_names: Sequence[str] = (),
    parts: Sequence[Mapping[str, Any]] | None = None,
    is_signed: bool = False,
    redact: Callable[[str], str] = str,
) -> KeptMessage:
    """Splits a message's text at `parts` or, without them, by the names of its tools."""
    message = KeptMessage(kind, tool_names=tool_names, is_signed=is_signed)
    if kind == Kind.TOOL:
        message.is_guessed = not parts
        for part in parts or [{"id": "", "start": 0, "stop": len(text)}]:
            result = redact(text[part["start"] : part["stop"]])
            message.results.append(KeptResult(part["id"], result))
        return message
    if kind == Kind.ASSISTANT and tool_names and not parts:
        message.is_guessed = True
        parts = _guess_calls(text, tool_names)
        if not parts:  # The whole message was redacted.
            message.calls = [KeptCall("", name, {}) for name in tool_names]
    if parts:
        for part in parts:
            name, _bracket, rest = redact(text[part["start"] : part["stop"]]).partition("(")
            message.calls.append(KeptCall(part["id"], name, arguments_of(rest.removesuffix(")"))))
        text = (text[: parts[0]["start"]] + text[parts[-1]["stop"] + 1 :]).removesuffix("\n")
    message.prose = redact(text)
    return message


def arguments_of(text: str) -> dict[str, Any]:
    """Reads a tool call's arguments as an object, the only form that every provider takes."""
    quoted = _STRING_OR_PLACEHOLDER.sub(lambda m: json.dumps(m[1]) if m[1] else m[0], text)
    try:
        value = parse_json(quoted.strip() or "{}")
    except ValueError:
        value = None
    return value if isinstance(value, dict) else {"input": text}


def _guess_calls(text: str, tool_names: Sequence[str]) -> list[dict[str, Any]]:
    """Finds the run of `name(arguments)` lines that ends a reply's text."""
    names = "|".join(map(re.escape, tool_names))
    starts = [match.start() for match in re.finditer(rf"^(?:{names})\(", text, re.MULTILINE)]
    parts: list[dict[str, Any]] = []
    for start, following in reversed(list(pairwise([*starts, len(text) + 1]))):
        if parts and not text[start : following - 1].endswith(")"):
            break  # It is prose that only mentions the tool.
        parts.insert(0, {"id": "", "start": start, "stop": following - 1})
    return parts

"""Tells prose from the code, output and JSON around it."""

import json
import re
from collections.abc import Iterator
from typing import Any

_BLOCK_EDGE = re.compile(
    r"\s*(?:```|</?(?:output|stdout|stderr|observation|result|tool_\w+)>)", re.I
)
_OUTPUT_OPENING = re.compile(
    r"\s*(?:<(?:returncode|output|stdout|observation|result|tool_)|observation\b|exit code"
    r"|traceback \(|execution result|tool (?:output|result))",
    re.IGNORECASE,
)
_DATA_LINE = re.compile(
    r"^(?:\t| {4}(?! *[-*•] )|[#+>$@<{}\[\]|]{1,3}\s|\s*\d+[:\t]|[\w./-]+:\d+:|\S{0,200}/\S+$)"
    r"""|[{};]$|==|=>|->|::|\w\(.{0,200}\)[:,]?$|^\s*[\w.]+ = |^\s*(?:from \S+ )?import [\w.]+|": """
)
_ASKS_FOR_A_COMMAND = re.compile(
    r"```(?:bash|sh|shell)\b|^Action:|<(?:execute|function|tool_call)", re.M
)
_MAX_DEPTH = 12


def split(text: str) -> tuple[str, str]:
    """The prose, and the rest."""
    if _OUTPUT_OPENING.match(text):
        return "", text
    prose: list[str] = []
    data: list[str] = []
    in_block = False
    for line in text.splitlines():
        is_edge = bool(_BLOCK_EDGE.match(line))
        in_block ^= (
            is_edge and line.count("```") != 2 and not ("</" in line and line.count("<") > 1)
        )
        (data if in_block or is_edge or _DATA_LINE.search(line) else prose).append(line)
    return "\n".join(prose), "\n".join(data)


def asks_for_a_command(text: str) -> bool:
    return bool(_ASKS_FOR_A_COMMAND.search(text))


def json_fields(text: str) -> list[tuple[str, Any]] | None:
    """Each scalar with the name of its field, or None if `text` is no JSON object or array."""
    if text.lstrip()[:1] not in ("{", "["):
        return None
    try:
        return list(_scalars(json.loads(text), "", 0))
    except (ValueError, RecursionError):
        return None


def _scalars(value: Any, field: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > _MAX_DEPTH:
        return
    if isinstance(value, dict):
        for name, item in value.items():
            is_id = sum(character.isdigit() for character in name) > 2  # A map keyed by IDs.
            if is_id:
                yield field, name
            yield from _scalars(item, field if is_id else name, depth + 1)
    elif isinstance(value, list):
        for item in value:
            yield from _scalars(item, field, depth + 1)
    elif value is not None:
        yield field, value

"""What tool schemas cost in tokens.

OpenAI shows the model its tools as TypeScript declarations, so that is what we count.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ctxdash.lib.db_text import storable
from ctxdash.prompts.tokens import count_text

_PREAMBLE_TOKENS = 5
_MAX_DEPTH = 20


class Tools(NamedTuple):
    tokens: int = 0
    sizes: tuple[tuple[str, int], ...] = ()  # Each one's name and tokens.
    fingerprint: bytes = b""


NO_TOOLS = Tools()


def read_tools(tools: Sequence[Any] | None) -> Tools:
    functions = [
        t["function"] if isinstance(t.get("function"), Mapping) else t
        for t in tools or ()
        if isinstance(t, Mapping)
    ]
    named = ((str(f.get("name") or f.get("type") or ""), _declaration(f)) for f in functions)
    return _counted(tuple(named)) if functions else NO_TOOLS


def count_tools(tools: Sequence[Any] | None) -> int:
    return read_tools(tools).tokens


@lru_cache(maxsize=32)  # An app sends the same tools on every call.
def _counted(declarations: tuple[tuple[str, str], ...]) -> Tools:
    body = "".join(text for _, text in declarations)
    tokens = count_text(f"namespace functions {{\n\n{body}}} // namespace functions")
    sizes = tuple((storable(name)[:100], count_text(text)) for name, text in declarations)
    return Tools(
        tokens + _PREAMBLE_TOKENS, sizes, hashlib.blake2b(storable(body).encode()).digest()
    )


def _declaration(tool: Mapping[str, Any]) -> str:
    schema = tool.get("parameters") or tool.get("input_schema")
    has_fields = isinstance(schema, Mapping) and schema.get("properties")
    arguments = f"_: {_type(schema, 0)}" if has_fields else ""
    return f"{_comment(tool)}type {tool.get('name', '')} = ({arguments}) => any;\n\n"


def _comment(schema: object) -> str:
    description = schema.get("description") if isinstance(schema, Mapping) else None
    return f"// {description}\n" if description else ""


def _type(schema: object, depth: int) -> str:
    if not isinstance(schema, Mapping) or depth > _MAX_DEPTH:
        return "any"
    if isinstance(values := schema.get("enum"), list):
        return " | ".join(json.dumps(value, ensure_ascii=False, default=str) for value in values)
    if isinstance(options := schema.get("anyOf") or schema.get("oneOf"), list):
        return " | ".join(_type(option, depth + 1) for option in options)
    if isinstance(properties := schema.get("properties"), Mapping):
        required = schema["required"] if isinstance(schema.get("required"), list) else []
        fields = (
            f"{_comment(field)}{name}{'?' * (name not in required)}: {_type(field, depth + 1)},\n"
            for name, field in properties.items()
        )
        return "{\n" + "".join(fields) + "}"
    if "items" in schema:
        return _type(schema["items"], depth + 1) + "[]"
    return str(schema.get("type", "any"))

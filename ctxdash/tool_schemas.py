"""What tool schemas cost in tokens.

OpenAI shows the model its tools as TypeScript declarations, so that is what we count.
"""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from ctxdash.tokens import count_text

_PREAMBLE_TOKENS = 5
_MAX_DEPTH = 20

# An app sends the same tools on every call.
_count_declarations = lru_cache(maxsize=32)(count_text)


def count_tools(tools: Sequence[Any] | None) -> int:
    if not tools:
        return 0
    body = "".join(_declaration(tool) for tool in tools if isinstance(tool, Mapping))
    text = f"namespace functions {{\n\n{body}}} // namespace functions"
    return _count_declarations(text) + _PREAMBLE_TOKENS


def _declaration(tool: Mapping[str, Any]) -> str:
    if isinstance(tool.get("function"), Mapping):
        tool = tool["function"]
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

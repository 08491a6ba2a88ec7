"""What tool schemas cost in tokens.

OpenAI shows the model its tools as TypeScript declarations, so that is what we count.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ctxdash.lib.db_text import storable
from ctxdash.prompts.tokens import count_text

_PREAMBLE_TOKENS = 5
_MAX_DEPTH = 20


class Tools(NamedTuple):
    """The size and identity of a request's tool schemas.

    A deferred tool is in neither `tokens` nor `sizes`: it counts with the message that loads it.
    """

    tokens: int = 0
    sizes: tuple[tuple[str, int], ...] = ()  # Each one's name and tokens.
    fingerprint: bytes = b""
    schemas: tuple[dict[str, Any], ...] = ()  # Each one's name, description and parameters.
    deferred: tuple[tuple[str, int], ...] = ()  # Each one's name and tokens.


class _Declared(NamedTuple):
    name: str
    text: str
    is_deferred: bool


NO_TOOLS = Tools()


def read_tools(tools: Sequence[Any] | None) -> Tools:
    """Measures a request's tools, in OpenAI's form or Anthropic's."""
    declarations = []
    schemas = []
    for tool in _with_namespaced(tools or ()):
        function = tool["function"] if isinstance(tool.get("function"), Mapping) else tool
        name = str(function.get("name") or function.get("type") or "")
        is_deferred = True in (tool.get("defer_loading"), function.get("defer_loading"))
        declarations.append(_Declared(name, _declaration(function), is_deferred))
        schemas.append(
            {
                "name": name,
                "description": function.get("description"),
                "parameters": function.get("parameters") or function.get("input_schema"),
            }
        )
    if not declarations:
        return NO_TOOLS
    return _measure(tuple(declarations))._replace(schemas=tuple(schemas))


def count_tools(tools: Sequence[Any] | None) -> int:
    return read_tools(tools).tokens


def _with_namespaced(tools: Sequence[Any]) -> Iterator[Mapping[str, Any]]:
    """Yields each tool, and after one of OpenAI's namespaces the tools that it groups."""
    for tool in tools:
        if not isinstance(tool, Mapping):
            continue
        yield tool
        if tool.get("type") == "namespace" and isinstance(tool.get("tools"), list):
            yield from (inner for inner in tool["tools"] if isinstance(inner, Mapping))


@lru_cache(maxsize=32)  # An app sends the same tools on every call.
def _measure(declarations: tuple[_Declared, ...]) -> Tools:
    shown = [tool for tool in declarations if not tool.is_deferred]
    deferred = [tool for tool in declarations if tool.is_deferred]
    body = "".join(tool.text for tool in shown)
    tokens = count_text(f"namespace functions {{\n\n{body}}} // namespace functions")
    identity = body + "".join(f"deferred {tool.text}" for tool in deferred)
    return Tools(
        tokens=tokens + _PREAMBLE_TOKENS if shown else 0,
        sizes=tuple((storable(tool.name)[:100], count_text(tool.text)) for tool in shown),
        fingerprint=hashlib.blake2b(storable(identity).encode()).digest(),
        deferred=tuple((tool.name, count_text(tool.text)) for tool in deferred),
    )


def _declaration(tool: Mapping[str, Any]) -> str:
    """Writes a tool as the TypeScript type of a function."""
    schema = tool.get("parameters") or tool.get("input_schema")
    has_fields = isinstance(schema, Mapping) and schema.get("properties")
    arguments = f"_: {_typescript(schema, 0)}" if has_fields else ""
    return f"{_comment(tool)}type {tool.get('name', '')} = ({arguments}) => any;\n\n"


def _comment(schema: object) -> str:
    description = schema.get("description") if isinstance(schema, Mapping) else None
    return f"// {description}\n" if description else ""


def _typescript(schema: object, depth: int) -> str:
    """Writes a JSON Schema as a TypeScript type."""
    if not isinstance(schema, Mapping) or depth > _MAX_DEPTH:
        return "any"
    if isinstance(values := schema.get("enum"), list):
        return " | ".join(json.dumps(value, ensure_ascii=False, default=str) for value in values)
    if isinstance(options := schema.get("anyOf") or schema.get("oneOf"), list):
        return " | ".join(_typescript(option, depth + 1) for option in options)
    if isinstance(properties := schema.get("properties"), Mapping):
        return _object_type(properties, schema.get("required"), depth)
    if "items" in schema:
        return _typescript(schema["items"], depth + 1) + "[]"
    return str(schema.get("type", "any"))


def _object_type(properties: Mapping[str, Any], required: object, depth: int) -> str:
    required_names = required if isinstance(required, list) else []
    lines = []
    for name, field in properties.items():
        optional = "" if name in required_names else "?"
        lines.append(f"{_comment(field)}{name}{optional}: {_typescript(field, depth + 1)},\n")
    return "{\n" + "".join(lines) + "}"

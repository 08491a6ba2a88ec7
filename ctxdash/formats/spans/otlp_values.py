"""Reads the values that OTLP's spans and log records have in common, in both encodings."""

import base64
from datetime import UTC, datetime
from typing import Any

from ctxdash.formats.fields import TIMESTAMP, mapping, objects, valid
from ctxdash.lib.db_text import label


def timestamp(value: Any) -> datetime | None:
    """Reads nanoseconds since 1970, as the specification has it, or else any time that we know."""
    is_nanoseconds = str(value).isdecimal() and len(str(value)) == 19
    if is_nanoseconds:
        return valid(TIMESTAMP, datetime.fromtimestamp(int(value) / 1e9, UTC))
    return valid(TIMESTAMP, value or None)


def protobuf_attributes(pairs: Any) -> dict[str, Any]:
    attributes = {}
    for pair in pairs:
        value = pair.value
        attributes[pair.key] = value.string_value or protobuf_value(value)  # Most are strings.
    return attributes


def protobuf_value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [protobuf_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return protobuf_attributes(value.kvlist_value.values)
    return getattr(value, kind) if kind and kind != "bytes_value" else None


def json_field(holder: object, *spellings: str) -> Any:
    """Returns a JSON field under the first of its spellings that has a value, or None."""
    fields = mapping(holder)
    for name in spellings:
        if value := fields.get(name):
            return value
    return None


def hex_id(identifier: object) -> str:
    """Returns an id in hex, as specified. Files written with protobuf's own printer have base64."""
    text = str(identifier or "")
    is_base64 = len(text) in (12, 24) and text.endswith("=")
    return base64.b64decode(text).hex() if is_base64 else label(text).lower()


def json_attributes(attributes: object) -> dict[str, Any]:
    return {str(pair.get("key")): json_value(pair.get("value")) for pair in objects(attributes)}


def json_value(value: object) -> Any:
    typed = mapping(value)
    if text := typed.get("stringValue"):  # Most are strings.
        return text
    kind, inner = next(iter(typed.items()), ("", None))
    if kind.startswith("array"):
        return [json_value(item) for item in objects(mapping(inner).get("values"))]
    if kind.startswith("kvlist"):
        return json_attributes(mapping(inner).get("values"))
    is_whole = kind.startswith("int") and str(inner).removeprefix("-").isdecimal()
    return int(str(inner)) if is_whole else inner

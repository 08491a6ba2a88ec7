"""Tags a call by the keys of its metadata that the project's admin has named."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ctxdash.formats import Entry
from ctxdash.formats.fields import listed, mapping
from ctxdash.lib.db_text import clipped
from ctxdash.store.models import Project

_MOST_VALUES = 20  # Of a key that holds a list.


def with_named_tags(project: Project, entry: Entry) -> Entry:
    tags = []
    for key in filter(None, map(str.strip, project.tag_keys.splitlines())):
        for value in listed(_value_at(entry.metadata, key))[:_MOST_VALUES]:
            if isinstance(value, str | int | float) and (text := _on_one_line(value)):
                tags.append(clipped(f"{key}:{text}"))
    return replace(entry, tags=list(dict.fromkeys([*entry.tags, *tags]))) if tags else entry


def _value_at(metadata: Mapping[str, Any], key: str) -> Any:
    """Looks a key up as it is, or else as a path whose dots lead into nested objects."""
    if key in metadata:
        return metadata[key]
    value: Any = metadata
    for name in key.split("."):
        value = mapping(value).get(name)
    return value


def _on_one_line(value: str | float) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return " ".join(text.split())

"""A span as it came, and the names of the attributes that we look for in it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from ctxdash.lib.data_files import load_toml

_DATA = load_toml(__file__)
NAMES: dict[str, list[str]] = _DATA["names"]
KINDS: dict[str, list[str]] = _DATA["kinds"]
PROVIDERS: dict[str, str] = _DATA["providers"]
METADATA: dict[str, list[str]] = _DATA["metadata"]
TAGS: dict[str, Any] = _DATA["tags"]
USAGE: dict[str, list[str]] = _DATA["usage"]


class SpanEvent(NamedTuple):
    name: str
    attributes: Mapping[str, Any]


@dataclass
class RawSpan:
    trace: str
    id: str
    parent: str
    attributes: Mapping[str, Any]
    start: datetime | None = None
    end: datetime | None = None
    error: str | None = None  # None unless it failed; then its message, which may be empty.
    events: list[SpanEvent] = field(default_factory=list)
    dropped_attributes: int = 0
    scope: str = ""
    name: str = ""
    resource: Mapping[str, Any] = field(default_factory=dict)  # The attributes of its process.

    def first(self, *names: str) -> Any:
        """Returns the first of these attributes that isn't blank, or None."""
        for name in names:
            value = self.attributes.get(name)
            if value is not None and value != "":
                return value
        return None


@dataclass
class Restated:
    """What a framework's span says in its own way."""

    attributes: dict[str, Any] = field(default_factory=dict)  # Under the conventions' names.
    usage: Mapping[str, Any] | None = None  # The provider's own object, which beats the attributes.
    input_excludes_cache: bool = False
    tags: list[str] = field(default_factory=list)
    request_id: object = None  # The provider's.
    is_auxiliary: bool = False
    lost_messages: bool = False  # What it gives as the request is only an outline of it.
    step: str = ""  # The id of the span whose call this one has the request or the reply of.

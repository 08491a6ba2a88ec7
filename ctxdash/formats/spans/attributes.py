"""A span as it came, and the names of the attributes that we look for in it."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from importlib.resources import files
from typing import Any, NamedTuple

_DATA = tomllib.loads((files("ctxdash.formats.spans") / "attributes.toml").read_text("utf-8"))
NAMES: dict[str, list[str]] = _DATA["names"]
KINDS: dict[str, list[str]] = _DATA["kinds"]
PROVIDERS: dict[str, str] = _DATA["providers"]
_COUNT_NAMES: dict[str, list[str]] = _DATA["counts"]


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

    def first(self, *names: str) -> Any:
        """Returns the first of these attributes that isn't blank, or None."""
        for name in names:
            value = self.attributes.get(name)
            if value is not None and value != "":
                return value
        return None

    @property
    def counts(self) -> dict[str, Any]:
        """Its token counts, as a usage object of OpenAI Chat."""
        found = {name: self.first(*names) for name, names in _COUNT_NAMES.items()}
        return {name: value for name, value in found.items() if value is not None}

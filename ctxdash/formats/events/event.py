"""A log record as it came, and what a batch of them holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from ctxdash.formats.entry import Entry


@dataclass
class RawEvent:
    name: str
    attributes: Mapping[str, Any]  # With those of its resource.
    body: Any = None
    at: datetime | None = None
    nanoseconds: int = 0  # The same time, exact enough to order the events of one span.
    trace: str = ""
    span: str = ""
    scope: str = ""


class MessageEvent(NamedTuple):
    """One message of the call that a span reports."""

    trace: str
    span: str
    nanoseconds: int
    is_reply: bool
    message: dict[str, Any]  # In OpenAI's chat form.


@dataclass
class EventBatch:
    entries: list[Entry] = field(default_factory=list)
    messages: list[MessageEvent] = field(default_factory=list)
    passed_over: int = 0  # Records that tell of no call.
    problems: list[str] = field(default_factory=list)  # One for each record that can't be read.

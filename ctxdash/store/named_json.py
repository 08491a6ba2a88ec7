"""Stores a named tuple in a JSON column, by the names of its fields.

A value at its default is left out, to keep rows small. So a field may be added or moved freely,
if it has a default; but a field's name and its default must never change.
"""

from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from ctxdash.formats.overflow import Overflow
from ctxdash.prompts.breakdown import Breakdown
from ctxdash.savings.comparison import Measures

T = TypeVar("T", bound=NamedTuple)


@dataclass(frozen=True)
class NamedJson(Generic[T]):
    kind: type[T]
    # The first release stored a list of the values, in this order. Never edit it.
    list_order: tuple[str, ...]

    def dump(self, value: T) -> dict[str, Any]:
        defaults = self.kind._field_defaults
        return {name: each for name, each in value._asdict().items() if each != defaults[name]}

    def load(self, stored: dict[str, Any] | list[Any]) -> T:
        if isinstance(stored, list):
            stored = dict(zip(self.list_order, stored, strict=False))
        return self.kind(**stored)  # type: ignore[call-overload]


BREAKDOWN = NamedJson(
    Breakdown,
    list_order=(
        "system", "tools", "summary", "history", "tool_results", "retrieved", "new", "resent",
        "fresh",
    ),
)  # fmt: skip
OVERFLOW = NamedJson(Overflow, list_order=("limit", "tokens", "reserved", "is_estimated"))
MEASURES = NamedJson(
    Measures,
    list_order=(
        "conversations", "turns", "chats", "input", "output", "reported_input", "cache_reads",
        "first_token_ms", "timed_streams", "total_ms", "timed_chats", "calls", "cost",
        "unpriced_calls", "estimated_calls", "summary_calls", "summary_cost", "unpriced_summaries",
        "reasks", "later_turns", "tokens_before", "tokens_after", "full_input", "full_price",
    ),
)  # fmt: skip

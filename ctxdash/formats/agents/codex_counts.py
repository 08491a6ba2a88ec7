"""Finds the calls in Codex's running counts of tokens."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ctxdash.formats.fields import mapping
from ctxdash.lib.i18n import gettext_noop


class Counts(NamedTuple):
    """Codex's counts, under its own names."""

    input_tokens: int = 0
    cached_input_tokens: int = 0
    cache_write_input_tokens: int = 0
    output_tokens: int = 0
    reasoning_output_tokens: int = 0

    def since(self, earlier: "Counts") -> "Counts":
        """Subtracts an earlier total, unless counting has begun again since."""
        if self.input_tokens < earlier.input_tokens:
            return self
        return Counts(*(max(0, now - then) for now, then in zip(self, earlier, strict=True)))

    def as_usage(self) -> dict[str, Any]:
        """Restates them as the Responses API reported them."""
        details = {"cached_tokens": self.cached_input_tokens}
        if self.cache_write_input_tokens:
            details["cache_write_tokens"] = self.cache_write_input_tokens
        return {
            "input_tokens": self.input_tokens,
            "input_tokens_details": details,
            "output_tokens": self.output_tokens,
            "output_tokens_details": {"reasoning_tokens": self.reasoning_output_tokens},
        }


class Bill(NamedTuple):
    """One call's counts, and the thread's total after it."""

    counts: Counts
    total: Counts | None


class Meter:
    """Gives each call's bill once.

    Codex repeats its last `token_count` whenever it learns of a rate limit. Newer versions also
    log a `token_usage_record` for each call, ahead of the count.
    """

    def __init__(self) -> None:
        self._total: Counts | None = None
        self._recorded: Counts | None = None  # By a record whose count is yet to come.

    @property
    def has_counted(self) -> bool:
        return self._total is not None

    def read_record(self, payload: Mapping[str, Any]) -> Bill | None:
        counts = _read_counts(payload.get("usage"))
        self._recorded = counts
        return _bill(counts, _read_counts(payload.get("thread_token_usage")))

    def read_count(self, payload: Mapping[str, Any]) -> Bill | None:
        info = mapping(payload.get("info"))
        total = _read_counts(info.get("total_token_usage"))
        counts = _read_counts(info.get("last_token_usage"))
        if total is not None:
            if total == self._total:
                return None
            if counts is None:
                counts = total.since(self._total or Counts())
            self._total = total
        if counts is not None and counts == self._recorded:
            self._recorded = None
            return None
        return _bill(counts, total)


def _bill(counts: Counts | None, total: Counts | None) -> Bill | None:
    """After a compaction, Codex logs its own estimate of the context, with no input or output."""
    if counts is None or not (counts.input_tokens or counts.output_tokens):
        return None
    return Bill(counts, total)


def _read_counts(value: object) -> Counts | None:
    if not mapping(value):
        return None
    numbers: dict[str, Any] = {name: mapping(value).get(name) or 0 for name in Counts._fields}
    numbers["input_tokens"] = mapping(value).get("input_tokens")  # The one that is always there.
    for name, number in numbers.items():
        if type(number) is not int or number < 0:
            raise ValueError(gettext_noop("%(name)s is not a count of tokens") % {"name": name})
    return Counts(**numbers)

"""Counts what an import added, and what it passed over or could read only in part."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ctxdash.formats import Entry
from ctxdash.lib.i18n import gettext_noop
from ctxdash.store.models import Call

_UNREAD_NAMES = 20


@dataclass
class ImportCounts:
    """What an import did. Its record stores these fields by name."""

    added: int = 0
    duplicates: int = 0
    rejected: int = 0
    lost_messages: int = 0
    estimated: int = 0
    partial: int = 0
    undated: int = 0
    contradictory: int = 0
    without_request: int = 0
    cache_unknown: int = 0
    overlapping: int = 0  # Calls that may repeat another source's, with no id to tell by.
    matched_by_session: int = 0
    message_events: int = 0
    skipped: Counter[str] = field(default_factory=Counter)  # By reason.
    completed: Counter[str] = field(default_factory=Counter)  # See Amender.
    unpriced: Counter[str] = field(default_factory=Counter)  # By model.
    unread_usage: Counter[str] = field(default_factory=Counter)  # Records, by the field's name.

    def added_to(self, tally: dict[str, Any]) -> dict[str, Any]:
        """Gives a stored tally with these counts added, as JSON."""
        total: dict[str, Any] = {}
        for name, value in vars(self).items():
            if isinstance(value, Counter):
                total[name] = dict(Counter(tally.get(name, {})) + value)
            else:
                total[name] = tally.get(name, 0) + value
        return total

    def add(self, other: "ImportCounts") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)

    def count(self, entry: Entry, added: list[Call]) -> None:
        self.added += len(added)
        self.duplicates += len(entry.calls) - len(added)
        if not entry.calls:
            self.skipped[gettext_noop("no assistant message, so no calls")] += 1
        for call in added:
            self._count_shortcomings(call)

    def note_unread(self, names: list[str]) -> None:
        for name in names:
            if name in self.unread_usage or len(self.unread_usage) < _UNREAD_NAMES:
                self.unread_usage[name] += 1

    def _count_shortcomings(self, call: Call) -> None:
        if call.input_tokens and call.usage_source == Call.UsageSource.ESTIMATED:
            self.estimated += 1
        if call.usage_source == Call.UsageSource.PARTIAL:
            self.partial += 1
        if call.resent_tokens is None:
            self.without_request += 1
        if call.resembles:
            self.overlapping += 1
        if call.lost_messages:
            self.lost_messages += 1
        if not call.is_dated:
            self.undated += 1
        if call.usage.contradiction:
            self.contradictory += 1
        if call.cache_is_unknown:
            self.cache_unknown += 1
        self.note_unread(call.unread_usage or [])
        if call.cost_usd is None and not call.has_only_unread_usage:
            self.unpriced[call.model] += 1

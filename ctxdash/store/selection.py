"""Some of a project's traffic: its calls, their conversations, and their totals."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

from django.db.models import Q, QuerySet, Sum
from django.utils import timezone

from ctxdash.store.models import PRODUCTION, Call, Conversation, Project, Rollup
from ctxdash.store.models.rollups import DAY, QUARTER, slot_of, start_of
from ctxdash.store.sums import Sums, dollars_of

_END_OF_TIME = 2**30 // DAY * DAY


@dataclass(frozen=True)
class Selection:
    project: Project
    model: str = ""
    since: datetime | None = None
    until: datetime | None = None
    with_summaries: bool = False

    @property
    def calls(self) -> QuerySet[Call]:
        where = {"model": self.model, "timestamp__gte": self.since, "timestamp__lt": self.until}
        purpose = PRODUCTION if self.with_summaries else Q(purpose=Call.Purpose.CHAT)
        return self.project.calls.filter(purpose, **_given(where)).order_by()

    def covers(self, call: Call) -> bool:
        is_early, is_late = (
            self.since and call.timestamp < self.since,
            self.until and call.timestamp >= self.until,
        )
        return not (is_early or is_late) and self.model in ("", call.model)

    @property
    def conversations(self) -> QuerySet[Conversation]:
        """Those that were under way in the period, and used the model. The latest first."""
        return self.ranked.filter(**_given({"last_call_at__gte": self.since})).order_by(
            "-last_call_at"
        )

    @property
    def ranked(self) -> QuerySet[Conversation]:
        """The same, for sorting many. Negated, the times can't lure SQLite off the sort's index."""
        found = self.project.conversations.all()
        for name, moment in _given(
            {"last_call_at__lt": self.since, "started_at__gte": self.until}
        ).items():
            found = found.exclude(**{name: moment})
        return found.filter(model_names__contains=f"\n{self.model}\n") if self.model else found

    @cached_property
    def sums_by_model(self) -> dict[str, Sums]:
        """From whole days, then whole quarters, then the calls at the very edges."""
        first, stop = self.slots
        days = (first + -first % DAY, stop - stop % DAY)
        whole = self.between(QUARTER, first, stop)
        if days[0] < days[1]:
            edges = self.between(QUARTER, first, days[0]) | self.between(QUARTER, days[1], stop)
            whole = self.between(DAY, *days) | edges
        parts: defaultdict[str, list[Any]] = defaultdict(list)
        for model, *sums in (
            self.rollups(whole).values_list("model").annotate(*(Sum(name) for name in Sums._fields))
        ):
            parts[model].append(sums)
        for call in self._calls_at_the_edges():
            parts[call.model].append(Sums.of(call))
        return {model: Sums.total(each) for model, each in parts.items()}

    @cached_property
    def sums(self) -> Sums:
        return Sums.total(self.sums_by_model.values())

    @property
    def slots(self) -> tuple[int, int]:
        """The quarters that lie wholly within it."""
        first = slot_of(self.since) if self.since else 0
        first += bool(self.since and start_of(first) < self.since)
        return first, max(first, slot_of(self.until)) if self.until else _END_OF_TIME

    def between(self, quarters: int, first: int, stop: int) -> Q:
        return Q(project=self.project.pk, quarters=quarters, slot__gte=first, slot__lt=stop)

    def rollups(self, which: Q) -> QuerySet[Any]:
        rows = Rollup.objects.filter(which, **_given({"model": self.model}))
        return rows if self.with_summaries else rows.filter(is_summary=False)

    def extent(self, **where: int) -> tuple[datetime, datetime] | None:
        """The starts of the first and the last quarter that hold calls."""
        rows = self.rollups(self.between(QUARTER, *self.slots)).filter(**where)
        slots = rows.order_by("slot").values_list("slot", flat=True)
        earliest = slots.first()
        return (
            None if earliest is None else (start_of(earliest), start_of(slots.last() or earliest))
        )

    def pace(self) -> tuple[Decimal | None, int]:
        """The dated calls' bill and the calendar days that they span; with none, the whole bill and 0."""
        if not self.sums.dated_units or not (extent := self.extent(dated_units__gt=0)):
            return self.sums.spend, 0
        first, last = map(timezone.localdate, extent)
        return dollars_of(self.sums.dated_units), (last - first).days + 1

    def _calls_at_the_edges(self) -> list[Call]:
        first, stop = self.slots
        edges: list[Call] = []
        if self.since and self.since < start_of(first):
            edges += replace(self, until=min(start_of(first), self.until or start_of(first))).calls
        if self.until and start_of(stop) < self.until:
            edges += replace(self, since=start_of(stop)).calls
        return edges


def _given(where: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in where.items() if value}

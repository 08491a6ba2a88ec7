"""The calls that a person has chosen to tune on, sampled when they are many."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from django.db.models import Max, Min, QuerySet, Sum
from django.utils import timezone

from ctxdash.replay import Report, Trace
from ctxdash.services.embedding import Embedder
from ctxdash.services.replays import Tracer
from ctxdash.store.models import Call, Conversation, Project
from ctxdash.trim import Policy

SAMPLE_CALLS = 6000
_FEWEST_CONVERSATIONS = 30  # With fewer, an interval means little.
_MOST_CONVERSATIONS = 1500


@dataclass(frozen=True)
class Selection:
    project: Project
    model: str = ""
    since: datetime | None = None
    until: datetime | None = None

    @property
    def calls(self) -> QuerySet[Call]:
        where = {"model": self.model, "timestamp__gte": self.since, "timestamp__lt": self.until}
        chosen = {name: value for name, value in where.items() if value}
        return self.project.calls.filter(purpose=Call.Purpose.CHAT, **chosen).order_by()

    @property
    def is_everything(self) -> bool:
        return not (self.model or self.since or self.until)

    @property
    def latest_conversations(self) -> QuerySet[Conversation]:
        where = {"last_call_at__gte": self.since, "started_at__lt": self.until}
        found = self.project.conversations.filter(**{n: v for n, v in where.items() if v})
        if self.model:
            found = found.filter(model_names__contains=self.model)
        return found.order_by("-last_call_at")

    def pace(self) -> tuple[Decimal | None, int]:
        """The dated calls' bill and the calendar days that they span; with none, the whole bill and 0."""
        span = self.calls.filter(is_dated=True).aggregate(
            Sum("cost_usd"), Min("timestamp"), Max("timestamp")
        )
        bill, first, last = span.values()
        if not bill:
            return self.calls.aggregate(bill=Sum("cost_usd"))["bill"], 0
        return bill, (timezone.localdate(last) - timezone.localdate(first)).days + 1

    def sample(self, calls: int = SAMPLE_CALLS) -> tuple[list[int], int]:
        """Whole conversations, drawn by a hash of their ids, and how many there are in all."""
        conversations = self.project.conversations.all()
        if not self.is_everything:
            conversations = conversations.filter(pk__in=self.calls.values("conversation"))
        sizes = dict(conversations.values_list("pk", "call_count"))
        most = _MOST_CONVERSATIONS * max(1, calls // SAMPLE_CALLS)
        drawn: list[int] = []
        for pk in sorted(sizes, key=lambda pk: hashlib.blake2b(b"%d" % pk).digest())[:most]:
            if calls <= 0 and len(drawn) >= _FEWEST_CONVERSATIONS:
                break
            drawn.append(pk)
            calls -= sizes[pk]
        return sorted(drawn), len(sizes)


@dataclass
class Traffic:
    traces: list[Trace]
    population: int
    summary_model: str
    notices: list[str]
    logged: tuple[int, int, Decimal | None] | None = None

    def report(self, policy: Policy, losses: int = 0) -> Report:
        """An empty one, to add the traces to."""
        report = Report(policy, self.summary_model, population=self.population, losses=losses)
        report.logged = self.logged
        return report

    def replay(self, policy: Policy) -> Report:
        return self.report(policy).add_all(self.traces)


def load_traffic(
    selection: Selection,
    sample: tuple[list[int], int],
    *,
    with_text: bool = True,
    may_embed: bool = False,
    only: QuerySet[Call] | None = None,
    on_progress: Callable[[], object] = lambda: None,
) -> Traffic:
    """`may_embed` allows calls to the embedding model, which a page can't wait for."""
    tracer = Tracer(with_text=with_text)
    embedder = Embedder() if may_embed else None
    if only is None and not selection.is_everything:
        only = selection.calls
    traces = []
    for conversation in Conversation.objects.in_bulk(sample[0]).values():
        if embedder:
            embedder.embed(conversation)
        traces.append(tracer.trace(conversation, only))
        on_progress()
    notices = [embedder.fault] if embedder and embedder.fault else []
    if with_text and not any(trace.has_text for trace in traces) and traces:
        notices.append(
            "selective wasn't tried: it ranks turns by their words, and no text was kept."
        )
    traffic = Traffic(traces, sample[1], tracer.summary_model, notices)
    if len(traces) < traffic.population:
        sums = Sum("input_tokens"), Sum("cache_read_tokens"), Sum("cost_usd")
        tokens, reads, bill = (selection.calls if only is None else only).aggregate(*sums).values()
        traffic.logged = (tokens or 0, reads or 0, bill)
    return traffic

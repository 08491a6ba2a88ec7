"""Reads a stream of records into a project, a short transaction at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from django.db import transaction

from ctxdash.formats import Entry, Item, Problem
from ctxdash.formats.entry import Skipped
from ctxdash.formats.spans.span import SpanBatch
from ctxdash.services.projects import locked
from ctxdash.services.recording import Recorder
from ctxdash.services.repeats import Conflict
from ctxdash.services.spans import calls_among
from ctxdash.store.models import Call, Project

# Small enough to bound memory, and for other writers not to wait long.
_BATCH_ENTRIES = 100
_BATCH_CHARACTERS = 400_000
_ATTACHMENT_CHARACTERS, _SPAN_CHARACTERS = 100_000, 5000


@dataclass
class Tally:
    added: int = 0
    duplicates: int = 0
    rejected: int = 0
    lost_messages: int = 0
    estimated: int = 0
    partial: int = 0
    undated: int = 0
    contradictory: int = 0
    without_request: int = 0
    skipped: Counter[str] = field(default_factory=Counter)  # By reason.
    completed: Counter[str] = field(default_factory=Counter)  # See Recorder.
    unpriced: Counter[str] = field(default_factory=Counter)  # By model.

    def count(self, entry: Entry, added: list[Call]) -> None:
        self.added += len(added)
        self.duplicates += len(entry.calls) - len(added)
        self.skipped.update([] if entry.calls else ["no assistant message, so no calls"])
        for call in added:
            self.estimated += (
                bool(call.input_tokens) and call.usage_source == Call.UsageSource.ESTIMATED
            )
            self.without_request += call.resent_tokens is None
            self.lost_messages += call.lost_messages
            self.partial += call.usage_source == Call.UsageSource.PARTIAL
            self.undated += not call.is_dated
            self.contradictory += bool(call.usage.contradiction)
        self.unpriced.update(call.model for call in added if call.cost_usd is None)


def ingest(
    project: Project,
    items: Iterable[Item],
    on_problem: Callable[[Problem], None],
    default_model: str = "",
) -> Tally:
    """Good entries are kept whatever else fails. All that is counted has been committed."""
    tally = Tally()
    for batch in _batches(items):
        for problem in _record(project, batch, tally, default_model):
            tally.rejected += 1
            on_problem(problem)
    return tally


@transaction.atomic
def _record(project: Project, batch: list[Item], tally: Tally, default_model: str) -> list[Problem]:
    recorder = Recorder(locked(project), default_model)
    problems = []
    for item in batch:
        if isinstance(item, Problem):
            problems.append(item)
            continue
        line, found = item
        if isinstance(found, Skipped):
            tally.skipped[found.reason] += 1
            continue
        entries = calls_among(found, recorder) if isinstance(found, SpanBatch) else [found]
        if isinstance(found, SpanBatch):
            problems += [Problem(line, cause) for cause in found.problems]
            tally.skipped["a span that is no model call, or repeats one"] += len(found.spans) - len(
                entries
            )
        for entry in entries:
            try:
                tally.count(entry, recorder.record(entry))
            except Conflict as error:
                problems.append(Problem(line, str(error)))
    recorder.finish()
    tally.completed += recorder.completed
    return problems


def _batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    batch: list[Item] = []
    characters = 0
    for item in items:
        batch.append(item)
        found = None if isinstance(item, Problem) else item[1]
        characters += _SPAN_CHARACTERS * len(found.spans) if isinstance(found, SpanBatch) else 0
        for message in found.messages if isinstance(found, Entry) else ():
            characters += len(message.text) + len(message.attachments) * _ATTACHMENT_CHARACTERS
        if len(batch) >= _BATCH_ENTRIES or characters >= _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch

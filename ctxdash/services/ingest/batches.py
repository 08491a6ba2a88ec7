"""Reads a stream of records into a project, a short transaction at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime

from django.db import transaction
from django.utils import timezone

from ctxdash.formats import Entry, Item, Problem
from ctxdash.formats.entry import Skipped
from ctxdash.formats.spans.span import SpanBatch
from ctxdash.lib.i18n import gettext_noop
from ctxdash.services.erasure import ErasureGuard
from ctxdash.services.ingest.duplicates import Conflict
from ctxdash.services.ingest.joining import in_chains, joined
from ctxdash.services.ingest.recording import Recorder
from ctxdash.services.ingest.wrapper_spans import resolve_wrapper_spans
from ctxdash.services.projects import locked
from ctxdash.store.models import Call, Project

# Small enough to bound memory, and for other writers not to wait long.
_BATCH_ENTRIES = 100
_BATCH_CHARACTERS = 400_000
_ATTACHMENT_CHARACTERS, _SPAN_CHARACTERS = 100_000, 5000
_NO_CALL = gettext_noop("a span that is no model call, or repeats one")


@dataclass
class ImportCounts:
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
        self.skipped.update(
            [] if entry.calls else [gettext_noop("no assistant message, so no calls")]
        )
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
    begun_at: datetime | None = None,
) -> ImportCounts:
    """Good entries are kept whatever else fails. All that is counted has been committed."""
    tally, begun_at = ImportCounts(), begun_at or timezone.now()
    for batch in _batches(items):
        with transaction.atomic():
            recorder = Recorder(locked(project), default_model)
            problems = _Batch(recorder, tally, ErasureGuard(recorder.project, begun_at)).record(
                batch
            )
        tally.rejected += len(problems)
        for problem in problems:
            on_problem(problem)
    return tally


@dataclass
class _Batch:
    recorder: Recorder
    tally: ImportCounts
    barred: ErasureGuard
    problems: list[Problem] = field(default_factory=list)

    def record(self, items: list[Item]) -> list[Problem]:
        entries = list(self._entries(items))
        self.recorder.expect([entry for _line, entry in entries])
        for chain in in_chains(entries):
            self._record_chain(chain)
        self.recorder.finish()
        self.tally.completed += self.recorder.completed
        return sorted(self.problems, key=lambda problem: problem.line)

    def _entries(self, items: list[Item]) -> Iterator[tuple[int, Entry]]:
        spans = SpanBatch()
        for item in items:
            if isinstance(item, Problem):
                self.problems.append(item)
            elif isinstance(found := item[1], Skipped):
                self.tally.skipped[found.reason] += 1
            elif isinstance(found, SpanBatch):
                self.problems += [Problem(item[0], cause) for cause in found.problems]
                spans.spans += found.spans
                last_line = item[0]
            else:
                yield from self._unless_barred(item[0], found)
        if spans.spans:
            entries = resolve_wrapper_spans(spans, self.recorder)
            self.tally.skipped[_NO_CALL] += len(spans.spans) - len(entries)
            for entry in entries:
                yield from self._unless_barred(last_line, entry)

    def _unless_barred(self, line: int, entry: Entry) -> Iterator[tuple[int, Entry]]:
        if reason := self.barred.reason_for(entry):
            self.tally.skipped[reason] += 1
        else:
            yield line, self.barred.without_pruned(entry)

    def _record_chain(self, chain: list[tuple[int, Entry]]) -> None:
        name = chain[0][1].conversation_id
        while chain and not name:  # A call with no id has to find its conversation first.
            name = next((call.conversation.name for call in self._record(*chain.pop(0))), "")
        if len(chain) > 1:
            entry = replace(joined([entry for _, entry in chain]), conversation_id=name)
            with suppress(Conflict):
                self.tally.count(entry, self.recorder.record(entry))
                return
        for line, entry in chain:
            self._record(line, entry)

    def _record(self, line: int, entry: Entry) -> list[Call]:
        try:
            calls = self.recorder.record(entry)
        except Conflict as error:
            self.problems.append(Problem(line, str(error)))
            return []
        self.tally.count(entry, calls)
        return calls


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

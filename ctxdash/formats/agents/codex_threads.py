"""Reads which thread a Codex rollout is of, and tells its own calls from its parent's."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any
from uuid import UUID

from ctxdash.formats.agents.codex_counts import Bill, Meter
from ctxdash.formats.agents.lines import Line, read_lines
from ctxdash.formats.agents.reader import UNNAMED_SUBAGENT, last_part
from ctxdash.formats.agents.surroundings import Surroundings
from ctxdash.formats.fields import TIMESTAMP, mapping, valid
from ctxdash.lib.db_text import clipped

# A copy is written all at once, and no model answers this fast.
_LONGEST_PAUSE_IN_A_COPY = timedelta(seconds=1)
_TIME_BITS_FROM = 80  # In a UUID of version 7.


@dataclass
class Thread:
    id: str
    parent_id: str = ""  # The thread that it was forked from, or spawned by.
    repository: str = ""
    subagent: str = ""
    provider: str = ""
    instructions: str = ""
    first_own_ordinal: int = 0


def read_thread(meta: Mapping[str, Any]) -> Thread:
    subagent = mapping(meta.get("source")).get("subagent")
    spawn = mapping(mapping(subagent).get("thread_spawn"))
    name = meta.get("agent_role") or spawn.get("agent_role") or mapping(subagent).get("other")
    if subagent and not name:
        name = subagent if isinstance(subagent, str) else UNNAMED_SUBAGENT
    place = mapping(meta.get("git")).get("repository_url") or meta.get("cwd") or ""
    instructions = meta.get("base_instructions")
    first_own = meta.get("subagent_history_start_ordinal")
    return Thread(
        id=clipped(meta.get("id") or meta.get("session_id")),
        parent_id=clipped(meta.get("forked_from_id") or spawn.get("parent_thread_id")),
        repository=last_part(str(place).partition("?")[0]).removesuffix(".git"),
        subagent=clipped(name),
        provider="openai" if meta.get("model_provider") == "openai" else "",
        instructions=str(mapping(instructions).get("text", instructions) or ""),
        first_own_ordinal=first_own if isinstance(first_own, int) else 0,
    )


def lines_of_thread(thread_id: str, surroundings: Surroundings) -> Iterator[Line]:
    """Reads another thread's rollout, if it came with this one."""
    if file := surroundings.open_other(f"-{thread_id}.jsonl"):
        with file:
            yield from (line for line in read_lines(file) if isinstance(line, Line))


class CopiedOpening:
    """The start of a fork's or subagent's rollout, which may repeat its parent's, counts and all.

    The copy's times are those of the fork in some versions, and the parent's in others.
    """

    def __init__(self, thread: Thread, meta_line: Line, surroundings: Surroundings) -> None:
        self._thread = thread
        self._surroundings = surroundings
        self._began_at = valid(TIMESTAMP, meta_line.record.get("timestamp"))
        self._latest = self._began_at
        self._has_paused = False
        self._is_parents_turn: bool | None = None  # None if the turn's id doesn't tell.
        self.has_ended = False

    def note(self, line: Line) -> None:
        """Follows the lines, to know what `holds` needs."""
        if self.has_ended:
            return
        if turn_id := mapping(line.record.get("payload")).get("turn_id"):
            turn_time = _time_in(turn_id)
            thread_time = _time_in(self._thread.id)
            self._is_parents_turn = turn_time < thread_time if turn_time and thread_time else None
        self._note_time(valid(TIMESTAMP, line.record.get("timestamp")))

    def holds(self, line: Line, bill: Bill) -> bool:
        """Tells whether the call is the parent's. None is, after one that isn't."""
        self.has_ended = self.has_ended or not self._is_parents(line, bill)
        return not self.has_ended

    def _is_parents(self, line: Line, bill: Bill) -> bool:
        if thread_id := mapping(line.record.get("payload")).get("thread_id"):
            return bool(thread_id != self._thread.id)
        ordinal = line.record.get("ordinal")
        if isinstance(ordinal, int) and ordinal < self._thread.first_own_ordinal:
            return True
        if self._is_parents_turn is not None:
            return self._is_parents_turn
        if self._parents_bills:
            return bill in self._parents_bills
        return not self._has_paused

    def _note_time(self, moment: datetime | None) -> None:
        if moment and self._latest and moment > self._latest:
            self._has_paused = self._has_paused or moment - self._latest >= _LONGEST_PAUSE_IN_A_COPY
            self._latest = moment

    @cached_property
    def _parents_bills(self) -> set[Bill]:
        meter = Meter()
        bills = set()
        for line in lines_of_thread(self._thread.parent_id, self._surroundings):
            with suppress(ValueError):
                if bill := meter.read_count(mapping(line.record.get("payload"))):
                    bills.add(bill)
        return bills


def _time_in(value: object) -> int | None:
    """Gives the milliseconds in an id of the kind that begins with its time."""
    try:
        uuid = UUID(str(value))
    except ValueError:
        return None
    return uuid.int >> _TIME_BITS_FROM if uuid.version == 7 else None

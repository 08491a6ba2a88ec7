"""Reads Codex's rollouts, as they lie in ~/.codex/sessions."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ctxdash.formats.agents.codex_counts import Bill, Meter
from ctxdash.formats.agents.codex_history import History
from ctxdash.formats.agents.codex_threads import (
    CopiedOpening,
    Thread,
    lines_of_thread,
    read_thread,
)
from ctxdash.formats.agents.lines import Line
from ctxdash.formats.agents.reader import CALLS_AN_ENTRY, Reader, agent_tags, last_part
from ctxdash.formats.agents.surroundings import Surroundings
from ctxdash.formats.apis import openai_responses
from ctxdash.formats.entry import Entry, LoggedCall, Source, identity_of
from ctxdash.formats.fields import TIMESTAMP, mapping, objects, valid
from ctxdash.formats.provider_usage import read_usage
from ctxdash.lib.db_text import clipped
from ctxdash.prompts.messages import Kind, Message, read_messages

_LINE_TYPES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
_TURN_EDGES = ("task_started", "task_complete", "turn_started", "turn_complete", "turn_aborted")
_MOST_ANCESTORS = 50
_MOST_WITHOUT_MODEL = 1000  # Calls that are held back until a model is named.
_ID_LENGTH = 36  # A rollout's name ends with its thread's id.


class RolloutReader(Reader):
    LINE_START = re.compile(r'\{[^{]*"type":\s*"session_meta"')

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self._thread = Thread(clipped(surroundings.path.name.split(".")[0][-_ID_LENGTH:]))
        self._has_read_meta = False
        self._ancestors: list[str] = []
        self._copied: CopiedOpening | None = None
        self._meter = Meter()
        self._history = History()
        self._model = ""
        # Some versions log counts before a resumed thread's first turn, which names the model.
        self._without_model: list[LoggedCall] = []
        self._service_tier = ""
        self._follows_compaction = False
        self._calls: list[LoggedCall] = []  # They wait to become an entry.
        self._awaiting_reply: LoggedCall | None = None  # Older versions log the count first.
        self._may_be_compacting = False  # Nothing has happened since the last of `_calls`.
        self._line_number = 0

    @staticmethod
    def recognises(record: dict[str, Any]) -> bool:
        is_of_the_oldest = record.get("record_type") == "state"  # Those hold no counts.
        return is_of_the_oldest or (record.get("type") in _LINE_TYPES and "payload" in record)

    def read(self, line: Line) -> None:
        self._line_number = line.number
        kind = line.record.get("type")
        payload = mapping(line.record.get("payload"))
        if self._copied:
            self._copied.note(line)
        if kind == "session_meta":
            self._read_meta(line, payload)
        elif kind == "token_usage_record":
            self._add_call(line, self._meter.read_record(payload))
        elif payload.get("type") == "token_count":
            self._read_count(line, payload)
        else:
            self._read_history(kind, payload)

    def finish(self) -> None:
        self._end_entry()
        self._without_model = []

    def take_entries(self) -> list[tuple[int, Entry]]:
        if len(self._without_model) > _MOST_WITHOUT_MODEL:
            self._without_model = []
        return [] if self._without_model else super().take_entries()

    def _end_entry(self) -> None:
        self._close_awaited_reply()
        self._hand_over_calls()

    def _read_history(self, kind: object, payload: Mapping[str, Any]) -> None:
        event = payload.get("type") if kind == "event_msg" else None
        if kind == "response_item":
            if payload.get("role") == "user":
                self._close_awaited_reply()
            self._history.add(payload)
        elif kind == "turn_context" or event in _TURN_EDGES:
            self._close_awaited_reply()
            self._may_be_compacting = False
            self._read_settings(payload)
        elif event == "thread_settings_applied":
            self._service_tier = ""
            self._read_settings(mapping(payload.get("thread_settings")))
        elif event == "user_message":
            self._history.note_prompt()
        elif kind == "compacted":
            self._compact(payload)
        elif event == "thread_rolled_back" and isinstance(payload.get("num_turns"), int):
            self._end_entry()
            if payload["num_turns"] > 0:
                self._history.roll_back(payload["num_turns"])

    def _read_settings(self, settings: Mapping[str, Any]) -> None:
        if model := clipped(settings.get("model")):
            for call in self._without_model:
                call.model = model
            self._without_model = []
            self._model = model
        if "service_tier" in settings:
            tier = clipped(settings["service_tier"])
            self._service_tier = "priority" if tier == "fast" else tier
        if not self._thread.repository:
            self._thread.repository = last_part(str(settings.get("cwd") or ""))

    def _read_meta(self, line: Line, meta: Mapping[str, Any]) -> None:
        thread = read_thread(meta)
        if self._has_read_meta and thread.id in ("", self._thread.id):
            return  # It was resumed.
        if self._has_read_meta and not (self._calls or self._meter.has_counted):
            # The parent's, at the head of a copy of its rollout.
            self._thread.parent_id = self._thread.parent_id or thread.id
            self._copied = self._copied or CopiedOpening(self._thread, line, self.surroundings)
            return
        if self._copied and not self._copied.has_ended:
            return
        self._end_entry()  # Rollouts may have been joined into one file.
        thread.id = thread.id or self._thread.id
        self._thread = thread
        self._has_read_meta = True
        self._meter = Meter()
        self._history = History()
        self._ancestors = []
        self._copied = CopiedOpening(thread, line, self.surroundings) if thread.parent_id else None
        self._inherit(mapping(meta.get("history_base")))

    def _inherit(self, base: Mapping[str, Any]) -> None:
        """Reads the history that a fork doesn't copy, but names in its parent's rollout."""
        parent_id = clipped(base.get("thread_id"))
        end = base.get("end_ordinal_exclusive")
        if not parent_id or not isinstance(end, int) or len(self._ancestors) >= _MOST_ANCESTORS:
            return
        self._ancestors.append(parent_id)
        for line in lines_of_thread(parent_id, self.surroundings):
            ordinal = line.record.get("ordinal")
            if isinstance(ordinal, int) and ordinal >= end:
                break
            payload = mapping(line.record.get("payload"))
            if line.number == 1:
                self._inherit(mapping(payload.get("history_base")))
            with suppress(ValueError):  # It is reported when that file is read.
                self._read_history(line.record.get("type"), payload)
        self._history.close_all()
        self._follows_compaction = False

    def _read_count(self, line: Line, payload: Mapping[str, Any]) -> None:
        is_first = not self._meter.has_counted
        bill = self._meter.read_count(payload)
        # A fork may open by repeating its parent's last count.
        is_carried_over = self._ancestors and is_first and bill and bill.total != bill.counts
        if not is_carried_over or self._history.has_unbilled_reply:
            self._add_call(line, bill)

    def _add_call(self, line: Line, bill: Bill | None) -> None:
        if bill is None:
            return
        self._close_awaited_reply()
        if self._copied and self._copied.holds(line, bill):
            self._history.close_reply()
            self._follows_compaction = False
            return
        if len(self._calls) >= CALLS_AN_ENTRY or self._history.is_overlong:
            self._hand_over_calls()
        self._awaiting_reply = self._new_call(line, bill)
        if not self._awaiting_reply.model:
            self._without_model.append(self._awaiting_reply)
        self._follows_compaction = False
        if self._history.has_unbilled_reply:
            self._close_awaited_reply()

    def _new_call(self, line: Line, bill: Bill) -> LoggedCall:
        payload = mapping(line.record.get("payload"))
        moment = line.record.get("timestamp")
        usage = bill.counts.as_usage()
        response_id = clipped(payload.get("response_id"))
        model = payload.get("model") or mapping(payload.get("info")).get("model")
        return LoggedCall(
            identity=identity_of(["codex", self._thread.id, bill.counts, bill.total or moment]),
            sent=0,
            reply=None,
            timestamp=valid(TIMESTAMP, moment),
            model=clipped(model) or self._model,
            provider=self._thread.provider,
            service_tier=clipped(payload.get("service_tier")) or self._service_tier,
            reported=read_usage(usage),
            raw_usage=usage,
            follows_compaction=self._follows_compaction,
            has_unlogged_prompt=True,  # Its tools never are.
            provider_ids=(response_id,) if response_id else (),
        )

    def _close_awaited_reply(self) -> None:
        """Gives the last call the reply that has been logged for it, if any."""
        call = self._awaiting_reply
        if call is None:
            return
        self._awaiting_reply = None
        if self._calls and self._calls[-1].reply is None:
            self._hand_over_calls()  # Only an entry's last call can be without one.
        items = self._history.close_reply()
        messages = self._history.messages
        call.sent = len(messages)
        if items:
            call.sent -= 1
            call.reply = messages[-1]
            call.price_details = openai_responses.read_body({"output": items}).price_details
        self._calls.append(call)
        self._may_be_compacting = True

    def _compact(self, payload: Mapping[str, Any]) -> None:
        self._close_awaited_reply()
        summary = str(payload.get("message") or "")
        aside = None
        if self._calls and self._wrote(self._calls[-1], summary, payload):
            aside = self._calls.pop()
        self._hand_over_calls()
        if aside:
            aside.sent = 0
            entry = self._entry([], [aside])
            entry.is_auxiliary = True
            self.hand_over(self._line_number, entry)
        earlier = self._history
        self._history = History()
        self._follows_compaction = True
        if payload.get("replacement_history") is not None:
            for item in objects(payload["replacement_history"]):
                self._history.add(item)
        else:  # Older versions keep the context and what the user wrote, without saying so.
            earlier.close_all()
            self._history.messages = [
                message
                for message in earlier.messages
                if message.kind in (Kind.SYSTEM, Kind.USER) and not message.is_summary
            ]
            self._history.add({"role": "user", "content": summary})
        self._history.close_all()

    def _wrote(self, call: LoggedCall, summary: str, compacted: Mapping[str, Any]) -> bool:
        """Tells whether the call was the one that made a compaction's summary."""
        if response_id := compacted.get("compaction_response_id"):
            return response_id in call.provider_ids
        if not self._may_be_compacting:
            return False
        if call.reply is None or call.reply.is_compaction:
            return True
        text = call.reply.text.strip()
        return bool(text) and summary.strip().endswith(text)

    def _hand_over_calls(self) -> None:
        if self._calls:
            last = self._calls[-1]
            history = self._history.messages[: last.sent + (1 if last.reply else 0)]
            opening = []
            if self._thread.instructions:
                opening = [{"role": "instructions", "content": self._thread.instructions}]
            for call in self._calls:
                call.sent += len(opening)
            entry = self._entry(read_messages(opening) + history, self._calls)
            self.hand_over(self._line_number, entry)
            self._calls = []
        if self._history.is_overlong:
            self._history.forget_messages()

    def _entry(self, messages: list[Message], calls: list[LoggedCall]) -> Entry:
        thread = self._thread
        return Entry(
            messages,
            calls,
            thread.id or "codex",
            tags=agent_tags("codex", thread.repository, thread.subagent),
            source=Source.AGENT_LOG,
            continues=tuple(filter(None, [thread.parent_id, *self._ancestors])),
        )

"""A live call: placed in its conversation and trimmed before it goes out, and logged afterwards."""

import uuid
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.db import transaction
from django.utils import timezone

from ctxdash.formats import Entry, Identities, read_entry
from ctxdash.formats.entry import LoggedCall
from ctxdash.formats.request import MAX_MESSAGES
from ctxdash.formats.trimming import Side, Trimming
from ctxdash.prompts.breakdown import breakdown_of
from ctxdash.prompts.input_limit import UNKNOWN_LIMIT, InputLimit
from ctxdash.prompts.messages import REQUEST_OVERHEAD
from ctxdash.prompts.tool_schemas import Tools, read_tools
from ctxdash.providers.usage import Status
from ctxdash.services.erasure import ErasureGuard
from ctxdash.services.ingest import conversation_lookup
from ctxdash.services.ingest.recording import Recorder
from ctxdash.services.live import summaries
from ctxdash.services.live.faults import cause_of_fault, note_fault
from ctxdash.services.live.sides import side_of
from ctxdash.services.live.trimming import LiveTrim, StoredConversation
from ctxdash.services.projects import locked
from ctxdash.store.models import Conversation, Project, SummaryJob
from ctxdash.trim.history import History

_SKIPPED = "The request asked not to be trimmed."


@dataclass
class ConversationRef:
    """The name of a conversation, shared by its calls that wait to be logged."""

    name: str
    is_guess: bool = False  # Another process may not have logged its earlier calls yet.


@dataclass
class LiveCall:
    project: Project
    request: dict[str, Any]
    thread: ConversationRef | None = None
    user: str = ""
    tags: list[str] = field(default_factory=list)
    skips_trimming: bool = False
    task_finished: bool = False
    limit: InputLimit = UNKNOWN_LIMIT

    def __post_init__(self) -> None:
        self.id, self.started_at = f"gw-{uuid.uuid4().hex}", timezone.now()
        self.history: History | None = None
        self.trim: LiveTrim | None = None
        self.side, self.fault = "", ""
        self.tokens_before: int | None = None

    def read(self) -> History:
        messages = self.request["messages"]
        if len(messages) > MAX_MESSAGES:
            raise ValueError(f"more than {MAX_MESSAGES:,} messages")
        self.history = History.read(messages, self.project.active.pin_patterns)
        return self.history

    def find_thread(self) -> ConversationRef:
        found = self._conversation_by_overlap()
        return (
            ConversationRef(found.name)
            if found
            else ConversationRef(f"thread-{self.id[-12:]}", is_guess=True)
        )

    def apply_policy(self, history: History, name: str) -> None:
        saved = StoredConversation.load(self.project, name)
        self.side = side_of(self.project, name, saved.side)
        if self.side == Side.POLICY and not self.skips_trimming:
            self.trim = self._trimmed(history, saved, is_applied=True)
            self.tokens_before = self.trim.result.tokens_before
        else:
            sizes = (message.tokens for message in history.parsed)
            self.tokens_before = REQUEST_OVERHEAD + self._tools.tokens + sum(sizes)

    def give_up_trimming(self, error: Exception) -> None:
        self.trim, self.fault = None, cause_of_fault(error)
        if self.history is None and isinstance(error, ValueError):
            self.fault = "its messages can't be read"

    @property
    def tokens_after(self) -> int | None:
        return self.trim.result.tokens_after if self.trim else self.tokens_before

    @property
    def notices(self) -> list[str]:
        if self.fault:
            return [f"Trimming failed ({self.fault}), so the request went out as it came."]
        return self.trim.result.reasons if self.trim else [_SKIPPED] * self.skips_trimming

    def log(self, outcome: dict[str, Any], status: Status | None, code: str) -> SummaryJob | None:
        """`outcome` holds a call record's fields. `status` and `code` say what its bodies can't."""
        entry = self._entry(outcome)
        [logged] = entry.calls
        logged.status, logged.error_code = status or logged.status, code or logged.error_code
        trim = self.trim or self._trim_in_shadow()
        logged.trimming = self._trimming(trim)
        with transaction.atomic():
            recorder = Recorder(locked(self.project))
            entry.conversation_id = self._settled_name()
            if ErasureGuard(recorder.project, self.started_at).reason_for(entry):
                return None
            for call in recorder.record(entry):
                conversation = call.conversation
                recorder.finish()
                if self.fault:
                    note_fault(self.project, "trimming", self.fault)
                if trim:
                    summaries.keep_state(conversation, trim)
                if trim and trim.summary_model:
                    reply = logged.reply if logged.status == Status.OK else None
                    is_over = bool(reply and not reply.tool_calls)
                    return summaries.ask_for_summary(conversation, trim, turn_is_over=is_over)
        return None

    @cached_property
    def _tools(self) -> Tools:
        return read_tools(self.request.get("tools") or self.request.get("functions"))

    def _entry(self, outcome: dict[str, Any]) -> Entry:
        """Its messages are the app's full history, as already read."""
        record = {"id": self.id, "timestamp": self.started_at.isoformat(), **outcome}
        record["request"] = {"model": str(self.request.get("model") or "")[:200]}
        entry = read_entry(record, Identities())
        entry.user, entry.tags = self.user, self.tags
        if self.history:
            entry.messages = [*self.history.parsed, *entry.messages]
            entry.calls[0].sent, entry.tools = len(self.history.parsed), self._tools
        return entry

    def _trimmed(
        self, history: History, saved: StoredConversation, *, is_applied: bool
    ) -> LiveTrim:
        options = (is_applied, self.task_finished, self.limit)
        return LiveTrim(self.project, history, self.request, saved, *options)

    def _trim_in_shadow(self) -> LiveTrim | None:
        if self.side != Side.SHADOW or self.skips_trimming or self.fault or not self.history:
            return None
        saved = StoredConversation.load(self.project, self.thread.name if self.thread else "")
        try:
            return self._trimmed(self.history, saved, is_applied=False)
        except Exception as error:
            self.give_up_trimming(error)
            return None

    def _trimming(self, trim: LiveTrim | None) -> Trimming | None:
        if not self.side:
            return None
        version, before = self.project.active.version, self.tokens_before
        if trim is None:
            return Trimming(self.side, version, before, before, self.notices)
        result = trim.result
        sent = breakdown_of(trim.history.parsed_as(result.messages), self._tools.tokens)
        sizes = (result.tokens_before, result.tokens_after)
        return Trimming(
            self.side, version, *sizes, result.reasons, sent if trim.is_applied else None
        )

    def _settled_name(self) -> str:
        thread = self.thread or ConversationRef(f"thread-{self.id[-12:]}")
        if thread.is_guess and (found := self._conversation_by_overlap()):
            thread.name = found.name
        thread.is_guess = False
        return thread.name

    def _conversation_by_overlap(self) -> Conversation | None:
        parsed = self.history.parsed if self.history else []
        entry = Entry(parsed, [LoggedCall(b"", len(parsed), None)], user=self.user)
        digests = [self.project.digest(message.fingerprint) for message in parsed]
        return conversation_lookup.find_conversation(self.project, entry, digests, self.started_at)

"""A live call: placed in its conversation and trimmed before it goes out, and logged afterwards."""

import uuid
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from django.db import transaction
from django.utils import timezone

from ctxdash.formats import Entry, Identities, read_entry
from ctxdash.formats.entry import LoggedCall
from ctxdash.formats.request import MAX_MESSAGES
from ctxdash.formats.trimming import Side, Trimming
from ctxdash.lib.db_text import storable
from ctxdash.prompts.breakdown import breakdown_of
from ctxdash.prompts.cache_marks import read_marks
from ctxdash.prompts.input_limit import UNKNOWN_LIMIT, InputLimit
from ctxdash.prompts.messages import REQUEST_OVERHEAD
from ctxdash.prompts.tool_schemas import Tools, read_tools
from ctxdash.providers.cache_rules import CacheRules
from ctxdash.providers.usage import Status
from ctxdash.services.erasure import ErasureGuard
from ctxdash.services.ingest import conversation_lookup
from ctxdash.services.ingest.recording import Recorder
from ctxdash.services.live.faults import log_error, record_fault
from ctxdash.services.live.request import LiveRequest
from ctxdash.services.live.sides import side_of
from ctxdash.services.live.summaries import save_built_in_summary
from ctxdash.services.live.summary_scheduling import schedule_summary
from ctxdash.services.live.trimming import LiveTrim, StoredConversation
from ctxdash.services.projects import locked
from ctxdash.store.models import Conversation, Project, SummaryJob
from ctxdash.trim.agent.timing import USUAL_PRICES, CachePrices
from ctxdash.trim.history import History

MAX_MODEL_NAME = 200  # Characters.


@dataclass
class ConversationRef:
    """The name of a conversation, shared by its calls that wait to be logged."""

    name: str
    is_guess: bool = False  # Another process may not have logged its earlier calls yet.


class CallEnding(NamedTuple):
    """How a call ended. `status` and `error_code` say what the response itself can't."""

    record: dict[str, Any]  # The fields of a call record that describe the response.
    status: Status | None = None
    error_code: str = ""


@dataclass
class LiveCall:
    """One call through the gateway, from its request to its row in the log."""

    project: Project
    request: LiveRequest
    conversation: ConversationRef | None = None
    user: str = ""
    tags: list[str] = field(default_factory=list)
    skips_trimming: bool = False
    task_finished: bool = False
    limit: InputLimit = UNKNOWN_LIMIT
    cache_rules: CacheRules | None = None  # Only where the policy may add cache fields.
    cache_prices: CachePrices = USUAL_PRICES

    def __post_init__(self) -> None:
        self.id = f"gw-{uuid.uuid4().hex}"
        self.started_at = timezone.now()
        self.history: History | None = None
        self.trim: LiveTrim | None = None
        self.side = ""
        self.fault = ""  # Why trimming failed, if it did.
        self.cache_fields_were_refused = False
        self.tokens_before: int | None = None

    def read_history(self) -> History:
        """Parses the request's messages, and keeps them in `history`. Raises ValueError."""
        if len(self.request.messages) > MAX_MESSAGES:
            raise ValueError(f"more than {MAX_MESSAGES:,} messages")
        self.history = History.read(self.request.messages, self.project.active.pin_patterns)
        return self.history

    def find_conversation(self) -> ConversationRef:
        """Gives the logged conversation that this history continues, or else a new name."""
        if found := self._conversation_by_overlap():
            return ConversationRef(found.name)
        return ConversationRef(self._new_conversation_name(), is_guess=True)

    def apply_policy(self, history: History, conversation_name: str) -> None:
        """Finds the conversation's side, and trims the history if that is the policy's."""
        stored = StoredConversation.load(self.project, conversation_name)
        self.side = side_of(self.project, conversation_name, stored.side)
        if self.side == Side.POLICY and not self.skips_trimming:
            self.trim = self._run_trimmer(history, stored, is_applied=True)
            self.tokens_before = self.trim.result.tokens_before
        else:
            message_tokens = sum(message.tokens for message in history.parsed)
            self.tokens_before = REQUEST_OVERHEAD + self._tools.tokens + message_tokens

    def give_up_trimming(self, error: Exception) -> None:
        """Lets the request go out as it came, and notes why."""
        self.trim = None
        self.fault = log_error(error)
        if self.history is None and isinstance(error, ValueError):
            self.fault = "its messages can't be read"

    @property
    def tokens_after(self) -> int | None:
        return self.trim.result.tokens_after if self.trim else self.tokens_before

    @property
    def notices(self) -> list[str]:
        """What the app is told about the trimming."""
        if self.fault:
            return [f"Trimming failed ({self.fault}), so the request went out as it came."]
        if self.trim:
            return self.trim.result.reasons
        if self.skips_trimming:
            return ["The request asked not to be trimmed."]
        return []

    def log(self, ending: CallEnding) -> SummaryJob | None:
        """Stores the call and the trimmer's state, and gives any summary job to send to a worker."""
        entry = self._entry(ending.record)
        [logged] = entry.calls
        logged.status = ending.status or logged.status
        logged.error_code = ending.error_code or logged.error_code
        logged.task_finished = self.task_finished
        trim = self.trim or self._trim_in_shadow()
        logged.trimming = self._trimming_record(trim)
        with transaction.atomic():
            recorder = Recorder(locked(self.project))
            entry.conversation_id = self._settle_conversation_name()
            if ErasureGuard(recorder.project, self.started_at).reason_for(entry):
                return None
            new_calls = recorder.record(entry)
            if not new_calls:
                return None
            conversation = new_calls[0].conversation
            recorder.finish()
            if self.fault:
                record_fault(self.project, "trimming", self.fault)
            if self.cache_fields_were_refused:
                record_fault(self.project, "caching", storable(self.request.model))
            if trim is None:
                return None
            save_built_in_summary(conversation, trim)
            if trim.has_new_state:
                trim.save_state(conversation)
            trim.save_cache_memory(conversation)
            return schedule_summary(conversation, trim, turn_is_over=_ends_turn(logged))

    @cached_property
    def _tools(self) -> Tools:
        return read_tools(self.request.tools)

    def _entry(self, response_fields: dict[str, Any]) -> Entry:
        """Reads the call as a call record, whose messages are the full history as already parsed."""
        record = {
            "id": self.id,
            "timestamp": self.started_at.isoformat(),
            **response_fields,
            "request": {"model": self.request.model[:MAX_MODEL_NAME]},
        }
        entry = read_entry(record, Identities())
        entry.user = self.user
        entry.tags = self.tags
        if self.history:
            entry.messages = [*self.history.parsed, *entry.messages]
            entry.calls[0].sent = len(self.history.parsed)
            entry.calls[0].cache_marks = read_marks(self.history.raw, self.request.fields)
            entry.tools = self._tools
        return entry

    def _run_trimmer(
        self, history: History, stored: StoredConversation, *, is_applied: bool
    ) -> LiveTrim:
        return LiveTrim(
            project=self.project,
            history=history,
            request=self.request,
            stored=stored,
            is_applied=is_applied,
            started_at=self.started_at,
            task_finished=self.task_finished,
            limit=self.limit,
            cache_rules=self.cache_rules,
            cache_prices=self.cache_prices,
        )

    def _trim_in_shadow(self) -> LiveTrim | None:
        """Finds what the policy would have sent, for a call in shadow."""
        if self.side != Side.SHADOW or self.skips_trimming or self.fault or not self.history:
            return None
        name = self.conversation.name if self.conversation else ""
        stored = StoredConversation.load(self.project, name)
        try:
            return self._run_trimmer(self.history, stored, is_applied=False)
        except Exception as error:
            self.give_up_trimming(error)
            return None

    def _trimming_record(self, trim: LiveTrim | None) -> Trimming | None:
        """Describes for the log what the policy did, or would have done."""
        if not self.side:
            return None
        if trim is None:
            return Trimming(
                side=self.side,
                version=self.project.active.version,
                tokens_before=self.tokens_before,
                tokens_after=self.tokens_before,
                reasons=self.notices,
            )
        result = trim.result
        sent = breakdown_of(trim.history.parsed_as(result.messages), self._tools.tokens)
        return Trimming(
            side=self.side,
            version=self.project.active.version,
            tokens_before=result.tokens_before,
            tokens_after=result.tokens_after,
            reasons=result.reasons,
            sent=sent if trim.is_applied else None,
            was_marked=trim.trimmer.adds_marks,
        )

    def _settle_conversation_name(self) -> str:
        """Gives the name to log under, after checking a guessed one against the log once more."""
        conversation = self.conversation or ConversationRef(self._new_conversation_name())
        if conversation.is_guess and (found := self._conversation_by_overlap()):
            conversation.name = found.name
        conversation.is_guess = False
        return conversation.name

    def _new_conversation_name(self) -> str:
        return f"thread-{self.id[-12:]}"

    def _conversation_by_overlap(self) -> Conversation | None:
        messages = self.history.parsed if self.history else []
        call = LoggedCall(identity=b"", sent=len(messages), reply=None)
        entry = Entry(messages, [call], user=self.user)
        digests = [self.project.digest(message.fingerprint) for message in messages]
        return conversation_lookup.find_conversation(self.project, entry, digests, self.started_at)


def _ends_turn(call: LoggedCall) -> bool:
    """Whether the call got a whole reply that calls no tool."""
    return call.status == Status.OK and call.reply is not None and not call.reply.tool_calls

"""Logs a live call once it has ended, and saves what its trimming leaves for the next."""

from typing import Any, NamedTuple

from django.db import transaction

from ctxdash.formats import Entry, Identities, read_entry
from ctxdash.formats.entry import LoggedCall, Source
from ctxdash.formats.price_modifiers import details_of_request
from ctxdash.formats.trimming import Trimming
from ctxdash.lib.db_text import storable
from ctxdash.prompts.breakdown import breakdown_of
from ctxdash.prompts.cache_marks import read_marks
from ctxdash.prompts.input_limit import reply_tokens_of
from ctxdash.providers.usage import Status
from ctxdash.services.erasure import ErasureGuard
from ctxdash.services.ingest.recording import Recorder
from ctxdash.services.live import signed_replies
from ctxdash.services.live.calls import MAX_MODEL_NAME, LiveCall
from ctxdash.services.live.conversation_names import settle_name
from ctxdash.services.live.embedding_calls import record_embedding
from ctxdash.services.live.faults import record_fault
from ctxdash.services.live.summaries import save_built_in_summary
from ctxdash.services.live.summary_scheduling import schedule_summary
from ctxdash.services.live.trimming import LiveTrim
from ctxdash.services.projects import locked
from ctxdash.store.models import BILLED, Call, Conversation, SummaryJob


class CallEnding(NamedTuple):
    """How a call ended. `status` and `error_code` say what the response itself can't."""

    record: dict[str, Any]  # The fields of a call record that describe the response.
    status: Status | None = None
    error_code: str = ""
    response_id: str = ""  # Only if a later request may name it.

    def without_response(self) -> "CallEnding":
        unread: dict[str, Any] = {"response": {"choices": [{}]}, "response_events": None}
        return self._replace(record=self.record | unread, error_code="unreadable_response")


def log_call(call: LiveCall, ending: CallEnding) -> SummaryJob | None:
    """Stores the call and the trimmer's state, and gives any summary job to send to a worker."""
    entry = _entry(call, ending)
    [logged] = entry.calls
    if call.purpose == Call.Purpose.EMBEDDING:
        record_embedding(call, entry)
        return None
    trim = call.trim or call.trim_in_shadow()
    logged.trimming = _trimming_record(call, trim)
    with transaction.atomic():
        recorder = Recorder(locked(call.project))
        entry.conversation_id = settle_name(call, entry)
        if ErasureGuard(recorder.project, call.started_at).reason_for(entry):
            return None
        _record_faults(call)
        entry.is_auxiliary = _is_auxiliary(call, entry.conversation_id)
        [entry] = recorder.reconcile([entry])
        new_calls = recorder.record(entry)
        if not new_calls:
            return None
        recorder.finish()
        signed_replies.save(new_calls[0].conversation, call.thinking.records)
        if entry.is_auxiliary or not trim:
            return None
        return _save_trim(new_calls[0].conversation, trim, logged)


def _entry(call: LiveCall, ending: CallEnding) -> Entry:
    """Reads the call as a call record, whose messages are the full history as already parsed."""
    request = call.request
    record = {
        "id": call.id,
        "timestamp": call.started_at.isoformat(),
        **ending.record,
        "request": {"model": storable(request.model[:MAX_MODEL_NAME])},
    }
    entry = read_entry(record, Identities())
    entry.source = Source.GATEWAY
    entry.user = call.user
    entry.tags = call.tags
    entry.previous_response_id = request.previous_response_id
    entry.is_held_upstream = bool(request.held_conversation_id)
    [logged] = entry.calls
    logged.status = ending.status or logged.status
    logged.error_code = ending.error_code or logged.error_code
    logged.response_id = ending.response_id
    logged.task_finished = call.task_finished
    logged.price_details = details_of_request(request.fields) | logged.price_details
    logged.max_output_tokens = reply_tokens_of(request.fields)
    if call.history:
        entry.messages = [*call.history.parsed, *entry.messages]
        logged.sent = len(call.history.parsed)
        logged.cache_marks = read_marks(call.history.raw, request.fields)
        entry.tools = call.tools
    return entry


def _trimming_record(call: LiveCall, trim: LiveTrim | None) -> Trimming | None:
    """Describes for the log what the policy did, or would have done."""
    if not call.side:
        return None
    version = call.project.active.version
    if trim is None:
        return Trimming(
            side=call.side,
            version=version,
            tokens_before=call.tokens_before,
            tokens_after=call.tokens_before,
            reasons=call.notices,
        )
    result = trim.result
    tool_tokens = trim.history.tool_tokens(call.request.tools)
    sent = breakdown_of(trim.history.parsed_as(result.messages), tool_tokens)
    return Trimming(
        side=call.side,
        version=version,
        tokens_before=result.tokens_before,
        tokens_after=result.tokens_after,
        reasons=call.notices if trim.is_applied else [*result.reasons, *call.thinking.notices],
        sent=sent if trim.is_applied else None,
        was_marked=trim.trimmer.adds_marks,
    )


def _record_faults(call: LiveCall) -> None:
    if call.fault:
        record_fault(call.project, "trimming", call.fault)
    for stage in call.refused_additions:
        record_fault(call.project, stage, storable(call.request.model))


def _is_auxiliary(call: LiveCall, conversation_name: str) -> bool:
    if not call.may_be_auxiliary:
        return call.purpose == Call.Purpose.AUXILIARY
    earlier = call.project.calls.filter(BILLED, conversation__name=conversation_name)
    return earlier.filter(purpose=Call.Purpose.CHAT, status=Status.OK).exists()


def _save_trim(conversation: Conversation, trim: LiveTrim, logged: LoggedCall) -> SummaryJob | None:
    save_built_in_summary(conversation, trim)
    if trim.has_new_state:
        trim.save_state(conversation)
    trim.save_cache_memory(conversation)
    return schedule_summary(conversation, trim, turn_is_over=_ends_turn(logged))


def _ends_turn(call: LoggedCall) -> bool:
    """Whether the call got a whole reply that calls no tool."""
    return call.status == Status.OK and call.reply is not None and not call.reply.tool_calls

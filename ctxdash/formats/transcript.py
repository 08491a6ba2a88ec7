"""Reads a transcript: a whole conversation, in which each assistant message is a call."""

from typing import Any

from pydantic import Field

from ctxdash.formats.entry import Entry, Identities, LoggedCall, identity_of
from ctxdash.formats.fields import Fields, Label, Tags, Timestamp, cause_of, objects
from ctxdash.formats.provider_usage import read_usage
from ctxdash.formats.request import read_prompt, read_request_marks
from ctxdash.formats.transcript_marks import share_out_marks
from ctxdash.lib.i18n import gettext_noop
from ctxdash.prompts.cache_marks import NO_MARKS
from ctxdash.prompts.messages import Kind


class _Transcript(Fields):
    id: Label = ""
    conversation_id: Label = ""
    provider: Label = ""
    model: Label = ""
    timestamp: Timestamp | None = None
    user: Label = ""
    tags: Tags = Field(default_factory=list)
    messages: list[Any]


class _Reply(Fields):
    id: Label = ""
    model: Label = ""
    timestamp: Timestamp | None = None
    usage: Any = None


def read_transcript(value: dict[str, Any], identities: Identities) -> Entry:
    transcript = _Transcript.model_validate(value)
    messages, tools = read_prompt(value)
    conversation_id = transcript.id or transcript.conversation_id or _make_up_id(value, identities)
    first_listed = len(messages) - len(transcript.messages)  # After a top-level system prompt.
    # A call is known by all that led to it, so a transcript that has grown adds only its new calls.
    identity = identity_of(["transcript", conversation_id])
    calls: list[LoggedCall] = []
    for position, message in enumerate(messages):
        if message.kind != Kind.SYSTEM:  # An export may give it as it reads today.
            identity = identity_of([identity.hex(), message.fingerprint.hex()])
        if message.kind == Kind.ASSISTANT:
            call = LoggedCall(identity, sent=position, reply=message, provider=transcript.provider)
            _add_reply_details(call, transcript, position - first_listed)
            calls.append(call)
    _fill_timestamps(calls, transcript)
    if (marks := read_request_marks(value)) != NO_MARKS:
        share_out_marks(calls, messages, tools.tokens, marks)
    return Entry(
        messages=messages,
        calls=calls,
        conversation_id=conversation_id,
        tools=tools,
        user=transcript.user,
        tags=transcript.tags,
    )


def _make_up_id(value: dict[str, Any], identities: Identities) -> str:
    """Makes an id for a transcript that has none.

    It comes from the opening if that has an id or a time, so that the transcript is known again
    when it has grown.
    """
    opening = []
    last_has_id_or_time = False
    for message in objects(value["messages"]):
        if message.get("role") not in ("system", "developer"):
            opening.append([message.get(field) for field in ("content", "id", "timestamp")])
            last_has_id_or_time = bool(message.get("id") or message.get("timestamp"))
        if message.get("role") == "assistant":
            break
    if value.get("timestamp") or last_has_id_or_time:
        identity = identity_of([value.get("user"), value.get("timestamp"), opening])
    else:
        identity = identities.of_anonymous(value)
    return f"transcript-{identity.hex()[:12]}"


def _add_reply_details(call: LoggedCall, transcript: _Transcript, index: int) -> None:
    try:
        reply = _Reply.model_validate(transcript.messages[index])
        call.reported = read_usage(reply.usage)
    except ValueError as error:
        raise ValueError(
            gettext_noop("message %(number)d: %(cause)s")
            % {"number": index + 1, "cause": cause_of(error)}
        ) from None
    call.id = reply.id
    call.timestamp = reply.timestamp
    call.raw_usage = reply.usage
    call.model = reply.model or transcript.model


def _fill_timestamps(calls: list[LoggedCall], transcript: _Transcript) -> None:
    """Gives each undated call the time of the call before it, or else the first time known."""
    first_known = next((call.timestamp for call in calls if call.timestamp), None)
    latest = transcript.timestamp or first_known
    for call in calls:
        if call.timestamp:
            latest = call.timestamp
        else:
            call.timestamp = latest

"""A transcript: a whole conversation, in which each assistant message is a call."""

from typing import Any

from pydantic import Field

from ctxdash.formats.entry import Entry, Identities, LoggedCall, identity_of
from ctxdash.formats.fields import Fields, Label, Tags, Timestamp, cause_of, objects
from ctxdash.formats.provider_usage import read_usage
from ctxdash.formats.request import read_request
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
    messages, tools = read_request(value)
    name = transcript.id or transcript.conversation_id or _name_for(value, identities)
    first_listed = len(messages) - len(transcript.messages)
    # A call is known by all that led to it, so a transcript that has grown adds only its new calls.
    identity = identity_of(["transcript", name])
    calls: list[LoggedCall] = []
    for at, message in enumerate(messages):
        if message.kind != Kind.SYSTEM:  # An export may give it as it reads today.
            identity = identity_of([identity.hex(), message.fingerprint.hex()])
        if message.kind == Kind.ASSISTANT:
            call = LoggedCall(identity, at, message, provider=transcript.provider)
            _describe(call, transcript, at - first_listed)
            calls.append(call)
    _fill_timestamps(calls, transcript)
    return Entry(messages, calls, name, tools, transcript.user, transcript.tags)


def _name_for(value: dict[str, Any], identities: Identities) -> str:
    """By its opening if that has an id or a time, so that it is known again when it has grown."""
    opening = []
    for message in objects(value["messages"]):
        if message.get("role") not in ("system", "developer"):
            opening.append([message.get(field) for field in ("content", "id", "timestamp")])
        if message.get("role") == "assistant":
            break
    is_marked = value.get("timestamp") or (opening and any(opening[-1][1:]))
    identity = identity_of([value.get("user"), value.get("timestamp"), opening])
    return f"transcript-{(identity if is_marked else identities.of_anonymous(value)).hex()[:12]}"


def _describe(call: LoggedCall, transcript: _Transcript, index: int) -> None:
    try:
        reply = _Reply.model_validate(transcript.messages[index])
        call.reported = read_usage(reply.usage)
    except ValueError as error:
        raise ValueError(f"message {index + 1}: {cause_of(error)}") from None
    call.id, call.timestamp, call.raw_usage = reply.id, reply.timestamp, reply.usage
    call.model = reply.model or transcript.model


def _fill_timestamps(calls: list[LoggedCall], transcript: _Transcript) -> None:
    latest = transcript.timestamp or next(
        (call.timestamp for call in calls if call.timestamp), None
    )
    for call in calls:
        latest = call.timestamp = call.timestamp or latest

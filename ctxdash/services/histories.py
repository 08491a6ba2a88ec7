"""Stores each of a conversation's messages once."""

from dataclasses import dataclass

from django.db.models import F

from ctxdash import runs
from ctxdash.facts import FactReader
from ctxdash.formats import Entry
from ctxdash.labels import MAX_LABEL, storable
from ctxdash.messages import Kind
from ctxdash.redaction import redact
from ctxdash.store.models import Conversation, Message, Project


@dataclass(slots=True)
class Placed:
    """A message of an entry, as its conversation holds it."""

    position: int
    kind: Kind
    tokens: int
    is_summary: bool
    turn: int


def store_messages(
    project: Project, conversation: Conversation, entry: Entry, digests: list[str]
) -> list[Placed]:
    columns = ("digest", "tokens", "is_summary", "turn")
    stored = list(conversation.messages.order_by("position").values_list(*columns, named=True))
    request = entry.messages[: entry.calls[-1].sent]
    fresh_from = max(
        (at + 1 for at, m in enumerate(request) if m.kind == Kind.ASSISTANT), default=0
    )
    positions = runs.align([row.digest for row in stored], digests, fresh_from)
    placed, sent = [], {call.sent for call in entry.calls}
    for at, (position, message) in enumerate(zip(positions, entry.messages, strict=True)):
        if position < len(stored):
            placed.append(Placed(position, message.kind, *stored[position][1:]))
        else:
            # Asking for a summary, or replying with one, is ordinary conversation.
            is_summary = message.is_summary and not {at, at + 1} & sent
            placed.append(Placed(position, message.kind, message.tokens, is_summary, 0))
    _number_turns(placed, len(stored), conversation.turns if not fresh_from else 0)
    _make_room_for_earlier_turns(conversation, entry, placed)
    replies = sent & set(range(len(placed)))
    facts_at = FactReader(entry.messages, project.active.pin_patterns)
    Message.objects.bulk_create(
        Message(
            conversation=conversation,
            position=place.position,
            digest=digests[at],
            role=message.role,
            kind=message.kind,
            is_summary=place.is_summary,
            is_reply=at in replies,
            turn=max(0, place.turn),
            tokens=place.tokens,
            tool_names=storable(", ".join(dict.fromkeys(message.tool_names)))[:MAX_LABEL],
            is_signed=message.is_signed,
            facts=facts_at(at).dump(project.fact_digest),
            text=_kept_text(message.text) if project.keep_text else None,
        )
        for at, (place, message) in enumerate(zip(placed, entry.messages, strict=True))
        if place.position >= len(stored)
    )
    if known_replies := [positions[at] for at in replies if positions[at] < len(stored)]:
        conversation.messages.filter(position__in=known_replies).update(is_reply=True)
    return placed


def fill_in_text(conversation_id: int, entry: Entry, digests: list[str]) -> int:
    """Adds the text of messages that were stored while the project kept none."""
    messages = dict(zip(digests, entry.messages, strict=True))
    blank = Message.objects.filter(conversation=conversation_id, text=None).only("digest")
    rows = [row for row in blank if row.digest in messages]
    for row in rows:
        row.text = _kept_text(messages[row.digest].text)
    return Message.objects.bulk_update(rows, ["text"], batch_size=100)


def _kept_text(text: str) -> str:
    return storable(redact(storable(text)))


def _number_turns(placed: list[Placed], stored_count: int, turns_so_far: int) -> None:
    """Counts on from the stored messages, so an app's own window doesn't restart the count."""
    history = [place for place in placed if place.kind != Kind.SYSTEM and not place.is_summary]
    turn = turns_so_far
    for at, place in enumerate(history):
        if place.position < stored_count:
            turn = place.turn - sum(earlier.kind == Kind.USER for earlier in history[: at + 1])
            break
    for place in placed:
        is_history = place.kind != Kind.SYSTEM and not place.is_summary
        if place.position >= stored_count:
            turn += is_history and place.kind == Kind.USER
            place.turn = turn
        elif is_history:
            turn = place.turn


def _make_room_for_earlier_turns(
    conversation: Conversation, entry: Entry, placed: list[Placed]
) -> None:
    """A log that runs newest first keeps finding turns before what it took for the first."""
    shift = 1 - min((p.turn for p in placed if p.kind == Kind.USER and not p.is_summary), default=1)
    at = entry.calls[-1].timestamp
    if shift > 0 and at and at < conversation.last_call_at:
        conversation.messages.update(turn=F("turn") + shift)
        conversation.calls.update(turn=F("turn") + shift)
        conversation.turns += shift
        for place in placed:
            place.turn += shift


def turn_of(placed: list[Placed], sent: int, conversation: Conversation) -> int:
    """Of the call that sent the first so many messages. With no request logged, it is the next."""
    if not sent and len(placed) <= 1:
        return conversation.turns + 1
    history = (placed[at] for at in reversed(range(sent)) if placed[at].kind != Kind.SYSTEM)
    return max(1, next((place.turn for place in history), 1))

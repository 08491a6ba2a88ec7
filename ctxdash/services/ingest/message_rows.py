"""Stores each of a conversation's messages once."""

from dataclasses import dataclass
from typing import Any

from django.db.models import F

from ctxdash.facts import FactReader
from ctxdash.formats import Entry
from ctxdash.lib.db_text import MAX_LABEL, storable
from ctxdash.privacy.redaction import is_bare_secret, redact
from ctxdash.prompts import ranges
from ctxdash.prompts.messages import Kind
from ctxdash.prompts.messages import Message as Said
from ctxdash.savings import reasks
from ctxdash.store import bulk
from ctxdash.store.models import Conversation, Message, Project
from ctxdash.store.prefetch import Prefetched

_REASK_REACH = 50  # User messages.


@dataclass(slots=True)
class Placed:
    """A message of an entry, as its conversation holds it."""

    position: int
    kind: Kind
    tokens: int
    is_summary: bool
    turn: int
    chunks: list[int]
    is_reask: bool = False


def place_messages(
    project: Project, held: Prefetched, entry: Entry, digests: list[str]
) -> tuple[list[Placed], list[Message]]:
    """Gives also the rows, not yet saved, of those that are new."""
    conversation, stored = held.conversation, held.messages
    request = entry.messages[: entry.calls[-1].sent]
    fresh_from = max(
        (at + 1 for at, m in enumerate(request) if m.kind == Kind.ASSISTANT), default=0
    )
    positions = ranges.align([row.digest for row in stored], digests, fresh_from)
    placed, sent = [], {call.sent for call in entry.calls}
    for at, (position, message) in enumerate(zip(positions, entry.messages, strict=True)):
        if position < len(stored):
            row = stored[position]
            placed.append(
                Placed(
                    position, message.kind, row.tokens, row.is_summary, row.turn, row.chunks or []
                )
            )
        else:
            # Asking for a summary, or replying with one, is ordinary conversation.
            is_summary = message.is_summary and not {at, at + 1} & sent
            placed.append(
                Placed(position, message.kind, message.tokens, is_summary, 0, message.chunks)
            )
    _number_turns(placed, len(stored), conversation.turns if not fresh_from else 0)
    _make_room_for_earlier_turns(conversation, entry, placed)
    replies = sent & set(range(len(placed)))
    facts_at = FactReader(entry.messages, project.active.pin_patterns)
    words = _note_reasks(
        project.subkey(f"words {conversation.name}"), entry, placed, stored, facts_at
    )
    rows = [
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
            chunks=place.chunks or None,
            words=words.get(place.position),
            text=_kept_text(project, entry.messages, at) if project.keep_text else None,
        )
        for at, (place, message) in enumerate(zip(placed, entry.messages, strict=True))
        if place.position >= len(stored)
    ]
    if known_replies := [positions[at] for at in replies if positions[at] < len(stored)]:
        conversation.messages.filter(position__in=known_replies).update(is_reply=True)
    return placed, rows


def fill_in_text(project: Project, conversation_id: int, entry: Entry, digests: list[str]) -> int:
    """Adds the text of messages that were stored while the project kept none."""
    places = {digest: at for at, digest in enumerate(digests)}
    unpruned = Message.objects.filter(
        conversation=conversation_id, conversation__text_pruned_until=None
    )
    blank = unpruned.filter(text=None).only("digest")
    rows = [row for row in blank if row.digest in places]
    for row in rows:
        row.text = _kept_text(project, entry.messages, places[row.digest])
    bulk.update(rows, ["text"])
    return len(rows)


def _kept_text(project: Project, messages: list[Said], at: int) -> str:
    text = messages[at].text
    if at and is_bare_secret(text, messages[at - 1].text):
        return "[SECRET]"
    return storable(redact(storable(text), project.private_patterns))


def _note_reasks(
    key: bytes, entry: Entry, placed: list[Placed], stored: list[Any], facts_at: FactReader
) -> dict[int, bytes]:
    """Gives the new signatures. Stored ones are compared too, so a trimmed request hides nothing."""
    earlier = [(row.turn, bytes(row.words)) for row in stored if row.words]
    new = {}
    for at, (place, message) in enumerate(zip(placed, entry.messages, strict=True)):
        is_typed = place.kind == Kind.USER and not place.is_summary
        if place.position >= len(stored) and is_typed and not facts_at(at).is_output:
            # One of the same turn is an edit, and not a repeat.
            others = [words for turn, words in earlier[-_REASK_REACH:] if turn < place.turn]
            reply = entry.messages[at - 1].text if at else ""
            place.is_reask = place.turn > 1 and reasks.is_reask(message.text, reply, others, key)
            new[place.position] = reasks.signature(message.text, key)
            earlier.append((place.turn, new[place.position]))
    return new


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

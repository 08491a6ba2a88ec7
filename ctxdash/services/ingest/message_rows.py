"""Stores each of a conversation's messages once."""

from typing import Any

from django.db.models import Q

from ctxdash.facts import FactReader
from ctxdash.formats import Entry
from ctxdash.lib.db_text import MAX_LABEL, storable
from ctxdash.privacy.redaction import is_bare_secret, redact
from ctxdash.prompts import ranges
from ctxdash.prompts.messages import Kind
from ctxdash.prompts.messages import Message as LoggedMessage
from ctxdash.savings import reasks
from ctxdash.services.ingest.tool_use import tool_parts
from ctxdash.services.ingest.turns import (
    Placed,
    make_room_for_earlier_turns,
    number_turns,
    number_turns_after_compaction,
)
from ctxdash.store import bulk
from ctxdash.store.models import Message, Project
from ctxdash.store.prefetch import Prefetched
from ctxdash.trim.agent.pieces import read_pieces
from ctxdash.trim.user_words import AGENTS_SUMMARY

_REASK_REACH = 50  # User messages.


def place_messages(
    project: Project, prefetched: Prefetched, entry: Entry, digests: list[str]
) -> tuple[list[Placed], list[Message]]:
    """Finds each message's position and turn in its conversation.

    Returns those, and the unsaved rows of the messages that are new.
    """
    conversation = prefetched.conversation
    stored = prefetched.messages
    fresh_from = _after_last_reply(entry.messages[: entry.calls[-1].sent])
    positions = ranges.align([row.digest for row in stored], digests, fresh_from)
    request_lengths = {call.sent for call in entry.calls}
    placed = _place(entry.messages, positions, stored, request_lengths)
    if stored and _follows_a_compaction(entry):
        number_turns_after_compaction(placed, len(stored), conversation.turns)
    else:
        number_turns(placed, len(stored), turns_so_far=0 if fresh_from else conversation.turns)
    make_room_for_earlier_turns(conversation, entry, placed)
    replies = {at for at in request_lengths if at < len(placed)}
    facts_at = FactReader(entry.messages, project.active.pin_patterns)
    words_key = project.subkey(f"words {conversation.name}")
    words = _note_reasks(words_key, entry, placed, stored, facts_at)
    resent_reasoning = {
        position: message.reasoning_tokens
        for position, message in zip(
            positions, entry.messages[: entry.calls[-1].sent], strict=False
        )
        if message.reasoning_tokens
    }
    _note_resent_reasoning(stored, resent_reasoning)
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
            is_compaction=message.is_compaction,
            reasoning_tokens=resent_reasoning.get(place.position),
            facts=facts_at(at).dump(project.fact_digest),
            chunks=place.chunks or None,
            pieces=read_pieces(message, facts_at(at)).dump(project.fact_digest),
            words=words.get(place.position),
            **(_kept_columns(project, entry.messages, at) if project.keep_text else {}),
        )
        for at, (place, message) in enumerate(zip(placed, entry.messages, strict=True))
        if place.position >= len(stored)
    ]
    if known_replies := [positions[at] for at in replies if positions[at] < len(stored)]:
        conversation.messages.filter(position__in=known_replies).update(is_reply=True)
    return placed, rows


def _note_resent_reasoning(stored: list[Any], tokens_by_position: dict[int, int]) -> None:
    """Sizes the reasoning of stored replies once it comes back, as many apps never resend it."""
    rows = [
        Message(pk=stored[position].id, reasoning_tokens=tokens)
        for position, tokens in tokens_by_position.items()
        if position < len(stored) and stored[position].reasoning_tokens is None
    ]
    if rows:
        bulk.update(rows, ["reasoning_tokens"])


def _after_last_reply(request: list[LoggedMessage]) -> int:
    """Gives the index that follows the last assistant message, or 0 if there is none."""
    for at in reversed(range(len(request))):
        if request[at].kind == Kind.ASSISTANT:
            return at + 1
    return 0


def _place(
    messages: list[LoggedMessage],
    positions: list[int],
    stored: list[Any],
    request_lengths: set[int],
) -> list[Placed]:
    """Describes each message: a stored one as it was stored, and a new one with no turn yet."""
    placed = []
    for at, (position, message) in enumerate(zip(positions, messages, strict=True)):
        if position < len(stored):
            row = stored[position]
            place = Placed(
                position, message.kind, row.tokens, row.is_summary, row.turn, row.chunks or []
            )
        else:
            # Asking for a summary, or replying with one, is ordinary conversation.
            is_question_or_reply = at + 1 in request_lengths or at in request_lengths
            is_summary = message.is_summary and (
                message.is_compaction or _is_agents_summary(message) or not is_question_or_reply
            )
            tokens = message.own_tokens
            place = Placed(
                position, message.kind, tokens, is_summary, turn=0, chunks=message.chunks
            )
        place.is_compaction = message.is_compaction
        placed.append(place)
    return placed


def _follows_a_compaction(entry: Entry) -> bool:
    is_noted = any(call.follows_compaction for call in entry.calls)
    return is_noted or any(map(_is_agents_summary, entry.messages))


def _is_agents_summary(message: LoggedMessage) -> bool:
    """Tells a coding agent's own summary, which it may send with nothing after it."""
    return (
        message.kind == Kind.USER
        and len(message.texts) == 1
        and bool(AGENTS_SUMMARY.match(message.texts[0]))
    )


def fill_in_text(project: Project, conversation_id: int, entry: Entry, digests: list[str]) -> int:
    """Adds the text of messages that were stored while the project kept none.

    Text that was stored without the places of its tool calls or results gains those.
    """
    places = {digest: at for at, digest in enumerate(digests)}
    unpruned = Message.objects.filter(
        conversation=conversation_id, conversation__text_pruned_until=None
    )
    lacks_parts = Q(tool_parts__isnull=True) & (Q(kind=Kind.TOOL) | ~Q(tool_names=""))
    blank = unpruned.filter(Q(text=None) | lacks_parts).only("digest", "text")
    rows = [row for row in blank if row.digest in places]
    for row in rows:
        at = places[row.digest]
        if row.text is None:
            row.text = _kept_text(project, entry.messages, at)
        row.tool_parts = tool_parts(project, entry.messages[at], row.text)
    bulk.update(rows, ["text", "tool_parts"])
    return len(rows)


def _kept_columns(project: Project, messages: list[LoggedMessage], at: int) -> dict[str, Any]:
    text = _kept_text(project, messages, at)
    return {"text": text, "tool_parts": tool_parts(project, messages[at], text)}


def _kept_text(project: Project, messages: list[LoggedMessage], at: int) -> str:
    text = messages[at].text
    if at and is_bare_secret(text, messages[at - 1].text):
        return "[SECRET]"
    return storable(redact(storable(text), project.private_patterns))


def _note_reasks(
    key: bytes, entry: Entry, placed: list[Placed], stored: list[Any], facts_at: FactReader
) -> dict[int, bytes]:
    """Marks the new user messages that repeat an earlier one, and returns their signatures.

    Stored signatures are compared too, so a trimmed request hides nothing.
    """
    earlier = [(row.turn, bytes(row.words)) for row in stored if row.words]
    new = {}
    for at, (place, message) in enumerate(zip(placed, entry.messages, strict=True)):
        if place.position >= len(stored) and place.starts_a_turn and not facts_at(at).is_output:
            # One of the same turn is an edit, and not a repeat.
            others = [words for turn, words in earlier[-_REASK_REACH:] if turn < place.turn]
            reply = entry.messages[at - 1].text if at else ""
            place.is_reask = place.turn > 1 and reasks.is_reask(message.text, reply, others, key)
            new[place.position] = reasks.signature(message.text, key)
            earlier.append((place.turn, new[place.position]))
    return new

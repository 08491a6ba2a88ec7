"""Numbers the turns of an entry's messages, in step with those already stored."""

from collections import defaultdict
from dataclasses import dataclass

from django.db.models import F

from ctxdash.formats import Entry
from ctxdash.prompts.messages import Kind
from ctxdash.store import bulk
from ctxdash.store.models import Call, Conversation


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
    is_compaction: bool = False  # A summary that is also one of the conversation's own messages.

    @property
    def is_history(self) -> bool:
        return self.kind != Kind.SYSTEM and (self.is_compaction or not self.is_summary)

    @property
    def starts_a_turn(self) -> bool:
        return self.kind == Kind.USER and not self.is_summary


def number_turns(placed: list[Placed], stored_count: int, turns_so_far: int) -> None:
    """Sets the turn of each new message.

    It counts on from the stored messages, so an app's own window doesn't restart the count.
    """
    turn = _turn_before(placed, stored_count, default=turns_so_far)
    for place in placed:
        if place.position >= stored_count:
            if place.starts_a_turn:
                turn += 1
            place.turn = turn
        elif place.is_history:
            turn = place.turn


def number_turns_after_compaction(
    placed: list[Placed], stored_count: int, turns_so_far: int
) -> None:
    """Sets turns that only go on, though a message may equal one from before the compaction."""
    summary = next((place for place in placed if place.is_summary), None)
    turn = summary.turn if summary and summary.position < stored_count else turns_so_far
    for place in placed:
        if place.position < stored_count:
            turn = max(turn, place.turn)
        elif place.starts_a_turn:
            turn += 1
        place.turn = turn


def _turn_before(placed: list[Placed], stored_count: int, default: int) -> int:
    """Counts back from the first stored message of the history to the turn before the entry."""
    turns_started = 0
    for place in placed:
        if place.starts_a_turn:
            turns_started += 1
        if place.is_history and place.position < stored_count:
            return place.turn - turns_started
    return default


def make_room_for_earlier_turns(
    conversation: Conversation, entry: Entry, placed: list[Placed]
) -> None:
    """Moves every turn up, if the entry has turns before the first.

    A log that runs newest first keeps finding turns before what it took for the first.
    """
    shift = 1 - min((place.turn for place in placed if place.starts_a_turn), default=1)
    moment = entry.calls[-1].timestamp
    if shift > 0 and moment and moment < conversation.last_call_at:
        conversation.messages.update(turn=F("turn") + shift)
        conversation.calls.update(turn=F("turn") + shift)
        conversation.turns += shift
        for place in placed:
            place.turn += shift


def turn_of(placed: list[Placed], sent: int, conversation: Conversation) -> int:
    """Gives the turn of the call that sent the first `sent` messages.

    With no request logged, it is the next turn.
    """
    if not sent and len(placed) <= 1:
        return conversation.turns + 1
    for at in reversed(range(sent)):
        if placed[at].kind != Kind.SYSTEM:
            return max(1, placed[at].turn)
    return 1


def renumber_calls_without_messages(conversations: set[int]) -> None:
    """Fits such calls in among those with messages, whose turns are known.

    One that comes before the last of these belongs to the turn that was under way.
    """
    columns = ("conversation", "turn", "ranges", "purpose")
    calls_of = defaultdict(list)
    for call in Call.objects.filter(conversation__in=conversations).only(*columns):
        calls_of[call.conversation_id].append(call)
    changed = []
    for calls in calls_of.values():
        last_known = max((at for at, call in enumerate(calls) if call.ranges), default=-1)
        turn = 0
        for at, call in enumerate(calls):
            if call.ranges:
                turn = call.turn
                continue
            if call.purpose == Call.Purpose.CHAT and (at > last_known or not turn):
                turn += 1
            if call.turn != turn:
                call.turn = turn
                changed.append(call)
    bulk.update(changed, ["turn"])

"""Makes conversations that have lost calls look as if they had never had them."""

from bisect import bisect_right

from ctxdash.prompts import ranges
from ctxdash.prompts.messages import Kind
from ctxdash.services import erasure
from ctxdash.services.costs.costing import reprice_conversations
from ctxdash.services.costs.price_book import PriceBook
from ctxdash.store import bulk
from ctxdash.store.models import Call, Conversation, Message, Project


def mend_conversations(project: Project, ids: set[int]) -> None:
    """Deletes those with no call left. The rest keep only what their calls account for."""
    erasure.remove_sweeps(project, ids)
    with_calls = Call.objects.filter(conversation__in=ids).order_by().distinct()
    remaining = set(with_calls.values_list("conversation", flat=True))
    erasure.remove_scenarios(ids - remaining)
    Conversation.with_tests.filter(pk__in=ids - remaining).only("pk").delete()

    conversations = list(Conversation.with_tests.filter(pk__in=remaining))
    for conversation in conversations:
        _mend(conversation)
    if conversations:
        # A conversation's first call anchors the scale of the others, and may have gone.
        reprice_conversations(conversations, PriceBook())


def _mend(conversation: Conversation) -> None:
    """Mends its messages and calls, and sets its user and tags, for the caller to save."""
    columns = ("conversation", "key", "ranges", "reply_position", "turn", "user", "tags")
    calls = list(conversation.calls.order_by("pk").only(*columns))
    messages = _remove_unsent_messages(conversation, calls)
    _close_gaps_in_turns(messages, calls)
    bulk.update(messages, ["position", "turn", "is_reply"])  # In order, so no position is taken.
    bulk.update(calls, ["ranges", "reply_position", "turn"])
    conversation.rehearsed_calls.exclude(call_key__in=conversation.calls.values("key")).delete()
    conversation.user = ""
    conversation.tags = ""
    for call in calls:
        conversation.note_user_and_tags(call.user, call.tags)


def _remove_unsent_messages(conversation: Conversation, calls: list[Call]) -> list[Message]:
    """Deletes the messages that none of the calls sent or wrote, and moves the rest up, unsaved."""
    replies = {call.reply_position for call in calls}
    spans = {(start, stop) for call in calls for start, stop in call.ranges}
    used = replies.union(*(range(start, stop) for start, stop in spans))
    columns = ("conversation", "position", "kind", "turn", "is_reply")
    stored = list(conversation.messages.order_by("position").only(*columns))
    kept = [message for message in stored if message.position in used]
    for message in kept:
        message.is_reply = message.position in replies
    if len(kept) == len(stored):
        return kept

    unused = (message.position for message in stored if message.position not in used)
    for start, stop in ranges.to_ranges(unused):
        conversation.messages.filter(position__gte=start, position__lt=stop).delete()
    erasure.remove_scenarios([conversation.pk])  # They may quote those.
    conversation.rehearsed_calls.all().delete()  # They go by the old positions.
    moved_to = {message.position: at for at, message in enumerate(kept)}
    for message in kept:
        message.position = moved_to[message.position]
    for call in calls:
        call.ranges = ranges.to_ranges(moved_to[at] for at in ranges.positions_of(call.ranges))
        if call.reply_position is not None:
            call.reply_position = moved_to[call.reply_position]
    return kept


def _close_gaps_in_turns(messages: list[Message], calls: list[Call]) -> None:
    rows: list[Message | Call] = [*messages, *calls]
    # A system message bears the number of whichever turn came before it.
    of_messages = {message.turn for message in messages if message.kind != Kind.SYSTEM}
    turns = sorted(of_messages.union(call.turn for call in calls) - {0})
    for row in rows:
        row.turn = bisect_right(turns, row.turn)

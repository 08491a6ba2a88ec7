"""Joins two stored conversations that have turned out to be one."""

from django.db.models import Q

from ctxdash.formats.entry import Source
from ctxdash.prompts import ranges
from ctxdash.prompts.messages import Kind
from ctxdash.services import erasure
from ctxdash.services.costs.costing import reprice_conversation
from ctxdash.services.costs.price_book import PriceBook
from ctxdash.services.ingest import call_ids
from ctxdash.store import bulk
from ctxdash.store.bulk import in_chunks
from ctxdash.store.models import Call, Conversation, Message, OwnScenario, Project


def is_made_up(name: str) -> bool:
    """Tells whether we named the conversation, for want of an id."""
    return name.startswith(("thread-", "trace-"))


def name_of_response(project: Project, name: str) -> str:
    """Gives the name of the conversation that holds the response with this id, or else `name`."""
    if not call_ids.is_response_id(name):
        return name
    key = call_ids.id_key(project, name)
    # Calls stored before response_id_key was noted have the other.
    calls = Call.objects.filter(Q(response_id_key=key) | Q(response_key=key, response_key__gt=""))
    return calls.order_by("-pk").values_list("conversation__name", flat=True).first() or name


def merge_those_named_after(project: Project, response_ids: list[str]) -> set[int]:
    """Merges each conversation that was named after a response which has only now been stored.

    Returns the ids of the conversations that grew.
    """
    grown = set()
    for names in in_chunks(response_ids):
        for pk, name in list(
            project.conversations.filter(name__in=names).values_list("pk", "name")
        ):
            grown.add(merge_into(project, pk, name_of_response(project, name)))
    return grown


def merge_into(project: Project, pk: int, name: str) -> int:
    """Moves a conversation's calls and messages to the one of this name. Gives where they are.

    One that went through the gateway stays: its side and its trimmer's state go by its name.
    """
    conversation = project.conversations.filter(pk=pk).exclude(name=name).first()
    if conversation is None or conversation.calls.filter(source=Source.GATEWAY).exists():
        return pk
    target = project.conversations.filter(name=name).first()
    if target is None:
        project.conversations.filter(pk=pk).update(name=name)
        return pk
    positions, added_turns = _move_messages(conversation, target)
    calls = list(conversation.calls.all())
    for call in calls:
        call.conversation = target
        call.turn = max(1, call.turn + added_turns)
        call.ranges = ranges.to_ranges(positions[at] for at in ranges.positions_of(call.ranges))
        if call.reply_position is not None:
            call.reply_position = positions[call.reply_position]
    bulk.update(calls, ["conversation", "turn", "ranges", "reply_position"])
    target.note_user_and_tags(conversation.user, conversation.tags.splitlines())
    target.text_pruned_until = None  # So that retention looks at the text that has come.
    target.save(update_fields=["user", "tags", "text_pruned_until"])
    OwnScenario.objects.filter(source=conversation).update(source=target)
    target.quoting_runs.add(*conversation.quoting_runs.all())
    erasure.remove_sweeps(project, {pk})  # Erasing the target wouldn't find them.
    conversation.delete()
    reprice_conversation(target, PriceBook())  # One first call now anchors the scale of all.
    return target.pk


def _move_messages(conversation: Conversation, target: Conversation) -> tuple[list[int], int]:
    """Moves the messages that the target lacks. Gives each one's position, and the turns' shift."""
    columns = ("conversation", "position", "digest", "kind", "turn")
    stored = list(target.messages.order_by("position").only(*columns))
    moving = list(conversation.messages.order_by("position").only(*columns))
    digests = [message.digest for message in moving]
    positions = ranges.align([message.digest for message in stored], digests, len(digests) + 1)
    added_turns = max(target.calls.values_list("turn", flat=True), default=0)
    for message, position in zip(moving, positions, strict=True):
        if position < len(stored) and message.kind != Kind.SYSTEM:
            added_turns = stored[position].turn - message.turn
            break
    new: list[Message] = []
    for message, position in zip(moving, positions, strict=True):
        if position >= len(stored):
            message.conversation = target
            message.position = position
            message.turn = max(0, message.turn + added_turns)
            new.append(message)
    bulk.update(new, ["conversation", "position", "turn"])
    return positions, added_turns

"""Calls whose history the provider holds: Responses with previous_response_id or a conversation."""

from dataclasses import replace

from ctxdash.formats import Entry
from ctxdash.prompts import ranges
from ctxdash.prompts.messages import Kind, Message
from ctxdash.store.models import Call, Conversation, Project


def link_key(project: Project, response_id: str) -> str:
    return project.call_key(response_id.encode()) if response_id else ""


def earlier_call(project: Project, entry: Entry) -> Call | None:
    if not entry.is_chained:
        return None
    calls = Call.objects.filter(project=project)
    if entry.conversation_id:
        calls = calls.filter(conversation__name=entry.conversation_id)
    if key := link_key(project, entry.previous_response_id):
        return calls.filter(response_key=key, response_key__gt="").order_by("-pk").first()
    return calls.exclude(reply_position=None).last()


def conversation_of_later_call(project: Project, entry: Entry) -> Conversation | None:
    """A log may run newest first."""
    if not (key := link_key(project, entry.calls[0].response_id)):
        return None
    later = Call.objects.filter(previous_key=key, previous_key__gt="").order_by("-pk").first()
    return later.conversation if later else None


def with_history(entry: Entry, digests: list[str], earlier: Call) -> tuple[Entry, list[str]]:
    """Stand-ins for the stored messages go before the new input, and after any instructions."""
    rows = {
        row.position: row
        for row in earlier.conversation.messages.only(
            "conversation", "position", "role", "kind", "digest"
        )
    }
    positions = [*ranges.positions_of(earlier.ranges), earlier.reply_position]
    held = [rows[at] for at in positions if at is not None and rows[at].role != "instructions"]
    at = int(bool(entry.messages) and entry.messages[0].role == "instructions")
    messages = [
        *entry.messages[:at],
        *(Message(r.role, Kind(r.kind)) for r in held),
        *entry.messages[at:],
    ]
    calls = [replace(call, sent=call.sent + len(held)) for call in entry.calls]
    return replace(entry, messages=messages, calls=calls), [
        *digests[:at],
        *(r.digest for r in held),
        *digests[at:],
    ]

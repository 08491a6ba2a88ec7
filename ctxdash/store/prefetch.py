"""What recording a call must know of its conversation, read for many conversations at once."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from django.db.models import BooleanField, ExpressionWrapper, OuterRef, Q, Subquery

from ctxdash.store.models import Call, Conversation, Message

_MESSAGE_COLUMNS = (
    "id", "conversation_id", "digest", "tokens", "reasoning_tokens", "is_summary", "turn", "chunks",
    "words",
)  # fmt: skip
_CALL_COLUMNS = ("conversation", "timestamp", "input_tokens", "ranges", "usage_source", "estimates")


@dataclass
class Prefetched:
    conversation: Conversation
    messages: list[Any] = field(
        default_factory=list
    )  # Named rows of _MESSAGE_COLUMNS, by position.
    first_measured: Call | None = None  # The first call with both messages and reported usage.

    @property
    def lacks_text(self) -> bool:
        return any(row.is_blank for row in self.messages)

    def lacks_pieces_of(self, digests: Iterable[str]) -> bool:
        """Tells whether one of these messages was stored before pieces were noted."""
        return not {row.digest for row in self.messages if row.lacks_pieces}.isdisjoint(digests)


def prefetch(conversations: Iterable[Conversation]) -> list[Prefetched]:
    """Reads the conversations' messages and first measured calls, in two queries."""
    by_id = {conversation.pk: Prefetched(conversation) for conversation in conversations}
    if not by_id:
        return []
    messages = Message.objects.filter(conversation__in=by_id).order_by(
        "conversation_id", "position"
    )
    messages = messages.annotate(
        is_blank=ExpressionWrapper(Q(text=None), BooleanField()),
        lacks_pieces=ExpressionWrapper(Q(pieces__isnull=True), BooleanField()),
    )
    for row in messages.values_list(*_MESSAGE_COLUMNS, "is_blank", "lacks_pieces", named=True):
        by_id[row.conversation_id].messages.append(row)
    measured = Call.objects.filter(conversation=OuterRef("pk"), input_tokens__gt=0).exclude(
        Q(usage_source=Call.UsageSource.ESTIMATED) | Q(ranges=[])
    )
    first_ids = Conversation.with_tests.filter(pk__in=by_id).values_list(
        Subquery(measured.values("pk")[:1])
    )
    for call in Call.objects.filter(pk__in=first_ids).order_by().only(*_CALL_COLUMNS):
        by_id[call.conversation_id].first_measured = call
    return list(by_id.values())

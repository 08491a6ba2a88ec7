"""Loads stored traffic for the replay engine."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from django.conf import settings
from django.db.models import QuerySet

from ctxdash.embeddings import configured_model, unit_vector
from ctxdash.facts import Facts
from ctxdash.prompts.messages import Kind
from ctxdash.replay import StoredCall, StoredMessage, Trace
from ctxdash.services.costs.calibration import corrections_of
from ctxdash.services.costs.price_book import PriceBook
from ctxdash.store.models import BILLED, Call, Conversation, Toolset

_REPLAYED_CONVERSATIONS, _REPLAYED_CALLS = 400, 6000  # Two or three seconds of work.


class ConversationLoader:
    def __init__(self, *, with_text: bool = False, summary_model: str | None = None) -> None:
        """Only `selective` needs the text."""
        self.summary_model: str = settings.SUMMARY_MODEL if summary_model is None else summary_model
        self._with_text, self._book = with_text, PriceBook()
        self._corrections, self._toolset = cache(corrections_of), cache(_tool_sizes)

    def trace(self, conversation: Conversation, is_counted: Callable[[Call], bool] = bool) -> Trace:
        """The conversation is played whole, even where some of its calls aren't counted."""
        calls = list(billed_calls(conversation).defer("raw_usage", "tags"))
        return self.trace_calls(conversation, calls, is_counted)

    def trace_calls(
        self,
        conversation: Conversation,
        calls: Sequence[Call],
        is_counted: Callable[[Call], bool] = bool,
    ) -> Trace:
        """Read `calls` first: the messages then cover them, even while more arrive."""
        has_text = self._with_text and not conversation.messages.filter(text=None).exists()
        traced = [self._call(call, is_counted(call)) for call in calls]
        messages = _messages(conversation, has_text)
        return Trace(
            messages, traced, key=conversation.pk, name=conversation.name, has_text=has_text
        )

    def _call(self, call: Call, is_counted: bool) -> StoredCall:
        return StoredCall(
            ranges=call.ranges,
            usage=call.usage,
            cost=call.cost_usd,
            tariff=self._book.quote_call(call).tariff,
            reply=call.reply_position,
            tool_tokens=call.breakdown.tools,
            scale=call.scale,
            room=(
                self._book.input_limit(call.model, call.provider),
                self._corrections(call.project_id).get(call.model, 1),
            ),
            toolset=self._toolset(call.toolset_id),
            model=call.model,
            name=str(call),
            turn=call.turn,
            time=call.timestamp.timestamp() if call.is_dated else None,
            is_counted=is_counted,
            usage_is_estimated=call.usage_source == Call.UsageSource.ESTIMATED,
            cut_tokens=(call.tokens_before or 0) - (call.tokens_after or 0)
            if call.was_trimmed
            else 0,
            sent_tokens=call.breakdown.total,
            summary_tariff=self._book.quote(self.summary_model, "", call.timestamp).tariff,
        )


def latest_within(conversations: QuerySet[Conversation]) -> list[Conversation]:
    """The first of them, as many as a page can wait for the replay of."""
    chosen, room = [], _REPLAYED_CALLS
    for conversation in conversations[:_REPLAYED_CONVERSATIONS]:
        if room > 0:
            chosen.append(conversation)
            room -= conversation.call_count
    return chosen


def billed_calls(conversation: Conversation) -> QuerySet[Call]:
    return conversation.calls.filter(BILLED, purpose=Call.Purpose.CHAT)


def _tool_sizes(toolset: int | None) -> list[Any]:
    return Toolset.objects.get(pk=toolset).sizes if toolset else []


def _messages(conversation: Conversation, with_text: bool) -> list[StoredMessage]:
    columns = ["kind", "tokens", "digest", "facts", "is_signed", "tool_names", "chunks"]
    columns += ["text", "embedding", "embedding_model"] if with_text else []
    messages = []
    for row in conversation.messages.order_by("position").values_list(*columns, named=True):
        facts = Facts.load(row.facts)
        message = StoredMessage(
            Kind(row.kind),
            row.tokens,
            row.digest.encode(),
            facts,
            row.is_signed,
            row.tool_names,
            row.chunks or (),
        )
        if with_text:
            is_embedded = row.embedding and row.embedding_model == configured_model()
            vector = unit_vector(bytes(row.embedding)) if is_embedded else None
            message = message._replace(text=row.text or "", vector=vector)
        messages.append(message)
    return messages

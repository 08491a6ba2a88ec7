"""Feeds stored traffic to the replay engine."""

from collections.abc import Iterable, Sequence

from django.conf import settings
from django.db.models import QuerySet

from ctxdash.messages import Kind
from ctxdash.replay import Replayed, Report, StoredMessage, TracedCall, replay_conversation
from ctxdash.services.price_book import PriceBook
from ctxdash.store.models import BILLED, Call, Conversation
from ctxdash.trim import Policy


class Replayer:
    def __init__(self, policy: Policy, summary_model: str | None = None) -> None:
        self.policy = policy
        self.summary_model: str = settings.SUMMARY_MODEL if summary_model is None else summary_model
        self._book = PriceBook()

    def report(
        self, conversations: Iterable[Conversation], only: QuerySet[Call] | None = None
    ) -> Report:
        """With `only`, conversations are still played whole, but other calls aren't counted."""
        report = self.empty_report()
        for conversation in conversations:
            calls = list(billed_calls(conversation).defer("raw_usage", "tags"))
            results = self.replay(conversation, calls)
            if only is not None:
                counted = set(only.filter(conversation=conversation).values_list("pk", flat=True))
                results = [r for r, call in zip(results, calls, strict=True) if call.pk in counted]
            report.add(results)
        return report

    def empty_report(self) -> Report:
        return Report(self.policy, self.summary_model)

    def replay(self, conversation: Conversation, calls: Sequence[Call]) -> list[Replayed]:
        """Read `calls` first: the messages then cover them, even while more arrive."""
        rows = conversation.messages.order_by("position").values_list("kind", "tokens", "digest")
        messages = [
            StoredMessage(Kind(kind), tokens, digest.encode()) for kind, tokens, digest in rows
        ]
        traced = [self._trace(call) for call in calls]
        return replay_conversation(
            messages, traced, self.policy, model_writes_summaries=bool(self.summary_model)
        )

    def _trace(self, call: Call) -> TracedCall:
        return TracedCall(
            runs=call.runs,
            usage=call.usage,
            cost=call.cost_usd,
            tariff=self._book.quote_call(call).tariff,
            reply=call.reply_position,
            tool_tokens=call.breakdown.tools,
            scale=call.scale,
            input_limit=self._book.input_limit(call.model, call.provider),
            model=call.model,
            cost_is_reported=call.cost_source == Call.CostSource.REPORTED,
            usage_is_estimated=call.usage_source == Call.UsageSource.ESTIMATED,
            summary_tariff=self._book.quote(self.summary_model, "", call.timestamp).tariff,
        )


def billed_calls(conversation: Conversation) -> QuerySet[Call]:
    return conversation.calls.filter(BILLED)

"""Totals of a replay, and what a reader must know to trust them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from ctxdash.replay.traffic import Replayed
from ctxdash.trim.policy import Policy
from ctxdash.usage import Usage
from ctxdash.wording import count, money, percent


@dataclass
class Side:
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cost: Decimal | None = None  # None until a call has a price.

    def add(self, usage: Usage, cost: Decimal | None) -> None:
        self.input_tokens += usage.input_tokens
        self.cache_read_tokens += usage.cache_read_tokens
        if cost is not None:
            self.cost = cost + (self.cost or 0)


@dataclass
class Report:
    policy: Policy
    summary_model: str = ""
    before: Side = field(default_factory=Side)
    after: Side = field(default_factory=Side)
    summaries: Side = field(default_factory=Side)
    calls: int = 0
    trimmed_calls: int = 0
    summary_calls: int = 0
    unpriced_summary_calls: int = 0
    unpriced_calls: int = 0
    estimated_calls: int = 0
    over_budget_calls: int = 0
    calls_without_rates: int = 0
    calls_without_messages: int = 0
    calls_without_limit: int = 0

    def add(self, results: Iterable[Replayed]) -> "Report":
        for result in results:
            call = result.call
            self.before.add(call.usage, call.cost)
            self.after.add(result.usage, result.cost)
            self.calls += 1
            self.trimmed_calls += bool(result.plan.cuts)
            self.over_budget_calls += result.plan.over_budget
            self.unpriced_calls += call.cost is None
            self.estimated_calls += call.usage_is_estimated
            self.calls_without_rates += bool(result.plan.cuts and call.cost and not call.tariff)
            self.calls_without_messages += not call.runs
            self.calls_without_limit += self.policy.strategy == "budget" and not call.input_limit
            # An unpriced call's saving is outside the bill, so its summary stays outside too.
            if result.summary_call and call.cost is not None:
                self.summaries.add(result.summary_call, result.summary_cost)
                self.summary_calls += 1
                self.unpriced_summary_calls += result.summary_cost is None
        return self

    @property
    def cost_after(self) -> Decimal | None:
        """The whole bill under the policy, summary calls included."""
        if self.after.cost is None or self.unpriced_summary_calls:
            return None
        return self.after.cost + (self.summaries.cost or 0)

    @property
    def saving(self) -> Decimal | None:
        if self.before.cost is None or self.cost_after is None:
            return None
        return self.before.cost - self.cost_after

    @property
    def verdict(self) -> str:
        if not self.trimmed_calls:
            return "This policy drops nothing here, so the bill stays the same."
        change = self.after.input_tokens / max(1, self.before.input_tokens) - 1
        direction = "more" if change > 0 else "fewer"
        tokens = f"This policy sends {percent(abs(change))} {direction} input tokens"
        if (
            self.saving is None
            or self.before.cost is None
            or self.calls_without_rates == self.trimmed_calls
        ):
            return f"{tokens}; its effect on the bill is unknown without a price."
        if not self.saving:
            return f"{tokens} and saves nothing."
        amount = (
            f"{money(abs(self.saving))} ({percent(abs(self.saving) / (self.before.cost or 1))})"
        )
        if self.saving > 0:
            return f"{tokens} and saves {amount}."
        lost_cache = self.after.cache_read_tokens < self.before.cache_read_tokens
        why = ", because each cut loses the provider's cache discount" if lost_cache else ""
        is_summaries_doing = self.after.cost is not None and self.after.cost <= self.before.cost
        why = ", once summary calls are counted" if is_summaries_doing else why
        return f"{tokens} and saves nothing: it costs {amount} more{why}."

    @property
    def notes(self) -> list[str]:
        caveats = (
            (self.unpriced_calls, "unpriced: in the tokens, but not in the bill"),
            (self.estimated_calls, "without reported usage: tokens are estimated, with no caching"),
            (
                self.calls_without_rates,
                "with a reported cost but no known rates: cost left as it was",
            ),
            (self.calls_without_messages, "logged without messages: left as sent"),
            (
                self.calls_without_limit,
                "on a model with no known input limit: budget % not applied",
            ),
            (self.over_budget_calls, "over the caps even after trimming"),
        )
        notes = [f"{count(number, 'call')} {text}." for number, text in caveats if number]
        return [
            "Replies are held fixed: the model might have answered otherwise.",
            *self._summary_notes(),
            *notes,
        ]

    def _summary_notes(self) -> list[str]:
        if self.policy.strategy != "summary" or not self.trimmed_calls:
            return []
        if not self.summary_model:
            return ["Summary sizes are estimates. The built-in summariser makes no model calls."]
        cost = "unpriced" if self.unpriced_summary_calls else money(self.summaries.cost)
        calls = count(self.summary_calls, "summary call")
        return [
            f"Summary sizes are estimates. The bill counts {calls} to {self.summary_model}: {cost}."
        ]

    def as_dict(self) -> dict[str, Any]:
        return {
            "policy": self.policy.as_dict(),
            "before": _side(self.before, self.before.cost if self.calls else Decimal(0)),
            "after": _side(self.after, self.cost_after if self.calls else Decimal(0)),
            "facts_needed": None,
            "facts_kept": None,
            "calls": self.calls,
            "trimmed_calls": self.trimmed_calls,
            "unpriced_calls": self.unpriced_calls,
            "estimated_calls": self.estimated_calls,
            "over_budget_calls": self.over_budget_calls,
            "summaries": {
                "model": self.summary_model or None,
                "calls": self.summary_calls,
                "input_tokens": self.summaries.input_tokens,
                "cost_usd": None
                if self.unpriced_summary_calls
                else float(self.summaries.cost or 0),
            },
            "notes": self.notes,
        }


def _side(side: Side, cost: Decimal | None) -> dict[str, Any]:
    return {
        "input_tokens": side.input_tokens,
        "cache_read_tokens": side.cache_read_tokens,
        "cost_usd": None if cost is None else float(round(cost, 10)),
    }

"""A replay's outcome in words and in JSON, with what a reader must know to trust it."""

from decimal import Decimal
from typing import Any

from ctxdash.lib.i18n import _, ngettext
from ctxdash.lib.numbers import money, percent, percent_down
from ctxdash.replay.outcome import Outcome
from ctxdash.trim.policy import PINNING, STRATEGIES

_FEW_FACTS = 30


class Report(Outcome):
    @property
    def lack(self) -> str:
        """What the traffic is missing, if this policy can't be replayed over any of it."""
        total = self.total
        if total.calls and total.without_messages == total.calls:
            return _(
                "These calls were logged without their requests, so no policy can be replayed."
            )
        if total.calls and total.without_text == total.calls:
            return _(
                "selective ranks turns by their words, and no text was kept: import with --keep-text."
            )
        return ""

    @property
    def verdict(self) -> str:
        total = self.total
        if not total.trimmed:
            return self.lack or _("This policy drops nothing here, so the bill stays the same.")
        change = total.tokens_after / max(1, total.tokens_before) - 1
        size = percent(abs(change))
        tokens = (
            _("This policy sends {0} more input tokens", size)
            if change > 0
            else _("This policy sends {0} fewer input tokens", size)
        )
        if self.saving is None or total.without_rates == total.trimmed:
            return _("{0}; its effect on the bill is unknown without a price.", tokens)
        if not self.saving:
            return _("{0} and saves nothing.", tokens)
        amount = f"{money(abs(self.saving))} ({percent(abs(self.saving) / (total.bill or 1))})"
        if self.saving > 0:
            return _("{0} and saves {1}.", tokens, amount)
        why = (
            _(", because each cut loses the provider's cache discount")
            if self.cache_lost > 0
            else ""
        )
        why = _(", once summary calls are counted") if total.cost_change <= 0 else why
        return _("{0} and saves nothing: it costs {1} more{2}.", tokens, amount, why)

    @property
    def recall_verdict(self) -> str:
        total = self.total
        facts = _(
            "No reply repeats a fact from its history, so these logs can't show what it would "
            "forget."
        )
        if total.facts_needed:
            needed = ngettext("{0} reused fact", "{0} reused facts", total.facts_needed)
            facts = _(
                "It keeps {0} of {1} ({2}).",
                f"{self.facts_kept:,}",
                needed,
                percent_down(self.recall),
            )
        opening = _(
            " {0} of {1} would lose the opening request.",
            f"{total.lost_opening:,}",
            ngettext("{0} call", "{0} calls", total.calls),
        )
        over = _(" {0} would still be over the caps.", f"{total.over_budget:,}")
        return facts + opening * bool(total.lost_opening) + over * bool(total.over_budget)

    @property
    def recall_notes(self) -> list[str]:
        strategy, notes = self.policy.strategy, []
        if strategy in PINNING:
            notes.append(
                _(
                    "{0} pins facts with the same extractor that counts them, so it passes largely by "
                    "construction. Reasoning and plain words can still be lost.",
                    strategy,
                )
            )
        if strategy in PINNING and self.policy.pin_patterns:
            notes.append(_("Your own patterns count only in calls logged while they were active."))
        if "summary_at" in STRATEGIES[strategy]:
            notes.append(
                _(
                    "What a summary would say can't be judged from logs, so it gets no credit for facts."
                )
            )
        if 0 < self.total.facts_needed < _FEW_FACTS:
            notes.append(_("So few facts were reused that their share says little."))
        return notes if self.total.trimmed else []

    @property
    def notes(self) -> list[str]:
        total = self.total
        caveats = (
            (
                total.rebuilt,
                _("trimmed live: the starting point is an estimate of their full history"),
            ),
            (
                total.without_history,
                _("trimmed by the app, which posted no history: taken as sent"),
            ),
            (total.unpriced, _("unpriced: in the tokens, but not in the bill")),
            (total.estimated, _("without reported usage: tokens are estimated, with no caching")),
            (
                total.without_rates,
                _("with a reported cost but no known rates: cost left as it was"),
            ),
            (total.without_messages, _("logged without messages: left as sent")),
            (total.without_text, _("with no text kept, which selective ranks by: left as sent")),
            (total.without_times, _("with no timestamp: MAX_AGE_MINUTES not applied")),
            (total.without_limit, _("on a model with no known input limit: budget % not applied")),
            (
                total.restarted,
                _("whose history the app had edited or trimmed: the policy starts anew"),
            ),
            (total.over_budget, _("over the caps even after trimming")),
        )
        notes = [
            _("{0} {1}.", ngettext("{0} call", "{0} calls", number), text)
            for number, text in caveats
            if number
        ]
        fixed = _("Replies are held fixed: the model might have answered otherwise.")
        return [fixed, *self._summary_notes(), *notes]

    def _summary_notes(self) -> list[str]:
        if "summary_at" not in STRATEGIES[self.policy.strategy] or not self.total.trimmed:
            return []
        if not self.summary_model:
            return [_("Summary sizes are estimates. The built-in summariser makes no model calls.")]
        cost = "" if self.saving is None else _(", for {0}", money(self.total.summary_cost))
        calls = ngettext("{0} summary call", "{0} summary calls", self.total.summary_calls)
        return [
            _(
                "Summary sizes are estimates. It takes {0} to {1}{2}.",
                calls,
                self.summary_model,
                cost,
            )
        ]

    def as_dict(self) -> dict[str, Any]:
        total, is_priced = self.total, self.saving is not None
        return {
            "policy": self.policy.as_dict(),
            "before": self._scaled(
                _side(total.tokens_before, total.reads_before, self.cost_before)
            ),
            "after": self._scaled(_side(total.tokens_after, total.reads_after, self.cost_after)),
            "facts_needed": total.facts_needed,
            "facts_kept": self.facts_kept,
            "calls": total.calls,
            "trimmed_calls": total.trimmed,
            "calls_losing_opening": total.lost_opening,
            "agent_calls_losing_opening": total.agents_lost_opening,
            "calls_losing_previous_turn": total.lost_previous,
            "unpriced_calls": total.unpriced,
            "estimated_calls": total.estimated,
            "over_budget_calls": total.over_budget,
            "saved_on_tokens_usd": float(self.saved_on_tokens) if is_priced else None,
            "cache_lost_usd": float(self.cache_lost) if is_priced else None,
            "top_share_of_saving": self.top_share_of_saving,
            "summaries": {
                "model": self.summary_model or None,
                "calls": total.summary_calls,
                "input_tokens": total.summary_tokens,
                "cost_usd": float(total.summary_cost) if is_priced else None,
            },
            "sample": self._sample(),
            "notes": [*self.notes, *self.recall_notes],
        }

    def _scaled(self, side: dict[str, Any]) -> dict[str, Any]:
        """From a sample to all the calls, by each figure's logged total."""
        if not self.is_sample or not self.logged:
            return side
        drawn = _side(self.total.billed_tokens, self.total.billed_reads, self.total.billed_cost)
        for name, whole in _side(*self.logged).items():
            if side[name] and drawn[name]:
                side[name] = round(
                    side[name] * whole / drawn[name], 10 if name == "cost_usd" else None
                )
        return side

    def _sample(self) -> dict[str, Any] | None:
        if not self.is_sample:
            return None
        return {
            "conversations": len(self.parts),
            "of": self.population,
            "bill_share_95": self.bill_share_interval,
            "recall_95": self.recall_interval,
        }


def _side(input_tokens: int, cache_read_tokens: int, cost: Decimal | None) -> dict[str, Any]:
    return {
        "input_tokens": input_tokens,
        "cache_read_tokens": cache_read_tokens,
        "cost_usd": None if cost is None else float(round(cost, 10)),
    }

"""A replay's effect in words, with what a reader must know to trust it."""

from decimal import Decimal
from functools import cached_property

from ctxdash.lib.i18n import _, gettext_noop, ngettext, translate
from ctxdash.lib.numbers import money, percent, percent_down
from ctxdash.replay.caching.doubts import Doubt
from ctxdash.replay.effect import Effect
from ctxdash.replay.figures import Figures, figures_of

FEW_FACTS = 30
_DOUBTS = {
    Doubt.UNKNOWN_RULES: gettext_noop(
        "this model's cache rules are unknown (add them under Cache rules in the admin)"
    ),
    Doubt.UNKNOWN_MINIMUM: gettext_noop("the shortest prompt that this model caches isn't known"),
    Doubt.NEAR_MINIMUM: gettext_noop(
        "the system prompt may be just too short for this model to cache"
    ),
    Doubt.CONTRADICTED: gettext_noop("the logged cache reads don't follow the provider's rules"),
    Doubt.UNKNOWN_MARKS: gettext_noop("the log doesn't show whether the system prompt is marked"),
    Doubt.UNKNOWN_PAUSES: gettext_noop(
        "without timestamps, pauses that empty the cache can't be seen"
    ),
}


def range_remark(figures: Figures) -> str:
    """Says how far off a forecast may be, and why; empty if it has no range."""
    cost_range = figures.cost_range
    if cost_range is None or not figures.before.cost_usd:
        return ""
    return _(
        "The bill could be {0} to {1} of the baseline: {2}.",
        percent(cost_range.low_usd / figures.before.cost_usd),
        percent(cost_range.high_usd / figures.before.cost_usd),
        _("; ").join(translate(_DOUBTS[doubt]) for doubt in cost_range.doubts),
    )


def held_remark(calls: int) -> str:
    return _(
        "The provider held the history of {0}: these figures hold only if the app sends it whole.",
        ngettext("{0} call", "{0} calls", calls),
    )


def unmeasured_remark(calls: int) -> str:
    return _(
        "Copied lines weren't measured in {0}: import their logs again, with text kept if the "
        "provider held their history.",
        ngettext("{0} call", "{0} calls", calls),
    )


def trimmed_live_remark(calls: int) -> str:
    return _(
        "A live policy had trimmed {0}, whose replies couldn't copy what it dropped, so the "
        "shares kept are too high.",
        ngettext("{0} call", "{0} calls", calls),
    )


class Report(Effect):
    def figures(self) -> Figures:
        return figures_of(self, [*self.notes, *self.recall_notes])

    @property
    def obstacle(self) -> str:
        """What the traffic is missing, if this policy can't be replayed over any of it."""
        total = self.total
        if total.calls and total.without_messages == total.calls:
            return _(
                "These calls were logged without their requests, so no policy can be replayed."
            )
        if total.calls and total.without_text == total.calls:
            return _(
                "selective ranks turns by their words, and no text was kept: turn on Keep text, and import the logs again."
            )
        if total.calls and total.without_pieces == total.calls:
            return _(
                "agent can't trim calls that were stored by an older version with no text kept: "
                "import their logs again."
            )
        return ""

    @property
    def verdict(self) -> str:
        """What the policy does to the tokens and the bill, in one sentence."""
        total = self.total
        if not total.changed:
            return self.obstacle or _("This policy drops nothing here, so the bill stays the same.")
        change = total.tokens_after / max(1, total.tokens_before) - 1
        if not total.trimmed:
            tokens = _("This policy adds cache marks, drops nothing")
        elif change > 0:
            tokens = _("This policy sends {0} more input tokens", percent(change))
        else:
            tokens = _("This policy sends {0} fewer input tokens", percent(-change))
        if self.saving is None or total.without_rates == total.changed:
            return _("{0}; its effect on the bill is unknown without a price.", tokens)
        if not self.saving:
            return _("{0} and saves nothing.", tokens)
        if self.cost_range and total.bill:
            return self._verdict_with_range(tokens, *self.cost_range)
        amount = f"{money(abs(self.saving))} ({percent(abs(self.saving) / (total.bill or 1))})"
        if self.saving > 0:
            return _("{0} and saves {1}.", tokens, amount)
        return _("{0} and saves nothing: it costs {1} more{2}.", tokens, amount, self._why_dearer)

    def _verdict_with_range(self, tokens: str, low: Decimal, high: Decimal) -> str:
        bill = self.total.bill

        def amounts(least: Decimal, most: Decimal) -> str:
            dollars = _("{0} to {1}", money(least), money(most))
            return f"{dollars} ({_('{0} to {1}', percent(least / bill), percent(most / bill))})"

        if high <= bill:
            return _("{0} and saves {1}.", tokens, amounts(bill - high, bill - low))
        if low >= bill:
            extra = amounts(low - bill, high - bill)
            return _(
                "{0} and saves nothing: it costs {1} more{2}.", tokens, extra, self._why_dearer
            )
        return _(
            "{0} and may save up to {1}, or cost up to {2} more.",
            tokens,
            money(bill - low),
            money(high - bill),
        )

    @property
    def reread_remark(self) -> str:
        """What fetching the lost lines again would cost; empty if none is lost."""
        if not self.total.rereads:
            return ""
        calls = ngettext("{0} call", "{0} calls", self.reread_calls)
        cost = self.reread_cost
        if not cost or self.saving is None:
            return _("{0} would lose a copied line, and need a re-read.", calls)
        remark = _(
            "{0} would lose a copied line; re-reads would cost about {1}", calls, money(cost)
        )
        if self.saving <= 0:
            return _("{0} on top.", remark)
        if self.saving <= cost:
            return _("{0}, which undoes the saving.", remark)
        if self.cost_range:
            left = self.total.bill - self.cost_range[1] - cost
            if left <= 0:
                return _("{0}, which may undo the saving.", remark)
            return _("{0}, which leaves {1} or more of the saving.", remark, money(left))
        return _("{0}, which leaves {1} of the saving.", remark, money(self.saving - cost))

    @property
    def _why_dearer(self) -> str:
        if self.total.cost_change <= 0:
            return _(", once summary calls are counted")
        if not self.total.trimmed:
            return _(", because too little of what it writes to the cache is read")
        if self.cache_lost > 0:
            return _(", because each cut loses the provider's cache discount")
        return ""

    @cached_property
    def range_remark(self) -> str:
        """How far off the bill may be, and why; empty if the cache is known well enough."""
        return range_remark(figures_of(self, notes=[]))

    @property
    def recall_verdict(self) -> str:
        """What the policy would forget, with the weaker of the two measures first."""
        total = self.total
        sentences = [self._facts_verdict, self._lines_verdict]
        if self.lines_are_weaker or (total.copied_needed and not total.facts_needed):
            sentences.reverse()
        if total.cut_live and total.trimmed:
            sentences.append(trimmed_live_remark(total.cut_live))
        verdict = " ".join(sentences)
        if total.lost_opening:
            calls = ngettext("{0} call", "{0} calls", total.calls)
            verdict += _(
                " {0} of {1} would lose the opening request.", f"{total.lost_opening:,}", calls
            )
        if total.over_budget:
            verdict += _(" {0} would still be over the caps.", f"{total.over_budget:,}")
        return verdict

    @property
    def _facts_verdict(self) -> str:
        if self.total.facts_needed:
            needed = ngettext("{0} reused fact", "{0} reused facts", self.total.facts_needed)
            share = percent_down(self.recall)
            return _("It keeps {0} of {1} ({2}).", f"{self.facts_kept:,}", needed, share)
        if self.total.copied_needed:
            return _("No reply repeats a fact from its history.")
        return _(
            "No reply repeats a fact from its history, so these logs can't show what it would "
            "forget."
        )

    @property
    def _lines_verdict(self) -> str:
        if not self.total.measured:
            return unmeasured_remark(self.total.calls)
        if self.copied_share is None:
            return _("No reply copies a line.")
        needed = ngettext("{0} copied line", "{0} copied lines", self.total.copied_needed)
        share = percent_down(self.copied_share)
        return _("It keeps {0} of {1} ({2}).", f"{self.copied_kept:,}", needed, share)

    @property
    def recall_notes(self) -> list[str]:
        """Caveats about the shares of facts and of lines kept."""
        if not self.total.trimmed:
            return []
        strategy = self.policy.spec
        notes = []
        if strategy.pins_facts:
            notes.append(
                _(
                    "{0} pins facts with the same extractor that counts them, so it passes largely by "
                    "construction. Reasoning and plain words can still be lost.",
                    strategy.name,
                )
            )
        if strategy.pins_facts and self.policy.pin_patterns:
            notes.append(_("Your own patterns count only in calls logged while they were active."))
        if strategy.summarises:
            notes.append(
                _(
                    "What a summary would say can't be judged from logs, so it gets no credit for facts."
                )
            )
        if self.total.measured and self.total.unmeasured:
            notes.append(unmeasured_remark(self.total.unmeasured))
        if self.total.copied_needed and not self.total.copies_enough:
            notes.append(_("So few lines were copied that their share says little."))
        if 0 < self.total.facts_needed < FEW_FACTS:
            notes.append(_("So few facts were reused that their share says little."))
        return notes

    @property
    def notes(self) -> list[str]:
        """Caveats about the tokens and the bill."""
        total = self.total
        notes = [_("Replies are held fixed: the model might have answered otherwise.")]
        if self.range_remark:
            notes.append(self.range_remark)
        if total.held and total.changed:
            notes.append(held_remark(total.held))
        if self.policy.spec.summarises and total.trimmed:
            notes.append(self._summary_note)
        for calls, remark in (
            (
                total.rebuilt,
                _(
                    "changed by a live policy: the starting point is an estimate of them as the app sent them"
                ),
            ),
            (
                total.without_history,
                _("trimmed by the app, which posted no history: taken as sent"),
            ),
            (total.unpriced, _("unpriced: in the tokens, but not in the bill")),
            (total.estimated, _("without reported usage: tokens are estimated, with no caching")),
            (
                total.cache_unknown,
                _("with no count of cached tokens: taken as uncached, so a saving may be less"),
            ),
            (
                total.without_rates,
                _("with a reported cost but no known rates: cost left as it was"),
            ),
            (total.without_messages, _("logged without messages: left as sent")),
            (total.without_text, _("with no text kept, which selective ranks by: left as sent")),
            (
                total.without_pieces,
                _("stored by an older version: left as sent, until you import their logs again"),
            ),
            (total.without_times, _("with no timestamp: MAX_AGE_MINUTES not applied")),
            (total.without_limit, _("on a model with no known input limit: budget % not applied")),
            (
                total.without_cache_rules,
                _("on a model whose cache rules are unknown: no marks added"),
            ),
            (
                total.restarted,
                _("whose history the app had edited or trimmed: the policy starts anew"),
            ),
            (total.over_budget, _("over the caps even after trimming")),
        ):
            if calls:
                notes.append(_("{0} {1}.", ngettext("{0} call", "{0} calls", calls), remark))
        return notes

    @property
    def _summary_note(self) -> str:
        if not self.summary_model:
            return _("Summary sizes are estimates. The built-in summariser makes no model calls.")
        calls = ngettext("{0} summary call", "{0} summary calls", self.total.summary_calls)
        cost = "" if self.saving is None else _(", for {0}", money(self.total.summary_cost))
        return _(
            "Summary sizes are estimates. It takes {0} to {1}{2}.", calls, self.summary_model, cost
        )

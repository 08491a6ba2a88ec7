"""Which of the replayed policies to recommend, and how to say so."""

from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property

from ctxdash.lib.i18n import _, ngettext
from ctxdash.lib.numbers import money, percent, percent_down
from ctxdash.replay.figures import Figures
from ctxdash.replay.report import range_remark
from ctxdash.trim.policy import Policy
from ctxdash.tune.gains import clearly_beats, highest_share

DEFAULT_MIN_RECALL = 0.99
_OFTEN = 0.1  # Of the calls.
_MOST_OF_THE_SAVING = 0.5


@dataclass
class Recommendation:
    tried: list[Figures]  # The first is full history.
    min_recall: float = DEFAULT_MIN_RECALL

    @property
    def full(self) -> Figures:
        return self.tried[0]

    @property
    def is_priced(self) -> bool:
        return bool(self.full.before.cost_usd)

    def share(self, figures: Figures) -> float | None:
        """Gives a policy's share of the logged bill, or of the tokens when there is no bill."""
        if not self.is_priced:
            return _share(figures.after.input_tokens, figures.before.input_tokens)
        if figures.after.cost_usd is None:
            return None
        return _share(figures.after.cost_usd, figures.before.cost_usd)

    def objection(self, figures: Figures) -> str:
        """Says why a policy is never recommended, whatever it saves; empty if it may be."""
        if figures.agent_calls_losing_opening:
            return _("drops an agent's task")
        if self.share(figures) is None:
            return _("its summary model is unpriced")
        if figures.calls_losing_previous_turn > figures.calls * _OFTEN:
            return _("often drops even the previous turn")
        if figures.over_budget_calls > figures.calls * _OFTEN:
            return _("often breaks its cap")
        return ""

    @cached_property
    def contenders(self) -> list[Figures]:
        """The policies tried, each with one cache setting: the best that pays, or else off."""
        variants: dict[str, list[Figures]] = {}
        for figures in self.tried:
            variants.setdefault(_name_without_cache(figures.policy), []).append(figures)
        chosen = []
        for group in variants.values():
            unmarked = next((each for each in group if each.policy.cache == "off"), group[0])
            chosen.append(self._cheapest(group, unmarked))
        return chosen

    def contender_like(self, policy: Policy) -> Figures | None:
        """Finds the contender that differs from the policy at most in its cache setting."""
        return self._contenders_by_name.get(_name_without_cache(policy))

    @cached_property
    def _contenders_by_name(self) -> dict[str, Figures]:
        return {_name_without_cache(figures.policy): figures for figures in self.contenders}

    @cached_property
    def lossless(self) -> Figures:
        """The cheapest policy that drops nothing; full history as it is, if none saves."""
        untrimmed = [figures for figures in self.tried if not figures.policy.spec.trims]
        return self._cheapest(untrimmed, self.full)

    @cached_property
    def best(self) -> Figures:
        """The cheapest policy that keeps enough facts, if it saves more than losing nothing does."""
        allowed = [
            figures
            for figures in self.contenders
            if figures.trimmed_calls
            and figures.recall >= self.min_recall
            and not self.objection(figures)
        ]
        return self._cheapest(allowed, self.lossless)

    @cached_property
    def frontier(self) -> list[Figures]:
        """The policies that keep more facts than any cheaper one, cheapest first.

        The best is always among them, in place of any that only seem to beat it.
        """
        best = self.best
        allowed = [
            figures
            for figures in self.contenders
            if not self.objection(figures) and not self._was_passed_over(figures)
        ]
        frontier: list[Figures] = []
        for figures in sorted(
            allowed, key=lambda f: (*self._by_cost(f)[:2], f is not best, f.trimmed_calls)
        ):
            if not frontier or figures.recall > frontier[-1].recall:
                frontier.append(figures)
        return frontier

    @property
    def cache_setting(self) -> str:
        """The one that the sweep tried with trimming; "off" if none pays."""
        return self.tried[-1].policy.cache

    def saving(self, figures: Figures) -> Decimal:
        """Gives a policy's saving in dollars, over all the calls."""
        return Decimal(str(figures.before.cost_usd or 0)) - Decimal(
            str(figures.after.cost_usd or 0)
        )

    def share_gained(self, figures: Figures, other: Figures) -> str:
        """Writes what a policy saves beyond another, as a share of the baseline or a range of them."""
        if figures.cost_range and other is self.full:
            baseline = figures.before.cost_usd
            least = percent(1 - _share(figures.cost_range.high_usd, baseline))
            most = percent(1 - _share(figures.cost_range.low_usd, baseline))
            return least if least == most else _("{0} to {1}", least, most)
        share = percent((self.share(other) or 0) - (self.share(figures) or 0))
        return _("{0} or so", share) if figures.cost_range or other.cost_range else share

    @property
    def sentence(self) -> str:
        """The advice: the lossless choice first, then what trimming adds."""
        return " ".join(filter(None, (self.headline, self.follow_up)))

    @property
    def headline(self) -> str:
        if not self.full.calls:
            return _("There are no calls to tune on.")
        if not self.is_priced:
            return _("No policy can be recommended until these calls have a price.")
        if self.lossless is not self.full:
            return _(
                "Caching alone cuts the bill by {0} and drops nothing: use {1}.",
                self._gain(self.lossless, self.full),
                self.lossless.policy.brief,
            )
        if self.best is self.full:
            return _(
                "Full history is best: no policy tried costs less and keeps {0} of reused facts.",
                self._floor,
            )
        return _(
            "Use {0}: it cuts the bill by {1} and {2}.",
            self.best.policy.brief,
            self._gain(self.best, self.full),
            self._recall_of_best,
        )

    @property
    def follow_up(self) -> str:
        """What trimming adds to a lossless saving; empty if there is none to add to."""
        if self.lossless is self.full:
            return ""
        if self.best is self.lossless:
            return _("No trimming tried adds to that and keeps {0} of reused facts.", self._floor)
        return _(
            "Trimming with {0} saves another {1} and {2}.",
            self.best.policy.brief,
            self._gain(self.best, self.lossless),
            self._recall_of_best,
        )

    @property
    def caveats(self) -> list[str]:
        """What could make the sentence mislead."""
        return list(filter(None, (range_remark(self.best), *self.traffic_caveats)))

    @property
    def traffic_caveats(self) -> list[str]:
        """The caveats that come from the calls themselves, and not from a forecast's range."""
        best = self.best
        caveats = []
        if best.top_share_of_saving and best.top_share_of_saving > _MOST_OF_THE_SAVING:
            share = percent(min(1, best.top_share_of_saving))
            caveats.append(_("One conversation makes {0} of that saving.", share))
        if self.is_priced and best.unpriced_calls:
            calls = ngettext("{0} call", "{0} calls", best.unpriced_calls)
            caveats.append(_("The bill leaves out {0} with no price.", calls))
        if best.estimated_calls:
            calls = ngettext("{0} call", "{0} calls", best.estimated_calls)
            caveats.append(_("The usage of {0} is estimated, with no caching.", calls))
        return caveats

    @property
    def _floor(self) -> str:
        return f"{self.min_recall * 100:g}%"

    @property
    def _recall_of_best(self) -> str:
        if not self.best.facts_needed:
            return _("no reply here reuses a fact")
        return _("keeps {0} of reused facts", percent_down(self.best.recall))

    def _gain(self, figures: Figures, other: Figures) -> str:
        """Writes what a policy saves beyond another, with its dollars where those are sure."""
        share = self.share_gained(figures, other)
        if figures.sample or figures.cost_range or other.cost_range:
            return share
        return f"{share} ({money(self.saving(figures) - self.saving(other))})"

    def _cheapest(self, choices: list[Figures], fallback: Figures) -> Figures:
        """Picks by the dear end of each forecast, and keeps `fallback` unless it is clearly beaten.

        Without prices nothing beats it: tokens alone would recommend a window that costs more.
        """
        better = [figures for figures in choices if clearly_beats(figures, fallback)]
        return min(
            better,
            key=lambda figures: (highest_share(figures), *self._by_cost(figures)),
            default=fallback,
        )

    def _by_cost(self, figures: Figures) -> tuple[float, float, int]:
        return round(self.share(figures) or 0, 6), -figures.recall, figures.trimmed_calls

    def _was_passed_over(self, figures: Figures) -> bool:
        """Tells whether it looks as good as the best, but gains too little or too unsurely."""
        best = self.best
        is_as_good = figures.recall >= best.recall and self._by_cost(figures) < self._by_cost(best)
        return self.is_priced and is_as_good


def _name_without_cache(policy: Policy) -> str:
    return str(replace(policy, cache="off"))


def _share(after: float, before: float | None) -> float:
    return after / before if before else 1.0

"""Which of the replayed policies to recommend, and how to say so."""

from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from ctxdash.lib.i18n import _, ngettext
from ctxdash.lib.numbers import money, percent, percent_down
from ctxdash.replay.figures import Figures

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
    def frontier(self) -> list[Figures]:
        """The policies that keep more facts than any cheaper one, cheapest first."""

        def cheapest_first(figures: Figures) -> tuple[float, float, int]:
            return round(self.share(figures) or 0, 6), -figures.recall, figures.trimmed_calls

        allowed = [figures for figures in self.tried if not self.objection(figures)]
        frontier: list[Figures] = []
        for figures in sorted(allowed, key=cheapest_first):
            if not frontier or figures.recall > frontier[-1].recall:
                frontier.append(figures)
        return frontier

    @cached_property
    def best(self) -> Figures:
        """The cheapest policy that keeps enough facts."""
        if not self.is_priced:  # Tokens alone would recommend a window that costs more.
            return self.full
        return next(figures for figures in self.frontier if figures.recall >= self.min_recall)

    @property
    def sentence(self) -> str:
        best = self.best
        if not self.full.calls:
            return _("There are no calls to tune on.")
        if not self.is_priced:
            return _("No policy can be recommended until these calls have a price.")
        if best is self.full:
            return _(
                "Full history is best: no policy tried costs less and keeps {0} of reused facts.",
                f"{self.min_recall * 100:g}%",
            )
        saving = Decimal(str(best.before.cost_usd)) - Decimal(str(best.after.cost_usd))
        amount = "" if best.sample else f" ({money(saving)})"
        if best.facts_needed:
            recall = _("keeps {0} of reused facts", percent_down(best.recall))
        else:
            recall = _("no reply here reuses a fact")
        cut = percent(1 - (self.share(best) or 0))
        return _(
            "Use {0}: it cuts the bill by {1}{2} and {3}.", best.policy.brief, cut, amount, recall
        )

    @property
    def caveats(self) -> list[str]:
        """What could make the sentence mislead."""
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


def _share(after: float, before: float | None) -> float:
    return after / before if before else 1.0

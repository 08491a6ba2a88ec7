"""Which policies to try, and which of them to recommend.

A point is a replay's report as a dictionary, as a sweep stores it and `tune` prints it.
"""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from itertools import product
from typing import Any

from ctxdash.lib.i18n import _, ngettext
from ctxdash.lib.numbers import money, percent, percent_down
from ctxdash.replay.conversation import Trace
from ctxdash.trim.policy import Policy

Point = dict[str, Any]

DEFAULT_MIN_RECALL = 0.99
MAX_TURNS = (1, 2, 4, 8, 12, 16)
SUMMARY_AT = (2, 3, 4, 6, 8, 12, 16, 24, 32)
_OFTEN = 0.1  # Of the calls.
_MOSTLY = 0.5
_PIN_CAPS = (500, 1000, 2000, 4000, 8000)


def candidates(traces: Sequence[Trace], active: Policy) -> list[Policy]:
    """Full history first, then the active policy."""
    grid = (replace(policy, pin_patterns=active.pin_patterns) for policy in _grid(traces))
    by_effect = {str(policy): policy for policy in (Policy("full"), active)}
    for policy in grid:
        by_effect.setdefault(str(policy), policy)
    return list(by_effect.values())


def _grid(traces: Sequence[Trace]) -> Iterator[Policy]:
    yield from (Policy("window", max_turns) for max_turns in (*MAX_TURNS, 24, 32))
    yield from (Policy("budget", budget_pct=share) for share in (10, 30, 50, 70))
    for strategy, max_turns, summary_at in product(("summary", "layered"), MAX_TURNS, SUMMARY_AT):
        if summary_at > max_turns:
            yield Policy(strategy, max_turns, summary_at)
    for (max_turns, summary_at), cap in product(((1, 4), (1, 8), (2, 6), (4, 12)), _PIN_CAPS):
        yield Policy("layered", max_turns, summary_at, pin_max_tokens=cap)
    # Turn thresholds can't cut inside an agent's one long turn; a cap on tokens can.
    for cap in _token_caps(traces):
        yield Policy("budget", max_input_tokens=cap)
        yield Policy("layered", max_input_tokens=cap)
    if any(trace.has_text for trace in traces):
        yield from (Policy("selective", turns, top_k=k) for turns, k in product((1, 4, 8), (1, 3)))


def _token_caps(traces: Sequence[Trace]) -> list[int]:
    """Round numbers around the size of this traffic's requests."""
    sizes = [step.request.tokens for trace in traces for step in trace.steps if step.call.ranges]
    if len(sizes) < 2:
        return []
    low, middle, high = statistics.quantiles(sizes, n=4, method="inclusive")
    return sorted(
        {int(float(f"{size:.2g}")) for size in (low / 2, low, middle, high) if size >= 500}
    )


def policy_of(point: Point) -> Policy:
    return Policy.from_dict(point["policy"])


def recall_of(point: Point) -> float:
    return point["facts_kept"] / point["facts_needed"] if point["facts_needed"] else 1.0


@dataclass
class Tuning:
    points: list[Point]  # The first is full history.
    min_recall: float = DEFAULT_MIN_RECALL

    @property
    def full(self) -> Point:
        return self.points[0]

    @property
    def is_priced(self) -> bool:
        return bool(self.full["before"]["cost_usd"])

    def share(self, point: Point) -> float | None:
        """Of the logged bill; of the logged tokens when there is no bill."""
        measure = "cost_usd" if self.is_priced else "input_tokens"
        after, before = point["after"][measure], point["before"][measure]
        return None if after is None else after / before if before else 1.0

    def objection(self, point: Point) -> str:
        """Why a policy is never recommended, whatever it saves."""
        if point["agent_calls_losing_opening"]:
            return _("drops an agent's task")
        if self.share(point) is None:
            return _("its summary model is unpriced")
        if point["calls_losing_previous_turn"] > point["calls"] * _OFTEN:
            return _("often drops even the previous turn")
        return (
            _("often breaks its cap")
            if point["over_budget_calls"] > point["calls"] * _OFTEN
            else ""
        )

    @cached_property
    def frontier(self) -> list[Point]:
        """Cheapest first: each keeps more facts than any cheaper policy."""

        def order(point: Point) -> tuple[float, float, int]:
            return round(self.share(point) or 0, 6), -recall_of(point), point["trimmed_calls"]

        frontier: list[Point] = []
        for point in sorted((p for p in self.points if not self.objection(p)), key=order):
            if not frontier or recall_of(point) > recall_of(frontier[-1]):
                frontier.append(point)
        return frontier

    @cached_property
    def recommended(self) -> Point:
        if not self.is_priced:  # Tokens alone would recommend a window that costs more.
            return self.full
        return next(point for point in self.frontier if recall_of(point) >= self.min_recall)

    @property
    def sentence(self) -> str:
        best, floor = self.recommended, f"{self.min_recall * 100:g}%"
        if not self.full["calls"]:
            return _("There are no calls to tune on.")
        if not self.is_priced:
            return _("No policy can be recommended until these calls have a price.")
        if best is self.full:
            return _(
                "Full history is best: no policy tried costs less and keeps {0} of reused facts.",
                floor,
            )
        saving = Decimal(str(best["before"]["cost_usd"])) - Decimal(str(best["after"]["cost_usd"]))
        amount = "" if best["sample"] else f" ({money(saving)})"
        recall = _("keeps {0} of reused facts", percent_down(recall_of(best)))
        recall = recall if best["facts_needed"] else _("no reply here reuses a fact")
        cut = percent(1 - (self.share(best) or 0))
        return _(
            "Use {0}: it cuts the bill by {1}{2} and {3}.",
            policy_of(best).brief,
            cut,
            amount,
            recall,
        )

    @property
    def caveats(self) -> list[str]:
        """What could make the sentence mislead."""
        best, caveats = self.recommended, []
        if (best["top_share_of_saving"] or 0) > _MOSTLY:
            share = percent(min(1, best["top_share_of_saving"]))
            caveats.append(_("One conversation makes {0} of that saving.", share))
        if self.is_priced and best["unpriced_calls"]:
            caveats.append(
                _(
                    "The bill leaves out {0} with no price.",
                    ngettext("{0} call", "{0} calls", best["unpriced_calls"]),
                )
            )
        if best["estimated_calls"]:
            calls = ngettext("{0} call", "{0} calls", best["estimated_calls"])
            caveats.append(_("The usage of {0} is estimated, with no caching.", calls))
        return caveats

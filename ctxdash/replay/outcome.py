"""A policy's effect on some traffic, in figures."""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple, Self

from ctxdash.lib.ratios import Z_95, estimate_ratio
from ctxdash.replay.conversation import Trace
from ctxdash.replay.engine import Replayed, dollars, replay
from ctxdash.replay.losses import Loss, losses_in
from ctxdash.replay.tally import Tally
from ctxdash.trim.policy import Policy


class Part(NamedTuple):
    key: int
    name: str
    tally: Tally


class Outcome:
    def __init__(
        self, policy: Policy, summary_model: str = "", *, population: int = 0, losses: int = 0
    ) -> None:
        """`population` is how many conversations those added were drawn from. `losses` are listed."""
        self.policy, self.summary_model, self.population = policy, summary_model, population
        self.parts: list[Part] = []
        self.losses: list[Loss] = []
        # The population's input, cache reads and bill.
        self.logged: tuple[int, int, Decimal | None] | None = None
        self._most_losses = losses

    def add(self, trace: Trace) -> list[Replayed]:
        """Replays a conversation. Add them all before reading the totals."""
        results = replay(trace, self.policy, model_writes_summaries=bool(self.summary_model))
        self.parts.append(Part(trace.key, trace.name, Tally.of(trace, self.policy, results)))
        if len(self.losses) < self._most_losses:
            self.losses = [*self.losses, *losses_in(trace, results)][: self._most_losses]
        return results

    def add_all(self, traces: Iterable[Trace]) -> Self:
        for trace in traces:
            self.add(trace)
        return self

    @cached_property
    def total(self) -> Tally:
        return Tally.total([part.tally for part in self.parts])

    @property
    def cost_before(self) -> Decimal | None:
        return None if 0 < self.total.calls == self.total.unpriced else self.total.bill

    @property
    def cost_after(self) -> Decimal | None:
        """The whole bill under the policy, summary calls included."""
        return None if self.saving is None else self.total.bill - self.saving

    @property
    def saving(self) -> Decimal | None:
        return (
            None
            if self.cost_before is None or self.total.unpriced_summaries
            else saving_of(self.total)
        )

    @property
    def saved_on_tokens(self) -> Decimal:
        return dollars(self.total.saved_on_tokens)

    @property
    def cache_lost(self) -> Decimal:
        return dollars(self.total.cost_change) + self.saved_on_tokens

    @property
    def facts_kept(self) -> int:
        return self.total.facts_needed - self.total.facts_lost

    @property
    def recall(self) -> float:
        return self.facts_kept / self.total.facts_needed if self.total.facts_needed else 1.0

    @property
    def is_sample(self) -> bool:
        return self.population > len(self.parts) > 1

    @property
    def bill_share_interval(self) -> tuple[float, float] | None:
        tallies = [part.tally for part in self.parts]
        pairs = [(float(t.bill - saving_of(t)), float(t.bill)) for t in tallies]
        return _interval(pairs, self.population, math.inf) if self.is_sample else None

    @property
    def recall_interval(self) -> tuple[float, float] | None:
        pairs = [
            (p.tally.facts_needed - p.tally.facts_lost, p.tally.facts_needed) for p in self.parts
        ]
        return _interval(pairs, self.population, 1) if self.is_sample else None

    @property
    def top_share_of_saving(self) -> float | None:
        """That of the one conversation which gains most."""
        if not self.saving or self.saving < 0 or len(self.parts) < 2:
            return None
        return float(max(saving_of(part.tally) for part in self.parts) / self.saving)


def saving_of(tally: Tally) -> Decimal:
    return -dollars(tally.cost_change) - tally.summary_cost


def _interval(
    pairs: Sequence[tuple[float, float]], population: int, most: float
) -> tuple[float, float] | None:
    """95%, for a ratio of two sums over conversations drawn without replacement."""
    ratio = estimate_ratio(pairs)
    if ratio is None:
        return None
    margin = Z_95 * math.sqrt((1 - ratio.size / population) * ratio.variance)
    return max(0, ratio.value - margin), min(most, ratio.value + margin)

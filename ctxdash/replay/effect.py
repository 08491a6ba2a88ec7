"""A policy's effect on some traffic, added up over its conversations."""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple, Self

from ctxdash.lib.ratios import Z_95, estimate_ratio
from ctxdash.replay.conversation import PreparedConversation
from ctxdash.replay.engine import ReplayedCall, dollars, replay
from ctxdash.replay.losses import Loss, losses_in
from ctxdash.replay.tally import NEGLIGIBLE_SHARE, Tally
from ctxdash.trim.policy import Policy


class ConversationTally(NamedTuple):
    key: int
    name: str
    tally: Tally


class Population(NamedTuple):
    """All the traffic that the replayed conversations were drawn from, as it was billed."""

    conversations: int
    input_tokens: int
    cache_read_tokens: int
    cost: Decimal | None


class Effect:
    def __init__(
        self,
        policy: Policy,
        summary_model: str = "",
        *,
        population: Population | None = None,
        losses: int = 0,
    ) -> None:
        """Starts with no conversation. Up to `losses` lost facts will be listed."""
        self.policy = policy
        self.summary_model = summary_model
        self.population = population
        self.conversations: list[ConversationTally] = []
        self.losses: list[Loss] = []
        self._most_losses = losses

    def add(self, conversation: PreparedConversation) -> list[ReplayedCall]:
        """Replays a conversation. Add them all before reading the totals."""
        results = replay(conversation, self.policy, model_writes_summaries=bool(self.summary_model))
        tally = Tally.of(conversation, self.policy, results)
        self.conversations.append(ConversationTally(conversation.key, conversation.name, tally))
        if len(self.losses) < self._most_losses:
            self.losses = [*self.losses, *losses_in(conversation, results)][: self._most_losses]
        return results

    def add_all(self, conversations: Iterable[PreparedConversation]) -> Self:
        for conversation in conversations:
            self.add(conversation)
        return self

    @cached_property
    def total(self) -> Tally:
        return Tally.total(self._tallies)

    @property
    def cost_before(self) -> Decimal | None:
        """The bill with full history. None if no call has a price."""
        return None if 0 < self.total.calls == self.total.unpriced else self.total.bill

    @property
    def cost_after(self) -> Decimal | None:
        """The whole bill under the policy, summary calls included."""
        return None if self.saving is None else self.total.bill - self.saving

    @property
    def cost_range(self) -> tuple[Decimal, Decimal] | None:
        """The least and the most that `cost_after` may be. None if the cache is known well enough."""
        total = self.total
        width = total.may_be_lower_by + total.may_be_higher_by
        if (
            self.cost_after is None
            or not total.doubts
            or width <= NEGLIGIBLE_SHARE * float(total.bill)
        ):
            return None
        return (
            self.cost_after - dollars(total.may_be_lower_by),
            self.cost_after + dollars(total.may_be_higher_by),
        )

    @property
    def saving(self) -> Decimal | None:
        if self.cost_before is None or self.total.unpriced_summaries:
            return None
        return self.total.saving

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
        return bool(self.population and self.population.conversations > len(self.conversations) > 1)

    @property
    def bill_share_interval(self) -> tuple[float, float] | None:
        pairs = [(float(tally.bill - tally.saving), float(tally.bill)) for tally in self._tallies]
        return self._interval(pairs, most=math.inf)

    @property
    def recall_interval(self) -> tuple[float, float] | None:
        pairs = [(t.facts_needed - t.facts_lost, t.facts_needed) for t in self._tallies]
        return self._interval(pairs, most=1)

    @property
    def top_share_of_saving(self) -> float | None:
        """The share of the saving that comes from the one conversation which gains most."""
        if not self.saving or self.saving < 0 or len(self.conversations) < 2:
            return None
        return float(max(tally.saving for tally in self._tallies) / self.saving)

    @property
    def _tallies(self) -> list[Tally]:
        return [conversation.tally for conversation in self.conversations]

    def _interval(
        self, pairs: Sequence[tuple[float, float]], most: float
    ) -> tuple[float, float] | None:
        """Gives a sample's 95% interval for a ratio; conversations are drawn without replacement."""
        ratio = estimate_ratio(pairs)
        if ratio is None or self.population is None or not self.is_sample:
            return None
        undrawn = 1 - ratio.size / self.population.conversations
        margin = Z_95 * math.sqrt(undrawn * ratio.variance)
        return max(0, ratio.value - margin), min(most, ratio.value + margin)

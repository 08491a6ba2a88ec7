"""Rehearsals of a simulated model, whose true loss from trimming is known."""

import random
from collections import Counter
from dataclasses import dataclass

from ctxdash.rehearsal.agreement import Score, agreement_of


@dataclass(frozen=True)
class World:
    conversations: int
    calls_each: int
    steadiness: float  # The mean chance of a call's usual answer. Any other is one of a kind.
    loss: float = 0  # The share of calls whose trimmed answer is never a full one's.
    loses_whole_conversations: bool = False

    def scores(self, chance):
        for conversation in range(self.conversations):
            steadiness = self.steadiness
            if 0 < steadiness < 1:  # Some conversations are harder than others.
                steadiness = chance.betavariate(8 * steadiness, 8 * (1 - steadiness))
            is_lost = chance.random() < self.loss
            for _ in range(self.calls_each):
                if not self.loses_whole_conversations:
                    is_lost = chance.random() < self.loss
                first, second, trimmed = (chance.random() < steadiness for _ in range(3))
                trimmed = trimmed and not is_lost
                yield Score(conversation, trimmed * (first + second) / 2, first * second)

    def verdicts(self, runs):
        """Gives each verdict's share of that many rehearsals."""
        chance = random.Random(repr(self))
        counts = Counter(agreement_of(list(self.scores(chance))).verdict for _ in range(runs))
        return Counter({verdict: count / runs for verdict, count in counts.items()})

"""What a run shows: a cell for each scenario and policy, and a column's totals."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from ctxdash.recall import Outcome, Scenario
from ctxdash.store.models import Call, RecallRun, Reply, Trial
from ctxdash.trim import Policy


class Rate(NamedTuple):
    passed: int
    of: int

    @property
    def share(self) -> float | None:
        return self.passed / self.of if self.of else None

    def __str__(self) -> str:
        return f"{self.passed}/{self.of}"


@dataclass
class Cell:
    scenario: Scenario
    policy: Policy
    trial: Trial
    answers: list[Reply] = field(default_factory=list)
    summaries: list[Reply] = field(default_factory=list)
    control: "Cell | None" = None
    earlier: "Cell | None" = None  # In the run that this one is compared with.

    @cached_property
    def outcomes(self) -> Counter[str]:
        return Counter(answer.outcome for answer in self.answers)

    @property
    def answered(self) -> Rate:
        """Of the calls that gave an answer."""
        return Rate(self.outcomes[Outcome.RIGHT], len(self.answers) - self.outcomes[Outcome.FAILED])

    @property
    def is_models_fault(self) -> bool:
        """With the whole history before it, the model was right half of the time or less."""
        share = (self.control or self).answered.share
        return share is not None and share <= 0.5

    @property
    def is_untested(self) -> bool:
        """Every summary failed, so the policy sent the whole history."""
        return bool(self.summaries) and all(summary.fault for summary in self.summaries)

    @property
    def failed_calls(self) -> int:
        return sum(bool(reply.fault) for reply in (*self.answers, *self.summaries))

    @property
    def calls(self) -> list[Call]:
        """The first answer's only: a repeat gets a cache discount that real traffic wouldn't."""
        return [answer.call for answer in self.answers if answer.call and not answer.fault][:1]

    @property
    def cost_a_message(self) -> Decimal | None:
        """The question's call, and a turn's share of the scenario's summaries."""
        asking = [call.cost_usd for call in self.calls]
        folding = [reply.call.cost_usd if reply.call else None for reply in self.summaries]
        if not asking or None in asking + folding:
            return None
        return _sum(asking) / len(asking) + _sum(folding) / (self.scenario.turns + 1)

    @property
    def change(self) -> int:
        """Against the earlier run: -1 if either result fell, else 1 if either rose."""
        if self.earlier is None:
            return 0
        moves: list[float] = [self.trial.in_context - self.earlier.trial.in_context]
        now, then = self.answered.share, self.earlier.answered.share
        if now is not None and then is not None and not self.is_models_fault:
            moves.append(now - then)
        return -1 if min(moves) < 0 else int(max(moves) > 0)

    def as_dict(self) -> dict[str, Any]:
        cost, answers = self.cost_a_message, self.answers
        return {
            "scenario": self.scenario.name,
            "strategy": self.policy.strategy,
            "input_tokens": self.trial.input_tokens,
            "in_context": self.trial.in_context,
            "answered": self.answered.share,
            "dropped_at_turn": self.trial.dropped_at,
            "control_failed": self.is_models_fault,
            "cost_per_message_usd": None if cost is None else float(cost),
            "answers": [
                {"outcome": a.outcome, "text": a.text or None, "fault": a.fault or None}
                for a in answers
            ],
        }


@dataclass
class Column:
    policy: Policy
    cells: list[Cell]

    @property
    def planted(self) -> list[Cell]:
        """What was never said can't be lost, so it would only flatter a policy."""
        return [cell for cell in self.cells if cell.scenario.needed and not cell.is_untested]

    @property
    def in_context(self) -> Rate:
        return Rate(sum(cell.trial.in_context for cell in self.planted), len(self.planted))

    @property
    def answered(self) -> Rate:
        return _pooled([cell for cell in self.cells if not cell.is_untested])

    @property
    def input_tokens(self) -> float:
        return statistics.mean([cell.trial.input_tokens for cell in self.cells] or [0])

    @property
    def token_share(self) -> float:
        whole = sum((cell.control or cell).trial.input_tokens for cell in self.cells)
        return sum(cell.trial.input_tokens for cell in self.cells) / (whole or 1)

    @property
    def cost_a_message(self) -> Decimal | None:
        costs = [cell.cost_a_message for cell in self.cells if cell.calls]
        return None if not costs or None in costs else _sum(costs) / len(costs)

    @property
    def latency_ms(self) -> float | None:
        times = [call.latency_ms or 0 for cell in self.cells for call in cell.calls]
        return statistics.median(times) if times else None

    def in_context_by_distance(self) -> list[Rate]:
        """From one turn after the planting. A scenario that has ended counts as it ended."""
        curves = [cell.trial.presence for cell in self.planted]
        return [
            Rate(sum(curve[min(at, len(curve) - 1)] for curve in curves), len(curves))
            for at in range(max(map(len, curves), default=0))
        ]

    def answered_by_distance(self, width: int) -> dict[int, Rate]:
        """Keyed by the middle of each stretch of `width` turns."""
        groups = defaultdict(list)
        for cell in self.planted:
            groups[(cell.scenario.distance - 1) // width * width + width // 2].append(cell)
        return {at: rate for at in sorted(groups) if (rate := _pooled(groups[at])).of}

    def as_dict(self) -> dict[str, Any]:
        cost = self.cost_a_message
        return {
            "policy": self.policy.as_dict(),
            "in_context": self.in_context.share,
            "answered": self.answered.share,
            "token_share": self.token_share,
            "cost_per_message_usd": None if cost is None else float(cost),
            "median_latency_ms": self.latency_ms,
        }


class Row(NamedTuple):
    scenario: Scenario
    cells: list[Cell | None]  # By policy; None where the run has not got that far.


class Results:
    def __init__(self, run: RecallRun) -> None:
        self.run = run
        self.cells = {
            (t.scenario, t.policy): Cell(run.scenarios[t.scenario], run.policies[t.policy], t)
            for t in run.trials.defer("prompt", "summary")
        }
        for reply in run.replies.select_related("call"):
            if cell := self.cells.get((reply.scenario, reply.policy)):
                (cell.summaries if reply.is_summary else cell.answers).append(reply)
        for (scenario, policy), cell in self.cells.items():
            cell.control = self.cells.get((scenario, 0)) if policy else None
        self.columns = [
            Column(policy, [cell for (_, at), cell in self.cells.items() if at == number])
            for number, policy in enumerate(run.policies)
        ]

    @property
    def rows(self) -> list[Row]:
        return [
            Row(scenario, [self.cells.get((number, at)) for at in range(len(self.columns))])
            for number, scenario in enumerate(self.run.scenarios)
        ]

    @property
    def failed_calls(self) -> int:
        return sum(cell.failed_calls for cell in self.cells.values())

    @property
    def models_faults(self) -> int:
        return sum(cell.is_models_fault for cell in self.columns[0].cells)

    def compare_with(self, other: "Results") -> None:
        """Like with like: the same scenario, under the same policy or else the same strategy."""
        for column in self.columns:
            alike = [c for c in other.columns if c.policy.strategy == column.policy.strategy]
            alike.sort(key=lambda each: each.policy != column.policy)
            earlier = {cell.scenario.name: cell for cell in alike[0].cells} if alike else {}
            for cell in column.cells:
                found = earlier.get(cell.scenario.name)
                is_same = found and found.scenario.as_dict() == cell.scenario.as_dict()
                cell.earlier = found if is_same else None


def _pooled(cells: Sequence[Cell]) -> Rate:
    """Without what the model can't do even with full history."""
    rates = [cell.answered for cell in cells if not cell.is_models_fault]
    return Rate(sum(rate.passed for rate in rates), sum(rate.of for rate in rates))


def _sum(amounts: Iterable[Decimal | None]) -> Decimal:
    return sum(filter(None, amounts), Decimal(0))

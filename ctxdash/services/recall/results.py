"""What a run shows: a cell for each scenario and policy, and a column's totals."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from ctxdash.recall import Outcome, Scenario
from ctxdash.recall.play import FactFinder
from ctxdash.services.recall.columns import effect_of, labels_of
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
    """One scenario under one policy: its trial, and the model's replies."""

    scenario: Scenario
    policy: Policy
    trial: Trial
    label: str  # Its column's.
    answers: list[Reply] = field(default_factory=list)
    summaries: list[Reply] = field(default_factory=list)
    control: "Cell | None" = None  # The same scenario with full history.
    earlier: "Cell | None" = None  # In the run that this one is compared with.

    @cached_property
    def outcomes(self) -> Counter[str]:
        return Counter(answer.outcome for answer in self.answers)

    @property
    def answered(self) -> Rate:
        """The right answers, out of the calls that gave an answer."""
        given = len(self.answers) - self.outcomes[Outcome.FAILED]
        return Rate(passed=self.outcomes[Outcome.RIGHT], of=given)

    @property
    def control_failed(self) -> bool:
        """Whether the model, given the whole history, was right half of the time or less."""
        share = (self.control or self).answered.share
        return share is not None and share <= 0.5

    @cached_property
    def doubts(self) -> list[str]:
        """What may be a slip in its scenario."""
        return self.control.doubts if self.control else list(self.scenario.doubts())

    @property
    def is_models_fault(self) -> bool:
        """Whether the model failed the control, though the scenario gave it what was expected."""
        return self.control_failed and not self.doubts

    @cached_property
    def missing(self) -> list[tuple[str, ...]]:
        """The values that had to reach the prompt and didn't, each as its spellings."""
        if self.trial.in_context:
            return []
        return FactFinder(self.scenario).missing_from(self.trial.prompt[:-1])

    @property
    def is_untested(self) -> bool:
        """Whether every summary failed, so that the policy sent the whole history."""
        return bool(self.summaries) and all(summary.fault for summary in self.summaries)

    @property
    def failed_calls(self) -> int:
        return sum(1 for reply in (*self.answers, *self.summaries) if reply.fault)

    @property
    def calls(self) -> list[Call]:
        """The first call that answered, if any, to stand for cost and latency.

        A repeat gets a cache discount that real traffic wouldn't.
        """
        for answer in self.answers:
            if answer.call and not answer.fault:
                return [answer.call]
        return []

    @property
    def cost_a_message(self) -> Decimal | None:
        """The cost of the question's call, plus a turn's share of the scenario's summaries."""
        answer_costs = [call.cost_usd for call in self.calls]
        summary_costs = [reply.call.cost_usd if reply.call else None for reply in self.summaries]
        if not answer_costs or None in answer_costs or None in summary_costs:
            return None
        answer_cost = _sum(answer_costs) / len(answer_costs)
        return answer_cost + _sum(summary_costs) / (self.scenario.turns + 1)

    @property
    def change(self) -> int:
        """The change since the earlier run: -1 if either result fell, else 1 if either rose."""
        if self.earlier is None:
            return 0
        is_kept = self.trial.in_context
        was_kept = self.earlier.trial.in_context
        answered_change = self._answered_change(self.earlier)
        if (was_kept and not is_kept) or answered_change < 0:
            return -1
        if (is_kept and not was_kept) or answered_change > 0:
            return 1
        return 0

    def _answered_change(self, earlier: "Cell") -> float:
        """Returns the rise in the share of right answers, or 0 where either run has no answer.

        A failed control is no excuse here: it is just how a worse model shows.
        """
        share = self.answered.share
        earlier_share = earlier.answered.share
        if share is None or earlier_share is None:
            return 0
        return share - earlier_share

    def as_dict(self) -> dict[str, Any]:
        cost = self.cost_a_message
        return {
            "scenario": self.scenario.name,
            "strategy": self.policy.strategy,
            "policy_index": self.trial.policy,
            "input_tokens": self.trial.input_tokens,
            "in_context": self.trial.in_context,
            "answered": self.answered.share,
            "dropped_at_turn": self.trial.dropped_at,
            "missing": [spellings[0] for spellings in self.missing],
            "control_failed": self.control_failed,
            "warnings": self.doubts,
            "cost_per_message_usd": None if cost is None else float(cost),
            "answers": [
                {
                    "outcome": answer.outcome,
                    "text": answer.text or None,
                    "fault": answer.fault or None,
                }
                for answer in self.answers
            ],
        }


@dataclass
class Column:
    """One policy's cells, and their totals."""

    policy: Policy
    label: str  # Tells it from the run's other columns.
    cells: list[Cell]

    @property
    def planted(self) -> list[Cell]:
        """The tested cells whose scenario plants a fact.

        What was never said can't be lost, so it would only flatter a policy.
        """
        return [cell for cell in self.cells if cell.scenario.needed and not cell.is_untested]

    @property
    def in_context(self) -> Rate:
        planted = self.planted
        kept = [cell for cell in planted if cell.trial.in_context]
        return Rate(passed=len(kept), of=len(planted))

    @property
    def answered(self) -> Rate:
        """The right answers where there was something to remember."""
        return _pooled([cell for cell in self.planted if cell.scenario.expect])

    @property
    def admitted(self) -> Rate:
        """The answers that owned up to not knowing, where the thing asked for was never said."""
        never_said = [cell for cell in self.cells if not cell.scenario.expect]
        return _pooled([cell for cell in never_said if not cell.is_untested])

    @property
    def input_tokens(self) -> float:
        return statistics.mean([cell.trial.input_tokens for cell in self.cells] or [0])

    @property
    def token_share(self) -> float:
        """The input tokens, as a share of those sent with full history."""
        whole = sum((cell.control or cell).trial.input_tokens for cell in self.cells)
        return sum(cell.trial.input_tokens for cell in self.cells) / (whole or 1)

    @property
    def cost_a_message(self) -> Decimal | None:
        costs = [cell.cost_a_message for cell in self.cells if cell.calls]
        if not costs or None in costs:
            return None
        return _sum(costs) / len(costs)

    @property
    def latency_ms(self) -> float | None:
        times = [call.latency_ms or 0 for cell in self.cells for call in cell.calls]
        return statistics.median(times) if times else None

    def in_context_by_distance(self) -> list[Rate]:
        """Returns how many facts were in context one turn after the planting, two turns after...

        A scenario that has ended counts as it ended.
        """
        curves = [cell.trial.presence for cell in self.planted]
        longest = max(map(len, curves), default=0)
        rates = []
        for index in range(longest):
            kept = sum(1 for curve in curves if curve[min(index, len(curve) - 1)])
            rates.append(Rate(passed=kept, of=len(curves)))
        return rates

    def answered_by_distance(self, width: int) -> dict[int, Rate]:
        """Returns the right answers in each stretch of `width` turns, keyed by its middle."""
        groups = defaultdict(list)
        for cell in self.planted:
            start = (cell.scenario.distance - 1) // width * width
            if cell.scenario.expect:
                groups[start + width // 2].append(cell)
        rates = {middle: _pooled(groups[middle]) for middle in sorted(groups)}
        return {middle: rate for middle, rate in rates.items() if rate.of}

    def as_dict(self) -> dict[str, Any]:
        cost = self.cost_a_message
        return {
            "policy": self.policy.as_dict(),
            "in_context": self.in_context.share,
            "answered": self.answered.share,
            "admitted": self.admitted.share,
            "token_share": self.token_share,
            "cost_per_message_usd": None if cost is None else float(cost),
            "median_latency_ms": self.latency_ms,
        }


class Row(NamedTuple):
    scenario: Scenario
    cells: list[Cell | None]  # By policy; None where the run has not got that far.


class Results:
    """A run's cells, keyed by the numbers of their scenario and policy. Policy 0 is the control."""

    def __init__(self, run: RecallRun) -> None:
        self.run = run
        self.cells: dict[tuple[int, int], Cell] = {}
        self.columns = [
            Column(policy, label, cells=[])
            for policy, label in zip(run.policies, labels_of(run.policies), strict=True)
        ]
        for trial in run.trials.defer("prompt", "summary"):
            column = self.columns[trial.policy]
            cell = Cell(run.scenarios[trial.scenario], column.policy, trial, column.label)
            self.cells[trial.scenario, trial.policy] = cell
            column.cells.append(cell)
        for (scenario, policy), cell in self.cells.items():
            if policy != 0:
                cell.control = self.cells.get((scenario, 0))
        for reply in run.replies.select_related("call"):
            self._add_reply(reply)

    def _add_reply(self, reply: Reply) -> None:
        cell = self.cells.get((reply.scenario, reply.policy))
        if cell is None:
            return
        if reply.is_summary:
            cell.summaries.append(reply)
        else:
            cell.answers.append(reply)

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
        return sum(1 for cell in self.columns[0].cells if cell.is_models_fault)

    @property
    def doubted(self) -> list[Cell]:
        """The control's cells whose scenario may hold a slip."""
        return [cell for cell in self.columns[0].cells if cell.doubts]

    @property
    def asks_the_unsaid(self) -> bool:
        """Whether a model is asked for something that it was never told."""
        return bool(self.run.model) and any(not each.expect for each in self.run.scenarios)

    def compare_with(self, other: "Results") -> None:
        """Links each cell to the other run's cell for the same scenario and a like policy."""
        for column in self.columns:
            earlier_cells = {cell.scenario.name: cell for cell in other._cells_like(column.policy)}
            for cell in column.cells:
                earlier = earlier_cells.get(cell.scenario.name)
                if earlier is None or earlier.is_untested or cell.is_untested:
                    continue
                if earlier.scenario.as_dict() == cell.scenario.as_dict():
                    cell.earlier = earlier

    def _cells_like(self, policy: Policy) -> list[Cell]:
        """Returns the cells of the same policy, or else of the first with the same strategy."""
        alike = [column for column in self.columns if column.policy.strategy == policy.strategy]
        for column in alike:
            if effect_of(column.policy) == effect_of(policy):
                return column.cells
        return alike[0].cells if alike else []


def _pooled(cells: Sequence[Cell]) -> Rate:
    """Adds up the cells' answers, without those that the model fails even with full history."""
    rates = [cell.answered for cell in cells if not cell.control_failed]
    return Rate(passed=sum(rate.passed for rate in rates), of=sum(rate.of for rate in rates))


def _sum(amounts: Iterable[Decimal | None]) -> Decimal:
    return sum(filter(None, amounts), Decimal(0))

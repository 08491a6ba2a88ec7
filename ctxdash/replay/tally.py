"""What a replay adds up to, for one conversation or for many."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, fields
from decimal import Decimal
from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary

from ctxdash.replay.conversation import Trace
from ctxdash.replay.engine import Replayed, can_replay
from ctxdash.trim.policy import Policy


@dataclass
class Tally:
    calls: int = 0
    tokens_before: int = 0
    tokens_after: int = 0
    reads_before: int = 0
    reads_after: int = 0
    bill: Decimal = Decimal(0)  # Of the priced calls.
    cost_change: float = 0  # Without summary calls.
    saved_on_tokens: float = 0  # If the input's mix of cached and plain tokens had stayed.
    summary_calls: int = 0
    summary_tokens: int = 0
    summary_cost: Decimal = Decimal(0)
    facts_needed: int = 0
    facts_lost: int = 0
    billed_tokens: int = 0  # These differ from the above where calls were trimmed live.
    billed_reads: int = 0
    billed_cost: Decimal = Decimal(0)
    # The rest count calls.
    rebuilt: int = 0
    without_history: int = 0
    trimmed: int = 0
    lost_opening: int = 0
    agents_lost_opening: int = 0
    lost_previous: int = 0  # A user's message went out without the reply that it answers.
    over_budget: int = 0
    restarted: int = 0
    unpriced: int = 0
    unpriced_summaries: int = 0
    estimated: int = 0
    without_rates: int = 0
    without_messages: int = 0
    without_limit: int = 0
    without_text: int = 0
    without_times: int = 0

    @classmethod
    def total(cls, parts: Sequence["Tally"]) -> "Tally":
        rows = map(attrgetter(*(field.name for field in fields(cls))), [cls(), *parts])
        sums: list[Any] = [sum(column) for column in zip(*rows, strict=True)]
        return cls(*sums)

    @classmethod
    def of(cls, trace: Trace, policy: Policy, results: Iterable[Replayed]) -> "Tally":
        tally = copy(_as_logged(trace))
        for result in results:
            if result.step.call.is_counted:
                tally.over_budget += result.plan.over_budget
                tally.restarted += result.plan.was_restarted
                if result.is_changed:
                    tally._count(result)
        tally.agents_lost_opening = tally.lost_opening if trace.is_agent else 0
        tally.without_text = 0 if can_replay(trace, policy) else tally.calls
        if policy.strategy == "selective" and policy.max_age_minutes and not trace.is_dated:
            tally.without_times = tally.calls
        tally.without_limit *= policy.strategy == "budget"
        return tally

    def _count(self, result: Replayed) -> None:
        step, plan = result.step, result.plan
        logged = step.call.usage
        dropped = logged.input_tokens - result.input_tokens
        self.tokens_after -= dropped
        self.reads_after += result.cache_read_tokens - logged.cache_read_tokens
        self.cost_change += result.cost_change
        self.saved_on_tokens += dropped * step.cost_a_token
        self.facts_lost += len(result.lost)
        if plan.cuts or plan.cleared:
            self.trimmed += 1
            self.without_rates += bool(not step.markup and step.call.cost)
            request = step.request
            if plan.cuts and request.turn > 0:
                starts, cut = request.outline.turn_starts, plan.cuts[0]
                self.lost_opening += cut.start <= starts[0] < cut.stop
                self.lost_previous += plan.cuts[-1].stop == starts[request.turn] == request.end - 1
        if result.summary_call:
            self.summary_calls += 1
            self.summary_tokens += result.summary_call.input_tokens
            # An unpriced call's saving is outside the bill, so its summary stays outside too.
            if step.call.cost is not None:
                self.unpriced_summaries += result.summary_cost is None
                self.summary_cost += result.summary_cost or 0


_AS_LOGGED: WeakKeyDictionary[Trace, Tally] = WeakKeyDictionary()


def _as_logged(trace: Trace) -> Tally:
    """What no policy changes is added up once, however many are tried."""
    if trace not in _AS_LOGGED:
        steps = [step for step in trace.steps if step.call.is_counted]
        calls = [step.call for step in steps]
        tokens = sum(call.usage.input_tokens for call in calls)
        reads = sum(call.usage.cache_read_tokens for call in calls)
        billed = [call.as_billed or call for call in calls]
        _AS_LOGGED[trace] = Tally(
            *(len(calls), tokens, tokens, reads, reads),
            bill=sum((call.cost for call in calls if call.cost), Decimal(0)),
            billed_tokens=sum(call.usage.input_tokens for call in billed),
            billed_reads=sum(call.usage.cache_read_tokens for call in billed),
            billed_cost=sum((call.cost for call in billed if call.cost), Decimal(0)),
            rebuilt=sum(bool(call.as_billed) for call in calls),
            without_history=sum(bool(call.cut_tokens and not call.as_billed) for call in calls),
            facts_needed=sum(len(step.needs) for step in steps),
            unpriced=sum(call.cost is None for call in calls),
            estimated=sum(call.usage_is_estimated for call in calls),
            without_messages=sum(not call.ranges for call in calls),
            without_limit=sum(not call.room[0] for call in calls),
        )
    return _AS_LOGGED[trace]

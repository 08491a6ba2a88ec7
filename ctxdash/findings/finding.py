from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ctxdash.lib.i18n import _
from ctxdash.lib.numbers import percent
from ctxdash.replay import Trace
from ctxdash.replay.conversation import Step
from ctxdash.trim import Policy

_LEAST_OF_THE_BILL, _LEAST_OF_THE_TOKENS = 0.02, 0.05


@dataclass
class Finding:
    kind: str
    title: str = ""
    evidence: str = ""
    advice: str = ""
    dollars: float = 0  # On the sample.
    tokens: float = 0
    by_conversation: Counter[tuple[int, str]] = field(default_factory=Counter)
    policy: Policy | None = None

    def add(self, trace: Trace, tokens: float, dollars: float) -> None:
        self.tokens += tokens
        self.dollars += dollars
        self.by_conversation[trace.key, trace.name] += round(tokens)


class Sample:
    def __init__(self, traces: Sequence[Trace]) -> None:
        self.traces = traces
        calls = [step.call.as_billed or step.call for _trace, step in self.steps()]
        self.calls, self.tokens = len(calls), sum(call.usage.input_tokens for call in calls)
        self.bill = float(sum(call.cost or 0 for call in calls))
        self.fixed = self.history = 0.0
        for _trace, step in self.steps():
            request, scale = step.request, step.call.scale
            history = request.outline.history_tokens(0, request.end)
            self.fixed += (request.tokens - history) * scale
            self.history += history * scale

    def steps(self) -> Iterator[tuple[Trace, Step]]:
        return ((t, s) for t in self.traces for s in t.steps if s.call.is_counted and s.request.end)

    def matters(self, finding: Finding) -> bool:
        if finding.dollars:
            return finding.dollars >= _LEAST_OF_THE_BILL * self.bill
        return finding.tokens >= _LEAST_OF_THE_TOKENS * self.tokens > 0

    @property
    def fixed_part_remark(self) -> str:
        if self.fixed <= self.history:
            return ""
        share = self.fixed / (self.fixed + self.history)
        return _(
            "The system prompt and tools outweigh history here: {0} of input against {1}. "
            "No trimming touches them, so shorten or cache them first.",
            percent(share), percent(1 - share),
        )  # fmt: skip


def cost_of(step: Step, start: float, tokens: float) -> float:
    """What those of a prompt's tokens cost as it was billed: caches serve its start."""
    usage, tariff = step.call.usage, step.call.tariff
    if tariff is None:
        return 0
    read = max(0, min(tokens, usage.cache_read_tokens - start))
    return (read * _rates(step)[1] + (tokens - read) * _rates(step)[0]) * step.markup


def saved_by_caching(step: Step, tokens: float) -> float:
    missed, read = _rates(step)
    return tokens * max(0, missed - read) * step.markup


def _rates(step: Step) -> tuple[float, float]:
    """Of a token that missed the cache, and of one that was read from it."""
    usage, tariff = step.call.usage, step.call.tariff
    if tariff is None:
        return 0, 0
    plain, _output, read, write, *_rest = tariff.rates_for(usage.input_tokens).per_token
    return write if usage.cache_write_tokens else plain, read

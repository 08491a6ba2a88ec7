"""The traffic that findings are looked for in."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from ctxdash.findings.audience import TokensByAgent, advice_for
from ctxdash.findings.finding import Finding
from ctxdash.findings.lossless import LosslessChoice, lossless_choice
from ctxdash.lib.i18n import _
from ctxdash.lib.numbers import percent
from ctxdash.replay import PreparedCall, PreparedConversation
from ctxdash.replay.population import Population
from ctxdash.tune import agent_advice

# Below these shares, a finding isn't worth the reader's time.
_LEAST_OF_THE_BILL = 0.02
_LEAST_OF_THE_TOKENS = 0.05


class Traffic:
    """The conversations to examine, their totals, and the settings that detectors read."""

    def __init__(
        self,
        conversations: Sequence[PreparedConversation],
        long_system_prompt: int,
        summary_model: str,
        population: Population | None = None,
    ) -> None:
        """`population` is what the conversations were drawn from, if they are a sample."""
        self.conversations = conversations
        self.long_system_prompt = long_system_prompt
        self.summary_model = summary_model
        self.population = population
        counted = [call for each in conversations for call in each.calls if call.stored.is_counted]
        self.dated_bill, self.undated_bill = _bills(counted)
        self._bills_with_messages = _bills([call for call in counted if call.request.end])
        self.call_count = 0
        self.tokens = 0
        self.fixed_tokens = 0.0  # Of system prompts and tools.
        self.history_tokens = 0.0
        self.tokens_by_agent: TokensByAgent = Counter()
        for _conversation, call in self.calls():
            history = call.request.outline.history_tokens(0, call.request.end)
            self.call_count += 1
            self.tokens += call.stored.as_billed.usage.input_tokens
            self.tokens_by_agent[call.stored.agent] += call.stored.as_billed.usage.input_tokens
            self.fixed_tokens += (call.request.tokens - history) * call.stored.scale
            self.history_tokens += history * call.stored.scale

    @property
    def bill(self) -> float:
        return self.dated_bill + self.undated_bill

    def calls(self) -> Iterator[tuple[PreparedConversation, PreparedCall]]:
        """Goes through the calls of the chosen period that were logged with their messages."""
        for conversation in self.conversations:
            for call in conversation.calls:
                if call.stored.is_counted and call.request.end:
                    yield conversation, call

    @cached_property
    def lossless(self) -> LosslessChoice | None:
        return lossless_choice(self.conversations, self.population)

    def matters(self, finding: Finding) -> bool:
        """Tells whether it is large enough to show. Undated calls can't drown out dated ones."""
        if not finding.dollars:
            return finding.tokens >= _LEAST_OF_THE_TOKENS * self.tokens > 0
        dated, undated = self._bills_with_messages
        matters_monthly = finding.dated_dollars >= _LEAST_OF_THE_BILL * dated > 0
        return matters_monthly or finding.dollars >= _LEAST_OF_THE_BILL * (dated + undated)

    @property
    def fixed_part_remark(self) -> str:
        """A warning that trimming can do little here; empty if history is the larger part."""
        if self.fixed_tokens <= self.history_tokens:
            return ""
        share = self.fixed_tokens / (self.fixed_tokens + self.history_tokens)
        remark = _(
            "The system prompt and tools outweigh history here: {0} of input against {1}.",
            percent(share),
            percent(1 - share),
        )
        to_app = _("No trimming touches them, so shorten or cache them first.")
        return (
            f"{remark} {advice_for(self.tokens_by_agent, to_app, agent_advice.lighten_fixed_part)}"
        )


def _bills(calls: Sequence[PreparedCall]) -> tuple[float, float]:
    """Adds up what the dated calls were billed, and what the undated ones were."""
    billed = [call.stored.as_billed for call in calls]
    dated = sum(float(call.cost or 0) for call in billed if call.time is not None)
    undated = sum(float(call.cost or 0) for call in billed if call.time is None)
    return dated, undated

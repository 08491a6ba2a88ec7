"""A finding, and the traffic that findings are looked for in."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ctxdash.lib.i18n import _
from ctxdash.lib.numbers import percent
from ctxdash.replay import PreparedCall, PreparedConversation
from ctxdash.trim import Policy

# Below these shares, a finding isn't worth the reader's time.
_LEAST_OF_THE_BILL = 0.02
_LEAST_OF_THE_TOKENS = 0.05


@dataclass
class Finding:
    kind: str
    title: str = ""
    evidence: str = ""
    advice: str = ""
    dollars: float = 0  # Wasted in the traffic that was examined.
    tokens: float = 0
    # Tokens, by a conversation's key and name.
    by_conversation: Counter[tuple[int, str]] = field(default_factory=Counter)
    policy: Policy | None = None  # One that would help, to try on the Tune page.

    def add(self, conversation: PreparedConversation, tokens: float, dollars: float) -> None:
        self.tokens += tokens
        self.dollars += dollars
        self.by_conversation[conversation.key, conversation.name] += round(tokens)


class Traffic:
    """The conversations to examine, their totals, and the settings that detectors read."""

    def __init__(
        self,
        conversations: Sequence[PreparedConversation],
        long_system_prompt: int,
        summary_model: str,
    ) -> None:
        self.conversations = conversations
        self.long_system_prompt = long_system_prompt
        self.summary_model = summary_model
        self.call_count = 0
        self.tokens = 0
        self.bill = 0.0
        self.fixed_tokens = 0.0  # Of system prompts and tools.
        self.history_tokens = 0.0
        for _conversation, call in self.calls():
            billed = call.stored.as_billed
            history = call.request.outline.history_tokens(0, call.request.end)
            self.call_count += 1
            self.tokens += billed.usage.input_tokens
            self.bill += float(billed.cost or 0)
            self.fixed_tokens += (call.request.tokens - history) * call.stored.scale
            self.history_tokens += history * call.stored.scale

    def calls(self) -> Iterator[tuple[PreparedConversation, PreparedCall]]:
        """Goes through the calls of the chosen period that were logged with their messages."""
        for conversation in self.conversations:
            for call in conversation.calls:
                if call.stored.is_counted and call.request.end:
                    yield conversation, call

    def matters(self, finding: Finding) -> bool:
        if finding.dollars:
            return finding.dollars >= _LEAST_OF_THE_BILL * self.bill
        return finding.tokens >= _LEAST_OF_THE_TOKENS * self.tokens > 0

    @property
    def fixed_part_remark(self) -> str:
        """A warning that trimming can do little here; empty if history is the larger part."""
        if self.fixed_tokens <= self.history_tokens:
            return ""
        share = self.fixed_tokens / (self.fixed_tokens + self.history_tokens)
        return _(
            "The system prompt and tools outweigh history here: {0} of input against {1}. "
            "No trimming touches them, so shorten or cache them first.",
            percent(share),
            percent(1 - share),
        )

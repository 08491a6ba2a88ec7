"""One way in which some traffic wastes money."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from ctxdash.findings.audience import TokensByAgent, advice_for
from ctxdash.providers.coding_agents import CodingAgent
from ctxdash.replay import PreparedCall, PreparedConversation
from ctxdash.trim import Policy


class Figure(StrEnum):
    """What a finding's money means."""

    COST = "cost"  # What was paid for the waste.
    SAVING = "saving"  # What Tune's lossless choice would save.
    INCLUDED = "included"  # It has none of its own: that saving holds it.
    ON_TUNE = "on_tune"  # It has none to show: only a sweep finds what trimming saves.


@dataclass
class Finding:
    kind: str
    title: str = ""
    evidence: str = ""
    advice: str = ""
    forecast: str = ""  # Tune's own words on what the advice would save.
    figure: Figure = Figure.COST
    is_about_the_cache: bool = False
    # Of the traffic that was examined. Only calls with a time can set a monthly pace.
    dated_dollars: float = 0
    undated_dollars: float = 0
    tokens: float = 0
    # Tokens, by a conversation's key and title.
    by_conversation: Counter[tuple[int, str]] = field(default_factory=Counter)
    by_agent: TokensByAgent = field(default_factory=Counter)
    links_to_tune: bool = False
    policy: Policy | None = None  # One to try there.

    @property
    def dollars(self) -> float:
        return self.dated_dollars + self.undated_dollars

    @property
    def rank(self) -> tuple[float, float, float]:
        return self.dated_dollars, self.undated_dollars, self.tokens

    def add(
        self, conversation: PreparedConversation, call: PreparedCall, tokens: float, dollars: float
    ) -> None:
        self.tokens += tokens
        if call.stored.time is None:
            self.undated_dollars += dollars
        else:
            self.dated_dollars += dollars
        if tokens > 0:
            self.by_conversation[conversation.key, conversation.title] += round(tokens)
            self.by_agent[call.stored.agent] += round(tokens)

    def advise(self, to_app: str, to_agent: Callable[[CodingAgent], str]) -> None:
        """Sets the advice for those whose calls were added."""
        self.advice = advice_for(self.by_agent, to_app, to_agent)


def dearest_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: finding.rank, reverse=True)

"""Chooses advice by whose calls a finding is about: an app's, or a coding agent's."""

from collections import Counter
from collections.abc import Callable

from ctxdash.providers.coding_agents import CodingAgent

TokensByAgent = Counter[CodingAgent | None]  # None stands for the user's own apps.

_LEAST_SHARE = 0.1


def audiences(tokens: TokensByAgent) -> list[CodingAgent | None]:
    """Lists those who sent enough of the tokens to be advised, the largest first."""
    least = _LEAST_SHARE * tokens.total()
    return [agent for agent, count in tokens.most_common() if count >= least] or [None]


def advice_for(tokens: TokensByAgent, to_app: str, to_agent: Callable[[CodingAgent], str]) -> str:
    return " ".join(to_agent(agent) if agent else to_app for agent in audiences(tokens))

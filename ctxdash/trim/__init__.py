"""Trims a chat history by a policy. Importable without Django."""

from ctxdash.trim.agent.fetching import (
    FETCH_STEP_TOOL,
    FETCH_STEP_TOOL_ANTHROPIC,
    FETCH_STEP_TOOL_RESPONSES,
    fetch_step,
)
from ctxdash.trim.apply import Result
from ctxdash.trim.library import trim
from ctxdash.trim.policy import STRATEGIES, Policy, PolicyError

__all__ = [
    "FETCH_STEP_TOOL",
    "FETCH_STEP_TOOL_ANTHROPIC",
    "FETCH_STEP_TOOL_RESPONSES",
    "STRATEGIES",
    "Policy",
    "PolicyError",
    "Result",
    "fetch_step",
    "trim",
]

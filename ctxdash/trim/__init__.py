"""Trims a chat history by a policy. Importable without Django."""

from ctxdash.trim.apply import Result, trim
from ctxdash.trim.policy import STRATEGIES, Policy, PolicyError

__all__ = ["STRATEGIES", "Policy", "PolicyError", "Result", "trim"]

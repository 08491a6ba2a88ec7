"""The fields of a policy, which the strategies read and `Policy` checks."""

from collections.abc import Sequence
from dataclasses import dataclass

CACHE_SETTINGS = ("off", "auto", "5m", "1h")
CAP_FIELDS = ("max_input_tokens", "max_messages")


@dataclass(frozen=True)
class PolicyValues:
    """Callers pass these by position too, so a new field goes last."""

    strategy: str = "summary"
    max_turns: int = 8
    summary_at: int = 12
    budget_pct: int = 70
    max_input_tokens: int | None = None
    max_messages: int | None = None
    summary_max_tokens: int = 400  # See docs/benchmarks.md.
    top_k: int | None = None
    max_age_minutes: int | None = None
    pin_max_tokens: int | None = None
    pin_patterns: Sequence[str] = ()  # Regular expressions for more facts to pin.
    cache: str = "off"  # One of CACHE_SETTINGS, under any strategy.
    keep_steps: int = 4
    working_set_steps: int = 32

from dataclasses import asdict, dataclass
from typing import Any

_CAPS = ("max_input_tokens", "max_messages")

# Each strategy, with the fields that it reads.
STRATEGIES: dict[str, tuple[str, ...]] = {
    "full": (),
    "window": ("max_turns", *_CAPS),
    "summary": ("max_turns", "summary_at", "summary_max_tokens", *_CAPS),
    "budget": ("budget_pct", *_CAPS),
}

LARGEST = 100_000_000
_RANGES = {
    "max_turns": (0, LARGEST),
    "summary_at": (1, LARGEST),
    "budget_pct": (1, 100),
    "max_input_tokens": (1, LARGEST),
    "max_messages": (1, LARGEST),
    "summary_max_tokens": (1, LARGEST),
}


class PolicyError(ValueError):
    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


@dataclass(frozen=True)
class Policy:
    """A strategy and its thresholds. Only those that the strategy uses are validated."""

    strategy: str = "summary"
    max_turns: int = 8
    summary_at: int = 12
    budget_pct: int = 70
    max_input_tokens: int | None = None
    max_messages: int | None = None
    summary_max_tokens: int = 400  # See docs/benchmarks.md.

    def __post_init__(self) -> None:
        if self.strategy not in STRATEGIES:
            choices = ", ".join(STRATEGIES)
            raise PolicyError("strategy", f"Unknown strategy {self.strategy!r}: choose {choices}.")
        for name in STRATEGIES[self.strategy]:
            _check_range(name, getattr(self, name))
        if "summary_at" in STRATEGIES[self.strategy] and self.summary_at <= self.max_turns:
            raise PolicyError(
                "summary_at",
                f"SUMMARY_AT ({self.summary_at}) must be above MAX_TURNS ({self.max_turns}).",
            )

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        used = {name: getattr(self, name) for name in STRATEGIES[self.strategy]}
        settings = ", ".join(f"{name.upper()} {n:,}" for name, n in used.items() if n is not None)
        return f"{self.strategy} ({settings})" if settings else self.strategy


def _check_range(name: str, value: object) -> None:
    low, high = _RANGES[name]
    if value is None and name in _CAPS:
        return
    if not isinstance(value, int) or isinstance(value, bool) or not low <= value <= high:
        raise PolicyError(name, f"{name.upper()} must be a whole number from {low} to {high:,}.")

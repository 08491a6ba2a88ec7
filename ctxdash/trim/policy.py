import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

_CAPS = ("max_input_tokens", "max_messages")

# Each strategy, with the fields that it reads.
STRATEGIES: dict[str, tuple[str, ...]] = {
    "full": (),
    "window": ("max_turns", *_CAPS),
    "summary": ("max_turns", "summary_at", "summary_max_tokens", *_CAPS),
    "budget": ("budget_pct", *_CAPS),
    "selective": ("max_turns", "top_k", "max_age_minutes", "pin_max_tokens", *_CAPS),
    "layered": (
        "max_turns", "summary_at", "budget_pct", "summary_max_tokens", "pin_max_tokens", *_CAPS,
    ),
}  # fmt: skip
PINNING = ("selective", "layered")

LARGEST = 100_000_000
_RANGES = {
    "max_turns": (0, LARGEST),
    "summary_at": (1, LARGEST),
    "budget_pct": (1, 100),
    "max_input_tokens": (1, LARGEST),
    "max_messages": (1, LARGEST),
    "summary_max_tokens": (1, LARGEST),
    "pin_max_tokens": (1, LARGEST),
    "top_k": (0, LARGEST),
    "max_age_minutes": (1, LARGEST),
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
    top_k: int | None = None
    max_age_minutes: int | None = None
    pin_max_tokens: int | None = None
    pin_patterns: Sequence[str] = ()  # Regular expressions for more facts to pin.

    def __post_init__(self) -> None:
        if self.strategy not in STRATEGIES:
            choices = ", ".join(STRATEGIES)
            raise PolicyError("strategy", f"Unknown strategy {self.strategy!r}: choose {choices}.")
        object.__setattr__(self, "pin_patterns", _checked_patterns(self.pin_patterns))
        for name in STRATEGIES[self.strategy]:
            _check_range(name, getattr(self, name))
        if "summary_at" in STRATEGIES[self.strategy] and self.summary_at <= self.max_turns:
            raise PolicyError(
                "summary_at",
                f"SUMMARY_AT ({self.summary_at}) must be above MAX_TURNS ({self.max_turns}).",
            )

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"pin_patterns": list(self.pin_patterns)}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Policy":
        """Ignores other fields, such as those that `GET /api/v1/policy` adds."""
        return cls(**{f.name: values[f.name] for f in fields(cls) if f.name in values})

    @property
    def brief(self) -> str:
        """Without the caps that are at their defaults."""
        main = ("max_turns", "summary_at", "budget_pct" if self.strategy == "budget" else "")
        used = STRATEGIES[self.strategy]
        return self._named([n for n in used if n in main or getattr(self, n) != getattr(Policy, n)])

    def __str__(self) -> str:
        return self._named(STRATEGIES[self.strategy])

    def _named(self, names: Sequence[str]) -> str:
        values = {name.upper(): getattr(self, name) for name in names}
        settings = ", ".join(f"{name} {n:,}" for name, n in values.items() if n is not None)
        return f"{self.strategy} ({settings})" if settings else self.strategy


def _check_range(name: str, value: object) -> None:
    low, high = _RANGES[name]
    if value is None and getattr(Policy, name) is None:
        return
    if not isinstance(value, int) or isinstance(value, bool) or not low <= value <= high:
        raise PolicyError(name, f"{name.upper()} must be a whole number from {low} to {high:,}.")


def _checked_patterns(patterns: Sequence[str]) -> tuple[str, ...]:
    patterns = (patterns,) if isinstance(patterns, str) else tuple(patterns)
    for pattern in patterns:
        try:
            re.compile(pattern)
        except (re.error, TypeError, OverflowError) as error:
            message = f"{pattern!r} is not a regular expression: {error}."
            raise PolicyError("pin_patterns", message) from None
    return patterns

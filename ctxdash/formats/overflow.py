"""Recognises a provider's refusal of a prompt that is too long, and reads its numbers."""

import re
import tomllib
from collections.abc import Mapping
from importlib.resources import files
from typing import NamedTuple

from ctxdash.lib.i18n import _
from ctxdash.lib.numbers import percent

_SLIGHTLY_OVER = 0.1  # Of the limit.
_LONGEST_ERROR = 4000
_NUMBER = r"\d[\d,]{0,12}"


def _load_patterns() -> list[re.Pattern[str]]:
    data = tomllib.loads((files("ctxdash.formats") / "overflow.toml").read_text("utf-8"))
    patterns = []
    for pattern in data["patterns"]:
        for mark, group in (("<L>", "limit"), ("<N>", "tokens"), ("<O>", "reserved")):
            pattern = pattern.replace(mark, f"(?P<{group}>{_NUMBER})")
        patterns.append(re.compile(pattern, re.IGNORECASE | re.DOTALL))
    return patterns


_PATTERNS = _load_patterns()


class Overflow(NamedTuple):
    limit: int | None = None
    tokens: int | None = None
    reserved: int = 0  # For the reply, where the provider counts that against the limit.
    is_estimated: bool = False  # The provider left out a number, and we filled it in.

    def completed(self, limit: int | None, tokens: int) -> "Overflow":
        """Returns a copy with our own numbers in place of those that the provider left out."""
        whole = self._replace(limit=self.limit or limit, tokens=self.tokens or tokens or None)
        return whole._replace(is_estimated=whole != self)

    @property
    def advice(self) -> str:
        if not self.limit or not self.tokens or self.tokens + self.reserved <= self.limit:
            return _(
                "The prompt is over the model's limit. Lower budget %, or set MAX_INPUT_TOKENS."
            )
        limit = f"{self.limit:,}"
        if self.tokens <= self.limit:
            return _(
                "{0} tokens and {1} reserved for the reply are over the limit of {2}. Reserve fewer.",
                f"{self.tokens:,}",
                f"{self.reserved:,}",
                limit,
            )
        over = (self.tokens + self.reserved) / self.limit - 1
        sent = f"{self.tokens + self.reserved:,}"
        if self.is_estimated:
            sent = f"~{sent}"
        numbers = _("{0} tokens against a limit of {1}, {2} over.", sent, limit, percent(over))
        if over <= _SLIGHTLY_OVER:
            return _("{0} That is slightly over: shorten the last long replies.", numbers)
        return _("{0} That is far over: compress the history with summary or layered.", numbers)


def read_overflow(error: object) -> Overflow | None:
    """Returns the numbers in an error that refuses a long prompt, and None for any other."""
    text = _flattened(error)[:_LONGEST_ERROR]
    if not text:
        return None
    for pattern in _PATTERNS:
        if match := pattern.search(text):
            found = {name: int(n.replace(",", "")) for name, n in match.groupdict().items()}
            return Overflow(
                limit=found.get("limit"),
                tokens=found.get("tokens"),
                reserved=found.get("reserved", 0),
            )
    return None


def _flattened(value: object) -> str:
    if isinstance(value, Mapping):
        return " ".join(f"{name}: {_flattened(item)}" for name, item in value.items())
    if isinstance(value, list):
        return " ".join(map(_flattened, value))
    return str(value or "")

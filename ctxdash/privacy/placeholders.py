"""Redaction that the conversation's own history can undo.

A placeholder holds a keyed hash of its value, so nothing need be stored: the values are
found again in the next request, which brings the whole history.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

from ctxdash.privacy.redaction import is_bare_secret, redact

# Models often drop the brackets, or change the case.
_PLACEHOLDER = re.compile(
    r"(\[)?(?<![A-Za-z_])([A-Za-z_]{1,20})_([0-9a-fA-F]{6})(?(1)\]|(?![0-9A-Za-z]))"
)
_SHORTEST_ECHO = 4
_DEEPEST = 4  # A link can hold a secret, whose placeholder is then part of the link's value.


class Placeholders:
    def __init__(
        self, history: Iterable[str], digest: Callable[[bytes], str], patterns: Sequence[str] = ()
    ) -> None:
        self._digest, self._patterns = digest, patterns
        self._values: dict[str, str] = {}
        self._names: dict[str, str] = {}
        for before, text in pairwise(["", *history]):
            if redact(text, patterns, self._name) == text and is_bare_secret(text, before):
                self._name("SECRET", text.strip())
        for value, name in list(self._names.items()):  # Tools take a number without its spaces.
            if name.startswith(("PHONE", "CARD")):
                digits = re.sub(r"\D", "", value)
                for spelling in (digits, digits[-11:], digits[-10:]):
                    self._name(name.partition("_")[0], spelling)
        known = sorted((v for v in self._names if len(v) >= _SHORTEST_ECHO), key=len, reverse=True)
        choices = "|".join(map(re.escape, known)) or "(?!)"
        self._echoes = re.compile(rf"(?:(?<=\\[nrt])|(?<!\w))(?:{choices})(?!\w)", re.ASCII)

    def hide(self, text: str) -> str:
        """A password is known by the words before it, but a reply may repeat it without them."""
        hidden = redact(text, self._patterns, self._name)
        return self._echoes.sub(lambda match: f"[{self._names[match[0]]}]", hidden)

    def reveal(self, text: str) -> str:
        for _ in range(_DEEPEST):
            text = _PLACEHOLDER.sub(self._value, text)
        return text

    def _name(self, label: str, value: str) -> str:
        if value not in self._names:
            name = f"{label}_{self._digest(value.encode(errors='replace'))[:6]}"
            self._names[value], self._values[name.lower()] = name, value
        return self._names[value]

    def _value(self, match: re.Match[str]) -> str:
        return self._values.get(f"{match[2]}_{match[3]}".lower(), match[0])

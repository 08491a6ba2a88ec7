"""In which respects a call's three answers differ."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any


class Prompt(StrEnum):
    """The three times that a call is asked."""

    FULL = "full"
    FULL_AGAIN = "full_again"
    TRIMMED = "trimmed"


class Pair(StrEnum):
    """Two of the answers, by their prompts."""

    BOTH_FULL = "full/full_again"
    TRIMMED_AND_FIRST = "trimmed/full"
    TRIMMED_AND_SECOND = "trimmed/full_again"

    @property
    def prompts(self) -> list[Prompt]:
        return [Prompt(name) for name in self.split("/")]


class Aspect(StrEnum):
    TOOLS = "tools"
    ARGUMENTS = "arguments"
    VALUES = "values"
    LINES = "lines"
    JUDGE = "judge"
    ACCEPTED = "accepted"  # The provider refused the trimmed request alone.


@dataclass(frozen=True)
class Comparison:
    """For each aspect that any of the answers shows, the pairs that differ in it."""

    differing: Mapping[Aspect, list[Pair]]

    @property
    def is_empty(self) -> bool:
        """Whether there was nothing to compare. Such answers can't be said to agree."""
        return not self.differing

    @property
    def full(self) -> float:
        return float(self.agrees(Pair.BOTH_FULL))

    @property
    def trimmed(self) -> float:
        return (self.agrees(Pair.TRIMMED_AND_FIRST) + self.agrees(Pair.TRIMMED_AND_SECOND)) / 2

    @property
    def trimmed_differs_in(self) -> list[Aspect]:
        return [aspect for aspect in self.differing if self.only(aspect).trimmed < 1]

    def agrees(self, pair: Pair) -> bool:
        return not any(pair in pairs for pairs in self.differing.values())

    def only(self, aspect: Aspect) -> "Comparison":
        return Comparison({key: pairs for key, pairs in self.differing.items() if key == aspect})

    def dump(self) -> dict[str, list[str]]:
        return {str(aspect): list(map(str, pairs)) for aspect, pairs in self.differing.items()}

    @classmethod
    def load(cls, stored: Mapping[str, Any]) -> "Comparison":
        return cls({each: list(map(Pair, stored[each])) for each in Aspect if each in stored})

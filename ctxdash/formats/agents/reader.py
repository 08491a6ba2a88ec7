"""What the readers of both agents' logs share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar

from ctxdash.formats.agents.lines import Line
from ctxdash.formats.agents.surroundings import Surroundings
from ctxdash.formats.entry import Entry
from ctxdash.lib.db_text import clipped
from ctxdash.prompts.messages import Message

# An entry is stored in one transaction, so a long session is handed over in several.
CALLS_AN_ENTRY = 200
# Far more than any model reads at once. A history that gets here must have been cut in a way
# that its log doesn't show, and begins again, which bounds memory.
LONGEST_HISTORY = 16_000_000  # As `weight_of` counts.
UNNAMED_SUBAGENT = "unnamed"

_MESSAGE_WEIGHT = 1000
_ATTACHMENT_WEIGHT = 20_000


class Reader(ABC):
    """Is given the lines of one file in order, and makes entries of them."""

    LINE_START: ClassVar[re.Pattern[str]]  # Tells a line of which only the start is at hand.

    def __init__(self, surroundings: Surroundings) -> None:
        self.surroundings = surroundings
        self._made: list[tuple[int, Entry]] = []

    @staticmethod
    @abstractmethod
    def recognises(record: dict[str, Any]) -> bool:
        """Tells whether this agent wrote the line."""

    @abstractmethod
    def read(self, line: Line) -> None:
        """Takes in a line. Raises ValueError for a bad one, and can go on with the next."""

    @abstractmethod
    def finish(self) -> None:
        """Makes entries of the calls that still wait, as the file has ended."""

    def hand_over(self, line_number: int, entry: Entry) -> None:
        self._made.append((line_number, entry))

    def take_entries(self) -> list[tuple[int, Entry]]:
        made = self._made
        self._made = []
        return made


def agent_tags(agent: str, repository: str, subagent: str) -> list[str]:
    named = {"agent": agent, "repository": repository, "subagent": subagent}
    return [clipped(f"{name}:{value}") for name, value in named.items() if value]


def last_part(path: str) -> str:
    """Gives the last name in a path or an address, from whichever system."""
    return re.split(r"[/\\:]", path.rstrip("/\\"))[-1]


def weight_of(messages: Iterable[Message]) -> int:
    """Estimates the characters that the messages hold."""
    weight = 0
    for message in messages:
        weight += _MESSAGE_WEIGHT + _ATTACHMENT_WEIGHT * len(message.attachments)
        weight += sum(map(len, message.texts))
        weight += sum(len(call.arguments) for call in message.tool_calls)
    return weight

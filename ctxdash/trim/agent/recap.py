"""The note that takes the place of a run of dropped steps, as it is planned and saved."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Excerpt(NamedTuple):
    """Lines of a dropped message that are still sent."""

    message: int  # Its number among the history's messages, from 0.
    first: int
    stop: int


class Recap(NamedTuple):
    """Messages are numbered as in Excerpt. Callers keep this between releases."""

    start: int
    stop: int
    tokens: int  # Of the messages that it is sent as, with any pins.
    message_count: int  # Two where a step follows, so that the roles alternate.
    listed: tuple[int, ...] = ()  # The steps that it has a line for, by their first messages.
    excerpts: tuple[Excerpt, ...] = ()
    is_last: bool = False  # It holds the pins, and says how to get a step back.

    def dump(self) -> dict[str, Any]:
        excerpts = [excerpt._asdict() for excerpt in self.excerpts]
        return self._asdict() | {"listed": list(self.listed), "excerpts": excerpts}

    @classmethod
    def load(cls, saved: Mapping[str, Any]) -> "Recap":
        excerpts = tuple(Excerpt(**excerpt) for excerpt in saved["excerpts"])
        return cls(**{**saved, "listed": tuple(saved["listed"]), "excerpts": excerpts})

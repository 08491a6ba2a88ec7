"""A conversation's shape without its text: all that a strategy plans from."""

import hashlib
from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate
from typing import Protocol

from ctxdash.messages import Kind


class Outlined(Protocol):
    @property
    def kind(self) -> Kind: ...
    @property
    def tokens(self) -> int: ...
    @property
    def fingerprint(self) -> bytes: ...


class Outline:
    """Running totals over a list of messages.

    Every question takes positions, so that one outline serves each call whose request
    is a prefix of the list.
    """

    def __init__(self, messages: Iterable[Outlined]) -> None:
        self.messages = list(messages)
        kinds = [message.kind for message in self.messages]
        sizes = [message.tokens for message in self.messages]
        history = [kind != Kind.SYSTEM for kind in kinds]
        self.turn_starts = [at for at, kind in enumerate(kinds) if kind == Kind.USER]
        self.step_starts = [at for at, kind in enumerate(kinds) if kind == Kind.ASSISTANT]
        self.system_positions = [at for at, kind in enumerate(kinds) if kind == Kind.SYSTEM]
        self.history_start = history.index(True) if any(history) else len(kinds)
        self.tokens_before = [0, *accumulate(sizes)]
        self._history_tokens = [0, *accumulate(map(int.__mul__, sizes, history))]
        self._history_counts = [0, *accumulate(history)]
        self._chain = [b""]

    def history_tokens(self, start: int, stop: int) -> int:
        """Tokens that dropping a stretch saves. Its system messages are sent regardless."""
        return self._history_tokens[stop] - self._history_tokens[start]

    def history_count(self, start: int, stop: int) -> int:
        return self._history_counts[stop] - self._history_counts[start]

    def turns_before(self, stop: int) -> int:
        return bisect_left(self.turn_starts, stop)

    def steps_between(self, start: int, stop: int) -> list[int]:
        starts = self.step_starts
        return starts[bisect_left(starts, start) : bisect_left(starts, stop)]

    def last_step_before(self, stop: int) -> int | None:
        count = bisect_left(self.step_starts, stop)
        return self.step_starts[count - 1] if count else None

    def history_digest(self, stop: int) -> str:
        """Changes when any history before `stop` is edited, but not when the system prompt is."""
        for message in self.messages[len(self._chain) - 1 : stop]:
            link = self._chain[-1]
            if message.kind != Kind.SYSTEM:
                link = hashlib.blake2b(link + message.fingerprint, digest_size=12).digest()
            self._chain.append(link)
        return self._chain[stop].hex()

"""Reads messages' facts and pieces, and remembers them from one request to the next.

`agent` tries a cut on most calls to see whether it pays, and each try needs them all again.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ctxdash.facts import FactReader, Facts
from ctxdash.lib.text_caches import text_cache
from ctxdash.prompts.messages import Message
from ctxdash.trim.agent.pieces import Pieces, read_pieces

_MOST_MESSAGES_CACHED = 4000
_LARGEST_CACHED = 10_000  # Tokens.


@dataclass
class _Entry:
    facts: Facts | None = None
    pieces: Pieces | None = None


@text_cache(_MOST_MESSAGES_CACHED)
def _shared_entry(key: bytes) -> _Entry:
    return _Entry()


class CachedReader:
    def __init__(self, messages: Sequence[Message], pin_patterns: Iterable[str]) -> None:
        patterns = list(pin_patterns)
        self._messages = messages
        self._read_facts = FactReader(messages, patterns)
        self._keys = [_hashed(repr(patterns))]  # Of the first 0, 1, 2... messages.
        self._entries: dict[int, _Entry] = {}

    def facts_at(self, at: int) -> Facts:
        entry = self._entry(at)
        if entry.facts is None:
            entry.facts = self._read_facts(at)
        return entry.facts

    def pieces_at(self, at: int) -> Pieces:
        entry = self._entry(at)
        if entry.pieces is None:
            entry.pieces = read_pieces(self._messages[at], self.facts_at(at))
        return entry.pieces

    def _entry(self, at: int) -> _Entry:
        if at not in self._entries:
            is_small = self._messages[at].tokens <= _LARGEST_CACHED
            self._entries[at] = _shared_entry(self._key(at)) if is_small else _Entry()
        return self._entries[at]

    def _key(self, at: int) -> bytes:
        """Hashes the message with all before it, since its facts may depend on those.

        A message's fingerprint won't do: it ignores blank lines that pieces are numbered by.
        """
        for message in self._messages[len(self._keys) - 1 : at + 1]:
            self._keys.append(_hashed(f"{self._keys[-1].hex()} {message!r}"))
        return self._keys[at + 1]


def _hashed(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16).digest()

"""The prompt caches of the demo's providers, by the same rules that replay assumes for them."""

from dataclasses import dataclass, field
from datetime import datetime
from os.path import commonprefix
from typing import NamedTuple

from ctxdash.prompts.cache_marks import CacheMarks
from ctxdash.prompts.messages import Message
from ctxdash.prompts.tokens import count_text
from ctxdash.providers.cache_rules import CacheKind, CacheRules, find_cache_rules


class CacheUse(NamedTuple):
    """What one call read and wrote, in the provider's tokens."""

    read: int = 0
    written: int = 0
    written_for_long: int = 0  # Part of `written`.


class _Entry(NamedTuple):
    lifetime_seconds: float
    used_at: datetime


def rules_of(model: str) -> CacheRules:
    rules = find_cache_rules(model)
    if rules is None:
        raise LookupError(f"The demo's model {model} has no cache rules.")
    return rules


@dataclass
class Cache:
    """What a provider holds of one conversation."""

    rules: CacheRules
    tool_tokens: int
    tokens_per_ours: float
    _prompt: list[Message] = field(default_factory=list)  # The latest.
    _entries: dict[int, _Entry] = field(default_factory=dict)  # By how many messages each holds.

    def serve(self, prompt: list[Message], marks: CacheMarks, now: datetime) -> CacheUse:
        """Reads what it can of the prompt, and stores what the rules let it."""
        shared = _shared_length(prompt, self._prompt)
        shared_start = _shared_start(prompt[shared:], self._prompt[shared:])
        self._prompt = prompt
        alive = {
            length: entry
            for length, entry in self._entries.items()
            if (now - entry.used_at).total_seconds() <= entry.lifetime_seconds
        }
        if self.rules.kind == CacheKind.MARKS:
            self._entries = {length: entry for length, entry in alive.items() if length <= shared}
            return self._serve_at_marks(marks, now)
        self._entries = {len(prompt): _Entry(self.rules.lifetime(is_long=False), now)}
        read = self._cacheable_tokens(shared, shared_start) if alive else 0
        return CacheUse(read=read - read % self.rules.step)

    def _serve_at_marks(self, marks: CacheMarks, now: datetime) -> CacheUse:
        """Reads the longest entry whole, and writes from there to the last mark."""
        read = 0
        if self._entries:
            longest = max(self._entries)
            self._entries[longest] = self._entries[longest]._replace(used_at=now)
            read = self._cacheable_tokens(longest)
        written = written_for_long = 0
        for mark in marks.marks:
            length = mark.at + 1
            if tokens := self._cacheable_tokens(length):
                self._entries.setdefault(length, _Entry(self.rules.lifetime(mark.is_long), now))
                written = max(0, tokens - read)
                if mark.is_long:
                    written_for_long = written
        return CacheUse(read, written, written_for_long)

    def _cacheable_tokens(self, length: int, more_tokens: int = 0) -> int:
        """Sizes the tools and the first `length` messages; 0 if they are under the minimum."""
        ours = self.tool_tokens + sum(message.tokens for message in self._prompt[:length])
        ours += more_tokens
        tokens = round(ours * self.tokens_per_ours)
        return tokens if tokens >= self.rules.minimum else 0


def _shared_length(prompt: list[Message], previous: list[Message]) -> int:
    length = 0
    for message, earlier in zip(prompt, previous, strict=False):
        if message.fingerprint != earlier.fingerprint:
            break
        length += 1
    return length


def _shared_start(messages: list[Message], previous: list[Message]) -> int:
    """Counts the tokens that the first of each open with, as pinned facts that have grown do."""
    if not messages or not previous or messages[0].role != previous[0].role:
        return 0
    return count_text(commonprefix([messages[0].text, previous[0].text]))  # noqa: RUF071

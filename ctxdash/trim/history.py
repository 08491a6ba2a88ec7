"""Messages as the caller gave them, beside what we read from them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ctxdash.facts import Facts
from ctxdash.prompts.messages import Message, read_messages
from ctxdash.prompts.tool_schemas import count_tools
from ctxdash.trim.agent.pieces import Pieces
from ctxdash.trim.cached_reader import CachedReader
from ctxdash.trim.outline import history_digests


@dataclass
class History:
    raw: list[Any]
    parsed: list[Message]
    facts_at: Callable[[int], Facts]
    pieces_at: Callable[[int], Pieces]

    @classmethod
    def read(
        cls,
        messages: Sequence[Any],
        pin_patterns: Iterable[str] = (),
        model: str = "",
        request_fields: Mapping[str, Any] | None = None,
    ) -> "History":
        raw = list(messages)
        parsed = read_messages(raw)
        reader = CachedReader(parsed, pin_patterns)
        return cls(raw, parsed, reader.facts_at, reader.pieces_at)

    @cached_property
    def digests(self) -> list[str]:
        return history_digests(self.parsed)

    def tool_tokens(self, tools: Sequence[Any] | None) -> int:
        """Counts the tools that are in the prompt after this history."""
        return count_tools(tools)

    def parsed_as(self, sent: Iterable[Any]) -> list[Message]:
        """Parses a trimmed copy of this history, reading only the messages that are new."""
        known = {id(raw): message for raw, message in zip(self.raw, self.parsed, strict=True)}
        return [known.get(id(raw)) or read_messages([raw])[0] for raw in sent]

    def first(self, count: int) -> "History":
        return History(self.raw[:count], self.parsed[:count], self.facts_at, self.pieces_at)

    def followed_by_last_of(self, other: "History") -> "History":
        def facts_at(at: int) -> Facts:
            return self.facts_at(at) if at < len(self.raw) else other.facts_at(len(other.raw) - 1)

        def pieces_at(at: int) -> Pieces:
            return self.pieces_at(at) if at < len(self.raw) else other.pieces_at(len(other.raw) - 1)

        raw = [*self.raw, other.raw[-1]]
        return History(raw, [*self.parsed, other.parsed[-1]], facts_at, pieces_at)

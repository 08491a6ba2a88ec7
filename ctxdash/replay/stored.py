"""What a replay is given: a conversation's messages and calls, as they were stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from ctxdash.facts import NO_FACTS, Facts
from ctxdash.prompts.cache_marks import CacheMarks
from ctxdash.prompts.copied_lines import CopiedLine
from ctxdash.prompts.input_limit import UNKNOWN_LIMIT, InputLimit
from ctxdash.prompts.messages import Kind
from ctxdash.prompts.ranges import Ranges
from ctxdash.providers.cache_rules import CacheRules
from ctxdash.providers.coding_agents import CodingAgent
from ctxdash.providers.pricing import Tariff
from ctxdash.providers.usage import Usage
from ctxdash.trim.relevance import Vector


class StoredMessage(NamedTuple):
    kind: Kind
    tokens: int
    fingerprint: bytes
    facts: Facts = NO_FACTS
    is_signed: bool = False
    tool_names: str = ""
    chunks: Sequence[int] = ()  # The tokens of each retrieved chunk.
    text: str = ""
    vector: Vector | None = None
    pieces: Mapping[str, Any] | None = (
        None  # As Pieces.dump wrote them. None if they weren't noted.
    )
    is_compaction: bool = False
    reasoning_tokens: int = 0  # On top of `tokens`, in the calls that bill it.


class ToolSize(NamedTuple):
    name: str
    tokens: int


@dataclass(slots=True)
class StoredCall:
    ranges: Ranges  # The positions of its request's messages.
    usage: Usage
    cost: Decimal | None
    tariff: Tariff | None
    fees: Decimal = Decimal(0)  # The part of its cost that no policy changes, such as searches.
    reply: int | None = None  # The position of its reply.
    reasoning_from: int | None = None  # The index of its first message whose reasoning is billed.
    tool_tokens: int = 0  # With any system prompt and tools that weren't logged.
    scale: float = 1.0  # Billed tokens for each estimated one.
    limit: InputLimit = UNKNOWN_LIMIT
    toolset: Sequence[ToolSize] = ()
    model: str = ""
    name: str = ""
    turn: int = 0
    time: float | None = None  # In seconds since 1970. None if the log gave no time.
    is_counted: bool = True  # If not, it is played only for the state that it leaves.
    usage_is_estimated: bool = False
    cache_is_unknown: bool = False  # Its usage was reported, but not what the cache served.
    has_held_history: bool = False  # The provider held it, and the app sent only what was new.
    summary_tariff: Tariff | None = None
    cut_tokens: int = 0  # Our estimate of what a live policy took out.
    sent_tokens: int = 0  # Our estimate of what was sent.
    task_finished: bool = False
    follows_compaction: bool = False
    agent: CodingAgent | None = None  # That made it.
    copied_lines: Sequence[CopiedLine] | None = None  # By its reply. None if not measured.
    cache_rules: CacheRules | None = None  # None if its model's aren't known.
    marks: CacheMarks | None = None  # The app's own. None if they weren't noted.
    was_marked: bool = False  # A live policy added marks of its own.
    # Seconds since another conversation sent the same tools and system prompt, if one lately did.
    opening_age: float | None = None
    opening_is_long_under_auto: bool = False  # That conversation's pauses call for an hour.
    # A call that a live policy changed is rebuilt as the app sent it. This is then the real one.
    rebuilt_from: "StoredCall | None" = None

    @property
    def tells_of_the_cache(self) -> bool:
        return not (self.usage_is_estimated or self.cache_is_unknown)

    @property
    def as_billed(self) -> "StoredCall":
        return self.rebuilt_from or self

"""Restates Langfuse's usage buckets as span attributes, so that input and output hold their parts.

By Langfuse's rule each bucket is apart from the rest. Not every sender keeps to it, so a total
that the sender gave settles which are.
"""

import re
from collections.abc import Mapping
from itertools import combinations
from typing import Any, NamedTuple

from ctxdash.formats.usage_names import (
    Count,
    count_named,
    is_another_measure,
    numbers_in,
    tier_named,
    words_of,
)

# Main counts under OpenAI's and Gemini's names hold their parts, all but Gemini's thoughts.
_PROVIDERS_OWN = re.compile("prompt|completion|candidates")
_DETAIL = re.compile(r"(?:prompt|completion)_(?:tokens_)?details|details\.|thought|cached_content")
_LIFETIMES = (Count.CACHE_WRITE_5M, Count.CACHE_WRITE_1H)
_UNDER_SEVERAL_NAMES = (Count.CACHE_READ, Count.CACHE_WRITE, Count.REASONING, *_LIFETIMES)


class _Main(NamedTuple):
    name: str = ""  # Empty if it wasn't given.
    tokens: int = 0


class _Part(NamedTuple):
    """Tokens that the input or the output may hold already."""

    of: Count
    tokens: int
    seems_apart: bool


def as_attributes(usage: Mapping[str, Any]) -> dict[str, Any]:
    """Gives the counts as GenAI attributes. The other buckets keep their names, under `usage`."""
    if usage.get("unit") not in (None, "TOKENS"):
        return {}
    buckets = {
        name: int(number)
        for name, number in numbers_in(usage)
        if number >= 0 and number % 1 == 0 and not is_another_measure(name)
    }
    given = {count: _pop_main(buckets, count) for count in (Count.INPUT, Count.OUTPUT)}
    total = _pop_main(buckets, Count.TOTAL).tokens
    tokens = {count: main.tokens for count, main in given.items()}
    rest = total - sum(tokens.values())
    parts = _parts(buckets, given)
    if not total:
        apart = [part for part in parts if part.seems_apart]
    elif rest == sum(buckets.values()):  # It may be Langfuse's own sum of every bucket.
        apart = [part for part in parts if part.seems_apart or _is_thinking(part, buckets)]
    else:
        apart = _adding_up_to(rest, parts)
    for part in apart:
        tokens[part.of] += part.tokens

    attributes = {f"usage.{name}": number for name, number in buckets.items()}
    if tokens[Count.INPUT]:
        attributes["gen_ai.usage.input_tokens"] = tokens[Count.INPUT]
    if tokens[Count.OUTPUT] or (tokens[Count.INPUT] and given[Count.OUTPUT].name):
        attributes["gen_ai.usage.output_tokens"] = tokens[Count.OUTPUT]
    if total and not any(tokens.values()):
        attributes["usage.total"] = total
    return attributes


def _pop_main(buckets: dict[str, int], count: Count) -> _Main:
    """Takes out the input, the output or the total: Langfuse's own name for it is the shortest."""
    name = min((name for name in buckets if count_named(name) == count), key=len, default="")
    tokens = buckets.pop(name, 0)
    for other, number in buckets.items():
        # Some versions take LangChain's input_priority from the input, though it is the input.
        if _is_a_tiers_main(other) and _side_of(other) == count:
            tokens = max(tokens, number)
    return _Main(name, tokens)


def _is_a_tiers_main(name: str) -> bool:
    return bool(tier_named(name)) and count_named(name) == Count.PART


def _side_of(name: str) -> Count | None:
    """Tells whether a bucket is of the input or of the output, if of either."""
    words = words_of(name)
    if words & {"output", "reasoning"}:
        return Count.OUTPUT
    return Count.INPUT if words & {"input", "cache"} else None


def _parts(buckets: Mapping[str, int], given: Mapping[Count, _Main]) -> list[_Part]:
    """Gathers the buckets into reads, writes, reasoning, and the rest of each side."""
    named: dict[Count, _Part] = {}
    others = {Count.INPUT: 0, Count.OUTPUT: 0}
    for name, tokens in buckets.items():
        count = count_named(name)
        side = _side_of(name)
        if side is None or count in given or _is_a_tiers_main(name):
            continue
        seems_apart = _seems_apart(name, given[side].name)
        if count and count in _UNDER_SEVERAL_NAMES:
            part = _Part(side, tokens, seems_apart)
            named[count] = max(part, named.get(count, part))
        elif seems_apart:
            others[side] += tokens
    if lifetimes := [named.pop(count) for count in _LIFETIMES if count in named]:
        writes = lifetimes[0]._replace(tokens=sum(part.tokens for part in lifetimes))
        named[Count.CACHE_WRITE] = max(writes, named.get(Count.CACHE_WRITE, writes))
    return [*named.values(), *(_Part(side, tokens, True) for side, tokens in others.items())]


def _seems_apart(name: str, name_of_main: str) -> bool:
    if name_of_main.startswith("candidates") and count_named(name) == Count.REASONING:
        return True
    is_langfuses_own = name.startswith(("input_", "output_"))
    if _PROVIDERS_OWN.match(name_of_main) and not is_langfuses_own:
        return False
    return not _DETAIL.search(name)


def _is_thinking(part: _Part, buckets: Mapping[str, int]) -> bool:
    """Tells Gemini's thoughts, which are beside its output where the total counts them."""
    return part.of == Count.OUTPUT and any("thought" in name for name in buckets)


def _adding_up_to(rest: int, parts: list[_Part]) -> list[_Part]:
    """Finds the parts that make up the rest of the total, or else those that seem to be apart."""
    likely = [part for part in parts if part.seems_apart]
    if sum(part.tokens for part in likely) == rest:
        return likely
    for size in range(len(parts) + 1):
        for chosen in combinations(parts, size):
            if sum(part.tokens for part in chosen) == rest:
                return list(chosen)
    return likely

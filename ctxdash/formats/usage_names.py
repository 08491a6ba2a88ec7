"""Tells what a usage field counts from the words in its name, however they are joined."""

import re
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from functools import lru_cache
from typing import Any

from ctxdash.lib.data_files import load_toml

_DATA = load_toml(__file__)
_FILLER = frozenset(_DATA["filler"])
_OTHER_MEASURES = frozenset(_DATA["other_measures"])
_TIERS = frozenset(_DATA["tiers"])
_MEANING_OF_WORD = {word: meaning for meaning, words in _DATA["words"].items() for word in words}
_COUNT_WORDS = frozenset(("token", "input", "output", "cache", "uncached", "reasoning"))

_WORD = re.compile(r"\d+[hm](?![a-z])|[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W_]+")
_NUMBER = re.compile(r"-?\d{1,30}(?:\.\d{1,30})?")
_DEEPEST = 5

LONGEST_NAME = 120


class Count(Enum):
    INPUT = auto()
    OUTPUT = auto()
    TOTAL = auto()
    UNCACHED = auto()
    CACHE_READ = auto()
    CACHE_WRITE = auto()
    CACHE_WRITE_5M = auto()
    CACHE_WRITE_1H = auto()
    REASONING = auto()
    INPUT_AUDIO = auto()
    OUTPUT_AUDIO = auto()
    OUTPUT_IMAGE = auto()
    CACHED_AUDIO = auto()
    PART = auto()  # Within another count, and at its price.


_COUNT_OF_WORDS = {
    frozenset(words.split()): count
    for count, spellings in {
        Count.INPUT: ["input", "input total"],
        Count.OUTPUT: ["output", "output total"],
        Count.TOTAL: ["total"],
        Count.REASONING: ["reasoning", "reasoning output"],
        Count.INPUT_AUDIO: ["audio input"],
        Count.OUTPUT_AUDIO: ["audio output"],
        Count.OUTPUT_IMAGE: ["image output"],
    }.items()
    for words in spellings
}
# The cache holds only input, so that word is left out of these.
_CACHE_COUNT_OF_WORDS = {
    frozenset(words.split()): count
    for count, spellings in {
        Count.UNCACHED: ["not cache", "uncached"],
        Count.CACHE_READ: ["cache", "cache read"],
        Count.CACHE_WRITE: ["cache write"],
        Count.CACHE_WRITE_5M: ["cache write minutes", "write minutes"],
        Count.CACHE_WRITE_1H: ["cache write hour", "write hour"],
        Count.CACHED_AUDIO: ["cache audio", "cache audio read"],
    }.items()
    for words in spellings
}


@lru_cache(maxsize=4096)  # Every record repeats the same names.
def words_of(name: str) -> frozenset[str]:
    """Gives a name's words without the filler, each as the one that stands for its meaning."""
    words = {word.lower() for word in _WORD.findall(name[:LONGEST_NAME])} - _FILLER
    return frozenset(_MEANING_OF_WORD.get(word, word) for word in words)


@lru_cache(maxsize=4096)
def count_named(name: str) -> Count | None:
    """Gives what a name counts, or None if it has a word that we don't know."""
    words = words_of(name) - {"token"} - _TIERS
    count = _COUNT_OF_WORDS.get(words) or _CACHE_COUNT_OF_WORDS.get(words - {"input"})
    if count in (Count.INPUT, Count.OUTPUT) and tier_named(name):
        return Count.PART  # What is left beside the tier's cache or reasoning.
    if count is None and words & {"part", "image"} and words <= _DATA["words"].keys():
        return Count.PART
    return count


def tier_named(name: str) -> str:
    return min(words_of(name) & _TIERS, default="")


def may_count_tokens(name: str) -> bool:
    """Tells whether a field of a usage object may hold tokens, and not a time or a price."""
    words = words_of(name)
    return bool(words & _COUNT_WORDS) and not is_another_measure(name)


def is_another_measure(name: str) -> bool:
    return bool(words_of(name) & _OTHER_MEASURES)


def as_number(value: object) -> float | None:
    """Reads a number, which may be written as text. Gives None for anything else."""
    if isinstance(value, bool):
        return None
    if isinstance(value, int | float):
        return value
    if isinstance(value, str) and _NUMBER.fullmatch(value.strip()):
        return float(value) if "." in value else int(value)
    return None


def numbers_in(holder: Mapping[str, Any], depth: int = 1) -> Iterator[tuple[str, float]]:
    """Yields each number in nested objects, with its dotted path."""
    for name, value in holder.items():
        if isinstance(value, Mapping):
            if depth < _DEEPEST:
                for path, inner in numbers_in(value, depth + 1):
                    yield f"{name}.{path}", inner
        elif (number := as_number(value)) is not None:
            yield str(name), number

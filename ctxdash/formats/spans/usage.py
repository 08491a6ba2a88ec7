"""Reads a span's token counts by the words in their names, and notes those that it can't read."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from ctxdash.formats.fields import decoded
from ctxdash.formats.provider_usage import ReportedUsage, read_usage
from ctxdash.formats.spans.attributes import NAMES, USAGE, RawSpan, Restated
from ctxdash.formats.unread_usage import is_accounted_for, unread_fields
from ctxdash.formats.usage_names import (
    LONGEST_NAME,
    Count,
    as_number,
    count_named,
    is_another_measure,
    may_count_tokens,
    numbers_in,
    tier_named,
    words_of,
)

_USAGE_OBJECT = re.compile(
    r"(?:^|\.)(?:(?:token_?)?usage(?:_?metadata|_?details)?|token_counts?)\.", re.IGNORECASE
)
_NAMESPACES = sorted((f"{name}." for name in USAGE["namespaces"]), key=len, reverse=True)
_SETTINGS = tuple(USAGE["settings"])
_CHAT_NAMES = {
    Count.INPUT: "prompt_tokens",
    Count.OUTPUT: "completion_tokens",
    Count.TOTAL: "total_tokens",
    Count.CACHE_READ: "cached_tokens",
    Count.CACHE_WRITE: "cache_creation_input_tokens",
    Count.REASONING: "reasoning_tokens",
}
_CHAT_DETAILS = {
    Count.CACHE_WRITE_1H: ("cache_creation", "ephemeral_1h_input_tokens"),
    Count.INPUT_AUDIO: ("prompt_tokens_details", "audio_tokens"),
    Count.CACHED_AUDIO: ("prompt_tokens_details", "cached_tokens_details", "audio_tokens"),
    Count.OUTPUT_AUDIO: ("completion_tokens_details", "audio_tokens"),
    Count.OUTPUT_IMAGE: ("completion_tokens_details", "image_tokens"),
}


class SpanUsage(NamedTuple):
    reported: ReportedUsage | None = None
    raw: Mapping[str, Any] | None = None  # As a provider's usage object.
    unread: tuple[str, ...] = ()
    is_a_models: bool = False  # Something in it is surely a model's usage, even if it is unread.
    service_tier: str = ""  # Where the counts' names tell it.


class _Name(NamedTuple):
    counted: Count | None  # What its words say that it counts.
    is_a_models: bool  # If not, they may be the tokens of anything, such as of a document.


class _Field(NamedTuple):
    name: str
    value: Any
    meaning: _Name


def read_span_usage(raw: RawSpan, restated: Restated) -> SpanUsage:
    """Reads a span's usage. Raises ValueError if a standard attribute holds no count."""
    fields = sorted(_usage_fields(raw.attributes), key=_preference)
    if not fields and not restated.usage:
        return SpanUsage()
    if restated.usage and (reported := read_usage(restated.usage)):
        unknown = [field.name for field in fields if field.value and not field.meaning.counted]
        unread = (*unread_fields(restated.usage, reported), *unknown)
        return SpanUsage(reported, restated.usage, unread, is_a_models=True)
    chosen = _one_for_each_count(fields)
    counts = {count: field.value for count, field in chosen.items()}
    if by_lifetime := counts.get(Count.CACHE_WRITE_5M, 0) + counts.get(Count.CACHE_WRITE_1H, 0):
        counts[Count.CACHE_WRITE] = max(by_lifetime, counts.get(Count.CACHE_WRITE, 0))
    usage = _as_chat_usage(counts)
    reported = read_usage(usage) if usage else None
    if reported or Count.UNCACHED in counts or Count.CACHE_READ in counts:
        is_apart = restated.input_excludes_cache or _has_anthropics_names(chosen, raw)
        if corrected := _with_the_cache(counts, is_apart) | _with_the_reasoning(reported):
            usage |= corrected
            reported = read_usage(usage)

    unread = tuple(field.name for field in fields if _is_unread(field, chosen, reported))
    if reported and not _tells_of_the_cache(counts, raw.scope):
        reported = replace(reported, has_cache=False)
    is_a_models = any(field.meaning.is_a_models for field in fields)
    tier = max(tier_named(field.name) for field in fields) if is_a_models else ""
    return SpanUsage(reported, usage or None, unread, is_a_models, tier)


def _usage_fields(attributes: Mapping[str, Any]) -> Iterator[_Field]:
    """Yields the attributes that look like counts of tokens, and those in an object of them."""
    for name, value in attributes.items():
        if not _may_hold_usage(name) or value is None or value == "":
            continue
        if name in USAGE["standard"]:
            yield _Field(name, value, _Name(count_named(name.rpartition(".")[2]), True))
            continue
        if isinstance(value, str) and value.startswith("{"):
            value = decoded(value.replace("'", '"'))  # LangSmith writes a dict as Python prints it.
        for path, number in numbers_in({name: value}):
            if meaning := _meaning_of(path):
                is_a_count = number >= 0 and number % 1 == 0  # Some emitters give -1 for unknown.
                yield _Field(
                    path, number, meaning if is_a_count else meaning._replace(counted=None)
                )


@lru_cache(maxsize=4096)  # Every span repeats the same names.
def _may_hold_usage(name: str) -> bool:
    if len(name) > LONGEST_NAME or name.startswith(_SETTINGS):
        return False
    return "token" in words_of(name) or "usage" in name.lower()


@lru_cache(maxsize=4096)
def _meaning_of(name: str) -> _Name | None:
    """Reads a name. Gives None if it is no count of tokens, as cpu.usage.total is none."""
    if is_another_measure(name):
        return None
    namespace = next((each for each in _NAMESPACES if name.startswith(each)), "")
    rest = name.removeprefix(namespace)
    says_tokens = "token" in words_of(name)
    if match := _USAGE_OBJECT.search(rest):
        leaf = rest[match.end() :]
        is_a_count = count_named(leaf) is not None or may_count_tokens(leaf)
        if says_tokens or (is_a_count and match.start() == 0):
            return _Name(count_named(leaf), is_a_models=True)
        return None
    if not says_tokens:
        return None
    if count := count_named(rest):
        return _Name(count, is_a_models=True)
    return _Name(count_named(rest.rpartition(".")[2]), is_a_models=False)


def _preference(field: _Field) -> tuple[int, bool]:
    standard = USAGE["standard"]
    rank = standard.index(field.name) if field.name in standard else len(standard)
    return rank, not field.name.startswith("gen_ai.")


def _one_for_each_count(fields: list[_Field]) -> dict[Count, _Field]:
    """Takes the first field for each count, unless it is 0 and another isn't."""
    chosen: dict[Count, _Field] = {}
    for field in fields:
        count = field.meaning.counted
        if count is None or not field.meaning.is_a_models:
            continue
        if count not in chosen or (as_number(chosen[count].value) == 0 and field.value):
            chosen[count] = field
    return chosen


def _as_chat_usage(counts: Mapping[Count, Any]) -> dict[str, Any]:
    usage = {name: counts[count] for count, name in _CHAT_NAMES.items() if count in counts}
    for count, (*holders, name) in _CHAT_DETAILS.items():
        if counts.get(count):
            place = usage
            for holder in holders:
                place = place.setdefault(holder, {})
            place[name] = counts[count]
    return usage


def _with_the_reasoning(reported: ReportedUsage | None) -> dict[str, Any]:
    """Gives the output anew, if it is too small to hold the reasoning. Gemini counts that apart."""
    if not reported or reported.usage.reasoning_tokens <= reported.usage.output_tokens:
        return {}
    return {"completion_tokens": reported.usage.output_tokens + reported.usage.reasoning_tokens}


def _with_the_cache(counts: Mapping[Count, Any], is_apart: bool) -> dict[str, Any]:
    """Gives the input and the total anew, if the input leaves the cache out.

    By the conventions it doesn't, but some emitters pass on Anthropic's counts as they are.
    """
    given = as_number(counts.get(Count.INPUT)) or 0
    cached = counts.get(Count.CACHE_READ, 0) + counts.get(Count.CACHE_WRITE, 0)
    if Count.UNCACHED in counts:
        whole = max(given, counts[Count.UNCACHED] + cached)
    elif Count.INPUT in counts and (is_apart or cached > given):
        whole = given + cached
    else:
        return {}
    corrected = {"prompt_tokens": whole}
    total = counts.get(Count.TOTAL)
    if total and total < whole + (as_number(counts.get(Count.OUTPUT)) or 0):
        corrected["total_tokens"] = total + whole - given
    return corrected


def _has_anthropics_names(chosen: Mapping[Count, _Field], raw: RawSpan) -> bool:
    """Tells whether the counts are a copy of Anthropic's usage object, under no convention."""
    caches = [
        chosen[count].name for count in (Count.CACHE_READ, Count.CACHE_WRITE) if count in chosen
    ]
    if Count.INPUT not in chosen or not caches:
        return False
    given = chosen[Count.INPUT]
    if given.name.startswith(("gen_ai.", "ai.")) or not given.name.endswith("input_tokens"):
        return False
    if any("details" in name or "cached" in name for name in caches):  # OpenAI's or LangChain's.
        return False
    if Count.TOTAL in chosen and Count.OUTPUT in chosen:
        cached = max(chosen[count].value for count in chosen if chosen[count].name in caches)
        output = as_number(chosen[Count.OUTPUT].value) or 0
        adds_up = chosen[Count.TOTAL].value == given.value + output
        if adds_up and cached <= given.value:
            return False
    model = str(raw.first(*NAMES["response_model"], *NAMES["request_model"]))
    return "claude" in model.lower() or caches[0].endswith("_input_tokens")


def _is_unread(
    field: _Field, chosen: Mapping[Count, _Field], reported: ReportedUsage | None
) -> bool:
    number = as_number(field.value)
    if not number:
        return False
    if reported and field in chosen.values():
        return False
    return not is_accounted_for(field.meaning.counted, number, reported)


def _tells_of_the_cache(counts: Mapping[Count, Any], scope: str) -> bool:
    """Tells whether the reads are known. Many emitters give a write alone on a first call."""
    if Count.CACHE_READ in counts or counts.get(Count.CACHE_WRITE):
        return True
    return scope in USAGE["omit_an_unread_cache"]

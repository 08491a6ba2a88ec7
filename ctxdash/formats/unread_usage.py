"""Finds the fields of a provider's usage object that look like token counts, and weren't read."""

from collections.abc import Container, Mapping
from typing import Any

from ctxdash.formats.provider_usage import ReportedUsage, paths_read
from ctxdash.formats.usage_names import Count, count_named, may_count_tokens, numbers_in, words_of
from ctxdash.providers.usage import Usage

# Priced apart from the counts (price_modifiers.toml), or only a remark on them.
_KNOWN_ELSEWHERE = ("citation_tokens", "context_details.")
_NEED_NO_READING = (
    Count.TOTAL,
    Count.PART,
    Count.INPUT_AUDIO,
    Count.OUTPUT_AUDIO,
    Count.OUTPUT_IMAGE,
    Count.CACHED_AUDIO,
)


def unread_fields(raw: object, reported: ReportedUsage | None) -> tuple[str, ...]:
    """Names them. A field that is 0, or that repeats a count under another name, hides nothing."""
    if not isinstance(raw, Mapping):
        return ()
    read = paths_read(raw)
    unread = []
    for path, number in numbers_in(raw):
        if not number or path in read or path.startswith(_KNOWN_ELSEWHERE):
            continue
        if may_count_tokens(path) and not is_accounted_for(count_named(path), number, reported):
            unread.append(path)
    return tuple(unread)


def unread_attributes(
    attributes: Mapping[str, Any], known: Container[str], reported: ReportedUsage | None
) -> tuple[str, ...]:
    """Does the same for an event, whose counts stand among attributes of every other kind."""
    return tuple(
        name
        for name, number in numbers_in(attributes)
        if number
        and name not in known
        and "token" in words_of(name)
        and may_count_tokens(name)
        and not is_accounted_for(count_named(name.rpartition("usage.")[2]), number, reported)
    )


def is_accounted_for(count: Count | None, number: float, reported: ReportedUsage | None) -> bool:
    """Tells whether what was read already holds this number, as a count of that meaning."""
    if reported is None or count is None:
        return False
    return count in _NEED_NO_READING or number in _values_of(count, reported.usage)


def _values_of(count: Count, usage: Usage) -> tuple[int, ...]:
    """Gives what a field of that meaning may hold, by any provider's convention."""
    unread = usage.input_tokens - usage.cache_read_tokens
    fresh = unread - usage.cache_write_tokens
    return {
        Count.INPUT: (usage.input_tokens, fresh),
        Count.OUTPUT: (usage.output_tokens, usage.output_tokens - usage.reasoning_tokens),
        Count.UNCACHED: (unread, fresh),
        Count.CACHE_READ: (usage.cache_read_tokens,),
        Count.CACHE_WRITE: (usage.cache_write_tokens,),
        Count.CACHE_WRITE_5M: (usage.cache_write_tokens - usage.cache_write_1h_tokens,),
        Count.CACHE_WRITE_1H: (usage.cache_write_1h_tokens,),
        Count.REASONING: (usage.reasoning_tokens,),
    }[count]

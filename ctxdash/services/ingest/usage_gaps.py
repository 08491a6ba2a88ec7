"""What a call's log leaves unknown of its usage."""

from typing import NamedTuple

from ctxdash.formats.entry import LoggedCall
from ctxdash.formats.unread_usage import unread_fields
from ctxdash.formats.usage_names import LONGEST_NAME, words_of
from ctxdash.lib.db_text import storable

_MOST_FIELDS = 10


class UsageGaps(NamedTuple):
    """Two columns of a call."""

    cache_is_unknown: bool
    unread_usage: list[str] | None


def gaps_of(call: LoggedCall) -> UsageGaps:
    unread = call.unread_usage
    if unread is None:
        unread = unread_fields(call.raw_usage, call.reported)
    names = as_stored_names(unread)
    return UsageGaps(_cache_is_unknown(call, names), names or None)


def as_stored_names(names: tuple[str, ...]) -> list[str]:
    return [storable(name[:LONGEST_NAME]) for name in dict.fromkeys(names)][:_MOST_FIELDS]


def _cache_is_unknown(call: LoggedCall, unread: list[str]) -> bool:
    reported = call.reported
    if not reported or not (reported.has_input or reported.has_output):
        return False  # Its usage is estimated, which says as much.
    if reported.usage.cache_read_tokens:
        return False
    return not reported.has_cache or any(map(_may_be_the_cache, unread))


def _may_be_the_cache(name: str) -> bool:
    words = words_of(name)
    return "cache" in words or not words & {"output", "reasoning"}

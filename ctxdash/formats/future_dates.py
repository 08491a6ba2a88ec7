"""Refuses calls that are dated far in the future. One would stretch every all-time chart to it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from ctxdash.formats import Entry, Item, Problem
from ctxdash.lib.i18n import gettext_noop

_LEEWAY = timedelta(days=30)  # Far more than a wrong time zone or a drifting clock explains.


def split_off_future(line: int, entry: Entry) -> tuple[Entry | None, Problem | None]:
    """Gives the entry without its future calls, or None if it has no others, and their problem."""
    latest = datetime.now(UTC) + _LEEWAY
    future = [call.timestamp for call in entry.calls if call.timestamp and call.timestamp > latest]
    if not future:
        return entry, None
    cause = gettext_noop("the date %(date)s is more than %(days)s days in the future") % {
        "date": future[0].date().isoformat(),
        "days": _LEEWAY.days,
    }
    calls = [call for call in entry.calls if not call.timestamp or call.timestamp <= latest]
    return replace(entry, calls=calls) if calls else None, Problem(line, cause)


def without_future_calls(items: Iterable[Item]) -> Iterator[Item]:
    """Puts a problem in the place of each entry's future calls."""
    for item in items:
        if isinstance(item, Problem) or not isinstance(item[1], Entry):
            yield item
            continue
        entry, problem = split_off_future(item[0], item[1])
        if problem:
            yield problem
        if entry:
            yield item[0], entry

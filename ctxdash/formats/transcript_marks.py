"""Shares a transcript's cache marks out among its calls.

A transcript shows each message once, and apps move their marks from call to call. So a mark on a
message says that some call had it there, and the usage has to say which.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

from ctxdash.formats.entry import LoggedCall
from ctxdash.prompts.cache_marks import CacheMarks, Mark
from ctxdash.prompts.messages import Kind, Message
from ctxdash.providers.usage import Usage

_MOST_MARKS = 4  # In one request, at any provider.
# How far our estimate of the uncached part of a prompt may be from the provider's count.
_SLACK_TOKENS = 20
_SLACK_SHARE = 0.25


def share_out_marks(
    calls: Sequence[LoggedCall], messages: Sequence[Message], tool_tokens: int, found: CacheMarks
) -> None:
    """Sets each call's `cache_marks`, from those `found` in the whole transcript.

    Every call gets the marks on the tools, the system prompt and the request itself. A mark on
    another message goes to the first call that sent it, unless that call cached less, and to any
    later call whose cached part ends there.
    """
    history_start = next(
        (at for at, message in enumerate(messages) if message.kind != Kind.SYSTEM), len(messages)
    )
    opening = [mark for mark in found.marks if mark.at < history_start][-_MOST_MARKS:]
    history = _HistoryMarks(
        [mark for mark in found.marks if mark.at >= history_start], messages, tool_tokens
    )
    shows_writes = any(call.reported and call.reported.usage.cache_write_tokens for call in calls)
    sent_before = 0
    for call in calls:
        own = history.between(sent_before, call.sent)[-_MOST_MARKS:]
        sent_before = call.sent
        marks = [*opening, *own]
        if shows_writes and call.reported and call.reported.has_input:
            marks = history.borne_out(opening, own, call.sent, call.reported.usage)
        if len(marks) > _MOST_MARKS:
            marks = [*marks[: _MOST_MARKS - 1], marks[-1]]
        field = found.field if marks or found.top_level else ""
        call.cache_marks = found._replace(marks=tuple(marks), field=field)


class _HistoryMarks:
    """The marks after the system prompt, and where each lies by our count of tokens."""

    def __init__(self, marks: list[Mark], messages: Sequence[Message], tool_tokens: int) -> None:
        self._marks = marks
        self._tokens_before = list(accumulate((m.tokens for m in messages), initial=tool_tokens))

    def between(self, start: int, stop: int) -> list[Mark]:
        return self._marks[self._count_before(start) : self._count_before(stop)]

    def borne_out(
        self, opening: list[Mark], own: list[Mark], sent: int, usage: Usage
    ) -> list[Mark]:
        """Gives the marks of a call of `sent` messages that agree with how much it cached."""
        cached = usage.cache_read_tokens + usage.cache_write_tokens
        if not cached or not usage.input_tokens:
            return opening
        size = self._tokens_before[sent]
        cached_to = size * min(1, cached / usage.input_tokens)
        slack = _SLACK_TOKENS + _SLACK_SHARE * min(cached_to, size - cached_to)
        marks = [*opening, *(mark for mark in own if self._end(mark) <= cached_to + slack)]
        nearest = self._nearest(cached_to, sent)
        if nearest and nearest not in marks and abs(self._end(nearest) - cached_to) <= slack:
            marks = sorted([*marks, nearest], key=self._end)
        is_explained = bool(marks) and self._end(marks[-1]) >= cached_to - slack
        if is_explained or size - cached_to <= slack:
            return marks
        # Its last mark has since moved on. Replay finds it from the usage, if none is noted.
        return []

    def _nearest(self, tokens: float, sent: int) -> Mark | None:
        count = self._count_before(sent)
        after = bisect_left(self._marks, tokens, hi=count, key=self._end)
        around = self._marks[max(0, after - 1) : min(count, after + 1)]
        return min(around, key=lambda mark: abs(self._end(mark) - tokens), default=None)

    def _count_before(self, position: int) -> int:
        return bisect_left(self._marks, position, key=lambda mark: mark.at)

    def _end(self, mark: Mark) -> int:
        return self._tokens_before[mark.at + 1] - mark.tokens_after

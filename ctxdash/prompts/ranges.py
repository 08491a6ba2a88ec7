"""A call's messages, as ranges of positions in its conversation.

A run is `[start, stop]`, without `stop`. A history that only grows is a single run, so a
call takes the same space at turn 500 as at turn 1.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

Ranges = list[list[int]]

_CANDIDATES = 50  # Bounds the search in a history that repeats one message without end.


def to_ranges(positions: Iterable[int]) -> Ranges:
    ranges: Ranges = []
    for position in positions:
        if ranges and ranges[-1][1] == position:
            ranges[-1][1] += 1
        else:
            ranges.append([position, position + 1])
    return ranges


def positions_of(ranges: Ranges) -> Iterator[int]:
    for start, stop in ranges:
        yield from range(start, stop)


def length_of(ranges: Ranges) -> int:
    return sum(stop - start for start, stop in ranges)


def first(ranges: Ranges, count: int) -> Ranges:
    """The ranges of the first `count` messages."""
    clipped = []
    for start, stop in ranges:
        if count <= 0:
            break
        clipped.append([start, min(stop, start + count)])
        count -= stop - start
    return clipped


def common_prefix(these: Ranges, those: Ranges) -> int:
    """How many messages two lists share from their beginning."""
    count = 0
    for (start, stop), (other_start, other_stop) in zip(these, those, strict=False):
        if start != other_start:
            break
        count += min(stop, other_stop) - start
        if stop != other_stop:
            break
    return count


def align(stored: Sequence[str], incoming: Sequence[str], fresh_from: int) -> list[int]:
    """A position for each incoming digest: a stored one if it fits, or else the next free one.

    From `fresh_from` on, messages are the call's new input and its reply. A second "yes"
    there is a second message, so those match only what was stored after their predecessor.
    """
    places = defaultdict(list)
    for position, digest in enumerate(stored):
        places[digest].append(position)

    def run_length(position: int, at: int) -> int:
        pairs = zip(range(position, len(stored)), range(at, len(incoming)), strict=False)
        return next(
            (n for n, (p, i) in enumerate(pairs) if stored[p] != incoming[i]),
            len(stored) - position,
        )

    positions: list[int] = []
    used: set[int] = set()
    free, previous, floor = len(stored), -1, -1
    for at, digest in enumerate(incoming):
        following = previous + 1
        if at and following < len(stored) and stored[following] == digest and following not in used:
            position = following
        else:
            options = [p for p in places.get(digest, ())[-_CANDIDATES:] if p not in used]
            # Out of order, a later call has already brought this question with its reply.
            is_early = previous >= len(stored)
            options = [p for p in options if p > floor or (is_early and run_length(p, at) > 1)]
            position = max(options, key=lambda p: (run_length(p, at), p), default=free)
        free += position == free
        previous = position
        floor = position if at + 1 >= fresh_from else -1
        used.add(position)
        positions.append(position)
    return positions

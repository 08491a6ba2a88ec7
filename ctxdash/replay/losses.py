"""Which calls would have gone without which facts."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ctxdash.replay.conversation import Trace
from ctxdash.replay.engine import Replayed


class Loss(NamedTuple):
    """A reused fact that a call would have gone without."""

    conversation_key: int
    conversation: str
    call: str
    call_number: int
    turn: int
    kind: str
    stated_in_turn: int
    fact: str  # Its keyed hash.
    reply: int  # The position of the reply that reused it.


def losses_in(trace: Trace, results: Iterable[Replayed]) -> Iterator[Loss]:
    for result in results:
        step = result.step
        for need in result.lost if step.call.is_counted else ():
            turns_back = step.request.turn - step.request.outline.turn_at(need.latest)
            call, stated = step.call, max(1, step.call.turn - turns_back)
            yield Loss(
                trace.key,
                trace.name,
                call.name,
                step.number,
                call.turn,
                need.kind,
                stated,
                need.key,
                call.reply or 0,
            )


def grouped(losses: Iterable[Loss]) -> list[tuple[Loss, int]]:
    """Each fact's first loss in a conversation, and how many calls would lose it."""
    groups: dict[tuple[int, str], list[Loss]] = {}
    for loss in losses:
        groups.setdefault((loss.conversation_key, loss.fact), []).append(loss)
    return [(group[0], len(group)) for group in groups.values()]

"""Moves the system messages that a cut has left where Anthropic refuses them."""

from collections.abc import Collection, Sequence

from ctxdash.prompts.messages import Kind, Message
from ctxdash.trim.edit import Part


def with_system_messages_placed(
    parts: Sequence[Part], parsed: Sequence[Message], inside_pairs: Collection[int]
) -> list[Part]:
    """Moves each stranded system message on to the next place that takes one.

    That is after a user's message or a tool's result, and either last or before an assistant's.
    They keep their order, since a later one may undo an earlier one's change of tools.
    """
    placed: list[Part] = []
    waiting: list[Part] = []
    for part in parts:
        kind = part.kind_in(parsed)
        if kind == Kind.SYSTEM:
            waiting.append(part)
            continue
        if waiting:
            previous = placed[-1] if placed else None
            follows_input = previous is not None and previous.kind_in(parsed) != Kind.ASSISTANT
            precedes_a_reply = kind == Kind.ASSISTANT and part.at not in inside_pairs
            if (follows_input and precedes_a_reply) or _is_as_given(previous, waiting, part):
                placed += waiting
                waiting = []
            elif previous is None:
                count = _count_leading(waiting)
                placed += waiting[:count]
                waiting = waiting[count:]
        placed.append(part)
    return placed + waiting


def _is_as_given(previous: Part | None, run: list[Part], following: Part) -> bool:
    """Tells whether a run of system messages still stands between the app's same two messages."""
    first = 0
    if previous is not None:
        if previous.at is None:
            return False
        first = previous.at + 1
    return [part.at for part in [*run, following]] == list(range(first, first + len(run) + 1))


def _count_leading(run: list[Part]) -> int:
    """Counts the messages of the system prompt itself, which open the app's history."""
    return sum(1 for index, part in enumerate(run) if part.at == index)

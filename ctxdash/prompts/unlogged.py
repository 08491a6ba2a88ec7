"""Scales logged messages to the bill, where the system prompt and tools weren't logged.

Such a prompt has a fixed part of unknown size, which grows by jumps as tools are loaded. None of
that may pass for history, or a replay would claim to cut it.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ctxdash.prompts.breakdown import HIGHEST_SCALE, LOWEST_SCALE, PRIOR_TOKENS

# An agent wraps each step in call ids and reminders, which are history though they aren't logged.
_MOST_WRAPPING_TOKENS = 1000


class PromptSize(NamedTuple):
    estimated: int
    billed: int
    follows_compaction: bool = False


def scales_beside_fixed_part(prompts: Iterable[PromptSize]) -> Iterator[float]:
    """Yields the billed tokens for each estimated one, for a conversation's prompts in their order.

    Each rests only on the prompts up to it, so a log that is read as it grows gives the same.
    """
    grown_estimated = grown_billed = PRIOR_TOKENS
    previous = None
    openings = []  # Prompts with next to no history, which show the fixed part best.
    for prompt in prompts:
        if previous is None or prompt.follows_compaction:
            openings.append(prompt)
        elif _is_plain_growth(previous, prompt):
            grown_estimated += prompt.estimated - previous.estimated
            grown_billed += prompt.billed - previous.billed
        previous = prompt
        slope = min(grown_billed / grown_estimated, HIGHEST_SCALE)
        fixed = min(opening.billed - opening.estimated * slope for opening in openings)
        yield _scale_that_fits(prompt, slope, fixed)


def _is_plain_growth(previous: PromptSize, prompt: PromptSize) -> bool:
    """Tells whether the new messages account for the change in the bill."""
    estimated = prompt.estimated - previous.estimated
    billed = prompt.billed - previous.billed
    least = LOWEST_SCALE * estimated - _MOST_WRAPPING_TOKENS
    most = HIGHEST_SCALE * estimated + _MOST_WRAPPING_TOKENS
    return estimated > 0 and least <= billed <= most


def _scale_that_fits(prompt: PromptSize, slope: float, fixed: float) -> float:
    """Lowers the slope until the messages leave room for the fixed part.

    That matters once an agent has cleared old tool results, which its log still holds.
    """
    if not prompt.estimated:
        return 1.0
    room = (prompt.billed - fixed) / prompt.estimated
    return min(max(min(slope, room), LOWEST_SCALE), prompt.billed / prompt.estimated)

"""How much of a trimmed prompt the provider would have served from its cache.

An ideal cache flatters every policy, so a replayed call is credited with the same share
of its reusable prefix that the provider really served on that call.
"""

from collections.abc import Iterable
from itertools import zip_longest

from ctxdash.providers.usage import Usage
from ctxdash.trim.plan import HEADING_TOKENS, Notes, Plan, Request

USUAL_CACHE_MINIMUM = 1024  # Providers don't cache a shorter prefix, unless the log shows it.


def cache_minimum(usages: Iterable[Usage]) -> int:
    return min([USUAL_CACHE_MINIMUM, *(u.cache_read_tokens for u in usages if u.cache_read_tokens)])


class CacheUse:
    """What the provider's cache did for one logged call."""

    __slots__ = ("minimum", "preamble", "scale", "served", "share_written", "shared", "warm")

    def __init__(
        self,
        logged: Usage,
        earlier: Usage,
        request: Request,
        scale: float,
        shared: int | None,
        minimum: int,
    ) -> None:
        """`shared` messages open both this prompt and the cached one; None if not even the tools do."""
        sizes, read = request.outline.tokens_before, logged.cache_read_tokens
        unlogged = max(0.0, logged.input_tokens - request.tokens * scale)
        self.preamble = unlogged + request.tool_tokens * scale
        self.scale, self.shared, self.minimum = scale, shared, minimum
        reusable = 0 if shared is None else self.preamble + sizes[shared] * scale
        self.served = min(1.0, read / reusable) if reusable else 0.0
        # Reads that the last call can't explain, as of a system prompt that ends in the
        # time of day, come before any cut and so survive it.
        system = self.preamble + sizes[min(request.outline.history_start, request.end)] * scale
        self.warm = min(read, round(system)) if read > reusable else 0
        self.share_written = _share_written(logged, earlier)

    def replayed(self, tokens: int, plan: Plan, cached: Plan | None) -> tuple[int, int]:
        """Tokens read and written, when the cache holds the prompt of the plan `cached`."""
        read = self.warm
        if self.served and self.shared is not None:
            # A cache that is written to explicitly matches whole messages only.
            common = _common_tokens(plan, cached or plan, self.shared, not self.share_written)
            if (reusable := self.preamble + common * self.scale) >= self.minimum:
                read = max(read, round(self.served * reusable))
        if read > tokens:
            return tokens, 0
        return read, round(self.share_written * (tokens - read)) if tokens >= self.minimum else 0


def _share_written(*usages: Usage) -> float:
    """Of the tokens that weren't read from the cache, the share that was written to it."""
    for usage in usages:
        if (missed := usage.input_tokens - usage.cache_read_tokens) > 0:
            return min(1.0, usage.cache_write_tokens / missed)
    return 0.0


def _common_tokens(plan: Plan, cached: Plan, stop: int, matches_by_token: bool) -> int:
    """Estimated tokens that two trimmed prompts open with; as logged, they agreed up to `stop`."""
    outline, notes = plan.request.outline, plan.notes
    for cut, other in zip_longest(plan.cuts, cached.cuts):
        if not cut or not other or cut.stop != other.stop or cut.start != other.start:
            stop = min(stop, (cut or other).start, (other or cut).start)
            break
    if plan.cleared != cached.cleared:
        stop = min(stop, *set(plan.cleared) ^ set(cached.cleared))
    tokens = 0
    if notes == cached.notes:
        tokens = notes.tokens if notes and notes.at <= stop else 0
    else:
        stop = min(stop, *(each.at for each in (notes, cached.notes) if each))
        if notes and cached.notes and matches_by_token and notes.at == cached.notes.at == stop:
            tokens = _common_pins(notes, cached.notes)
    for cut in plan.cuts:
        if cut.start < stop:
            tokens -= outline.history_tokens(cut.start, min(cut.stop, stop))
    if plan.cleared and plan.cleared[0] < stop:
        last = min(stop, plan.cleared[-1] + 1)
        tokens -= outline.clearable_before[last] - outline.clearable_before[plan.cleared[0]]
    return tokens + outline.tokens_before[stop]


def _common_pins(notes: Notes, cached: Notes) -> int:
    lines, old = notes.pins.lines, cached.pins.lines
    if lines[: len(old)] == old:
        return HEADING_TOKENS + cached.pins.tokens
    tokens = HEADING_TOKENS
    for line, other in zip(lines, old, strict=False):
        if line != other:
            break
        tokens += line.tokens
    return tokens

"""How much of a trimmed prompt the provider would have served from its cache.

An ideal cache flatters every policy, so a replayed call is credited with the same share
of its reusable prefix that the provider really served on that call.
"""

from collections.abc import Iterable

from ctxdash.providers.usage import Usage
from ctxdash.trim.common_prefix import common_tokens
from ctxdash.trim.plan import Plan, Request

USUAL_CACHE_MINIMUM = 1024  # Providers don't cache a shorter prefix, unless the log shows it.


def cache_minimum(usages: Iterable[Usage]) -> int:
    reads = [usage.cache_read_tokens for usage in usages if usage.cache_read_tokens]
    return min([USUAL_CACHE_MINIMUM, *reads])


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
        """Sets a call's reads against the `shared` messages that also open the cached prompt.

        `shared` is None if not even the tools are the same.
        """
        sizes = request.outline.tokens_before
        read = logged.cache_read_tokens
        unlogged = max(0.0, logged.input_tokens - request.tokens * scale)
        self.preamble = unlogged + request.tool_tokens * scale
        self.scale = scale
        self.shared = shared
        self.minimum = minimum
        reusable = 0 if shared is None else self.preamble + sizes[shared] * scale
        self.served = min(1.0, read / reusable) if reusable else 0.0
        # Reads that the last call can't explain, as of a system prompt that ends in the
        # time of day, come before any cut and so survive it.
        system = self.preamble + sizes[min(request.outline.history_start, request.end)] * scale
        self.warm = min(read, round(system)) if read > reusable else 0
        self.share_written = _share_written(logged, earlier)

    def read_and_written(self, tokens: int, plan: Plan, cached: Plan | None) -> tuple[int, int]:
        """Counts the tokens read and written, when the cache holds the prompt of the plan `cached`."""
        read = self.warm
        if self.served and self.shared is not None:
            # A cache that is written to explicitly matches whole messages only.
            common = common_tokens(plan, cached or plan, self.shared, not self.share_written)
            reusable = self.preamble + common * self.scale
            if reusable >= self.minimum:
                read = max(read, round(self.served * reusable))
        if read > tokens:
            return tokens, 0
        if tokens < self.minimum:
            return read, 0
        return read, round(self.share_written * (tokens - read))


def _share_written(*usages: Usage) -> float:
    """Gives the share of the unread tokens that was written, from the first usage that has any."""
    for usage in usages:
        missed = usage.input_tokens - usage.cache_read_tokens
        if missed > 0:
            return min(1.0, usage.cache_write_tokens / missed)
    return 0.0

"""Token counts in the one convention that ctxdash uses for every provider."""

from dataclasses import dataclass
from enum import StrEnum

from ctxdash.lib.i18n import gettext_noop


class Status(StrEnum):
    """How a call ended."""

    OK = "ok"
    ERROR = "error"
    ABORTED = "aborted"


@dataclass(frozen=True, slots=True)
class Usage:
    """A call's token counts. Input includes cache reads and writes; output includes reasoning."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0  # The part of the writes that was kept for an hour.
    reasoning_tokens: int = 0

    @property
    def contradiction(self) -> str:
        """Why these counts can't all be true, or an empty string if they can."""
        if self.cache_read_tokens + self.cache_write_tokens > self.input_tokens:
            return gettext_noop("more cached tokens than input tokens")
        if self.reasoning_tokens > self.output_tokens:
            return gettext_noop("more reasoning tokens than output tokens")
        return ""

"""How large a prompt a model takes, and how much of that is left beside its reply."""

from collections.abc import Mapping
from typing import Any, NamedTuple

_REPLY_FIELDS = ("max_completion_tokens", "max_output_tokens", "max_tokens")
_LARGEST_REPLY = 2_000_000_000  # What a database column holds.
# An app that asks for more of the window than this means "as long as it may be". Either its
# provider shortens that, or no useful prompt would fit.
_LARGEST_REPLY_SHARE = 0.9
USABLE_ROOM_PCT = 90  # Of the room for a prompt. The rest allows for our count being an estimate.


class InputLimit(NamedTuple):
    tokens: int | None = None  # As the provider counts them. None if it isn't known.
    correction: float = 1  # The provider's tokens for each of ours.
    # What the window holds for the reply on top of `tokens`. With 0, the two share `tokens`.
    # `Listing.reply_allowance` and `PriceBook.reply_allowance` give it.
    reply_allowance: int = 0
    room: int | None = None  # What the reply leaves for the prompt, if that is under `tokens`.

    def leaving_room(self, max_output_tokens: int | None) -> "InputLimit":
        """Gives the limit for a request whose reply may be so long."""
        if not self.tokens or not max_output_tokens:
            return self
        window = self.tokens + self.reply_allowance
        if not self.reply_allowance < max_output_tokens <= window * _LARGEST_REPLY_SHARE:
            return self
        return self._replace(room=window - max_output_tokens)

    def surely_takes(self, our_tokens: int) -> bool:
        """Whether a prompt of this size fits. Where the limit is unknown, none surely does."""
        room = self.room or self.tokens or 0
        return our_tokens * self.correction <= room * USABLE_ROOM_PCT / 100


UNKNOWN_LIMIT = InputLimit()


def reply_tokens_of(body: Mapping[str, Any]) -> int | None:
    """Reads how long a request lets its reply be, in any of the APIs. None if it doesn't say."""
    for name in _REPLY_FIELDS:
        value = body.get(name)
        if type(value) in (int, float) and value and 1 <= value <= _LARGEST_REPLY:
            return int(value)
    return None

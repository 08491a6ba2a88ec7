"""How large a prompt a model takes."""

from typing import NamedTuple


class InputLimit(NamedTuple):
    tokens: int | None = None  # As the provider counts them. None if it isn't known.
    correction: float = 1  # The provider's tokens for each of ours.


UNKNOWN_LIMIT = InputLimit()

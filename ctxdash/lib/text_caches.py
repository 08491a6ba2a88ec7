"""Every cache that holds users' text in memory, so that an erasure can empty them all."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_clearers: list[Callable[[], None]] = []


def text_cache(size: int) -> Callable[[F], F]:
    """Makes an `lru_cache` decorator whose cache `forget_text` empties."""

    def cached(function: F) -> F:
        wrapped = lru_cache(maxsize=size)(function)
        _clearers.append(wrapped.cache_clear)
        return cast(F, wrapped)

    return cached


def on_forget(clear: Callable[[], None]) -> Callable[[], None]:
    """Registers a function that empties some other cache, for `forget_text` to call."""
    _clearers.append(clear)
    return clear


def forget_text() -> None:
    """Empties every registered cache of this process."""
    for clear in _clearers:
        clear()

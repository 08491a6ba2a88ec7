"""Every cache that holds users' text in memory, so that an erasure can empty them all."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_clearers: list[Callable[[], None]] = []


def text_cache(size: int) -> Callable[[F], F]:
    def cached(function: F) -> F:
        wrapped = lru_cache(maxsize=size)(function)
        _clearers.append(wrapped.cache_clear)
        return cast(F, wrapped)

    return cached


def when_forgetting(clear: Callable[[], None]) -> Callable[[], None]:
    _clearers.append(clear)
    return clear


def forget_text() -> None:
    for clear in _clearers:
        clear()

"""The conversations' states that a client remembers, unless the app gives it a place for them."""

import threading
from typing import Any, Protocol

_MOST_STATES = 1000


class States(Protocol):
    """A dict, a shelf, or anything else with these two methods. Each state is JSON."""

    def get(self, key: str, /) -> Any: ...
    def __setitem__(self, key: str, state: Any, /) -> None: ...


class RecentStates:
    """Forgets the conversations that have been quiet for longest."""

    def __init__(self) -> None:
        self._states: dict[str, Any] = {}
        self.forget_threads()

    def forget_threads(self) -> None:
        self._lock = threading.Lock()

    def get(self, key: str) -> Any:
        with self._lock:
            return self._states.get(key)

    def __setitem__(self, key: str, state: Any) -> None:
        with self._lock:
            self._states.pop(key, None)
            self._states[key] = state
            if len(self._states) > _MOST_STATES:
                del self._states[next(iter(self._states))]

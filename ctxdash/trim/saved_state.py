"""The state that the caller keeps between calls, as JSON."""

import base64
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from ctxdash.embeddings import Embed, embed_compactly, unit_vector
from ctxdash.lib.i18n import gettext_noop
from ctxdash.prompts.messages import Message
from ctxdash.trim.edit import Edit
from ctxdash.trim.edit_log import EditLog
from ctxdash.trim.outline import never_later_than_the_next
from ctxdash.trim.policy import Policy
from ctxdash.trim.relevance import Vector
from ctxdash.trim.state import State


class SavedState:
    """The planner's state, when each turn was first seen, embeddings, and the last edits."""

    def __init__(
        self, saved: Mapping[str, Any] | None, policy: Policy, messages: list[Message]
    ) -> None:
        self._strategy = policy.strategy
        self._messages = messages
        self.notices: list[str] = []
        saved = saved or {}
        try:
            is_ours = saved and saved["strategy"] == policy.strategy
            self.state = State.load(saved) if is_ours else State()
            self._seen: list[tuple[str, float]] = [(k, t) for k, t in saved.get("seen", ())]
            self._vectors: dict[str, str] = dict(saved.get("vectors", {}))
            self.cache: dict[str, Any] = dict(saved.get("cache", {}))  # See CacheMarker.
            self.edits = EditLog(saved.get("edits", _edits_of_old_state(saved)), messages)
        except (KeyError, TypeError, ValueError):
            raise ValueError("state must be the state of an earlier result, or None") from None

    def dump(self, state: State, edit: Edit) -> dict[str, Any]:
        present = set(map(_key, self._messages)) if self._vectors else set()
        vectors = {key: vector for key, vector in self._vectors.items() if key in present}
        seen = [list(pair) for pair in self._seen]
        dumped = {"strategy": self._strategy, **state.dump(), "seen": seen, "vectors": vectors}
        dumped["edits"] = self.edits.dump_with(edit)
        if self.cache:
            dumped["cache"] = self.cache
        return dumped

    def turn_times(
        self, raw_messages: Sequence[Any], turn_starts: Collection[int], now: datetime | None
    ) -> list[float]:
        """Dates each turn by its first `timestamp`, or else by when it was first seen here."""
        stamps: list[float | None] = []
        keys = []
        for at, (raw, message) in enumerate(zip(raw_messages, self._messages, strict=True)):
            if at in turn_starts:
                stamps.append(None)
                keys.append(_key(message))
            if stamps and stamps[-1] is None and isinstance(raw, Mapping):
                stamps[-1] = seconds_of(raw.get("timestamp"))
        moment = seconds_of(now) or time.time()
        earlier = self._seen
        self._seen = [
            earlier[at] if at < len(earlier) and earlier[at][0] == key else (key, moment)
            for at, key in enumerate(keys)
        ]
        times = [stamp or seen for stamp, (_, seen) in zip(stamps, self._seen, strict=True)]
        return never_later_than_the_next(times)

    def vectors(self, embed: Embed | None, positions: list[int]) -> list[Vector] | None:
        """Gives the messages' embeddings, making those that it lacks; None if it can't."""
        if embed is None:
            return None
        wanted = [self._messages[at] for at in positions]
        missing = {_key(m): m.text for m in wanted if _key(m) not in self._vectors}
        try:
            packed = embed_compactly(embed, list(missing.values()))
        except Exception as error:
            self.notices.append(
                gettext_noop("Embedding failed (%(error)s); ranked by words alone.")
                % {"error": type(error).__name__}
            )
            return None
        self._vectors |= {
            k: base64.b64encode(v).decode() for k, v in zip(missing, packed, strict=True)
        }
        vectors: list[Vector] = [
            unit_vector(base64.b64decode(self._vectors[_key(m)])) for m in wanted
        ]
        if len(set(map(len, vectors))) > 1:  # Another model made the saved ones.
            self._vectors = {}
            return None
        return vectors


def _edits_of_old_state(saved: Mapping[str, Any]) -> list[Any] | None:
    """Stands in for the edits where a state has no list of them. `full` made none."""
    return [] if saved.get("strategy") == "full" else None


def _key(message: Message) -> str:
    return message.fingerprint[:8].hex()


def seconds_of(stamp: object) -> float | None:
    """Reads a datetime, an ISO date or a Unix time as seconds since 1970."""
    if isinstance(stamp, str):
        with suppress(ValueError):
            stamp = datetime.fromisoformat(stamp)
    if isinstance(stamp, datetime):
        return (stamp if stamp.tzinfo else stamp.replace(tzinfo=UTC)).timestamp()
    if isinstance(stamp, int | float):
        return stamp / 1000 if stamp > 1e11 else stamp  # Milliseconds, or the year 5138.
    return None

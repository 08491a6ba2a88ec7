"""The project's policy, fetched in the background and kept while ctxdash is away."""

import hashlib
import json
import threading
import time
from dataclasses import dataclass, field
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field

from ctxdash.client.server import Server, logger
from ctxdash.trim import Policy

POLICY = "policy"
HOLDOUT = "holdout"
SHADOW = "shadow"

_MOST_MODELS = 100
_IDLE_SECONDS = 300  # After so long without a call, the policy may well have changed.


class _Answer(BaseModel):
    """What `GET /api/v1/policy` says beside the policy's own fields."""

    strategy: str
    version: int | None
    rollout: Literal["shadow"] | Annotated[int, Field(ge=0, le=100)]
    input_limit: Annotated[int, Field(ge=1)] | None = None
    correction: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 1


class ActivePolicy(NamedTuple):
    policy: Policy
    version: int | None
    rollout_pct: int  # 0 in shadow.
    input_limit: int | None = None
    correction: float = 1

    def side_of(self, conversation_name: str, side_so_far: object) -> str:
        """Assigns a conversation to a side as the gateway does, without asking the server.

        It stays on its side while any share short of all is rolled out.
        """
        if not self.rollout_pct:
            return SHADOW
        if self.rollout_pct == 100:
            return POLICY
        if side_so_far in (POLICY, HOLDOUT):
            return str(side_so_far)
        draw = hashlib.blake2b(conversation_name.encode(errors="replace"), digest_size=8)
        return POLICY if int.from_bytes(draw.digest()) % 100 < self.rollout_pct else HOLDOUT


@dataclass
class _Fetch:
    started_at: float
    is_awaited: bool
    done: threading.Event = field(default_factory=threading.Event)


class Policies:
    """Asks by model, since the answer holds a model's input limit and correction."""

    def __init__(self, server: Server, refresh_seconds: float, wait_seconds: float) -> None:
        self._server = server
        self._refresh_seconds = refresh_seconds
        self._wait_seconds = wait_seconds
        self._latest: ActivePolicy | None = None
        self._by_model: dict[str, ActivePolicy] = {}
        self._is_failing = False
        self.forget_threads()

    def forget_threads(self) -> None:
        """Starts afresh in a forked process, which has none of its parent's threads."""
        self._lock = threading.Lock()
        self._fetches: dict[str, _Fetch] = {}

    def get(self, model: str) -> ActivePolicy | None:
        """Gives the last policy that was fetched; None if there has been none."""
        fetch = self._current_fetch(model)
        if fetch.is_awaited:
            fetch.done.wait(fetch.started_at + self._wait_seconds - time.monotonic())
        if self._latest is None:
            return None
        own = self._by_model.get(model)
        return self._latest._replace(
            input_limit=own.input_limit if own else None, correction=own.correction if own else 1
        )

    def _current_fetch(self, model: str) -> _Fetch:
        """Starts a fetch if one is due. Only a first one is awaited, and only while all is well."""
        now = time.monotonic()
        with self._lock:
            if model not in self._fetches and len(self._fetches) >= _MOST_MODELS:
                model = ""
            last = self._fetches.get(model)
            if last and (not last.done.is_set() or now - last.started_at < self._refresh_seconds):
                return last
            is_first = not last or now - last.started_at > _IDLE_SECONDS
            is_slow = any(
                not each.done.is_set() and now - each.started_at > self._wait_seconds
                for each in self._fetches.values()
            )
            fetch = _Fetch(now, is_awaited=is_first and not self._is_failing and not is_slow)
            threading.Thread(
                target=self._fetch, args=[model, fetch], name="ctxdash-policy", daemon=True
            ).start()
            self._fetches[model] = fetch
            return fetch

    def _fetch(self, model: str, fetch: _Fetch) -> None:
        try:
            self._latest = self._by_model[model] = self._ask(model)
            self._is_failing = False
        except Exception as error:
            if not self._is_failing:
                logger.warning("The policy could not be fetched from ctxdash: %s", error)
            self._is_failing = True
        finally:
            fetch.done.set()

    def _ask(self, model: str) -> ActivePolicy:
        status, body = self._server.ask("GET", "/policy", params={"model": model})
        if status != 200:
            raise ValueError(f"it answered {status}")
        values = json.loads(body)
        answer = _Answer.model_validate(values)
        return ActivePolicy(
            policy=Policy.from_dict(values),
            version=answer.version,
            rollout_pct=0 if answer.rollout == "shadow" else answer.rollout,
            input_limit=answer.input_limit,
            correction=answer.correction,
        )

"""The client that an app, or a framework's integration, keeps for the life of its process."""

import atexit
import os
import time
import weakref
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from ctxdash.client import bodies
from ctxdash.client.call import Call
from ctxdash.client.following import Followed, Follower
from ctxdash.client.log_queue import LogQueue
from ctxdash.client.policies import Policies
from ctxdash.client.server import Server, logger
from ctxdash.client.states import RecentStates, States
from ctxdash.embeddings import Embed
from ctxdash.trim.summarizing import Summarize

_FLUSH_SECONDS = 3
_BACKLOG_SECONDS = 60  # A batch job can make calls faster than a busy server stores them.

# A queue outlives its client for as long as its thread has records to post.
_queues: weakref.WeakSet[LogQueue] = weakref.WeakSet()
_with_threads: weakref.WeakSet[LogQueue | Policies | RecentStates] = weakref.WeakSet()


class Client:
    """Follows a project's policy in the app itself, and logs each call in the background.

    `url` and `key` default to CTXDASH_URL and CTXDASH_KEY. The policy is fetched again after
    `refresh_seconds`, and a model's first call waits for it for `wait_seconds` at most. `states`
    keeps each conversation's state; by default, the latest stay in memory. `summarize` and
    `embed` are as for `ctxdash.trim.trim`.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        states: States | None = None,
        summarize: Summarize | None = None,
        embed: Embed | None = None,
        refresh_seconds: float = 10,
        wait_seconds: float = 0.5,
    ) -> None:
        url = url or os.environ.get("CTXDASH_URL", "")
        key = (key or os.environ.get("CTXDASH_KEY", "")).strip()
        if not url.startswith(("http://", "https://")):
            raise ValueError(
                "Give ctxdash's address, with http:// or https://, or set CTXDASH_URL."
            )
        if not key:
            raise ValueError("Give a key of the ctxdash project, or set CTXDASH_KEY.")
        server = Server(url.strip().rstrip("/"), key)
        self._policies = Policies(server, refresh_seconds, wait_seconds)
        self._log = LogQueue(server)
        self._summarize = summarize
        self._embed = embed
        if states is None:
            states = RecentStates()
            _with_threads.add(states)
        self._states = states
        _queues.add(self._log)
        _with_threads.update([self._log, self._policies])

    def call(
        self,
        conversation_id: str,
        request: Mapping[str, Any],
        *,
        state: Mapping[str, Any] | None = None,
        user: str = "",
        tags: Sequence[str] = (),
        provider: str = "",
        api: str | None = None,
        task_finished: bool = False,
        is_held: bool = False,
        takes_cache_fields: bool = True,
    ) -> Call:
        """Applies the policy to `request`: the arguments of a call, with the full history.

        `state` is the last call's, for an app that keeps it itself. `provider` chooses the price
        list. `is_held` says that the provider holds the history, where the request doesn't show it.
        With `takes_cache_fields` off, the policy adds no cache mark or key.
        """
        request = bodies.with_lists(request)
        name = str(conversation_id or "")
        try:
            opening = _opening_if_readable(request)
            # A sub-agent or a side call under the same id opens otherwise, and has its own state.
            state_key = f"{name}:{opening}" if name else ""
            follower = Follower(
                request=request,
                active=self._policies.get(str(request.get("model") or "")),
                saved=self._load(state_key, state),
                api=api,
                task_finished=task_finished,
                is_held=is_held,
                takes_cache_fields=takes_cache_fields,
                summarize=self._summarize,
                embed=self._embed,
            )
            followed = follower.follow(name or opening)
            self._save(state_key, followed.state)
        except Exception:
            logger.warning("The request goes out as it came.", exc_info=True)
            followed = Followed(dict(request), dict(state) if isinstance(state, Mapping) else {})
        labels = {"conversation_id": name, "user": user, "tags": tags, "provider": provider}
        return Call(self._log, request, followed, labels)

    def flush(self, timeout: float = _FLUSH_SECONDS) -> bool:
        """Waits for the calls so far to be posted, and tells whether they were."""
        return self._log.flush(timeout)

    def _load(self, key: str, given: object) -> Mapping[str, Any]:
        try:
            state = given or (self._states.get(key) if key else None)
        except Exception:
            logger.warning("The conversation's state can't be loaded.", exc_info=True)
            return {}
        return state if isinstance(state, Mapping) else {}

    def _save(self, key: str, state: dict[str, Any]) -> None:
        try:
            if key:
                self._states[key] = state
        except Exception:
            logger.warning("The conversation's state can't be saved.", exc_info=True)


def shared_client() -> Client:
    """Gives the one client that the environment describes."""
    return _client_for(os.environ.get("CTXDASH_URL"), os.environ.get("CTXDASH_KEY"))


@cache
def _client_for(url: str | None, key: str | None) -> Client:
    return Client(url, key)


def _opening_if_readable(request: Mapping[str, Any]) -> str:
    """A history that can't be read still gets its side, and is reported by the trimmer."""
    try:
        return bodies.opening_of(request)
    except ValueError:
        return ""


@atexit.register
def _flush_all() -> None:
    """Waits for the logs as the process ends: briefly, unless ctxdash is taking them."""
    started_at = time.monotonic()
    for queue in list(_queues):
        is_posted = queue.flush(started_at + _FLUSH_SECONDS - time.monotonic())
        if not is_posted and queue.is_answering:
            is_posted = queue.flush(started_at + _BACKLOG_SECONDS - time.monotonic())
        if not is_posted:
            logger.warning("The process is ending, and some calls were not logged.")


def _forget_threads() -> None:
    for each in _with_threads:
        each.forget_threads()


if hasattr(os, "register_at_fork"):  # Windows doesn't fork.
    os.register_at_fork(after_in_child=_forget_threads)

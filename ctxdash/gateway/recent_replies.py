"""Finds the conversation of a call that has no id, before its last reply has even been logged."""

import threading
from collections import OrderedDict

from ctxdash.prompts.messages import Kind, Message
from ctxdash.services.live.calls import ConversationRef, LiveCall
from ctxdash.trim.outline import history_digests

_REMEMBERED = 20_000


class RecentReplies:
    """Each is taken once, so two people who were given the same greeting stay apart."""

    def __init__(self) -> None:
        self._waiting: OrderedDict[tuple[str, str, str], list[ConversationRef]] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, call: LiveCall, reply: Message | None) -> None:
        """With no reply, it waits for the retry."""
        if call.history is None or call.thread is None:
            return
        digest = (
            history_digests([*call.history.parsed, reply])[-1]
            if reply
            else call.history.digests[-1]
        )
        key = (call.project.salt, call.user, digest)
        with self._lock:
            self._waiting[key] = [*self._waiting.pop(key, [])[-100:], call.thread]
            if len(self._waiting) > _REMEMBERED:
                self._waiting.popitem(last=False)

    def take(self, call: LiveCall) -> ConversationRef | None:
        if call.history is None:
            return None
        kinds = [message.kind for message in call.history.parsed if message.kind != Kind.SYSTEM]
        replied = max(
            (at + 1 for at, kind in enumerate(kinds) if kind == Kind.ASSISTANT), default=0
        )
        with self._lock:
            for digest in (call.history.digests[-1], call.history.digests[replied]):
                if waiting := self._waiting.get((call.project.salt, call.user, digest)):
                    return waiting.pop()
        return None


recent_replies = RecentReplies()

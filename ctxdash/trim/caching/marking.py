"""Applies a policy's `cache` field to one real request, and keeps what the next one needs."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ctxdash.lib.i18n import gettext_noop
from ctxdash.prompts.cache_marks import CacheMarks, read_marks
from ctxdash.prompts.messages import Kind
from ctxdash.prompts.tool_schemas import read_tools
from ctxdash.providers.cache_rules import CacheRules
from ctxdash.trim.agent.timing import CachePrices
from ctxdash.trim.caching.habits import Habits, Unchanged, checkpoints
from ctxdash.trim.caching.moving import is_dropped, moved_marks, same_place
from ctxdash.trim.caching.placing import adds_marks, choose_marks, may_be_long_lived
from ctxdash.trim.caching.writing import marked_fields, marked_messages, writable
from ctxdash.trim.edit import Sent
from ctxdash.trim.history import History
from ctxdash.trim.plan import Plan, Request
from ctxdash.trim.policy import Policy

KEY_FIELD = "prompt_cache_key"


class Marked(NamedTuple):
    messages: list[Any]
    fields: dict[str, Any]  # Others to set on the request.
    reasons: list[str]
    adds_marks: bool = False  # The policy changed what is cached, beyond moving the app's marks.


@dataclass
class CacheMarker:
    """Marks one request. `memory` is what the conversation's last call left, and is replaced."""

    history: History
    policy: Policy
    rules: CacheRules | None
    request: Mapping[str, Any]  # Its `tools`, and any other fields that the caller showed.
    now: float
    memory: dict[str, Any] = field(default_factory=dict)
    sees_whole_request: bool = True

    def mark(self, plan: Plan, sent: Sent) -> Marked:
        """Keeps the app's marks through the plan's cuts, and adds what the policy asks for."""
        rules = self.rules
        if rules is None or self.policy.cache == "off":
            return self.keep_own_marks(plan, sent)
        digests = self._prefix_digests()
        key = ""
        if rules.takes_key:
            key = self.memory.get("key") or _new_key(plan.request, rules, digests)
        habits = self._remember(plan, rules, digests, key)

        # A request that we don't see may have a top-level mark, which counts against the limit.
        may_hide_a_mark = not self.sees_whole_request and not rules.marks_last_message
        app = read_marks(self.history.raw, self.request)
        chosen = choose_marks(plan, self.policy, app, rules, habits, 1 if may_hide_a_mark else 0)
        marked = self._written(plan, sent, app, chosen)
        if key and not self.request.get(KEY_FIELD):
            marked.fields[KEY_FIELD] = key
        return marked

    def keep_own_marks(self, plan: Plan, sent: Sent) -> Marked:
        """Moves the app's marks out of what the plan drops, and adds nothing."""
        if not plan.is_trimmed:
            return Marked(sent.messages, {}, [])
        app = read_marks(self.history.raw, self.request)
        return self._written(plan, sent, app, moved_marks(plan, app))

    def has_expired(self, prices: CachePrices) -> bool:
        """Tells whether the cache has surely forgotten the conversation's last call."""
        if "time" not in self.memory:
            return False
        app = read_marks(self.history.raw, self.request)
        may_be_long = may_be_long_lived(self.policy, app)
        return prices.has_expired(self.now - self.memory["time"], may_be_long=may_be_long)

    def note_time(self) -> None:
        """Remembers when this call was made, unless it is a side call, such as for a title."""
        is_side_call = all(message.kind != Kind.ASSISTANT for message in self.history.parsed)
        if not is_side_call:
            self.memory = self.memory | {"time": self.now}

    def _written(self, plan: Plan, sent: Sent, app: CacheMarks, chosen: CacheMarks) -> Marked:
        own = writable(sent, app, moved_marks(plan, app))
        chosen = writable(sent, app, chosen)
        return Marked(
            messages=marked_messages(sent, app, chosen),
            fields=marked_fields(self.request.get("tools"), app, chosen),
            reasons=_reasons(plan, app, own, chosen),
            adds_marks=chosen._replace(field=own.field) != own,
        )

    def _remember(self, plan: Plan, rules: CacheRules, digests: list[str], key: str) -> Habits:
        """Updates `memory` with this call, and gives the conversation's habits."""
        if not adds_marks(self.policy, rules):
            self.memory = {"key": key} if key else {}
            return Habits()
        request = plan.request
        earlier = self.memory
        habits = Habits()
        unchanged = None
        if "habits" in earlier:
            habits = Habits(**earlier["habits"])
            unchanged = _unchanged(earlier["checkpoints"], digests)
        is_side_call = habits.gaps and not request.outline.steps_between(0, request.end)
        if is_side_call:  # Such as for a title. It says nothing of the conversation.
            return Habits().after(plan, rules, None, 0)
        habits = habits.after(plan, rules, unchanged, self.now - earlier.get("time", self.now))
        self.memory = {
            "key": key,
            "time": self.now,
            "checkpoints": [[length, digests[length]] for length in checkpoints(request)],
            "habits": habits._asdict() | {"unchanged": list(habits.unchanged)},
        }
        return habits

    def _prefix_digests(self) -> list[str]:
        """Hashes the tools with each number of messages, from none."""
        digest = hashlib.blake2b(read_tools(self.request.get("tools")).fingerprint, digest_size=8)
        digests = [digest.hexdigest()]
        for message in self.history.parsed:
            digest.update(message.fingerprint)
            digests.append(digest.hexdigest())
        return digests


def _new_key(request: Request, rules: CacheRules, digests: list[str]) -> str:
    """Makes a `prompt_cache_key`, by which OpenAI sends a call to the machine with its entries.

    Conversations share one where they share tools and a system prompt long enough to be
    cached. Otherwise each has its own, which spreads the load.
    """
    if request.fixed_tokens < rules.minimum:
        starts = request.outline.turn_starts
        return "ctxdash-" + digests[starts[0] + 1 if starts else request.end]
    if rules.marks_last_message:
        return "ctxdash-" + digests[request.history_start]
    return ""  # Older models already route by the prompt's start.


def _unchanged(saved: list[list[Any]], digests: list[str]) -> Unchanged:
    """Counts the last request's checkpoints that this one reaches, one for each level of Unchanged."""
    reached = 0
    for length, digest in saved:
        if length >= len(digests) or digests[length] != digest:
            break
        reached += 1
    return Unchanged(reached)


def _reasons(plan: Plan, app: CacheMarks, own: CacheMarks, chosen: CacheMarks) -> list[str]:
    reasons = []
    if moved := sum(1 for mark in app.marks if is_dropped(plan, mark.at)):
        reasons.append(
            gettext_noop("Moved %(moved)s cache mark(s) out of the dropped messages.")
            % {"moved": moved}
        )
    added = [m for m in chosen.marks if not any(same_place(m, each) for each in own.marks)]
    if added:
        reasons.append(gettext_noop("Added %(count)s cache mark(s).") % {"count": len(added)})
    if chosen.has_a_long_one and not own.has_a_long_one:
        reasons.append(gettext_noop("Asked for the cache's longer lifetime."))
    return reasons

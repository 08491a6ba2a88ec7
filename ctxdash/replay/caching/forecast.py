"""Follows the cache through one conversation under one policy."""

from collections.abc import Sequence

from ctxdash.providers.cache_rules import CacheKind
from ctxdash.replay.caching.model import CacheModel, CacheUse, Logged
from ctxdash.replay.caching.prompt import Prompt
from ctxdash.replay.caching.simulation import Entry
from ctxdash.trim.caching.habits import Habits
from ctxdash.trim.caching.moving import moved_marks
from ctxdash.trim.caching.placing import adds_marks, choose_marks
from ctxdash.trim.policy import Policy

_NO_HABITS = Habits()


class Forecast:
    def __init__(self, model: CacheModel, policy: Policy) -> None:
        self._model = model
        self._policy = policy
        self._entries: dict[int, Sequence[Entry]] = {}  # After each call that the policy changed.
        self._habits: dict[int | None, Habits] = {}
        self.marked: set[int] = set()  # The calls whose marks the policy added to.

    def cache_use(self, index: int, prompt: Prompt) -> CacheUse:
        """Gives what the cache does for call `index`. Ask for the calls in their order."""
        logged = self._model.logged[index]
        if logged.rules.kind != CacheKind.MARKS:
            return self._model.forecast(index, prompt)[0]
        follows = logged.call.follows
        entries: Sequence[Entry] = ()
        if (writer := logged.call.cached_by) is not None:
            entries = self._entries.get(writer, self._model.logged[writer].expected.entries)

        marks = moved_marks(prompt.plan, logged.marks)
        if adds_marks(self._policy, logged.rules):
            gap = 0 if follows is None else logged.time - self._model.logged[follows].time
            habits = self._habits.get(follows, _NO_HABITS)
            habits = habits.after(prompt.plan, logged.rules, logged.call.unchanged, gap)
            self._habits[index] = habits
            chosen = choose_marks(prompt.plan, self._policy, logged.marks, logged.rules, habits)
            if chosen._replace(field=marks.field) != marks:
                self.marked.add(index)
            marks = chosen
        age = self._opening_age(logged)
        use, self._entries[index] = self._model.forecast(index, prompt, marks, entries, age)
        return use

    def _opening_age(self, logged: Logged) -> float | None:
        """Gives the age of another conversation's entry for the opening, to hold against our mark.

        Under `auto`, that entry lasts as long as the other conversation asked, whatever ours does.
        """
        age = logged.opening_age
        if age is None or self._policy.cache != "auto" or not logged.rules.can_be_marked:
            return age
        if logged.call.stored.opening_is_long_under_auto:
            return 0
        return age if age <= logged.rules.lifetime(logged.marks.has_a_long_one) else None

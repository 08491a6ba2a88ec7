"""What a replay adds up to, for one conversation or for many."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, fields
from decimal import Decimal
from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary

from ctxdash.prompts.messages import Kind
from ctxdash.replay.caching.doubts import Doubt
from ctxdash.replay.conversation import PreparedConversation
from ctxdash.replay.engine import ReplayedCall, can_replay, dollars
from ctxdash.replay.prepared_call import PreparedCall
from ctxdash.replay.reused_facts import intact_from
from ctxdash.trim.plan import Plan
from ctxdash.trim.policy import Policy

NEGLIGIBLE_SHARE = 0.005  # Of a bill.
SAFE_TURNS = 4  # Before the current one, as MAX_TURNS counts them.
# With fewer, copied lines say too little of what a cut would lose.
_FEWEST_COPIED_LINES = 30
_FEWEST_QUOTING_CALLS = 0.1  # Of the calls.
_MOST_CUTS_UNSEEN = 0.25


@dataclass
class Tally:
    calls: int = 0
    tokens_before: int = 0
    tokens_after: int = 0
    reads_before: int = 0
    reads_after: int = 0
    bill: Decimal = Decimal(0)  # Of the priced calls.
    cost_change: float = 0  # Without summary calls.
    # How far below and above that it may be, where the cache isn't well known.
    may_be_lower_by: float = 0
    may_be_higher_by: float = 0
    saved_on_tokens: float = 0  # If the input's mix of cached and plain tokens had stayed.
    summary_calls: int = 0
    summary_tokens: int = 0
    summary_cost: Decimal = Decimal(0)
    facts_needed: int = 0
    facts_lost: int = 0
    copied_needed: int = 0
    copied_lost: int = 0
    reread_cost: float = 0
    # These three differ from the figures before the policy where calls were trimmed live.
    billed_tokens: int = 0
    billed_reads: int = 0
    billed_cost: Decimal = Decimal(0)
    # The rest count calls.
    rebuilt: int = 0
    without_history: int = 0
    trimmed: int = 0
    marked: int = 0
    changed: int = 0  # Trimmed, marked or both.
    measured: int = 0  # For copied lines.
    quoting: int = 0  # See _quotes.
    rereads: int = 0  # They would lose a copied line.
    cut_deep: int = 0  # Something of the last SAFE_TURNS turns, or of the current one, is gone.
    cut_unseen: int = 0  # Trimmed, and not measured or already trimmed live.
    cut_live: int = 0  # Their replies couldn't copy what a live policy had dropped.
    lost_opening: int = 0
    agents_lost_opening: int = 0
    lost_previous: int = 0  # A user's message went out without the reply that it answers.
    over_budget: int = 0
    restarted: int = 0
    unpriced: int = 0
    unpriced_summaries: int = 0
    estimated: int = 0
    cache_unknown: int = 0
    held: int = 0  # The provider held their history.
    without_rates: int = 0
    without_messages: int = 0
    without_limit: int = 0
    without_text: int = 0
    without_pieces: int = 0
    without_times: int = 0
    without_cache_rules: int = 0
    doubts: frozenset[Doubt] = frozenset()  # That widen the range.

    @classmethod
    def total(cls, tallies: Sequence["Tally"]) -> "Tally":
        values_of = attrgetter(*(field.name for field in fields(cls) if field.name != "doubts"))
        rows = [values_of(tally) for tally in (cls(), *tallies)]
        sums: list[Any] = [sum(column) for column in zip(*rows, strict=True)]
        total = cls(*sums)
        total.doubts = frozenset().union(*(tally.doubts for tally in tallies))
        return total

    @classmethod
    def of(
        cls, conversation: PreparedConversation, policy: Policy, results: Sequence[ReplayedCall]
    ) -> "Tally":
        tally = copy(_as_logged(conversation))
        for result in results:
            if result.call.stored.is_counted:
                tally._add(result)
        if conversation.cache.others:
            tally._add_range(results)
        if policy.cache == "off":
            tally.without_cache_rules = 0
        if conversation.is_agent:
            tally.agents_lost_opening = tally.lost_opening
        if policy.spec.needs_pieces and not conversation.has_pieces:
            tally.without_pieces = tally.calls
        elif not can_replay(conversation, policy):
            tally.without_text = tally.calls
        if policy.reads("max_age_minutes") and policy.max_age_minutes and not conversation.is_dated:
            tally.without_times = tally.calls
        if not policy.spec.needs_input_limit:
            tally.without_limit = 0
        return tally

    @property
    def saving(self) -> Decimal:
        """Net of summary calls. Negative if the policy costs more."""
        return -dollars(self.cost_change) - self.summary_cost

    @property
    def cache_lost(self) -> Decimal:
        """The part of the change in the bill that fewer tokens don't explain."""
        return dollars(self.cost_change) + dollars(self.saved_on_tokens)

    @property
    def unmeasured(self) -> int:
        """The calls that have messages, but whose copied lines weren't noted."""
        return self.calls - self.without_messages - self.measured

    @property
    def copies_enough(self) -> bool:
        """Whether copied lines are measured, and common enough to judge a cut by."""
        return (
            self.measured > self.unmeasured
            and self.copied_needed >= _FEWEST_COPIED_LINES
            and self.quoting >= _FEWEST_QUOTING_CALLS * self.measured
        )

    @property
    def sees_its_cuts(self) -> bool:
        """Whether the log shows, for most of the calls that are cut, what their replies needed."""
        return self.cut_unseen <= _MOST_CUTS_UNSEEN * self.trimmed

    def _add(self, result: ReplayedCall) -> None:
        """Moves the figures from what was logged for a call to what the replay gives."""
        plan = result.plan
        if plan.over_budget:
            self.over_budget += 1
        if plan.was_restarted:
            self.restarted += 1
        if not result.is_changed:
            return
        call = result.call
        logged = call.stored.usage
        dropped = logged.input_tokens - result.input_tokens
        self.tokens_after -= dropped
        self.reads_after += result.cache_read_tokens - logged.cache_read_tokens
        self.cost_change += result.cost_change
        self.saved_on_tokens += dropped * call.cost_a_token
        self.facts_lost += len(result.lost)
        if result.lost_lines:
            self.copied_lost += len(result.lost_lines)
            self.rereads += 1
            self.reread_cost += result.reread_cost
        if plan.cuts or plan.cleared:
            self.trimmed += 1
            request = plan.request
            if intact_from(plan) > request.outline.turn_start(request.turn - SAFE_TURNS):
                self.cut_deep += 1
            if call.stored.copied_lines is None or call.stored.cut_tokens:
                self.cut_unseen += 1
        if result.is_marked:
            self.marked += 1
        if plan.cuts or plan.cleared or result.is_marked:
            self.changed += 1
            if call.stored.cost and not call.markup:
                self.without_rates += 1
        if plan.cuts and plan.request.turn > 0:
            self._add_lost_turns(plan)
        if result.summary_call:
            self.summary_calls += 1
            self.summary_tokens += result.summary_call.input_tokens
            # An unpriced call's saving is outside the bill, so its summary stays outside too.
            if call.stored.cost is not None:
                self._add_summary_cost(result.summary_cost)

    def _add_range(self, results: Sequence[ReplayedCall]) -> None:
        """Notes how far the cost moves if the cache behaves otherwise, at most in each direction."""
        shifts: defaultdict[Doubt, float] = defaultdict(float)
        for result in results:
            if result.other_cost_changes and result.call.stored.is_counted:
                for doubt, change in result.other_cost_changes.items():
                    shifts[doubt] += change - result.cost_change
        self.may_be_lower_by = -min([0, *shifts.values()])
        self.may_be_higher_by = max([0, *shifts.values()])
        least = NEGLIGIBLE_SHARE * float(self.bill)
        self.doubts = frozenset(doubt for doubt, shift in shifts.items() if abs(shift) > least)

    def _add_lost_turns(self, plan: Plan) -> None:
        request = plan.request
        starts = request.outline.turn_starts
        if plan.cuts[0].start <= starts[0] < plan.cuts[0].stop:
            self.lost_opening += 1
        if plan.cuts[-1].stop == starts[request.turn] == request.end - 1:
            self.lost_previous += 1

    def _add_summary_cost(self, cost: Decimal | None) -> None:
        if cost is None:
            self.unpriced_summaries += 1
        else:
            self.summary_cost += cost


_AS_LOGGED: WeakKeyDictionary[PreparedConversation, Tally] = WeakKeyDictionary()


def _as_logged(conversation: PreparedConversation) -> Tally:
    """Adds up what no policy changes, once however many are tried."""
    if conversation in _AS_LOGGED:
        return _AS_LOGGED[conversation]
    tally = _AS_LOGGED[conversation] = Tally()
    copied_before: set[str] = set()
    for call in conversation.calls:
        stored = call.stored
        if not stored.is_counted:
            continue
        tally.calls += 1
        tally.tokens_before += stored.usage.input_tokens
        tally.reads_before += stored.usage.cache_read_tokens
        tally.bill += stored.cost or 0
        tally.billed_tokens += stored.as_billed.usage.input_tokens
        tally.billed_reads += stored.as_billed.usage.cache_read_tokens
        tally.billed_cost += stored.as_billed.cost or 0
        tally.facts_needed += len(call.reused_facts)
        if stored.copied_lines is not None:
            tally.measured += 1
            tally.copied_needed += len(stored.copied_lines)
        if _quotes(call, conversation, copied_before):
            tally.quoting += 1
        copied_before.update(line.key for line in stored.copied_lines or ())
        if stored.cut_tokens:
            tally.cut_live += 1
        if stored.rebuilt_from:
            tally.rebuilt += 1
        elif stored.cut_tokens:
            tally.without_history += 1
        if stored.cost is None:
            tally.unpriced += 1
        if stored.usage_is_estimated:
            tally.estimated += 1
        if stored.cache_is_unknown:
            tally.cache_unknown += 1
        if stored.has_held_history:
            tally.held += 1
        if not stored.ranges:
            tally.without_messages += 1
        if stored.cache_rules is None:
            tally.without_cache_rules += 1
        if not stored.limit.tokens:
            tally.without_limit += 1
    tally.tokens_after = tally.tokens_before
    tally.reads_after = tally.reads_before
    return tally


def _quotes(
    call: PreparedCall, conversation: PreparedConversation, copied_before: set[str]
) -> bool:
    """Tells whether a reply copies a new line: into a tool call, or one that the model didn't write.

    A sign-off or a command that is repeated shows nothing of what a bot needs from its history.
    """
    stored = call.stored
    lines = [line for line in stored.copied_lines or () if line.key not in copied_before]
    if not lines or stored.reply is None:
        return False
    if conversation.messages[stored.reply].tool_names:
        return True
    history = call.request.outline.messages
    return any(history[line.places[0].message].kind != Kind.ASSISTANT for line in lines)

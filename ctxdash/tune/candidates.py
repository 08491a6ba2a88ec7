"""Which policies a sweep tries."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from ctxdash.replay import PreparedConversation, Report
from ctxdash.trim.policy import Policy

# The strategies that are tried at every pair of these thresholds, and drawn as heat maps.
GRID_STRATEGIES = ("summary", "layered")
MAX_TURNS = (1, 2, 4, 8, 12, 16)
SUMMARY_AT = (2, 3, 4, 6, 8, 12, 16, 24, 32)

_PIN_CAPS = (500, 1000, 2000, 4000, 8000)
_SMALLEST_TOKEN_CAP = 500


def candidates(conversations: Sequence[PreparedConversation], active: Policy) -> list[Policy]:
    """Lists the policies to try: full history, the active policy, lossless ones, then the rest.

    Those that trim are all tried with one cache setting: the best for full history.
    """
    lossless = _lossless_policies(conversations)
    cache = _best_cache_setting(conversations, lossless) if lossless else active.cache
    by_name = {str(policy): policy for policy in (Policy("full"), active, *lossless)}
    for policy in _trimming_policies(conversations):
        policy = replace(policy, pin_patterns=active.pin_patterns, cache=cache)
        by_name.setdefault(str(policy), policy)
    return list(by_name.values())


def _lossless_policies(conversations: Sequence[PreparedConversation]) -> list[Policy]:
    """Lists full history under each cache setting that could matter to these calls' models."""
    all_rules = {
        call.stored.cache_rules
        for conversation in conversations
        for call in conversation.calls
        if not call.stored.usage_is_estimated
    }
    markable = [rules for rules in all_rules if rules and rules.can_be_marked]
    settings = ["auto"] if markable else []
    if any(rules.offers_long_lifetime for rules in markable):
        settings += ["5m", "1h"]
    return [Policy("full", cache=setting) for setting in settings]


def _best_cache_setting(
    conversations: Sequence[PreparedConversation], lossless: list[Policy]
) -> str:
    def highest_cost(policy: Policy) -> float:
        total = Report(policy).add_all(conversations).total
        return round(total.cost_change + total.may_be_higher_by, 6)

    return min(lossless, key=highest_cost).cache


def _trimming_policies(conversations: Sequence[PreparedConversation]) -> Iterator[Policy]:
    for max_turns in (*MAX_TURNS, 24, 32):
        yield Policy("window", max_turns)
    for budget_pct in (10, 30, 50, 70):
        yield Policy("budget", budget_pct=budget_pct)
    for strategy, max_turns, summary_at in product(GRID_STRATEGIES, MAX_TURNS, SUMMARY_AT):
        if summary_at > max_turns:
            yield Policy(strategy, max_turns, summary_at)
    for max_turns, summary_at in ((1, 4), (1, 8), (2, 6), (4, 12)):
        for cap in _PIN_CAPS:
            yield Policy("layered", max_turns, summary_at, pin_max_tokens=cap)
    # Turn thresholds can't cut inside an agent's one long turn; a cap on tokens can.
    for cap in _token_caps(conversations):
        yield Policy("budget", max_input_tokens=cap)
        yield Policy("layered", max_input_tokens=cap)
    if any(conversation.has_text for conversation in conversations):
        for max_turns, top_k in product((1, 4, 8), (1, 3)):
            yield Policy("selective", max_turns, top_k=top_k)


def _token_caps(conversations: Sequence[PreparedConversation]) -> list[int]:
    """Chooses round numbers around the size of this traffic's requests."""
    sizes = [
        call.request.tokens
        for conversation in conversations
        for call in conversation.calls
        if call.stored.ranges
    ]
    if len(sizes) < 2:
        return []
    low, middle, high = statistics.quantiles(sizes, n=4, method="inclusive")
    usable = [size for size in (low / 2, low, middle, high) if size >= _SMALLEST_TOKEN_CAP]
    return sorted({_two_significant_digits(size) for size in usable})


def _two_significant_digits(number: float) -> int:
    return int(float(f"{number:.2g}"))

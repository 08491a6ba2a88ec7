"""Which policies a sweep tries."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product, starmap
from typing import NamedTuple

from ctxdash.replay import PreparedConversation, Report
from ctxdash.replay.figures import Figures
from ctxdash.trim.policy import Policy
from ctxdash.tune.gains import clearly_beats, highest_share


class Grid(NamedTuple):
    """A strategy that is tried at every pair of two thresholds, and drawn as a heat map."""

    strategy: str
    row_field: str
    rows: tuple[int, ...]
    column_field: str
    columns: tuple[int, ...]

    def policy_at(self, row: int, column: int) -> Policy | None:
        """Gives a cell's policy; None unless the second threshold is above the first."""
        if column <= row:
            return None
        return Policy.from_dict(
            {"strategy": self.strategy, self.row_field: row, self.column_field: column}
        )

    def policies(self) -> Iterator[Policy]:
        return filter(None, starmap(self.policy_at, product(self.rows, self.columns)))


_MAX_TURNS = (1, 2, 4, 8, 12, 16)
_SUMMARY_AT = (2, 3, 4, 6, 8, 12, 16, 24, 32)
_SUMMARY_GRID = Grid("summary", "max_turns", _MAX_TURNS, "summary_at", _SUMMARY_AT)
_LAYERED_GRID = Grid("layered", "max_turns", _MAX_TURNS, "summary_at", _SUMMARY_AT)
# It is coarser, as each of its replays takes some twenty times as long.
_AGENT_GRID = Grid(
    "agent", "keep_steps", (2, 4, 8, 32, 128), "working_set_steps", (4, 8, 12, 32, 64, 256)
)
GRIDS = (_LAYERED_GRID, _SUMMARY_GRID, _AGENT_GRID)

_PIN_CAPS = (500, 1000, 2000, 4000, 8000)
_SMALLEST_TOKEN_CAP = 500
# Marks may pay with no cut, with rare cuts or only with a cut in every turn.
_CACHE_PROBES = (Policy("full"), Policy("layered", 2, 8), Policy("window", 2))


def candidates(
    conversations: Sequence[PreparedConversation], active: Policy, rehearsed: Sequence[Policy] = ()
) -> list[Policy]:
    """Lists the policies to try: full history, the active policy, lossless ones, then the rest.

    Where a cache setting pays, those that trim are tried both without and with it, so that it is
    recommended only where it does something.
    """
    settings = cache_settings(conversations)
    # Where no mark can be added, a replay can't judge the setting, so it is left as it is.
    grid_settings = ["off"] if settings else [active.cache]
    if paying := _setting_that_pays(conversations, settings):
        grid_settings.append(paying)

    policies = [Policy("full"), active]
    policies += [Policy("full", cache=setting) for setting in settings]
    trimming = [active, *rehearsed, *_trimming_policies(conversations)]
    for cache, policy in product(grid_settings, trimming):
        policies.append(replace(policy, pin_patterns=active.pin_patterns, cache=cache))
    by_name: dict[str, Policy] = {}
    for policy in policies:
        by_name.setdefault(str(policy), policy)
    return list(by_name.values())


def cache_settings(conversations: Sequence[PreparedConversation]) -> list[str]:
    """Lists the cache settings that could matter to these calls' models."""
    all_rules = {
        call.stored.cache_rules
        for conversation in conversations
        for call in conversation.calls
        if call.stored.tells_of_the_cache
    }
    markable = [rules for rules in all_rules if rules and rules.can_be_marked]
    settings = ["auto"] if markable else []
    if any(rules.offers_long_lifetime for rules in markable):
        settings += ["5m", "1h"]
    return settings


def _setting_that_pays(
    conversations: Sequence[PreparedConversation], settings: list[str]
) -> str | None:
    """Finds the best setting for full history or, if none pays there, for a policy that trims."""
    if not settings:
        return None

    def replayed(policy: Policy, cache: str) -> Figures:
        return Report(replace(policy, cache=cache)).add_all(conversations).figures()

    for probe in _CACHE_PROBES:
        unmarked = replayed(probe, "off")
        marked = [replayed(probe, setting) for setting in settings]
        if paying := [figures for figures in marked if clearly_beats(figures, unmarked)]:
            return min(paying, key=highest_share).policy.cache
    return None


def _trimming_policies(conversations: Sequence[PreparedConversation]) -> Iterator[Policy]:
    for max_turns in (*_MAX_TURNS, 24, 32):
        yield Policy("window", max_turns)
    for budget_pct in (10, 30, 50, 70):
        yield Policy("budget", budget_pct=budget_pct)
    yield from _SUMMARY_GRID.policies()
    yield from _LAYERED_GRID.policies()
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
    if any(conversation.is_agent and conversation.has_pieces for conversation in conversations):
        yield from _AGENT_GRID.policies()
        for steps in (8, 10, 12, 256):
            yield Policy("agent", keep_steps=2, working_set_steps=steps, pin_max_tokens=500)
        yield Policy("agent", keep_steps=2, working_set_steps=256, pin_max_tokens=4000)
        for steps in (32, 128):  # Many recent steps, and little of the older ones.
            yield Policy("agent", keep_steps=steps, working_set_steps=12, pin_max_tokens=1000)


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

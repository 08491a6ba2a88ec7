"""Scales a sample's replay up to all the traffic that it was drawn from."""

from decimal import Decimal
from typing import NamedTuple

from ctxdash.replay.tally import Tally


class Population(NamedTuple):
    """All the traffic that the replayed conversations were drawn from, as it was billed."""

    conversations: int
    input_tokens: int
    cache_read_tokens: int
    cost: Decimal | None


def scale_up(total: Tally, whole: Population) -> None:
    """Scales tokens, cache reads and money in place, each by its own billed total."""
    if total.billed_tokens:
        factor = whole.input_tokens / total.billed_tokens
        total.tokens_before = round(total.tokens_before * factor)
        total.tokens_after = round(total.tokens_after * factor)
        total.billed_tokens = whole.input_tokens
    if total.billed_reads:
        factor = whole.cache_read_tokens / total.billed_reads
        total.reads_before = round(total.reads_before * factor)
        total.reads_after = round(total.reads_after * factor)
        total.billed_reads = whole.cache_read_tokens
    if total.billed_cost and whole.cost:
        exact_factor = whole.cost / total.billed_cost
        factor = float(exact_factor)
        total.bill = total.bill * whole.cost / total.billed_cost
        total.cost_change *= factor
        total.may_be_lower_by *= factor
        total.may_be_higher_by *= factor
        total.saved_on_tokens *= factor
        total.reread_cost *= factor
        total.summary_calls = round(total.summary_calls * factor)
        total.summary_tokens = round(total.summary_tokens * factor)
        total.summary_cost *= exact_factor
        total.billed_cost = whole.cost

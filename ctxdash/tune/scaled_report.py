"""A sample's replay, told as an estimate for all the traffic that it was drawn from."""

from functools import cached_property

from ctxdash.replay import Report
from ctxdash.replay.tally import Tally


class ScaledReport(Report):
    """Its tokens and money are scaled up as a sweep's are. Counts of calls and facts are not."""

    @cached_property
    def total(self) -> Tally:
        total = Tally.total([each.tally for each in self.conversations])
        whole = self.population
        if whole is None or not self.is_sample:
            return total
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
            total.summary_calls = round(total.summary_calls * factor)
            total.summary_cost *= exact_factor
            total.billed_cost = whole.cost
        return total

"""What is summed for each conversation, so that groups of them can be compared."""

from typing import NamedTuple

_OUTPUT_PRICE_PER_INPUT = 4  # Vendors ask 2 to 8 times as much for a token of output.


class Measures(NamedTuple):
    """One conversation's sums. Money and calls include its summaries; the rest don't."""

    conversations: int = 1
    turns: int = 0
    chats: int = 0
    input: int = 0
    output: int = 0
    reported_input: int = 0
    cache_reads: int = 0
    first_token_ms: int = 0
    timed_streams: int = 0
    total_ms: int = 0
    timed_chats: int = 0
    calls: int = 0
    cost: float = 0
    unpriced_calls: int = 0
    estimated_calls: int = 0
    summary_calls: int = 0
    summary_cost: float = 0
    unpriced_summaries: int = 0
    reasks: int = 0
    later_turns: int = 0  # A first turn can repeat nothing.
    tokens_before: int = 0  # Our estimates, where a policy ran or would have.
    tokens_after: int = 0
    full_input: int = 0  # With nothing cut.
    full_price: float = 0  # With nothing cut or cached.
    marked_calls: int = 0  # The policy added cache marks to them.

    @property
    def estimated_full_price(self) -> float:
        """`full_price`, for `tokens_before` in place of `full_input`; 0 if there is no estimate.

        It only weighs conversations against each other, so the price of output may be rough.
        """
        if not self.tokens_before or not self.full_input:
            return 0
        output = _OUTPUT_PRICE_PER_INPUT * self.output
        return self.full_price * (self.tokens_before + output) / (self.full_input + output)

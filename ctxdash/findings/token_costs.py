"""What a stretch of one call's prompt cost."""

from ctxdash.replay import PreparedCall


def cost_of(call: PreparedCall, start: float, tokens: float) -> float:
    """Prices `tokens` of the prompt from `start` on, as billed: a cache serves a prompt's start."""
    miss_price, read_price = _token_prices(call)
    read = max(0, min(tokens, call.stored.usage.cache_read_tokens - start))
    return (read * read_price + (tokens - read) * miss_price) * call.markup


def _token_prices(call: PreparedCall) -> tuple[float, float]:
    """Gives the price of a token that missed the cache, and of one that was read from it."""
    usage = call.stored.usage
    if call.stored.tariff is None:
        return 0, 0
    prices = call.stored.tariff.rates_for(usage.input_tokens).per_token
    return prices.cache_write if usage.cache_write_tokens else prices.input, prices.cache_read

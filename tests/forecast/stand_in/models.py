"""The models on offer: each one's cache, list prices, extra fields and way of reporting usage."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.forecast.stand_in.caches import HOUR, MINUTE, BreakpointCache, MarkCache, PrefixCache


@dataclass(frozen=True)
class Prices:
    """Dollars for a million tokens."""

    input: float
    output: float
    read: float
    write: float = 0
    write_for_an_hour: float = 0

    def cost(self, input_tokens, output_tokens, use):
        return (
            (input_tokens - use.read - use.written) * self.input
            + use.read * self.read
            + (use.written - use.written_for_an_hour) * self.write
            + use.written_for_an_hour * self.write_for_an_hour
            + output_tokens * self.output
        ) / 1e6


@dataclass(frozen=True)
class Model:
    new_cache: Callable
    prices: Prices
    cache_usage: Callable
    fields: tuple[str, ...] = ()  # Of a request, besides those that every model takes.


def _openai_usage(input_tokens, use):
    return {"prompt_tokens_details": {"cached_tokens": use.read}}


def _openai_usage_with_writes(input_tokens, use):
    return {"prompt_tokens_details": {"cached_tokens": use.read, "cache_write_tokens": use.written}}


def _deepseek_usage(input_tokens, use):
    return {
        "prompt_tokens_details": {"cached_tokens": use.read},
        "prompt_cache_hit_tokens": use.read,
        "prompt_cache_miss_tokens": input_tokens - use.read,
    }


def _litellm_usage(input_tokens, use):
    return {
        "prompt_tokens_details": {
            "cached_tokens": use.read,
            "cache_creation_tokens": use.written,
            "cache_creation_token_details": {
                "ephemeral_5m_input_tokens": use.written - use.written_for_an_hour,
                "ephemeral_1h_input_tokens": use.written_for_an_hour,
            },
        },
        "cache_read_input_tokens": use.read,
        "cache_creation_input_tokens": use.written,
    }


MODELS = {
    # OpenAI gives 5 to 10 idle minutes for a cache in memory.
    "gpt-4o": Model(
        lambda: PrefixCache(minimum=1024, step=128, lifetime=10 * MINUTE),
        Prices(input=2.5, output=10, read=1.25),
        _openai_usage,
        fields=("prompt_cache_key",),
    ),
    # The unreliable one: a quarter of its calls reach a machine that has seen nothing.
    "gpt-4.1": Model(
        lambda: PrefixCache(minimum=1024, step=128, lifetime=10 * MINUTE, miss_share=0.25),
        Prices(input=2, output=8, read=0.5),
        _openai_usage,
        fields=("prompt_cache_key",),
    ),
    # DeepSeek gives hours to days.
    "deepseek-chat": Model(
        lambda: PrefixCache(minimum=64, step=64, lifetime=12 * HOUR, keeps_reply=True),
        Prices(input=0.14, output=0.28, read=0.0028),
        _deepseek_usage,
    ),
    "claude-sonnet-4-5": Model(
        lambda: MarkCache(minimum=1024),
        Prices(input=3, output=15, read=0.3, write=3.75, write_for_an_hour=6),
        _litellm_usage,
        fields=("cache_control",),
    ),
    "claude-haiku-4-5": Model(
        lambda: MarkCache(minimum=4096),
        Prices(input=1, output=5, read=0.1, write=1.25, write_for_an_hour=2),
        _litellm_usage,
        fields=("cache_control",),
    ),
    "gpt-5.6-sol": Model(
        BreakpointCache,
        Prices(input=5, output=30, read=0.5, write=6.25),
        _openai_usage_with_writes,
        fields=("prompt_cache_key", "prompt_cache_options"),
    ),
}

"""Reads any provider's usage object into one convention."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any

from ctxdash.formats.fields import mapping, objects
from ctxdash.providers.usage import Usage

_MAX_TOKENS = 1_000_000_000
_MAX_DOLLARS = 100_000
_XAI_TICKS_PER_DOLLAR = 10**10


@dataclass(frozen=True)
class ReportedUsage:
    usage: Usage
    has_input: bool
    has_output: bool
    cost: Decimal | None


@dataclass(frozen=True)
class _Form:
    """Where a form keeps each count. Several paths are spellings of one quantity."""

    input: str
    output: str
    cache_read: str = ""
    cache_write: str = ""
    cache_write_1h: str = ""
    reasoning: str = ""
    total: str = "total_tokens"
    more_input: str = ""
    cache_is_apart: bool = False
    reasoning_is_apart: bool = False


_CHAT = _Form(
    "prompt_tokens",
    "completion_tokens",
    cache_read="prompt_tokens_details.cached_tokens prompt_cache_hit_tokens cached_tokens"
    " num_cached_tokens cache_read_input_tokens",
    cache_write="prompt_tokens_details.cache_write_tokens"
    " prompt_tokens_details.cache_creation_input_tokens"
    " prompt_tokens_details.cache_creation_tokens cache_creation_input_tokens",
    cache_write_1h="cache_creation.ephemeral_1h_input_tokens"
    " prompt_tokens_details.cache_creation_token_details.ephemeral_1h_input_tokens",
    reasoning="completion_tokens_details.reasoning_tokens reasoning_tokens",
)
_ANTHROPIC = _Form(
    "input_tokens",
    "output_tokens",
    cache_read="cache_read_input_tokens",
    cache_write="cache_creation_input_tokens",
    cache_write_1h="cache_creation.ephemeral_1h_input_tokens",
    reasoning="output_tokens_details.thinking_tokens output_tokens_details.reasoning_tokens",
    cache_is_apart=True,
)
_RESPONSES = _Form(
    "input_tokens",
    "output_tokens",
    cache_read="input_tokens_details.cached_tokens input_token_details.cache_read",
    cache_write="input_tokens_details.cache_write_tokens input_token_details.cache_creation",
    reasoning="output_tokens_details.reasoning_tokens output_token_details.reasoning",
)
_GEMINI = _Form(
    "promptTokenCount prompt_token_count",
    "candidatesTokenCount candidates_token_count",
    cache_read="cachedContentTokenCount cached_content_token_count",
    reasoning="thoughtsTokenCount thoughts_token_count",
    more_input="toolUsePromptTokenCount tool_use_prompt_token_count",
    reasoning_is_apart=True,
)
_BEDROCK = _Form(
    "inputTokens",
    "outputTokens",
    cache_read="cacheReadInputTokens",
    cache_write="cacheWriteInputTokens",
    total="totalTokens",
    cache_is_apart=True,
)
_OLLAMA = _Form("prompt_eval_count", "eval_count")


def read_usage(raw: object) -> ReportedUsage | None:
    """None when nothing was reported. Raises ValueError for a count that is no count."""
    if raw is None:
        return None
    if not isinstance(raw, Mapping):
        raise ValueError("usage is not an object")
    form, cost = _form_of(raw), _cost(raw)
    sent, written = _count(raw, form.input), _count(raw, form.output)
    read, write = _count(raw, form.cache_read) or 0, _count(raw, form.cache_write) or 0
    reasoning = _count(raw, form.reasoning) or 0
    input_tokens = (sent or 0) + (_count(raw, form.more_input) or 0)
    input_tokens += read + write if form.cache_is_apart else 0
    output_tokens = written or 0
    remainder = (_count(raw, form.total) or 0) - input_tokens - output_tokens
    is_inside = _count(raw, form.total) and remainder == -(read + write)
    if form.cache_is_apart and is_inside:  # The total shows that the cache wasn't apart.
        input_tokens, remainder = input_tokens + remainder, 0
    # Some imitations of Chat leave a bucket out, which only their total gives away.
    if form.reasoning_is_apart or remainder == reasoning:  # xAI
        output_tokens += reasoning
    elif form is _CHAT and sent and written is not None and remainder > 0:
        if remainder == read + write:
            input_tokens += remainder
        elif not reasoning:  # Gemini's thinking
            output_tokens, reasoning = output_tokens + remainder, remainder
    if not input_tokens and not output_tokens:
        return ReportedUsage(Usage(), False, False, cost) if cost else None
    write_1h = _count(raw, form.cache_write_1h) or _bedrock_hour_writes(raw)
    usage = Usage(input_tokens, output_tokens, read, write, write_1h, reasoning)
    if max(input_tokens, output_tokens) > _MAX_TOKENS:
        raise ValueError(f"usage counts more than {_MAX_TOKENS:,} tokens")
    has_output = written is not None or form is _GEMINI  # Gemini leaves out a zero.
    return ReportedUsage(usage, input_tokens > 0, has_output, cost)


def billed_apart(raw: object) -> list[Usage]:
    """Anthropic leaves compaction out of its main counters."""
    steps = (s for s in objects(mapping(raw).get("iterations")) if s.get("type") == "compaction")
    try:
        return [found.usage for step in steps if (found := read_usage(step))]
    except ValueError:
        return []


def dollars(value: object) -> Decimal | None:
    return _number({"cost": value}, "cost", _MAX_DOLLARS)


def _form_of(raw: Mapping[str, Any]) -> _Form:
    for form in (_CHAT, _GEMINI, _BEDROCK, _OLLAMA):
        if _count(raw, f"{form.input} {form.output}"):
            return form
    is_anthropic = _count(raw, f"{_ANTHROPIC.cache_read} {_ANTHROPIC.cache_write}") is not None
    has_details = "input_tokens_details" in raw or "input_token_details" in raw
    return _RESPONSES if has_details and not is_anthropic else _ANTHROPIC


def _count(raw: Mapping[str, Any], paths: str) -> int | None:
    counts = []
    for path in paths.split():
        if (number := _number(raw, path, _MAX_TOKENS)) is not None:
            if number != int(number):
                raise ValueError(f"usage.{path} is {number}, not a whole number")
            counts.append(int(number))
    return max(counts, default=None)


def _number(raw: Mapping[str, Any], path: str, most: int) -> Decimal | None:
    value: Any = raw
    for key in path.split("."):
        value = mapping(value).get(key)
    if value is None or value == "":
        return None
    try:
        if 0 <= (number := Decimal(str(value))) <= most:
            return number
    except InvalidOperation:
        pass
    raise ValueError(f"usage.{path} is {repr(value)[:30]}, not a number from 0 to {most:,}")


def _bedrock_hour_writes(raw: Mapping[str, Any]) -> int:
    details = raw["cacheDetails"] if isinstance(raw.get("cacheDetails"), list) else []
    return sum(_count(d, "inputTokens") or 0 for d in details if mapping(d).get("ttl") == "1h")


def _cost(raw: Mapping[str, Any]) -> Decimal | None:
    if ticks := _number(raw, "cost_in_usd_ticks", _MAX_DOLLARS * _XAI_TICKS_PER_DOLLAR):
        return ticks / _XAI_TICKS_PER_DOLLAR
    is_itemised = isinstance(raw.get("cost"), Mapping)  # Perplexity
    cost = _number(raw, "cost.total_cost" if is_itemised else "cost", _MAX_DOLLARS)
    if raw.get("is_byok") is not True:
        return cost
    # On the user's own key, OpenRouter's cost is only its fee.
    upstream = _number(raw, "cost_details.upstream_inference_cost", _MAX_DOLLARS)
    return None if upstream is None else upstream + (cost or 0)

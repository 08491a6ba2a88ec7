"""Restates Langfuse's usage buckets as span attributes, so that input and output hold their parts."""

import re
from collections.abc import Mapping
from typing import Any

from ctxdash.formats.usage_names import Count, count_named, is_another_measure, numbers_in

_INPUT = ("input", "input_tokens", "prompt_tokens", "promptTokens", "inputTokens")
_OUTPUT = ("output", "output_tokens", "completion_tokens", "completionTokens", "outputTokens")
_TOTAL = ("total", "total_tokens", "totalTokens")
_INPUT_BUCKET = re.compile("input|cache")
_OUTPUT_BUCKET = re.compile("output|reasoning")
# Within the main counts, unlike Langfuse's own buckets, each of which is apart from the rest.
_DETAIL = re.compile(r"(?:prompt|completion)_(?:tokens_)?details|details\.|thought|cached_content")
_LIFETIME = re.compile("ephemeral|5m|1h")


def as_attributes(usage: Mapping[str, Any]) -> dict[str, Any]:
    """Gives the counts as GenAI attributes. The other buckets keep their names, under `usage`."""
    if usage.get("unit") not in (None, "TOKENS"):
        return {}
    buckets = {
        name: int(number)
        for name, number in numbers_in(usage)
        if number >= 0 and number % 1 == 0 and not is_another_measure(name)
    }
    given_input = _pop_first(buckets, _INPUT)
    given_output = _pop_first(buckets, _OUTPUT)
    total = _pop_first(buckets, _TOTAL)
    input_tokens = given_input or 0
    output_tokens = given_output or 0
    if total != input_tokens + output_tokens:
        input_tokens += _counted_apart(buckets, _INPUT_BUCKET)
        output_tokens += _counted_apart(buckets, _OUTPUT_BUCKET)
    reasoning = sum(n for name, n in buckets.items() if count_named(name) == Count.REASONING)
    if total == input_tokens + output_tokens + reasoning:
        output_tokens += reasoning

    attributes = {f"usage.{name}": number for name, number in buckets.items()}
    if input_tokens:
        attributes["gen_ai.usage.input_tokens"] = input_tokens
    if output_tokens or (input_tokens and given_output is not None):
        attributes["gen_ai.usage.output_tokens"] = output_tokens
    if total and not input_tokens and not output_tokens:
        attributes["usage.total"] = total
    return attributes


def _pop_first(buckets: dict[str, int], names: tuple[str, ...]) -> int | None:
    for name in names:
        if name in buckets:
            return buckets.pop(name)
    return None


def _counted_apart(buckets: Mapping[str, int], pattern: re.Pattern[str]) -> int:
    """Adds up the matching buckets that the main counts leave out."""
    return sum(
        count
        for name, count in buckets.items()
        if pattern.search(name) and not _DETAIL.search(name) and not _LIFETIME.search(name)
    )

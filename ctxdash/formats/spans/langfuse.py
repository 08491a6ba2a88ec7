"""Langfuse's traces and observations, restated as OpenTelemetry spans."""

import re
from collections.abc import Mapping
from typing import Any

from ctxdash.formats.fields import (
    MILLISECONDS,
    mapping,
    milliseconds_between,
    objects,
    optional_timestamp,
    valid,
)
from ctxdash.formats.provider_usage import dollars
from ctxdash.formats.spans.attributes import RawSpan
from ctxdash.formats.spans.conventions import read_span
from ctxdash.formats.spans.payloads import unwrapped
from ctxdash.formats.spans.span import Span, SpanBatch
from ctxdash.lib.db_text import label

_KINDS = {"GENERATION": "llm", "TOOL": "tool", "EMBEDDING": "embedding"}
_REASONING = "gen_ai.usage.reasoning.output_tokens"
# The attribute that each of Langfuse's usage buckets adds to, by a pattern in the bucket's name.
_BUCKETS = {
    "gen_ai.usage.cache_read.input_tokens": r"cache_?read|cached|cache_hit",
    "gen_ai.usage.cache_write.input_tokens": r"cache_?(?:creation|write)",
    _REASONING: r"reasoning|thought",
}
_INPUT_BUCKET = re.compile("^(?!.*ephemeral).*(?:input|cache)")
_OUTPUT_BUCKET = re.compile("output|reasoning")
# Within the main counts, unlike Langfuse's own buckets, each of which is apart from the rest.
_DETAIL = re.compile(r"(?:prompt|completion)_(?:tokens_)?details|details\.|thought|cached_content")


def is_langfuse(value: Mapping[str, Any]) -> bool:
    first = next(iter(objects(value.get("data"))), value)
    return "observations" in first or {"traceId", "type", "startTime"} <= first.keys()


def read_langfuse(value: Mapping[str, Any]) -> SpanBatch:
    """Reads a trace, an observation, or a page of either from Langfuse's API."""
    batch = SpanBatch()
    for item in objects(value.get("data")) or [dict(value)]:
        trace = mapping(item.get("trace")) or item
        observations = objects(item.get("observations")) if "observations" in item else [item]
        if item.get("observations") and not observations:
            raise ValueError(
                "this Langfuse trace lists its observations by id; export those instead"
            )
        for observation in observations:
            try:
                batch.spans.append(_read_observation(observation, trace))
            except (ValueError, RecursionError) as error:
                batch.reject(str(observation.get("id")), error)
    return batch


def _read_observation(observation: Mapping[str, Any], trace: Mapping[str, Any]) -> Span:
    metadata = mapping(unwrapped(observation.get("metadata")))
    raw = RawSpan(
        trace=label(observation.get("traceId") or trace.get("id")),
        id=label(observation.get("id")),
        parent=label(observation.get("parentObservationId")),
        attributes=mapping(metadata.get("attributes")),  # Kept if it reached Langfuse as a span.
        start=optional_timestamp(observation.get("startTime")),
        end=optional_timestamp(observation.get("endTime")),
        scope=str(mapping(metadata.get("scope")).get("name")),
    )
    first_token = optional_timestamp(observation.get("completionStartTime"))
    if observation.get("level") == "ERROR":
        raw.error = str(observation.get("statusMessage") or "")

    attributes = {**raw.attributes, **_fields_as_attributes(observation, trace, metadata)}
    if not raw.counts.keys() >= {"prompt_tokens", "completion_tokens"}:
        attributes |= _usage_as_attributes(observation)
    raw.attributes = attributes

    span = read_span(raw)
    if span.entry:
        [call] = span.entry.calls
        call.raw_usage = (
            observation.get("usageDetails") or observation.get("usage") or call.raw_usage
        )
        call.exported_cost = dollars(
            observation.get("totalCost") or observation.get("calculatedTotalCost")
        )
        if raw.start and first_token:
            call.ttft_ms = valid(MILLISECONDS, milliseconds_between(raw.start, first_token))
    return span


def _fields_as_attributes(
    observation: Mapping[str, Any], trace: Mapping[str, Any], metadata: Mapping[str, Any]
) -> dict[str, Any]:
    attributes = {
        "openinference.span.kind": _kind(observation, mapping(metadata.get("attributes"))),
        "gen_ai.response.model": observation.get("model") or observation.get("providedModelName"),
        "llm.provider": metadata.get("ls_provider"),
        "session.id": observation.get("sessionId") or trace.get("sessionId"),
        "user.id": observation.get("userId") or trace.get("userId"),
        "tag.tags": trace.get("tags"),
        "input.value": observation.get("input"),
        "output.value": observation.get("output"),
    }
    return {name: value for name, value in attributes.items() if value}


def _kind(observation: Mapping[str, Any], attributes: Mapping[str, Any]) -> str:
    if kind := _KINDS.get(str(observation.get("type"))):
        return kind
    if "gen_ai.tool.name" in attributes or attributes.get("openinference.span.kind") == "TOOL":
        return "tool"
    return "other"


def _usage_as_attributes(observation: Mapping[str, Any]) -> dict[str, int]:
    """Restates Langfuse's usage buckets, so that input and output include their parts."""
    buckets = _token_buckets(observation)
    input_tokens = _pop_first(buckets, "input", "input_tokens", "prompt_tokens", "promptTokens")
    output_tokens = _pop_first(
        buckets, "output", "output_tokens", "completion_tokens", "completionTokens"
    )
    total = _pop_first(buckets, "total", "total_tokens", "totalTokens")
    attributes = {
        attribute: sum(count for name, count in buckets.items() if re.search(pattern, name))
        for attribute, pattern in _BUCKETS.items()
    }
    if total != input_tokens + output_tokens:
        input_tokens += _counted_apart(buckets, _INPUT_BUCKET)
        output_tokens += _counted_apart(buckets, _OUTPUT_BUCKET)
    if total == input_tokens + output_tokens + attributes[_REASONING]:
        output_tokens += attributes[_REASONING]
    if not input_tokens and not output_tokens:
        return {}
    attributes["gen_ai.usage.input_tokens"] = input_tokens
    attributes["gen_ai.usage.output_tokens"] = output_tokens
    return attributes


def _token_buckets(observation: Mapping[str, Any]) -> dict[str, int]:
    """Returns the whole numbers in an observation's usage, unless they count something else."""
    usage = mapping(unwrapped(observation.get("usageDetails")) or observation.get("usage"))
    if usage.get("unit") not in (None, "TOKENS"):
        return {}
    buckets = {}
    for name, value in usage.items():
        digits = str(value).removesuffix(".0")
        if digits.isdecimal():
            buckets[name] = int(digits)
    return buckets


def _pop_first(buckets: dict[str, int], *names: str) -> int:
    for name in names:
        if name in buckets:
            return buckets.pop(name)
    return 0


def _counted_apart(buckets: Mapping[str, int], pattern: re.Pattern[str]) -> int:
    """Adds up the matching buckets that the main counts leave out."""
    return sum(
        count
        for name, count in buckets.items()
        if pattern.search(name) and not _DETAIL.search(name) and "cost" not in name.lower()
    )

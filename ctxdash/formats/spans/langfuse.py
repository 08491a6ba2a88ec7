"""Langfuse's traces and observations, restated as OpenTelemetry spans."""

import re
from collections.abc import Mapping
from typing import Any

from ctxdash.formats.fields import MILLISECONDS, TIMESTAMP, mapping, objects, valid
from ctxdash.formats.provider_usage import dollars
from ctxdash.formats.spans.conventions import Observed, read_span
from ctxdash.formats.spans.payloads import unwrapped
from ctxdash.formats.spans.span import Span, SpanBatch
from ctxdash.lib.db_text import label

_KINDS = {"GENERATION": "llm", "TOOL": "tool", "EMBEDDING": "embedding"}
_BUCKETS = {
    "gen_ai.usage.cache_read.input_tokens": r"cache_?read|cached|cache_hit",
    "gen_ai.usage.cache_write.input_tokens": r"cache_?(?:creation|write)",
    "gen_ai.usage.reasoning.output_tokens": r"reasoning|thought",
}
# Within the main counts, unlike Langfuse's own buckets, each of which is apart from the rest.
_DETAIL = re.compile(r"(?:prompt|completion)_(?:tokens_)?details|details\.|thought|cached_content")


def is_langfuse(value: Mapping[str, Any]) -> bool:
    first = next(iter(objects(value.get("data"))), value)
    return "observations" in first or {"traceId", "type", "startTime"} <= first.keys()


def read_langfuse(value: Mapping[str, Any]) -> SpanBatch:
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
                batch.spans.append(_span(observation, trace))
            except (ValueError, RecursionError) as error:
                batch.reject(str(observation.get("id")), error)
    return batch


def _span(given: Mapping[str, Any], trace: Mapping[str, Any]) -> Span:
    metadata = mapping(unwrapped(given.get("metadata")))
    original = mapping(metadata.get("attributes"))
    times = (given.get(name) for name in ("startTime", "endTime", "completionStartTime"))
    start, end, first_token = (TIMESTAMP.validate_python(time) if time else None for time in times)
    trace_id = label(given.get("traceId") or trace.get("id"))
    seen = Observed(
        trace_id,
        label(given.get("id")),
        label(given.get("parentObservationId")),
        original,
        start,
        end,
    )
    usage = {} if seen.counts.keys() >= {"prompt_tokens", "completion_tokens"} else _usage(given)
    own = {
        "openinference.span.kind": _KINDS.get(
            str(given.get("type")), "tool" if _is_tool(original) else "other"
        ),
        "gen_ai.response.model": given.get("model") or given.get("providedModelName"),
        "llm.provider": metadata.get("ls_provider"),
        "session.id": given.get("sessionId") or trace.get("sessionId"),
        "user.id": given.get("userId") or trace.get("userId"),
        "tag.tags": trace.get("tags"),
        "input.value": given.get("input"),
        "output.value": given.get("output"),
    }
    seen.attributes = {**original, **{k: v for k, v in own.items() if v}, **usage}
    seen.error = str(given.get("statusMessage") or "") if given.get("level") == "ERROR" else None
    seen.scope = str(mapping(metadata.get("scope")).get("name"))
    span = read_span(seen)
    for call in span.entry.calls if span.entry else ():
        call.raw_usage = given.get("usageDetails") or given.get("usage") or call.raw_usage
        call.exported_cost = dollars(given.get("totalCost") or given.get("calculatedTotalCost"))
        if start and first_token:
            call.ttft_ms = valid(MILLISECONDS, (first_token - start).total_seconds() * 1000)
    return span


def _is_tool(attributes: Mapping[str, Any]) -> bool:
    return "gen_ai.tool.name" in attributes or attributes.get("openinference.span.kind") == "TOOL"


def _usage(given: Mapping[str, Any]) -> dict[str, Any]:
    raw = mapping(unwrapped(given.get("usageDetails")) or given.get("usage"))
    if raw.get("unit") not in (None, "TOKENS"):
        return {}
    details = {
        name: int(text)
        for name, value in raw.items()
        if (text := str(value).removesuffix(".0")).isdecimal()
    }

    def main(*names: str) -> int:
        return next((details.pop(name) for name in names if name in details), 0)

    sent = main("input", "input_tokens", "prompt_tokens", "promptTokens")
    written = main("output", "output_tokens", "completion_tokens", "completionTokens")
    total = main("total", "total_tokens", "totalTokens")
    usage = {
        attribute: sum(n for name, n in details.items() if re.search(pattern, name))
        for attribute, pattern in _BUCKETS.items()
    }
    for name, count in details.items() if total != sent + written else ():
        if not _DETAIL.search(name) and "cost" not in name.lower():
            sent += count * bool(re.search("^(?!.*ephemeral).*(?:input|cache)", name))
            written += count * bool(re.search("output|reasoning", name))
    if total == sent + written + (thought := usage["gen_ai.usage.reasoning.output_tokens"]):
        written += thought
    counts = {"gen_ai.usage.input_tokens": sent, "gen_ai.usage.output_tokens": written}
    return usage | counts if sent or written else {}

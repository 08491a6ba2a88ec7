"""Reads a span's attributes as a model call, by the GenAI conventions and OpenInference's."""

import re
from collections.abc import Mapping
from typing import Any

from ctxdash.formats.entry import Entry, LoggedCall
from ctxdash.formats.fields import (
    MILLISECONDS,
    error_code,
    listed,
    mapping,
    milliseconds_between,
    valid,
)
from ctxdash.formats.overflow import read_overflow
from ctxdash.formats.provider_usage import ReportedUsage, dollars, read_usage
from ctxdash.formats.spans.attributes import KINDS, NAMES, PROVIDERS, RawSpan
from ctxdash.formats.spans.content import read_content
from ctxdash.formats.spans.payloads import unwrapped
from ctxdash.formats.spans.span import Span, span_identity
from ctxdash.lib.db_text import clipped, label
from ctxdash.providers.usage import Status

_RESPONSE_ID = re.compile(r"\bresp_[\w-]+")

_ID_IN_OUTPUT = re.compile(r'\{\s*"id":\s*"([\w.:-]+)"')


def read_span(raw: RawSpan) -> Span:
    kind = str(raw.first(*NAMES["kind"]) or "").lower()
    counts = raw.counts
    return Span(
        trace=raw.trace,
        id=raw.id,
        parent=raw.parent,
        entry=_read_call(raw, counts) if _may_be_a_call(raw, kind, counts) else None,
        is_tool=kind in KINDS["tool"],
        session=label(raw.first(*NAMES["session"])),
        user=label(raw.first(*NAMES["user"])),
        scope=raw.scope,
    )


def _may_be_a_call(raw: RawSpan, kind: str, counts: Mapping[str, Any]) -> bool:
    if kind in KINDS["call"]:
        return True
    if kind in KINDS["tool"] or kind in KINDS["never_a_call"]:
        return False
    if counts:
        return True
    # A call that failed has no counts to be known by.
    return not kind and raw.error is not None and bool(raw.first("gen_ai.request.model"))


def _read_call(raw: RawSpan, counts: dict[str, Any]) -> Entry:
    content = read_content(raw)
    options = mapping(unwrapped(raw.first("llm.invocation_parameters")))
    requested_model = label(raw.first("gen_ai.request.model") or options.get("model"))
    failed = raw.error is not None or bool(raw.first("error.type"))
    call = LoggedCall(
        identity=span_identity(raw.trace, raw.id),
        sent=len(content.messages),
        reply=content.reply,
        id=label(raw.id),
        timestamp=raw.start,
        model=label(raw.first(*NAMES["response_model"])) or requested_model,
        requested_model=requested_model,
        provider=_provider(raw),
        service_tier=label(raw.first(*NAMES["service_tier"])),
        status=Status.ERROR if failed else Status.OK,
        error_code=error_code({"type": raw.first("error.type")}),
        overflow=read_overflow(raw.error),
        reported=_read_counts(counts),
        raw_usage=counts or None,
        exported_cost=dollars(raw.first(*NAMES["cost"])),
        latency_ms=_latency_ms(raw),
        ttft_ms=_ttft_ms(raw),
        lost_messages=content.was_cut_off,
        response_id=_chainable_id(raw),
        provider_ids=_provider_ids(raw),
    )
    messages = content.messages
    if content.reply and not failed:
        messages = [*messages, content.reply]
    tags = listed(unwrapped(raw.first("tag.tags")))
    return Entry(
        messages=messages,
        calls=[call],
        tools=content.tools,
        tags=[label(tag) for tag in tags if isinstance(tag, str)],
        previous_response_id=clipped(options.get("previous_response_id")),
    )


def _provider(raw: RawSpan) -> str:
    name = label(raw.first(*NAMES["provider"])).lower()
    if name not in PROVIDERS:
        name = name.partition(".")[0]
    return PROVIDERS.get(name, name)


def _latency_ms(raw: RawSpan) -> int | None:
    if not raw.start or not raw.end:
        return None
    return valid(MILLISECONDS, milliseconds_between(raw.start, raw.end))


def _ttft_ms(raw: RawSpan) -> int | None:
    seconds = raw.first(*NAMES["seconds_to_first_token"])
    return valid(MILLISECONDS, seconds * 1000) if isinstance(seconds, int | float) else None


def _chainable_id(raw: RawSpan) -> str:
    """Finds a Responses API id, which a later request may name in place of the history."""
    found = _RESPONSE_ID.search(str(raw.first(*NAMES["response_id"]))[:200])
    return found[0] if found else ""


def _provider_ids(raw: RawSpan) -> tuple[str, ...]:
    """Gives the response's id and the request's. OpenInference has the first only in its output."""
    response_id = label(raw.first("gen_ai.response.id", "ai.response.id"))
    if not response_id and (found := _ID_IN_OUTPUT.match(str(raw.first("output.value"))[:200])):
        response_id = found[1]
    return tuple(filter(None, (response_id, label(raw.first("request_id")))))


def _read_counts(counts: Mapping[str, Any]) -> ReportedUsage | None:
    """Reads a span's usage.

    Input should include the cache, but some emitters pass on Anthropic's counts as they are.
    """
    reported = read_usage(counts) if counts else None
    if reported is None:
        return None
    usage = reported.usage
    cached = usage.cache_read_tokens + usage.cache_write_tokens
    if cached > usage.input_tokens:
        return read_usage({**counts, "prompt_tokens": usage.input_tokens + cached})
    return reported

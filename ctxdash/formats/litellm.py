"""LiteLLM's standard logging payloads and spend logs, restated as call records."""

import base64
import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import Any

from ctxdash.formats import apis
from ctxdash.formats.call_record import read_call_record
from ctxdash.formats.entry import Entry, Identities, LoggedCall, Skipped, Source
from ctxdash.formats.fields import (
    TIMESTAMP,
    decoded,
    listed,
    mapping,
    milliseconds_between,
    optional_timestamp,
    valid,
)
from ctxdash.formats.litellm_requests import (
    REDACTED,
    body_of,
    request_of,
    was_cut_short,
    with_omitted_text,
)
from ctxdash.formats.price_modifiers import details_of_usage, known_details
from ctxdash.formats.provider_usage import dollars_if_any, read_usage
from ctxdash.formats.spans.payloads import reply_of
from ctxdash.lib.db_text import label
from ctxdash.lib.i18n import gettext_noop
from ctxdash.providers.usage import Status

_CHAT_CALL_TYPE = re.compile("completion|responses|messages|generate_content|pass_?through")
_PROVIDERS = {
    "azure_ai": "azure",
    "bedrock": "aws",
    "bedrock_converse": "aws",
    "fireworks_ai": "fireworks",
    "gemini": "google",
    "vertex_ai": "google",
    "vertex_ai_beta": "google",
    "xai": "x-ai",
}
_RANDOM_ID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")  # A UUID or a trace id.
_WRAPPED_ID = "resp_bGl0ZWxsbT"  # "litellm:", in base64.
_REQUEST_ID_HEADERS = ("llm_provider-x-request-id", "llm_provider-request-id")
_MAIN_COUNTS = ("prompt_tokens", "completion_tokens", "total_tokens")
_CACHE_COUNTS = ("prompt_tokens_details", "cache_read_input_tokens", "cache_creation_input_tokens")


def is_litellm(value: Mapping[str, Any]) -> bool:
    return "startTime" in value and bool({"call_type", "spend", "response_cost"} & value.keys())


def read_litellm(row: Mapping[str, Any], identities: Identities) -> Entry | Skipped:
    if row.get("call_type") and not _CHAT_CALL_TYPE.search(str(row["call_type"])):
        return Skipped(gettext_noop("not a chat call"))
    if str(row.get("cache_hit")).lower() == "true":
        return Skipped(gettext_noop("served from LiteLLM's own cache"))
    metadata = mapping(decoded(row.get("metadata")))
    start = optional_timestamp(row.get("startTime"))
    end = valid(TIMESTAMP, row.get("endTime"))
    first_token = valid(TIMESTAMP, row.get("completionStartTime"))
    provider = str(row.get("custom_llm_provider") or "")
    record = {
        "id": row.get("request_id") or row.get("id"),
        "conversation_id": _session_id(row, metadata),
        "timestamp": start.isoformat() if start else None,
        "provider": _PROVIDERS.get(provider, provider),
        "user": row.get("end_user") or row.get("user"),
        "tags": listed(decoded(row.get("request_tags"))),
        "request": request_of(row),
        "response": _response(row, metadata),
    }
    record |= _durations(start, first_token, end)
    entry = read_call_record(record, identities)
    [call] = entry.calls
    call.exported_cost = _spend(row)
    entry.metadata = {**metadata, **mapping(metadata.get("requester_metadata")), **entry.metadata}
    if call.reported and mapping(call.raw_usage).keys() == set(_MAIN_COUNTS):
        has_its_own = "usage_object" in metadata or "usage" in mapping(decoded(row.get("response")))
        call.reported = replace(call.reported, has_cache=has_its_own)
    call.lost_messages = was_cut_short(row) and not call.sent
    call.provider_ids = _provider_ids(row, call)
    _add_from_the_response(call, row, metadata)
    entry.messages = [with_omitted_text(message) for message in entry.messages]
    call.reply = call.reply and with_omitted_text(call.reply)
    if _may_be_made_up(entry.conversation_id, row, metadata) and not entry.is_held_upstream:
        entry.fallback_id = entry.conversation_id
        entry.fallback_may_be_shared = True
        entry.conversation_id = ""
    entry.source = Source.LITELLM
    return entry


def _spend(row: Mapping[str, Any]) -> Decimal | None:
    return dollars_if_any(row.get("response_cost") or row.get("spend"))


def _durations(
    start: datetime | None, first_token: datetime | None, end: datetime | None
) -> dict[str, float]:
    if not start or not end or end < start:
        return {}
    durations = {"latency_ms": milliseconds_between(start, end)}
    if first_token and start <= first_token < end:
        durations["ttft_ms"] = milliseconds_between(start, first_token)
    return durations


def _session_id(row: Mapping[str, Any], metadata: Mapping[str, Any]) -> object:
    from_the_app = mapping(metadata.get("requester_metadata")).get("session_id")
    return from_the_app or row.get("session_id")


def _may_be_made_up(session: str, row: Mapping[str, Any], metadata: Mapping[str, Any]) -> bool:
    """Tells whether a session's id may be one that LiteLLM makes for each call when given none."""
    if not _RANDOM_ID.fullmatch(session) and session != row.get("request_id"):
        return False
    body = body_of(row)
    sent_metadata = mapping(body.get("litellm_metadata") or body.get("metadata"))
    if metadata.get("litellm_session_id_generated") or sent_metadata.get(
        "litellm_session_id_generated"
    ):
        return True
    from_the_app = (
        mapping(metadata.get("requester_metadata")).get("session_id"),
        metadata.get("litellm_caller_session_id"),
        body.get("litellm_session_id"),
        sent_metadata.get("session_id"),
        mapping(sent_metadata.get("headers")).get("x-litellm-session-id"),
    )
    return session not in from_the_app


def _provider_ids(row: Mapping[str, Any], call: LoggedCall) -> tuple[str, ...]:
    """Gives the response's id, which is the row's own unless the call failed, and the request's."""
    headers = mapping(mapping(decoded(row.get("hidden_params"))).get("additional_headers"))
    response_id = label(mapping(decoded(row.get("response"))).get("id"))
    if not response_id and call.status == Status.OK:
        response_id = call.id
    request_ids = [label(headers.get(name)) for name in _REQUEST_ID_HEADERS]
    return tuple(filter(None, (_unwrapped(response_id), *request_ids)))


def _unwrapped(response_id: str) -> str:
    """Takes the provider's id out of the longer one that LiteLLM gives a Responses call."""
    if not response_id.startswith(_WRAPPED_ID):
        return response_id
    try:
        wrapper = base64.b64decode(response_id.removeprefix("resp_")).decode()
    except ValueError:
        return response_id
    return label(wrapper.rpartition("response_id:")[2])


def _add_from_the_response(
    call: LoggedCall, row: Mapping[str, Any], metadata: Mapping[str, Any]
) -> None:
    """Gives the call what bears on its price, and the id by which a later call may continue it."""
    breakdown = mapping(row.get("cost_breakdown") or metadata.get("cost_breakdown"))
    call.price_details |= details_of_usage(metadata.get("additional_usage_values"))
    call.price_details |= details_of_usage(metadata.get("usage_object"))
    call.price_details |= known_details({"service_tier": breakdown.get("service_tier")})
    if response := apis.read_body(mapping(decoded(row.get("response")))):
        call.service_tier = call.service_tier or response.service_tier
        call.price_details |= response.price_details
        if response.is_chainable:
            call.response_id = response.response_id


def _response(row: Mapping[str, Any], metadata: Mapping[str, Any]) -> dict[str, Any]:
    if row.get("status") == "failure":
        error = mapping(row.get("error_information") or metadata.get("error_information"))
        return {
            "error": {
                "code": error.get("error_code"),
                "type": error.get("error_class"),
                "message": row.get("error_str") or error.get("error_message"),
            },
            # A stream that broke off was billed so far. A refused call's counts are a guess.
            "usage": _usage(row, metadata, {}) if _spend(row) else None,
            "choices": [],
        }
    body = mapping(decoded(row.get("response")))
    reply = reply_of(body) if body.keys() & {"choices", "output", "content", "candidates"} else None
    return {
        "id": body.get("id"),
        "model": body.get("model"),
        "usage": _usage(row, metadata, body),
        "choices": [{"message": reply}] if reply and reply.get("content") != REDACTED else [],
    }


def _usage(row: Mapping[str, Any], metadata: Mapping[str, Any], body: Mapping[str, Any]) -> object:
    """Takes the first of a row's usage objects that has counts, unless a later one has the cache."""
    first = None
    for usage in (body.get("usage"), metadata.get("usage_object"), _counts(row, metadata)):
        try:
            reported = read_usage(usage or None)
        except ValueError:
            return first or usage
        if reported and (reported.usage.cache_read_tokens or reported.usage.cache_write_tokens):
            return usage
        if reported:
            first = first or usage
    return first


def _counts(row: Mapping[str, Any], metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Makes a usage object for an older log's row, which keeps the cache's counts apart."""
    more = mapping(metadata.get("additional_usage_values"))
    counts = {name: row.get(name) for name in _MAIN_COUNTS}
    return counts | {name: more[name] for name in _CACHE_COUNTS if more.get(name)}

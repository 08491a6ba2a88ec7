"""LiteLLM's standard logging payloads and spend logs, restated as call records."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from ctxdash.formats.call_record import read_call_record
from ctxdash.formats.entry import Entry, Identities, Skipped
from ctxdash.formats.fields import (
    decoded,
    listed,
    mapping,
    milliseconds_between,
    objects,
    optional_timestamp,
)
from ctxdash.formats.provider_usage import dollars
from ctxdash.formats.spans.payloads import reply_of
from ctxdash.lib.i18n import gettext_noop

_CHAT_CALL_TYPES = ("completion", "responses", "messages", "generate_content", "pass_through")
_REDACTED = "redacted-by-litellm"
_PROVIDERS = {"bedrock": "aws", "vertex_ai": "google", "gemini": "google", "xai": "x-ai"}


def is_litellm(value: Mapping[str, Any]) -> bool:
    return "startTime" in value and bool({"call_type", "spend", "response_cost"} & value.keys())


def read_litellm(row: Mapping[str, Any], identities: Identities) -> Entry | Skipped:
    if row.get("call_type") and not any(kind in str(row["call_type"]) for kind in _CHAT_CALL_TYPES):
        return Skipped(gettext_noop("not a chat call"))
    if str(row.get("cache_hit")).lower() == "true":
        return Skipped(gettext_noop("served from LiteLLM's own cache"))
    metadata = mapping(decoded(row.get("metadata")))
    start = optional_timestamp(row.get("startTime"))
    end = optional_timestamp(row.get("endTime"))
    first_token = optional_timestamp(row.get("completionStartTime"))
    provider = str(row.get("custom_llm_provider") or "")
    record = {
        "id": row.get("request_id") or row.get("id"),
        "conversation_id": _session_id(row, metadata),
        "timestamp": start.isoformat() if start else None,
        "provider": _PROVIDERS.get(provider, provider),
        "user": row.get("end_user") or row.get("user"),
        "tags": listed(decoded(row.get("request_tags"))),
        "request": _request(row),
        "response": _response(row, metadata),
    }
    record |= _durations(start, first_token, end)
    entry = read_call_record(record, identities)
    entry.calls[0].exported_cost = dollars(row.get("response_cost") or row.get("spend"))
    return entry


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


def _request(row: Mapping[str, Any]) -> dict[str, Any]:
    body = mapping(decoded(row.get("proxy_server_request")))
    messages = objects(decoded(row.get("messages"))) or objects(body.get("messages"))
    if any(m.get("content") == _REDACTED or "role" not in m for m in messages):
        messages = []
    tools = mapping(row.get("model_parameters")).get("tools") or body.get("tools")
    return {"model": row.get("model"), "messages": messages, "tools": objects(tools)}


def _response(row: Mapping[str, Any], metadata: Mapping[str, Any]) -> dict[str, Any]:
    if row.get("status") == "failure":
        error = mapping(row.get("error_information") or metadata.get("error_information"))
        return {
            "error": {
                "code": error.get("error_code"),
                "type": error.get("error_class"),
                "message": row.get("error_str") or error.get("error_message"),
            }
        }
    body = mapping(decoded(row.get("response")))
    counts = {
        name: row.get(name) for name in ("prompt_tokens", "completion_tokens", "total_tokens")
    }
    reply = reply_of(body) if body.keys() & {"choices", "output", "content"} else None
    return {
        "model": body.get("model"),
        "usage": body.get("usage") or metadata.get("usage_object") or counts,
        "choices": [{"message": reply}] if reply and reply.get("content") != _REDACTED else [],
    }

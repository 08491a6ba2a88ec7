"""LiteLLM's standard logging payloads and spend logs, restated as call records."""

from collections.abc import Mapping
from typing import Any

from ctxdash.formats.call_record import read_call_record
from ctxdash.formats.entry import Entry, Identities, Skipped
from ctxdash.formats.fields import TIMESTAMP, decoded, listed, mapping, objects
from ctxdash.formats.provider_usage import dollars
from ctxdash.formats.spans.payloads import reply_of
from ctxdash.lib.i18n import gettext_noop

_CHATS = ("completion", "responses", "messages", "generate_content", "pass_through")
_REDACTED = "redacted-by-litellm"
_PROVIDERS = {"bedrock": "aws", "vertex_ai": "google", "gemini": "google", "xai": "x-ai"}


def is_litellm(value: Mapping[str, Any]) -> bool:
    return "startTime" in value and bool({"call_type", "spend", "response_cost"} & value.keys())


def read_litellm(row: Mapping[str, Any], identities: Identities) -> Entry | Skipped:
    if row.get("call_type") and not any(kind in str(row["call_type"]) for kind in _CHATS):
        return Skipped(gettext_noop("not a chat call"))
    if str(row.get("cache_hit")).lower() == "true":
        return Skipped(gettext_noop("served from LiteLLM's own cache"))
    metadata = mapping(decoded(row.get("metadata")))
    times = (row.get(name) for name in ("startTime", "endTime", "completionStartTime"))
    start, end, first = (TIMESTAMP.validate_python(time) if time else None for time in times)
    provider = str(row.get("custom_llm_provider") or "")
    record = {
        "id": row.get("request_id") or row.get("id"),
        "conversation_id": _session(row, metadata),
        "timestamp": start and start.isoformat(),
        "provider": _PROVIDERS.get(provider, provider),
        "user": row.get("end_user") or row.get("user"),
        "tags": listed(decoded(row.get("request_tags"))),
        "request": _request(row),
        "response": _response(row, metadata),
    }
    if start and end and end >= start:
        record["latency_ms"] = (end - start).total_seconds() * 1000
        if first and start <= first < end:
            record["ttft_ms"] = (first - start).total_seconds() * 1000
    entry = read_call_record(record, identities)
    entry.calls[0].exported_cost = dollars(row.get("response_cost") or row.get("spend"))
    return entry


def _session(row: Mapping[str, Any], metadata: Mapping[str, Any]) -> object:
    own = mapping(metadata.get("requester_metadata")).get("session_id")
    return own or row.get("session_id")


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
        said = row.get("error_str") or error.get("error_message")
        return {
            "error": {
                "code": error.get("error_code"),
                "type": error.get("error_class"),
                "message": said,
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

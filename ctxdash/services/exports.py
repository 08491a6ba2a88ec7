"""A row a call or a conversation, as JSON Lines or CSV."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, TextIO

from django.db.models import F, QuerySet

from ctxdash.store.models import Call, Conversation

COLUMNS = (
    "id", "conversation_id", "timestamp", "model", "status", "purpose",
    "input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens",
    "usage_source", "cost_usd", "cost_source", "resent_tokens", "resent_cost_usd", "turn",
    "http_status", "latency_ms", "ttft_ms", "user", "tags", "raw_usage",
    "side", "policy_version", "tokens_before", "tokens_after", "trim_reasons", "is_reask",
    "follows_compaction", "has_unlogged_prompt", "cache_is_unknown", "unread_usage",
)  # fmt: skip
_CONVERSATION_FIGURES = (
    "turns", "unpriced_calls", "estimated_calls", "peak_input_tokens", "growth", "cost_usd",
    "resent_cost_usd",
)  # fmt: skip
CONVERSATION_COLUMNS = (
    "id", "user", "tags", "models", "started_at", "last_call_at", "calls", *_CONVERSATION_FIGURES,
)  # fmt: skip
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")


def with_conversation(calls: QuerySet[Call]) -> QuerySet[Any]:
    """Adds to each call its conversation's name, which `call_row` needs."""
    return calls.annotate(conversation_name=F("conversation__name"))


def call_rows(calls: QuerySet[Call]) -> Iterator[dict[str, Any]]:
    return map(call_row, with_conversation(calls).iterator(chunk_size=1000))


def call_row(call: Any) -> dict[str, Any]:
    return {name: getattr(call, name) for name in COLUMNS} | {
        "id": str(call),
        "conversation_id": call.conversation_name,
        "timestamp": _utc(call.timestamp),
        **{name: getattr(call, name) or None for name in ("model", "cost_source", "user", "side")},
        "cache_is_unknown": bool(call.cache_is_unknown),
        "unread_usage": call.unread_usage or [],
        "follows_compaction": bool(call.follows_compaction),
        "has_unlogged_prompt": bool(call.has_unlogged_prompt),
    }


def conversation_row(conversation: Conversation) -> dict[str, Any]:
    named = {
        "id": conversation.name,
        "user": conversation.user or None,
        "tags": conversation.tags.splitlines(),
        "models": conversation.models_used,
        "started_at": _utc(conversation.started_at),
        "last_call_at": _utc(conversation.last_call_at),
        "calls": conversation.call_count,
    }
    return named | {name: getattr(conversation, name) for name in _CONVERSATION_FIGURES}


def _utc(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")


def write_jsonl(rows: Iterable[dict[str, Any]], out: TextIO) -> None:
    for row in rows:
        out.write(json.dumps(row, ensure_ascii=False, default=float) + "\n")


def write_csv(
    rows: Iterable[dict[str, Any]], out: TextIO, columns: Sequence[str] = COLUMNS
) -> None:
    writer = csv.writer(out)
    writer.writerow(columns)
    writer.writerows([_cell(row[name]) for name in columns] for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, Decimal):
        return f"{value.normalize():f}"
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False) if value else ""
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return f"'{value}"  # A spreadsheet would run it as a formula.
    return value

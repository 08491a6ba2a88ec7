"""A row a call, as JSON Lines or CSV."""

import csv
import json
from collections.abc import Iterable, Iterator
from datetime import UTC
from decimal import Decimal
from typing import Any, TextIO

from django.db.models import F

from ctxdash.store.models import Call

COLUMNS = (
    "id", "conversation_id", "timestamp", "model", "status", "purpose",
    "input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens",
    "usage_source", "cost_usd", "cost_source", "resent_tokens", "resent_cost_usd", "turn",
    "http_status", "latency_ms", "ttft_ms", "user", "tags", "raw_usage",
    "side", "policy_version", "tokens_before", "tokens_after", "trim_reasons", "is_reask",
)  # fmt: skip
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")


def rows_of(project_name: str) -> Iterator[dict[str, Any]]:
    calls = Call.objects.filter(project__name=project_name).annotate(thread=F("conversation__name"))
    for call in calls.iterator(chunk_size=1000):
        yield {name: getattr(call, name) for name in COLUMNS} | {
            "id": str(call),
            "conversation_id": call.thread,
            "timestamp": call.timestamp.astimezone(UTC).isoformat().replace("+00:00", "Z"),
            "model": call.model or None,
            "cost_source": call.cost_source or None,
            "user": call.user or None,
            "side": call.side or None,
        }


def write_jsonl(rows: Iterable[dict[str, Any]], out: TextIO) -> None:
    for row in rows:
        out.write(json.dumps(row, ensure_ascii=False, default=float) + "\n")


def write_csv(rows: Iterable[dict[str, Any]], out: TextIO) -> None:
    writer = csv.writer(out)
    writer.writerow(COLUMNS)
    writer.writerows([_cell(row[name]) for name in COLUMNS] for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, Decimal):
        return f"{value.normalize():f}"
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False) if value else ""
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return f"'{value}"  # A spreadsheet would run it as a formula.
    return value

"""One row of a usage table, restated as a call record."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, TypeVar

from ctxdash.formats.call_record import read_call_record
from ctxdash.formats.entry import Entry, Identities, Skipped, Source, identity_of
from ctxdash.formats.fields import fault_in, parse_written_date
from ctxdash.formats.tables.cells import CellParser, is_blank, time_of_day
from ctxdash.formats.tables.columns import HINTS, Header
from ctxdash.lib.i18n import gettext_noop
from ctxdash.providers.usage import Status

T = TypeVar("T")

_NOT_A_CHAT = re.compile(r"embedding|rerank|moderation|^(?:SPAN|EVENT|TOOL|CHAIN|AGENT|RETRIEVER)$")
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d+")
_FAILED = ("error", "failed", "failure", "失败")
_ABORTED = ("aborted", "cancelled", "canceled")

# Columns by which a table's source is known.
_OPENROUTER_COLUMN = "modelpermaslug"
_LITELLM_COLUMN = "calltype"
_GEMINI_COLUMN = "thoughtstokencount"
_ANTHROPIC_CACHE_COLUMNS = (
    "cachewriteinputtokens",
    "cachereadinputtokens",
    "cachecreationinputtokens",
)

_PARTS = ("cache_read_tokens", "cache_write_tokens", "reasoning_tokens")

_Counts = dict[str, int | None]  # By our names for the table's token columns; None for a blank.


@dataclass
class _FilledCells:
    """The cells of a row that aren't blank, by our names for the columns."""

    cells: dict[str, str]
    header: Header
    parser: CellParser

    def text(self, name: str) -> str:
        return self.cells.get(name, "")

    def is_true(self, name: str) -> bool:
        return self.text(name).lower() in ("true", "1", "yes")

    def parse(self, name: str, parse_cell: Callable[[str], T]) -> T | None:
        """Parses a cell, or returns None for a blank. An error names the file's own column."""
        if name not in self.cells:
            return None
        try:
            return parse_cell(self.cells[name])
        except ValueError as error:
            raise fault_in(self.header.label(self.header.places[name]), error) from None


def read_row(
    cells: dict[str, str], header: Header, parser: CellParser, identities: Identities
) -> Entry | Skipped:
    """Reads a row as one call. Raises ValueError for a row that would be misread."""
    filled = {name: cell for name, cell in cells.items() if not is_blank(cell)}
    row = _FilledCells(filled, header, parser)
    if _NOT_A_CHAT.search(row.text("kind")):
        return Skipped(gettext_noop("not a chat call"))
    if row.text("cache_hit").lower() == "true" and header.has(_LITELLM_COLUMN):
        return Skipped(gettext_noop("served from LiteLLM's own cache"))
    _check_is_one_call(row)
    _check_currency(row)

    counted = [name for name in cells if name.endswith("_tokens") and name not in HINTS]
    counts = {name: row.parse(name, parser.count) for name in counted}
    status = _status(row)
    if status == Status.OK and counts["input_tokens"] is None and counts["output_tokens"] is None:
        raise ValueError(gettext_noop("no token counts"))

    entry = read_call_record(_as_call_record(row, counts), identities)
    [call] = entry.calls
    call.status = status
    if call.reported and ("cache_read_tokens" not in counts or row.is_true("cache_is_unknown")):
        call.reported = replace(call.reported, has_cache=False)
    call.follows_compaction = row.is_true("follows_compaction")
    call.has_unlogged_prompt = row.is_true("has_unlogged_prompt")
    call.identity = _identity(entry, counts, identities)
    call.provider = "openrouter" if header.has(_OPENROUTER_COLUMN) else call.provider.lower()
    entry.source = Source.TABLE
    return entry


def _check_is_one_call(row: _FilledCells) -> None:
    """Refuses a row that adds up several calls, or whose id no longer tells it from others."""
    table_has_time_and_model = {"timestamp", "model"} <= row.header.places.keys()
    if table_has_time_and_model and not {"timestamp", "model", "id"} & row.cells.keys():
        raise ValueError(gettext_noop("no time and no model; is this row a total?"))
    if _ROUNDED_ID.fullmatch(row.text("id")):
        raise ValueError(
            gettext_noop("a spreadsheet has rounded the id to %(id)s; export it as text")
            % {"id": row.text("id")}
        )
    requests = row.parse("requests", row.parser.count)
    if requests and requests > 1:
        raise ValueError(
            gettext_noop("this row adds up %(count)s requests; give a row a call")
            % {"count": f"{requests:,}"}
        )


def _check_currency(row: _FilledCells) -> None:
    currency = row.text("currency")
    if row.text("cost_usd") and currency.lower() not in ("", "usd", "$"):
        raise ValueError(
            gettext_noop("the cost is in %(currency)s, not US dollars; leave that column out")
            % {"currency": currency[:10]}
        )


def _status(row: _FilledCells) -> Status:
    words = [row.text("status").lower(), row.text("finish_reason").lower()]
    if any(word in _FAILED or _is_http_error(word) for word in words):
        return Status.ERROR
    if row.is_true("cancelled") or any(word in _ABORTED for word in words):
        return Status.ABORTED
    return Status.OK


def _is_http_error(word: str) -> bool:
    return len(word) == 3 and word.isdecimal() and word >= "400"


def _as_call_record(row: _FilledCells, counts: _Counts) -> dict[str, Any]:
    usage = _usage(counts, row.header, _counted_apart(row, counts))
    cost = _reported_cost(row)
    if cost is not None:
        usage["cost"] = cost
    return {
        "id": row.cells.get("id"),
        "conversation_id": row.cells.get("conversation_id"),
        "user": row.cells.get("user"),
        "provider": row.cells.get("provider"),
        "timestamp": _timestamp(row),
        "latency_ms": row.parse("latency_ms", row.parser.duration),
        "ttft_ms": row.parse("ttft_ms", row.parser.duration),
        "response": {
            "model": row.cells.get("model"),
            "choices": [] if usage else [{}],  # With neither, it wouldn't be taken for a response.
            "usage": usage or None,
        },
    }


def _counted_apart(row: _FilledCells, counts: _Counts) -> tuple[str, ...]:
    """Names the counts that the row's total shows to stand beside input and output, not in them."""
    total = None
    with suppress(ValueError):
        total = row.parse("total_tokens", row.parser.count)
    if total is None:
        return ()
    beyond = total - (counts["input_tokens"] or 0) - (counts["output_tokens"] or 0)
    parts = {name: count for name in _PARTS if (count := counts.get(name))}
    for size in range(len(parts), 0, -1):
        for names in combinations(parts, size):
            if sum(parts[name] for name in names) == beyond:
                return names
    return ()


def _usage(counts: _Counts, header: Header, apart: tuple[str, ...]) -> dict[str, Any]:
    """Restates the counts as a usage object, in the convention that the names or total imply."""
    output_tokens = counts["output_tokens"]
    leaves_reasoning_out = header.has(_GEMINI_COLUMN) or "reasoning_tokens" in apart
    if leaves_reasoning_out and output_tokens is not None:
        output_tokens += counts.get("reasoning_tokens") or 0

    # Under Anthropic's own names, input leaves the cache out.
    if any(map(header.has, _ANTHROPIC_CACHE_COLUMNS)) and header.has("inputtokens"):
        usage = {"input_tokens": counts["input_tokens"], "output_tokens": output_tokens}
    else:
        input_tokens = counts["input_tokens"]
        if cached := sum(counts[name] or 0 for name in apart if name.startswith("cache")):
            input_tokens = (input_tokens or 0) + cached
        usage = {"prompt_tokens": input_tokens, "completion_tokens": output_tokens}
    usage["cache_read_input_tokens"] = counts.get("cache_read_tokens")
    usage["cache_creation_input_tokens"] = counts.get("cache_write_tokens")
    usage["reasoning_tokens"] = counts.get("reasoning_tokens")
    return {name: count for name, count in usage.items() if count is not None}


def _reported_cost(row: _FilledCells) -> float | None:
    parsed = [row.parse(name, row.parser.dollars) for name in ("cost_usd", "own_key_cost_usd")]
    costs = [cost for cost in parsed if cost is not None]
    if not costs or row.text("cost_source") not in ("", "reported"):
        return None
    if not any(costs) and not row.header.has(_OPENROUTER_COLUMN):
        return None  # OpenRouter's 0 means free. Others write it for unknown.
    return float(sum(costs))


def _timestamp(row: _FilledCells) -> str:
    """Joins the date, any column for the time of day, and the table's time zone."""
    text = row.parse("timestamp", row.parser.date) or ""
    is_date_alone = (":" not in text and not text.isdecimal()) or len(text) == len("20260301")
    if is_date_alone:
        text = f"{text} {time_of_day(row.text('time_of_day'))}".strip()
    if not text:
        return ""
    try:
        return str(parse_written_date(text, row.parser.zone))
    except ValueError as error:
        raise fault_in("timestamp", error) from None


def _identity(entry: Entry, counts: _Counts, identities: Identities) -> bytes:
    """Returns the call's identity as a row, where a call record's wouldn't serve."""
    [call] = entry.calls
    if call.timestamp and not call.id:  # The same whatever other columns are taken.
        return identities.of_anonymous(
            [
                str(call.timestamp),
                call.model,
                entry.user,
                entry.conversation_id,
                counts["input_tokens"],
                counts["output_tokens"],
            ]
        )
    if call.id and (call.status != Status.OK or call.id.isdecimal()):
        # A retry shares its id with the failure, and each file numbers its rows anew.
        return identity_of([call.identity.hex(), str(call.timestamp), call.status])
    return call.identity

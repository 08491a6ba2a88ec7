"""One row of a usage table, restated as a call record."""

import re
from collections.abc import Callable
from typing import Any

from ctxdash.formats.call_record import read_call_record
from ctxdash.formats.entry import Entry, Identities, Skipped, identity_of
from ctxdash.formats.tables.cells import Spelling, is_blank
from ctxdash.formats.tables.columns import NEEDED, Header
from ctxdash.lib.i18n import gettext_noop
from ctxdash.providers.usage import Status

_NO_CHAT = re.compile(r"embedding|rerank|moderation|^(?:SPAN|EVENT|TOOL|CHAIN|AGENT|RETRIEVER)$")
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d+")
_FAILED = ("error", "failed", "failure", "失败")
_ABORTED = ("aborted", "cancelled", "canceled")


def read_row(
    row: dict[str, str], header: Header, spelling: Spelling, identities: Identities
) -> Entry | Skipped:
    cells = {name: cell for name, cell in row.items() if not is_blank(cell)}

    def read(name: str, reader: Callable[[str], Any]) -> Any:
        try:
            return reader(cells[name]) if name in cells else None
        except ValueError as error:
            raise ValueError(f"{header.names[header.places[name]]}: {error}") from None

    if _NO_CHAT.search(cells.get("kind", "")):
        return Skipped(gettext_noop("not a chat call"))
    if cells.get("cache_hit", "").lower() == "true" and header.has("calltype"):
        return Skipped(gettext_noop("served from LiteLLM's own cache"))
    if {"timestamp", "model"} <= row.keys() and not {"timestamp", "model", "id"} & cells.keys():
        raise ValueError("no time and no model; is this row a total?")
    if _ROUNDED_ID.fullmatch(cells.get("id", "")):
        raise ValueError(f"a spreadsheet has rounded the id to {cells['id']}; export it as text")
    if (requests := read("requests", spelling.count)) and requests > 1:
        raise ValueError(f"this row adds up {requests:,} requests; give a row a call")
    if "cost_usd" in cells and cells.get("currency", "usd").lower() not in ("usd", "$"):
        raise ValueError(
            f"the cost is in {cells['currency'][:10]}, not US dollars; leave that column out"
        )
    counts = {name: read(name, spelling.count) for name in row if name.endswith("_tokens")}
    status = _status(cells)
    if status == Status.OK and counts["input_tokens"] is None and counts["output_tokens"] is None:
        raise ValueError("no token counts")
    usage = _usage(counts, header)
    costs = [
        read(name, spelling.dollars) for name in ("cost_usd", "own_key_cost_usd") if name in cells
    ]
    is_known = any(costs) or (costs and header.has("modelpermaslug"))  # Others write 0 for unknown.
    if is_known and cells.get("cost_source", "reported") == "reported":
        usage["cost"] = float(sum(costs))
    time = read("timestamp", spelling.date) or ""
    if (":" not in time and not time.isdecimal()) or len(time) == len("20260301"):
        time = f"{time} {cells.get('time_of_day', '')}".strip()
    record = {name: cells.get(name) for name in ("id", "conversation_id", "user", "provider")}
    record |= {name: read(name, spelling.duration) for name in ("latency_ms", "ttft_ms")}
    body: dict[str, Any] = {
        "timestamp": time and time + header.offset,
        "response": {
            "model": cells.get("model"),
            "choices": [{}] * (not usage),
            "usage": usage or None,
        },
    }
    entry = read_call_record(record | body, identities)
    [call] = entry.calls
    call.status = status
    if call.timestamp and not call.id:  # The same whatever other columns are taken.
        main = [
            str(call.timestamp),
            call.model,
            entry.user,
            entry.conversation_id,
            *(counts[n] for n in NEEDED),
        ]
        call.identity = identities.of_anonymous(main)
    elif call.id and (status != Status.OK or call.id.isdecimal()):
        # A retry shares its id with the failure, and each file numbers its rows anew.
        call.identity = identity_of([call.identity.hex(), str(call.timestamp), status])
    call.provider = "openrouter" if header.has("modelpermaslug") else call.provider.lower()
    return entry


def _status(cells: dict[str, str]) -> Status:
    said = {cells.get(name, "").lower() for name in ("status", "finish_reason")}
    if any(
        word in _FAILED or (len(word) == 3 and word.isdecimal() and word >= "400") for word in said
    ):
        return Status.ERROR
    is_cancelled = cells.get("cancelled", "").lower() in ("true", "1", "yes")
    return Status.ABORTED if is_cancelled or said & {*_ABORTED} else Status.OK


def _usage(counts: dict[str, int | None], header: Header) -> dict[str, Any]:
    """Under Anthropic's own names, input leaves the cache out."""
    if (
        header.has("thoughtstokencount") and counts["output_tokens"] is not None
    ):  # Gemini's are apart.
        counts = counts | {
            "output_tokens": counts["output_tokens"] + (counts.get("reasoning_tokens") or 0)
        }
    is_anthropic = (
        header.has("cachewriteinputtokens")
        or header.has("cachereadinputtokens")
        or header.has("cachecreationinputtokens")
    )
    sent, written = ("input_tokens", "output_tokens")
    if not (is_anthropic and header.has("inputtokens")):
        sent, written = ("prompt_tokens", "completion_tokens")
    usage = {
        sent: counts["input_tokens"],
        written: counts["output_tokens"],
        "cache_read_input_tokens": counts.get("cache_read_tokens"),
        "cache_creation_input_tokens": counts.get("cache_write_tokens"),
        "reasoning_tokens": counts.get("reasoning_tokens"),
    }
    return {name: count for name, count in usage.items() if count is not None}

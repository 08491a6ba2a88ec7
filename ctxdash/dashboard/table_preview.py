"""The page on which a table's first rows are checked, and its reading changed, before it is stored."""

from typing import Any, NamedTuple
from zoneinfo import available_timezones

from django.http import QueryDict

from ctxdash.formats.decoding import checked_encoding
from ctxdash.formats.tables.columns import MAPPABLE, NEEDED
from ctxdash.formats.tables.options import checked_time_zone, zone_named
from ctxdash.formats.tables.preview import TablePreview
from ctxdash.lib.db_text import storable
from ctxdash.lib.i18n import _, gettext_noop
from ctxdash.services.ingest import uploads
from ctxdash.services.ingest.dry_run import DryRun
from ctxdash.store.models import Upload

_COLUMN_LABELS = {
    "input_tokens": gettext_noop("Input tokens"),
    "output_tokens": gettext_noop("Output tokens"),
    "timestamp": gettext_noop("Time"),
    "model": gettext_noop("Model"),
    "cache_read_tokens": gettext_noop("Tokens read from the cache"),
    "cache_write_tokens": gettext_noop("Tokens written to the cache"),
    "reasoning_tokens": gettext_noop("Reasoning tokens"),
    "cost_usd": gettext_noop("Cost in US dollars"),
    "id": gettext_noop("The call's id"),
    "conversation_id": gettext_noop("Conversation"),
    "user": gettext_noop("User"),
}
# Those in which spreadsheets save a CSV. Any other can be typed.
_USUAL_ENCODINGS = {
    "gbk": gettext_noop("Simplified Chinese"),
    "gb18030": gettext_noop("Simplified Chinese"),
    "big5": gettext_noop("Traditional Chinese"),
    "cp932": gettext_noop("Japanese (Shift JIS)"),
    "cp949": gettext_noop("Korean"),
    "cp1252": gettext_noop("Western European"),
    "cp1250": gettext_noop("Central European"),
    "cp1251": gettext_noop("Cyrillic"),
}


class ColumnChoice(NamedTuple):
    """A field of a call, which the user matches with a column of the table."""

    name: str
    label: str
    is_required: bool
    chosen: str


def posted_options(form: QueryDict) -> dict[str, Any]:
    """Reads how a file is to be read, as an upload stores it. Raises ValueError for a bad name."""
    order = form.get("date_order", "")
    return {
        "date_order": order if order in ("day-first", "month-first") else None,
        "encoding": checked_encoding(form.get("encoding", "")),
        "time_zone": checked_time_zone(form.get("time_zone", "")),
    }


def changed_options(upload: Upload, form: QueryDict) -> dict[str, Any]:
    """Reads the form of a waiting upload. Raises ValueError for a bad name."""
    options = posted_options(form)
    columns = {name: storable(form.get(name, "")) for name in MAPPABLE}
    if "from_preview" not in form:  # A script's, which need not repeat what it has said.
        options = {
            name: value or upload.options.get(name, value) for name, value in options.items()
        }
    elif form["from_preview"] != "columns":
        columns = upload.options.get("columns", {})
    elif options["encoding"] != upload.options.get("encoding", ""):
        # Other names read differently now.
        columns = {ours: theirs for ours, theirs in columns.items() if theirs and theirs.isascii()}
    return options | {"columns": columns}


def context_of(upload: Upload) -> dict[str, Any]:
    preview, suggested = uploads.preview_upload(upload)
    context: dict[str, Any] = {
        "preview": preview,
        "encodings": _USUAL_ENCODINGS,
        "zones": sorted(zone for zone in available_timezones() if "/" in zone),
        "earlier": uploads.earlier_import_of(upload),
    }
    if preview is None or not preview.header.names:
        return context
    return context | {
        "rows": DryRun(upload.project, upload.model).rows_of(preview),
        "table_zone": zone_named(preview.time_zone),
        "headings": _headings(preview),
        "columns": _column_choices(preview),
        "suggested": [(_(_COLUMN_LABELS[ours]), theirs) for ours, theirs in suggested.items()],
        "lacks_time": "timestamp" not in preview.header.places,
        "lacks_model": "model" not in preview.header.places and not upload.model,
    }


def _headings(preview: TablePreview) -> list[str]:
    """Names the columns that can be chosen: those with a name, and any other that is in use."""
    header = preview.header
    return [
        storable(header.label(index))
        for index, name in enumerate(header.names)
        if name or index in header.places.values()
    ]


def _column_choices(preview: TablePreview) -> list[ColumnChoice]:
    header = preview.header
    chosen = {ours: storable(header.label(index)) for ours, index in header.places.items()}
    return [
        ColumnChoice(name, _(label), name in NEEDED, chosen.get(name, ""))
        for name, label in _COLUMN_LABELS.items()
    ]

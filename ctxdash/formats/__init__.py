"""Reads other people's logs into entries that can be recorded.

To add a JSON format, write a module that recognises and reads one record, and list it in
`JSON_FORMATS` below. Most restate the record as a call record (see litellm.py) or as a transcript
(see sharegpt.py). Other additions go here:

- a kind of file that isn't JSON: `read_file` in files.py
- a coding agent's log, whose lines depend on each other: agents/__init__.py
- a provider's request and response bodies: apis/__init__.py
- a spelling of token counts: provider_usage.toml; of what else changes a price: price_modifiers.toml
- a cause of rejection: mark it with `gettext_noop`, as lib/finished_sentences.py describes
- a CSV column's name: tables/columns.toml
- a span attribute's name: spans/attributes.toml, or usage_names.toml for a word in a count's name
- a framework with span attributes of its own: spans/frameworks/__init__.py
- a kind of OTLP log record: `READERS` in a module of events/
"""

from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

from ctxdash.formats import batches, litellm, sharegpt
from ctxdash.formats.call_record import RESPONSE_FIELDS, read_call_record
from ctxdash.formats.entry import Entry, Identities, Problem, Skipped
from ctxdash.formats.events import otlp_logs
from ctxdash.formats.events.event import EventBatch
from ctxdash.formats.fields import cause_of
from ctxdash.formats.json_stream import read_values
from ctxdash.formats.spans import langfuse, otlp
from ctxdash.formats.spans.span import SpanBatch
from ctxdash.formats.transcript import read_transcript
from ctxdash.lib.i18n import gettext_noop
from ctxdash.lib.json_depth import TOO_DEEP

__all__ = ["Entry", "Identities", "Item", "Problem", "Record", "read_entries", "read_entry"]

Record = Entry | SpanBatch | EventBatch | Skipped
Item = tuple[int, Record] | Problem  # A record comes with its line number.


class JsonFormat(NamedTuple):
    recognises: Callable[[dict[str, Any]], bool]
    read: Callable[[dict[str, Any], Identities], Record]  # Raises ValueError for a bad record.


# The first that recognises a record reads it. The rest are our own two formats: see `read_entry`.
JSON_FORMATS = (
    JsonFormat(otlp.is_otlp, lambda value, _identities: otlp.read_json(value)),
    JsonFormat(otlp_logs.is_otlp_logs, lambda value, _identities: otlp_logs.read_json(value)),
    JsonFormat(langfuse.is_langfuse, lambda value, _identities: langfuse.read_langfuse(value)),
    JsonFormat(litellm.is_litellm, litellm.read_litellm),
    JsonFormat(batches.is_batch_line, batches.read_batch_line),
    JsonFormat(sharegpt.is_sharegpt, sharegpt.read_sharegpt),
)


def read_entries(stream: IO[bytes], identities: Identities, encoding: str = "") -> Iterator[Item]:
    """Reads a stream of JSON records in any format that we know, mixed or not."""
    for item in read_values(stream, encoding=encoding):
        if isinstance(item, Problem):
            yield item
            continue
        line, value = item
        try:
            yield line, _read_any(value, identities)
        except ValueError as error:
            yield Problem(line, cause_of(error))
        except RecursionError:
            yield Problem(line, TOO_DEEP)


def _read_any(value: dict[str, Any], identities: Identities) -> Record:
    for json_format in JSON_FORMATS:
        if json_format.recognises(value):
            return json_format.read(value, identities)
    return read_entry(value, identities)


def read_entry(value: object, identities: Identities) -> Entry:
    """Reads a call record or a transcript. Raises ValueError for anything else."""
    if not isinstance(value, dict):
        raise ValueError(gettext_noop("not a JSON object; expected a call record or a transcript"))
    if any(value.get(name) is not None for name in ("request", *RESPONSE_FIELDS)):
        return read_call_record(value, identities)
    if "messages" in value:
        return read_transcript(value, identities)
    if "status" in value:
        return read_call_record(value, identities)
    found = ", ".join(repr(key[:30]) for key in list(value)[:6]) or "none"
    raise ValueError(
        gettext_noop(
            "neither a call record (no 'response') nor a transcript (no 'messages'), but has %(keys)s"
        )
        % {"keys": found}
    )

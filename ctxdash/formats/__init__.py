"""From other people's shapes to entries that can be recorded."""

from collections.abc import Iterator
from typing import IO

from ctxdash.formats import litellm, sharegpt
from ctxdash.formats.call_record import RESPONSE_FIELDS, read_call_record
from ctxdash.formats.entry import Entry, Identities, Problem, Skipped
from ctxdash.formats.fields import cause_of
from ctxdash.formats.json_stream import read_values
from ctxdash.formats.spans import langfuse, otlp
from ctxdash.formats.spans.span import SpanBatch
from ctxdash.formats.transcript import read_transcript
from ctxdash.lib.json_depth import TOO_DEEP

__all__ = ["Entry", "Identities", "Item", "Problem", "read_entries", "read_entry"]

Item = tuple[int, Entry | SpanBatch | Skipped] | Problem  # With its line number.


def read_entries(stream: IO[bytes], identities: Identities) -> Iterator[Item]:
    """Of JSON in any format that we know, mixed or not."""
    for item in read_values(stream):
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


def _read_any(value: dict, identities: Identities) -> Entry | SpanBatch | Skipped:
    if otlp.is_otlp(value):
        return otlp.read_json(value)
    if langfuse.is_langfuse(value):
        return langfuse.read_langfuse(value)
    if litellm.is_litellm(value):
        return litellm.read_litellm(value, identities)
    if "conversations" in value and "messages" not in value:
        return read_transcript(sharegpt.as_transcript(value), identities)
    return read_entry(value, identities)


def read_entry(value: object, identities: Identities) -> Entry:
    """A call record or a transcript."""
    if not isinstance(value, dict):
        raise ValueError("not a JSON object; expected a call record or a transcript")
    if any(value.get(name) is not None for name in ("request", *RESPONSE_FIELDS)):
        return read_call_record(value, identities)
    if "messages" in value:
        return read_transcript(value, identities)
    if "status" in value:
        return read_call_record(value, identities)
    found = ", ".join(repr(key[:30]) for key in list(value)[:6]) or "none"
    raise ValueError(
        f"neither a call record (no 'response') nor a transcript (no 'messages'), but has {found}"
    )

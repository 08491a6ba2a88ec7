"""From other people's shapes to entries that can be recorded."""

from collections.abc import Iterator
from typing import IO

from ctxdash.formats.call_record import RESPONSE_FIELDS, read_call_record
from ctxdash.formats.entry import Entry, Identities, Problem
from ctxdash.formats.fields import cause_of
from ctxdash.formats.json_stream import read_values
from ctxdash.formats.transcript import read_transcript

__all__ = ["Entry", "Identities", "Problem", "read_entries", "read_entry"]


def read_entries(
    stream: IO[bytes], identities: Identities
) -> Iterator[tuple[int, Entry] | Problem]:
    """Each entry with its line number, or the reason why a line can't be taken."""
    for item in read_values(stream):
        if isinstance(item, Problem):
            yield item
            continue
        line, value = item
        try:
            yield line, read_entry(value, identities)
        except ValueError as error:
            yield Problem(line, cause_of(error))
        except RecursionError:
            yield Problem(line, "nested too deeply")


def read_entry(value: object, identities: Identities) -> Entry:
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

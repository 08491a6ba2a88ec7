"""A file of any kind that we read, gzipped or not."""

import codecs
import gzip
import json
import re
import zlib
from collections.abc import Iterator
from typing import IO, cast

from ctxdash.formats import Identities, Item, Problem, read_entries
from ctxdash.formats.tables import TableOptions, read_table

_OPENING_BYTES = 64 * 1024
_GZIP = b"\x1f\x8b"
_OTHER_KINDS = {
    b"PK\x03\x04": "a workbook or a zip archive; save it as CSV UTF-8, or unpack it",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV UTF-8",
    b"PAR1": "a Parquet file; export it as CSV or JSON Lines",
}
_JSON_LINE = re.compile(r'^[\s\ufeff]*(?:\[\s*)?(?:\{\s*(?:"|$)|\[\s*\]?\s*$)', re.MULTILINE)


def read_file(file: IO[bytes], options: TableOptions) -> Iterator[Item]:
    """`file` must be able to seek. Raises UnknownColumns before it yields anything."""
    stream = (
        cast(IO[bytes], gzip.GzipFile(fileobj=file)) if _opening(file).startswith(_GZIP) else file
    )
    try:
        opening = _opening(stream)
        if kind := next((k for magic, k in _OTHER_KINDS.items() if opening.startswith(magic)), ""):
            yield Problem(1, f"this is {kind}")
            return
        text = codecs.decode(opening, json.detect_encoding(opening), "replace").lstrip()
        found = _JSON_LINE.search(text)  # After a table's header, it is in a quoted cell.
        is_json = (
            not text or text[0] == "{" or (found and "token" not in text[: found.start()].lower())
        )
        yield from (
            read_entries(stream, Identities())
            if is_json
            else read_table(stream, Identities(), options)
        )
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        yield Problem(1, f"can't be read: {error}")


def _opening(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    opening = (
        stream.read1(_OPENING_BYTES)
        if isinstance(stream, gzip.GzipFile)
        else stream.read(_OPENING_BYTES)
    )
    stream.seek(0)
    return opening

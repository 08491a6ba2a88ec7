"""Tells what kind a file is, gzipped or not, and hands it to the reader of that kind."""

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
_GZIP_MAGIC = b"\x1f\x8b"
# Kinds that we don't read, by their first bytes.
_REFUSED_KINDS = {
    b"PK\x03\x04": "a workbook or a zip archive; save it as CSV UTF-8, or unpack it",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV UTF-8",
    b"PAR1": "a Parquet file; export it as CSV or JSON Lines",
}
_JSON_LINE = re.compile(r'^[\s\ufeff]*(?:\[\s*)?(?:\{\s*(?:"|$)|\[\s*\]?\s*$)', re.MULTILINE)


def read_file(file: IO[bytes], options: TableOptions) -> Iterator[Item]:
    """Reads a seekable file of JSON or CSV. Raises UnknownColumns before it yields anything."""
    stream = file
    if _peek(file).startswith(_GZIP_MAGIC):
        stream = cast(IO[bytes], gzip.GzipFile(fileobj=file))
    try:
        opening = _peek(stream)
        if kind := _refused_kind(opening):
            yield Problem(1, f"this is {kind}")
        elif _is_json(opening):
            yield from read_entries(stream, Identities())
        else:
            yield from read_table(stream, Identities(), options)
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        yield Problem(1, f"can't be read: {error}")


def _refused_kind(opening: bytes) -> str:
    for magic, kind in _REFUSED_KINDS.items():
        if opening.startswith(magic):
            return kind
    return ""


def _is_json(opening: bytes) -> bool:
    text = codecs.decode(opening, json.detect_encoding(opening), "replace").lstrip()
    if not text or text.startswith("{"):
        return True
    json_line = _JSON_LINE.search(text)
    if not json_line:
        return False
    # After a table's header, which names tokens, the JSON is in a quoted cell.
    return "token" not in text[: json_line.start()].lower()


def _peek(stream: IO[bytes]) -> bytes:
    """Returns the stream's opening bytes, and rewinds it."""
    stream.seek(0)
    if isinstance(stream, gzip.GzipFile):
        opening = stream.read1(_OPENING_BYTES)
    else:
        opening = stream.read(_OPENING_BYTES)
    stream.seek(0)
    return opening

"""Tells what kind a file is, gzipped or not, and hands it to the reader of that kind."""

import codecs
import gzip
import json
import re
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, cast

from ctxdash.formats import Entry, Identities, Item, Problem, agents, archives, read_entries
from ctxdash.formats.agents.surroundings import NOWHERE, Surroundings
from ctxdash.formats.decoding import undecoded_cause, unreadable_cause
from ctxdash.formats.tables import TableOptions, UnknownColumns, read_table
from ctxdash.formats.tables.preview import TablePreview, preview_table
from ctxdash.formats.unknown_kinds import with_one_message_if_unknown
from ctxdash.lib.i18n import gettext_noop

_OPENING_BYTES = 64 * 1024
_ITEMS_TRIED = 20
_GZIP_MAGIC = b"\x1f\x8b"
_NO_LOG = gettext_noop("this is a picture or a document, and neither JSON nor a table")
_PACKED = gettext_noop("this is packed in a way that ctxdash doesn't read; unpack it")
# Kinds that we don't read, by their first bytes.
_REFUSED_KINDS = {
    b"PK\x03\x04": _PACKED,  # Inside something else that is packed.
    b"\xd0\xcf\x11\xe0": gettext_noop("this is an Excel workbook; save it as CSV UTF-8"),
    b"PAR1": gettext_noop("this is a Parquet file; export it as CSV or JSON Lines"),
    b"SQLite format 3": gettext_noop("this is a database; export its calls as CSV or JSON Lines"),
    b"%PDF-": _NO_LOG,
    b"\x89PNG": _NO_LOG,
    b"\xff\xd8\xff": _NO_LOG,
    b"\x28\xb5\x2f\xfd": _PACKED,
    b"\xfd7zXZ": _PACKED,
    b"7z\xbc\xaf": _PACKED,
    b"BZh9": _PACKED,
    b"Rar!": _PACKED,
}
_READ_ERRORS = (OSError, EOFError, UnicodeError, zlib.error)
_JSON_LINE = re.compile(r'^[\s\ufeff]*(?:\[\s*)?(?:\{\s*(?:"|$)|\[\s*\]?\s*$)', re.MULTILINE)


def read_file(
    file: IO[bytes], options: TableOptions, surroundings: Surroundings = NOWHERE
) -> Iterator[Item]:
    """Reads a seekable file of JSON or CSV, or a zip archive of them.

    Raises UnknownColumns before it yields anything.
    """
    if archives.is_zip(_peek(file)):
        yield from archives.read_archive(file, lambda one, near: read_if_known(one, options, near))
    else:
        yield from _read_single(file, options, surroundings)


def read_if_known(
    file: IO[bytes], options: TableOptions, surroundings: Surroundings
) -> Iterator[Item] | None:
    """Reads a file that was found among others, or gives None if it doesn't open like a log."""
    items = _read_single(file, options, surroundings)
    if is_an_agents_log(file):
        return items
    try:
        first = list(islice(items, _ITEMS_TRIED))
    except UnknownColumns as error:
        if "input_tokens" in error.header.places:
            raise
        return None
    undecoded = undecoded_cause(options.encoding)
    may_be_a_log = any(isinstance(item, Problem) and item.cause == undecoded for item in first)
    return chain(first, items) if may_be_a_log or any(map(_is_of_a_log, first)) else None


def is_an_agents_log(file: IO[bytes]) -> bool:
    try:
        return agents.reader_for(_peek(_unpacked(file))) is not None
    except _READ_ERRORS:
        return False  # Reading it will say why.


def _is_of_a_log(item: Item) -> bool:
    if isinstance(item, Problem):
        return False
    return not isinstance(item[1], Entry) or bool(item[1].calls)


def _read_single(
    file: IO[bytes], options: TableOptions, surroundings: Surroundings
) -> Iterator[Item]:
    stream = _unpacked(file)
    try:
        opening = _peek(stream)
        if kind := _refused_kind(opening):
            yield Problem(1, kind)
        elif agents_reader := agents.reader_for(opening):
            yield from agents.read_log(stream, agents_reader, surroundings)
        elif _is_json(opening, options.encoding):
            items = read_entries(stream, Identities(), options.encoding)
            yield from with_one_message_if_unknown(items)
        else:
            yield from read_table(stream, Identities(), options)
    except _READ_ERRORS as error:
        yield Problem(1, unreadable_cause(error, options.encoding))


def preview_file(file: IO[bytes], options: TableOptions) -> TablePreview | None:
    """Shows how a table would be read. Gives None for a file of any other kind."""
    stream = _unpacked(file)
    try:
        opening = _peek(stream)
        if (
            archives.is_zip(opening)
            or _refused_kind(opening)
            or _is_json(opening, options.encoding)
        ):
            return None
        return preview_table(stream, options)
    except _READ_ERRORS:
        return None  # Reading it will say why.


def _unpacked(file: IO[bytes]) -> IO[bytes]:
    if _peek(file).startswith(_GZIP_MAGIC):
        return cast(IO[bytes], gzip.GzipFile(fileobj=file))
    return file


def _refused_kind(opening: bytes) -> str:
    for magic, kind in _REFUSED_KINDS.items():
        if opening.startswith(magic):
            return kind
    return ""


def _is_json(opening: bytes, encoding: str) -> bool:
    text = codecs.decode(opening, encoding or json.detect_encoding(opening), "replace").lstrip()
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

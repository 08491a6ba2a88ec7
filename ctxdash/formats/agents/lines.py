"""Streams the lines of a log that an agent may still be writing."""

import io
import json
import re
import zlib
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from ctxdash.formats.entry import Entry, Problem, Skipped
from ctxdash.formats.json_stream import MAX_RECORD_CHARACTERS
from ctxdash.lib.i18n import gettext_noop
from ctxdash.lib.json_depth import parse_json

AgentItem = tuple[int, Entry | Skipped] | Problem

_HALF_WRITTEN = gettext_noop("a half-written last line, which waits for the next import")
_NOT_JSON = gettext_noop("not valid JSON: the line is damaged or cut short")
_NOT_UTF_8 = gettext_noop("not UTF-8 text; save the file as UTF-8")
_TOO_LONG = gettext_noop("a line is over the limit of %(limit)s MiB") % {
    "limit": MAX_RECORD_CHARACTERS >> 20
}
_UNREADABLE = gettext_noop("can't be read from here on: %(error)s")
_PADDING = " \t\r\n\ufeff\0"  # A crash can leave zeros before the next line.
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


class Line(NamedTuple):
    number: int
    record: dict[str, Any]
    length: int  # In characters.


def read_lines(stream: IO[bytes]) -> Iterator[Line | AgentItem]:
    """Yields each line that holds an object, or what is wrong with it."""
    number = 0
    try:
        encoding = json.detect_encoding(stream.read(4))
        stream.seek(0)
        source = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
        while text := source.readline(MAX_RECORD_CHARACTERS):
            number += 1
            if len(text) == MAX_RECORD_CHARACTERS and not text.endswith("\n"):
                _skip_rest_of_line(source)
                yield Problem(number, _TOO_LONG)
            elif line := _read_line(number, text):
                yield line
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        yield Problem(number + 1, _UNREADABLE % {"error": error})


def _read_line(number: int, text: str) -> Line | AgentItem | None:
    content = text.strip(_PADDING)
    if not content:
        return None
    try:
        record = parse_json(content)
    except json.JSONDecodeError:
        is_whole = text.endswith("\n")
        return Problem(number, _NOT_JSON) if is_whole else (number, Skipped(_HALF_WRITTEN))
    except ValueError as error:
        return Problem(number, str(error))
    if not content.isascii() and _UNDECODED_BYTE.search(content):
        return Problem(number, _NOT_UTF_8)
    return Line(number, record, len(content)) if isinstance(record, dict) else None


def _skip_rest_of_line(source: IO[str]) -> None:
    while (text := source.readline(io.DEFAULT_BUFFER_SIZE)) and not text.endswith("\n"):
        pass

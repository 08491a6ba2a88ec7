"""Streams the values of JSON Lines or of a JSON array, with line numbers, past bad ones.

Memory is bounded by the largest value, not by the file.
"""

import io
import json
import re
import zlib
from collections.abc import Iterator
from typing import IO, Any

from ctxdash.formats.decoding import UNDECODED_BYTE, open_text, undecoded_cause, unreadable_cause
from ctxdash.formats.entry import Problem
from ctxdash.lib.i18n import gettext_noop
from ctxdash.lib.json_depth import TOO_DEEP, check_depth

MAX_RECORD_CHARACTERS = 64 * 1024 * 1024
_CHUNK = 256 * 1024
_LOOKAHEAD = 200
_LONGEST_TOKEN = 12  # A fault this near the buffer's end may only be a token cut in two.
_OUR_RECORDS = gettext_noop("a call record or a transcript")

_DECODER = json.JSONDecoder(parse_constant=lambda _: None)
_NOT_BLANK = re.compile(r"[^\s\ufeff]")
_ARRAY_OF_OBJECTS = re.compile(r"\[\s*(?:[{\]]|\Z)")
_LONE_BRACE = re.compile(r"\{[ \t]*\n")


def read_values(
    stream: IO[bytes], expected: str = _OUR_RECORDS, encoding: str = ""
) -> Iterator[tuple[int, Any] | Problem]:
    """Yields each object with its line number, or a problem in its place.

    The stream must be seekable, and in `encoding`, or else in any that JSON allows.
    """
    cursor = _Cursor(expected, encoding)
    try:
        cursor.source = open_text(stream, encoding)
        yield from _values(cursor)
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        yield Problem(cursor.line, unreadable_cause(error, encoding))


def _values(cursor: "_Cursor") -> Iterator[tuple[int, Any] | Problem]:
    array_line = 0  # Where the array that we are in began; 0 outside one.
    while character := cursor.next_character():
        line = cursor.line
        if character == ",":
            cursor.advance(cursor.at + 1)
        elif character == "]" and array_line:
            array_line = 0
            cursor.advance(cursor.at + 1)
        elif not array_line and cursor.is_at(_ARRAY_OF_OBJECTS):
            array_line = line
            cursor.advance(cursor.at + 1)
        else:
            try:
                yield line, cursor.decode(in_array=bool(array_line))
            except ValueError as error:
                is_one_line_array = array_line == line and not cursor.is_at(_LONE_BRACE)
                if is_one_line_array:
                    array_line = 0
                cursor.skip_record(in_array=bool(array_line))
                cause = _with_what_is_skipped(error, line, cursor.line, is_one_line_array)
                yield Problem(line, cause)
    if array_line:
        cause = gettext_noop("the array from line %(line)s is never closed; is it cut short?") % {
            "line": array_line
        }
        yield Problem(cursor.line, cause)


def _with_what_is_skipped(
    error: ValueError, line: int, resumed: int, is_one_line_array: bool
) -> str:
    if resumed > line + 1:
        return gettext_noop("%(cause)s; skipped to line %(line)s") % {
            "cause": error,
            "line": resumed,
        }
    if is_one_line_array:
        return gettext_noop("%(cause)s; the rest of this line was not read") % {"cause": error}
    return str(error)


class _Cursor:
    """A position in a text that is read a chunk at a time."""

    def __init__(self, expected: str, encoding: str) -> None:
        self.expected = expected
        self.encoding = encoding
        self.source: IO[str] = io.StringIO()
        self.text = ""  # The buffer.
        self.at = 0  # Our position in it.
        self.line = 1
        self.column = 0

    def advance(self, to: int) -> None:
        last_break = self.text.rfind("\n", self.at, to)
        self.line += self.text.count("\n", self.at, to)
        if last_break >= 0:
            self.column = to - last_break - 1
        else:
            self.column += to - self.at
        self.at = to

    def read_more(self) -> bool:
        """Drops what is behind us, and at least doubles what is ahead. False at the file's end."""
        more = self.source.read(max(_CHUNK, len(self.text) - self.at))
        self.text = self.text[self.at :] + more
        self.at = 0
        return bool(more)

    def next_character(self) -> str:
        """Skips blanks, and returns the character that follows, or "" at the end."""
        while not (match := _NOT_BLANK.search(self.text, self.at)):
            self.advance(len(self.text))
            if not self.read_more():
                return ""
        self.advance(match.start())
        return match[0]

    def is_at(self, pattern: re.Pattern[str]) -> bool:
        while len(self.text) - self.at < _LOOKAHEAD and self.read_more():
            pass
        return bool(pattern.match(self.text, self.at))

    def decode(self, *, in_array: bool) -> Any:
        """Parses the object that starts here and moves past it, or raises ValueError."""
        if self.text[self.at] != "{":
            raise ValueError(
                gettext_noop("not a JSON object; expected %(kind)s") % {"kind": self.expected}
            )
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.at)
                break
            except RecursionError:
                raise ValueError(TOO_DEEP) from None
            except json.JSONDecodeError as error:
                is_cut = (
                    error.msg.startswith("Unterminated")
                    or len(self.text) - error.pos < _LONGEST_TOKEN
                )
                cause = self._explain(error, in_array)
                if is_cut:
                    self._check_size(len(self.text))
                if not (is_cut and self.read_more()):
                    raise ValueError(cause) from None
        self._check_size(end)
        if UNDECODED_BYTE.search(self.text, self.at, end):
            raise ValueError(undecoded_cause(self.encoding))
        check_depth(value)
        self.advance(end)
        return value

    def skip_record(self, *, in_array: bool) -> None:
        """Moves to the next line that, by its indentation, starts another record."""
        start = self._record_start(in_array)
        while not (match := start.search(self.text, self.at)):
            self.advance(max(self.at, len(self.text) - _LOOKAHEAD))
            if not self.read_more():
                self.advance(len(self.text))
                return
        self.advance(match.end())

    def _record_start(self, in_array: bool) -> re.Pattern[str]:
        """Builds the pattern of a line break after which reading can resume."""
        deepest = min(self.column, _LOOKAHEAD // 2) if in_array else 0
        indent = f"[ \t]{{0,{deepest}}}"
        starts = [rf"(?={indent}[^\s\]}}])"]  # No deeper than this record, and closing nothing.
        if in_array:
            starts.append(r"(?=\])")  # The array's end.
            starts.append(rf"{indent}\}}\s?(?=,\s?\{{|\])")  # As in "}, {" or "}]".
        elif not self.is_at(_LONE_BRACE):
            starts.append(r"(?=[ \t]{1,8}\{)")  # An indented line of JSON Lines.
        return re.compile(rf"\n(?:{'|'.join(starts)})")

    def _check_size(self, end: int) -> None:
        if end - self.at > MAX_RECORD_CHARACTERS:
            raise ValueError(
                gettext_noop("a record is over the limit of %(size)s MiB")
                % {"size": MAX_RECORD_CHARACTERS >> 20}
            )

    def _explain(self, error: json.JSONDecodeError, in_array: bool) -> str:
        lines_down = self.text.count("\n", self.at, error.pos)
        starts_a_line = (
            error.colno == 1 and not in_array and not _LONE_BRACE.match(self.text, self.at)
        )
        if lines_down and starts_a_line:
            return gettext_noop("not valid JSON: the record stops before its end")
        column = error.colno if lines_down else self.column + error.pos - self.at + 1
        return gettext_noop("not valid JSON: %(fault)s at line %(line)s, column %(column)s") % {
            "fault": error.msg.removesuffix(" at").lower(),
            "line": self.line + lines_down,
            "column": column,
        }

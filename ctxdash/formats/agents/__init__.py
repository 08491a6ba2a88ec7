"""Reads the logs that coding agents keep of their own sessions: Claude Code's and Codex's."""

import codecs
import json
from collections.abc import Iterator
from typing import IO

from ctxdash.formats.agents import claude_code, codex
from ctxdash.formats.agents.lines import AgentItem, Line, read_lines
from ctxdash.formats.agents.reader import Reader
from ctxdash.formats.agents.surroundings import Surroundings
from ctxdash.formats.entry import Problem
from ctxdash.formats.fields import cause_of, decoded

_LINES_LOOKED_AT = 10
_START_OF_A_LONG_LINE = 300


def reader_for(opening: bytes) -> type[Reader] | None:
    """Tells from a file's opening bytes which agent wrote it, if any."""
    text = codecs.decode(opening, json.detect_encoding(opening), "replace").lstrip()
    *whole_lines, rest = text.split("\n", _LINES_LOOKED_AT)
    for reader in (claude_code.SessionReader, codex.RolloutReader):
        for line in [*whole_lines, rest]:
            record = decoded(line)
            if isinstance(record, dict):
                if reader.recognises(record):
                    return reader
            elif reader.LINE_START.match(line[:_START_OF_A_LONG_LINE]):
                return reader
    return None


def read_log(
    stream: IO[bytes], reader_type: type[Reader], surroundings: Surroundings
) -> Iterator[AgentItem]:
    """Reads one agent's log from its beginning."""
    reader = reader_type(surroundings)
    for line in read_lines(stream):
        if not isinstance(line, Line):
            yield line
            continue
        try:
            reader.read(line)
        except ValueError as error:
            yield Problem(line.number, cause_of(error))
        yield from reader.take_entries()
    reader.finish()
    yield from reader.take_entries()

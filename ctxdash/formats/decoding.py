"""Opens a file's bytes as text, in the encoding that the user names, or else UTF-8 or UTF-16."""

import io
import json
import re
from typing import IO

from ctxdash.lib.i18n import gettext_noop

# What a byte that can't be decoded turns into, so that only its own record is lost.
UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
NOT_UTF8 = gettext_noop("not UTF-8 text; name the file's encoding, or save it as UTF-8")


def open_text(
    stream: IO[bytes], encoding: str = "", newline: str | None = None
) -> io.TextIOWrapper:
    """Reads a seekable stream as text, from its start."""
    stream.seek(0)
    encoding = encoding or json.detect_encoding(stream.read(4))
    stream.seek(0)
    return io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline=newline)


def undecoded_cause(encoding: str) -> str:
    """Says why a text that holds an UNDECODED_BYTE is refused."""
    if not encoding:
        return NOT_UTF8
    return gettext_noop("not %(encoding)s text; is that the file's encoding?") % {
        "encoding": encoding
    }


def unreadable_cause(error: Exception, encoding: str) -> str:
    """Says why the rest of a file can't be read."""
    if isinstance(error, UnicodeError):
        return undecoded_cause(encoding)
    if isinstance(error, EOFError):
        return gettext_noop("can't be read from here on: the compressed file is cut short")
    return gettext_noop("can't be read from here on: %(error)s") % {"error": error}


def checked_encoding(name: str) -> str:
    """Returns the name of a text encoding. Raises ValueError if there is none of that name."""
    name = name.strip()
    try:
        io.TextIOWrapper(io.BytesIO(), name or "utf-8")
    except (LookupError, ValueError):
        raise ValueError(
            gettext_noop("%(name)s is no encoding; try one such as gbk, big5 or cp1252")
            % {"name": repr(name[:40])}
        ) from None
    return name

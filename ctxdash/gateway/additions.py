"""What the gateway adds to a request: whether an error refuses it, and which upstreams did."""

import re
import time
from collections.abc import Iterator
from enum import StrEnum
from typing import Any, NamedTuple

from ctxdash.formats.overflow import read_overflow
from ctxdash.lib.data_files import any_of, load_toml
from ctxdash.providers.apis import Api

_REMEMBERED_SECONDS = 3600
_LONGEST_TEXT = 4000
_PHRASES = load_toml(__file__)
_UNKNOWN_FIELD = re.compile(any_of(_PHRASES["unknown_field"]), re.IGNORECASE)
_CONTENT_IN_BLOCKS = re.compile(any_of(_PHRASES["content_in_blocks"]), re.IGNORECASE | re.DOTALL)
_VAGUE = re.compile(rf"\W*{any_of(_PHRASES['vague'])}\W*", re.IGNORECASE)
# A name in quotes, in a path, or beside a colon; or a whole text, as in `param`.
_FIELD_NAME = re.compile(r"""["'`.](\w+)|\b(\w+)[.:]\S|^(\w+)(?::|$)|: (\w+)$""", re.MULTILINE)
# Validators quote the request back, with all that we added to it. An id says nothing.
_UNREAD_FIELDS = ("input", "body", "request", "request_id", "id", "object")
_QUOTED_REQUEST = re.compile(r"""(?:["'](?:input|body)["']: ?|input_value=)[{\[].*""", re.DOTALL)


class Addition(StrEnum):
    """Each value is the stage under which the dashboard shows its refusal."""

    USAGE = "usage"  # `stream_options`, which asks for a stream's usage.
    CACHE = "caching"  # Cache marks, and `prompt_cache_key`.


_NAMES = {
    Addition.USAGE: re.compile(r"stream.?options|include.?usage", re.IGNORECASE),
    Addition.CACHE: re.compile(r"cache.?control|prompt.?cach|cache.?point", re.IGNORECASE),
}


class Recipient(NamedTuple):
    """What takes or refuses an addition. Behind one address, models can differ."""

    url: str
    api: Api
    model: str


_refused_until: dict[tuple[Recipient, Addition], float] = {}


def note_refusal(recipient: Recipient, addition: Addition) -> None:
    _refused_until[recipient, addition] = time.monotonic() + _REMEMBERED_SECONDS


def lately_refused(recipient: Recipient, addition: Addition) -> bool:
    return time.monotonic() < _refused_until.get((recipient, addition), 0)


def blamed_for(error: Any, added: set[Addition], apps_body: Any) -> set[Addition]:
    """Gives those of our additions that an error may refuse. None if it is about something else."""
    if read_overflow(error):
        return set()
    texts = [_QUOTED_REQUEST.sub("", text[:_LONGEST_TEXT]) for text in _texts_in(error)]
    whole = "\n".join(texts)[:_LONGEST_TEXT]
    if named := {addition for addition in added if _NAMES[addition].search(whole)}:
        return named
    mentioned = {name for groups in _FIELD_NAME.findall(whole) for name in groups}
    if (mentioned - set(_PHRASES["neutral_fields"])) & _field_names_in(apps_body):
        return set()
    if _UNKNOWN_FIELD.search(whole):
        return added
    says_nothing = all(_VAGUE.fullmatch(text) for text in texts if text.strip())
    if says_nothing or _CONTENT_IN_BLOCKS.search(whole):
        return added & {Addition.CACHE}
    return set()


def _texts_in(error: Any) -> Iterator[str]:
    if isinstance(error, str):
        yield error
    elif isinstance(error, list):
        for item in error:
            yield from _texts_in(item)
    elif isinstance(error, dict):
        for name, value in error.items():
            if name not in _UNREAD_FIELDS:
                yield from _texts_in(value)


def _field_names_in(body: Any) -> set[str]:
    names: set[str] = set()
    waiting = [body]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            names.update(value)
            waiting.extend(value.values())
        elif isinstance(value, list):
            waiting.extend(value)
    return names

"""Finds a span's conversation, user, tags and metadata, wherever its framework put them."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ctxdash.formats.fields import listed, mapping
from ctxdash.formats.spans.attributes import METADATA, NAMES, TAGS, RawSpan
from ctxdash.formats.spans.payloads import unwrapped
from ctxdash.lib.db_text import clipped, label

_PREFIXES = tuple(METADATA["prefixes"])
_INTERNAL_TAGS = tuple(TAGS["internal"])
_EMAIL_ADDRESS = re.compile(r"[^\s@]@[^\s@]+\.[A-Za-z]{2,}")


def read_metadata(raw: RawSpan) -> Mapping[str, Any]:
    """Gives the app's own keys without their prefixes, and each attribute by its whole name."""
    own: dict[str, Any] = {}
    for name in METADATA["objects"]:
        if name in raw.attributes:
            own = {**mapping(unwrapped(raw.attributes[name])), **own}
    for name, value in raw.attributes.items():
        if name.startswith(_PREFIXES):
            prefix = next(each for each in _PREFIXES if name.startswith(each))
            own[name.removeprefix(prefix)] = value
    return {**raw.resource, **raw.attributes, **own}


def read_session(raw: RawSpan) -> str:
    return label(raw.first(*NAMES["session"]))


def session_in(metadata: Mapping[str, Any]) -> str:
    return next(iter(_texts_at(metadata, METADATA["session"])), "")


def read_user(raw: RawSpan, metadata: Mapping[str, Any]) -> str:
    """Gives the user that the span names as such, or else one in its metadata, but no address."""
    if user := label(raw.first(*NAMES["user"])):
        return user
    users = _texts_at(metadata, METADATA["user"])
    return next((user for user in users if not _EMAIL_ADDRESS.search(user)), "")


def is_email_address(text: str) -> bool:
    return _EMAIL_ADDRESS.search(text) is not None


def read_tags(metadata: Mapping[str, Any]) -> list[str]:
    """Gives the app's own tags, and those for its version and environment."""
    tags = []
    for name in (*TAGS["lists"], "tags"):
        if name not in metadata:
            continue
        found = _texts(_as_list(metadata.get(name), is_joined=name == "langsmith.span.tags"))
        if name != "tag.tags":  # Those are meant for a tool like ours.
            found = [tag for tag in found if not _EMAIL_ADDRESS.search(tag)]
        tags += [tag for tag in found if not tag.startswith(_INTERNAL_TAGS)]
    for name, keys in TAGS["named"].items():
        values = _texts_at(metadata, keys)
        if values and values[0] != "default":  # Langfuse's word for no environment.
            tags.append(clipped(f"{name}:{values[0]}"))
    return list(dict.fromkeys(tags))


def _as_list(value: object, is_joined: bool) -> list[Any]:
    value = unwrapped(value)
    return [*value.split(",")] if is_joined and isinstance(value, str) else listed(value)


def _texts_at(metadata: Mapping[str, Any], keys: list[str]) -> list[str]:
    if metadata.keys().isdisjoint(keys):  # As for most spans.
        return []
    return _texts(map(metadata.get, keys))


def _texts(values: Iterable[object]) -> list[str]:
    """Gives the values that are text or whole numbers, each on one line."""
    texts = (clipped(value) for value in values if type(value) in (str, int))
    return [" ".join(text.splitlines()) for text in texts if text]

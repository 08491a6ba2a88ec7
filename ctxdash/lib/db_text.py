"""Users' names and text, made fit for any database."""

import re
from typing import Any

from ctxdash.lib.i18n import gettext_noop

MAX_LABEL = 500
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    """Replaces NUL and half of a surrogate pair, which databases refuse."""
    return _UNSTORABLE.sub("\ufffd", text)


def storable_json(value: Any) -> Any:
    """Makes every string in JSON storable, and turns infinities into None."""
    if isinstance(value, dict):
        return {storable(key): storable_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [storable_json(item) for item in value]
    if isinstance(value, float) and abs(value) == float("inf"):
        return None
    return storable(value) if isinstance(value, str) else value


def clipped(value: object) -> str:
    """Cuts a name to fit its column: a provider's own names are no reason to lose a call."""
    return storable(str(value or ""))[:MAX_LABEL].strip()


def label(value: object) -> str:
    """Reads a user's name or id as storable text. Raises ValueError if it can't be one."""
    if isinstance(value, dict | list | bool):
        raise ValueError(gettext_noop("should be text or a number"))
    text = storable("" if value is None else str(value)).strip()
    if len(text) > MAX_LABEL:
        raise ValueError(
            gettext_noop("a name or id is longer than %(limit)s characters") % {"limit": MAX_LABEL}
        )
    return text

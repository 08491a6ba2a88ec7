"""Users' names and text, made fit for any database."""

import re
from typing import Any

MAX_LABEL = 500
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    """Databases refuse NUL and half of a surrogate pair."""
    return _UNSTORABLE.sub("\ufffd", text)


def storable_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {storable(key): storable_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [storable_json(item) for item in value]
    if isinstance(value, float) and abs(value) == float("inf"):
        return None
    return storable(value) if isinstance(value, str) else value


def clipped(value: object) -> str:
    """For a provider's own names, which are no reason to lose a call."""
    return storable(str(value or ""))[:MAX_LABEL].strip()


def label(value: object) -> str:
    if isinstance(value, dict | list | bool):
        raise ValueError("should be text or a number")
    text = storable("" if value is None else str(value)).strip()
    if len(text) > MAX_LABEL:
        raise ValueError(f"a name or id is longer than {MAX_LABEL} characters")
    return text

"""Compares today's output with a release's. Today's may have more fields, but never fewer."""

import math


def differences(pinned, today, where=""):
    """Lists what `pinned` holds that `today` lacks or has otherwise."""
    if isinstance(pinned, dict) and isinstance(today, dict):
        found = []
        for name, value in pinned.items():
            if name in today:
                found += differences(value, today[name], f"{where}/{name}")
            else:
                found.append(f"{where}/{name} is gone")
        return found
    if isinstance(pinned, list) and isinstance(today, list):
        if len(pinned) != len(today):
            return [f"{where} had {len(pinned)} items, and has {len(today)}"]
        found = []
        for at, value in enumerate(pinned):
            found += differences(value, today[at], f"{where}/{at}")
        return found
    if _kind(pinned) == _kind(today) == "number":
        is_same = math.isclose(pinned, today, rel_tol=1e-9, abs_tol=1e-12)
    else:
        is_same = type(pinned) is type(today) and pinned == today
    return [] if is_same else [f"{where} was {pinned!r}, and is {today!r}"]


def shape(value):
    """Replaces each value with the name of its kind, for a field whose figure may be corrected."""
    if isinstance(value, dict):
        return {name: shape(inner) for name, inner in value.items()}
    return _kind(value)


def _kind(value):
    return "number" if type(value) in (int, float) else type(value).__name__

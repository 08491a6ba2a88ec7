"""A limit on how deeply JSON nests, well below where Python and databases give up."""

import json
from typing import Any

from ctxdash.lib.i18n import gettext_noop

MAX_DEPTH = 200
TOO_DEEP = gettext_noop("nested too deeply, past %(limit)s levels") % {"limit": MAX_DEPTH}


def check_depth(value: Any) -> Any:
    """Returns `value` unchanged, or raises ValueError if it nests past MAX_DEPTH."""
    level: list[Any] = [[value]]
    for _depth in range(MAX_DEPTH + 1):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(inner, dict | list)
        ]
        if not level:
            return value
    raise ValueError(TOO_DEEP)


def parse_json(text: str | bytes) -> Any:
    """Parses JSON, with None for NaN and Infinity. Raises ValueError if bad or too deep."""
    try:
        return check_depth(json.loads(text, parse_constant=lambda _: None))
    except RecursionError:
        raise ValueError(TOO_DEEP) from None

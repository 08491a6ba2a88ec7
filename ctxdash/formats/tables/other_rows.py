"""Recognises the rows of a table that are no calls: totals, and units under the header."""

import re

from ctxdash.formats.tables.cells import is_blank
from ctxdash.formats.tables.columns import NEEDED, Header

_TOTAL = re.compile(
    r"(?P<qualifier>\S+ )?(?:sub)?(?:totals?|sum|summe|[合总小]计|汇总)(?:[:：]| \(.*\))?",
    re.IGNORECASE,
)
_COUNT_UNIT = re.compile(
    r".*(?:tok|令牌|词元|个).*|[(\[（].*[)\]）]|#|n|no\.?|count|number|numeric|int(?:eger|\d\d)?"
    r"|pcs|qty|units?|anzahl|数量",
    re.IGNORECASE,
)
_OTHER_UNIT = re.compile(
    r"[(\[（].*[)\]）]|(?:US)?[$¥￥€£%]|USD|CNY|RMB|EUR|GBP|JPY|美?元|dollars|cents|m?s|sec(?:onds)?|毫?秒"
    r"|(?:UTC|GMT) ?(?:[+-][\d:]+)?|ISO ?8601|yyyy.*|tokens?",
    re.IGNORECASE,
)
_MULTIPLE = re.compile(
    r"\b[km](?:tok\w*)?\b|thousand|million|[千万]|000|1[km]\b|1e\d|10\^", re.IGNORECASE
)


def is_total(cells: list[str], header: Header) -> bool:
    """Tells whether a row is labelled as a total, and isn't a call that happens to be named so."""
    label = next(cell for cell in cells if cell)
    match = _TOTAL.fullmatch(label)
    if not match:
        return False
    picked = header.pick(cells)
    marks_of_a_call = [picked[name] for name in ("timestamp", "model") if name in picked]
    if not marks_of_a_call or any(cell == label or is_blank(cell) for cell in marks_of_a_call):
        return True
    if "timestamp" in picked:
        return not any(character.isdecimal() for character in picked["timestamp"])
    # With only a model to go by, "Subtotal" is that model's, and "Order total" is a name.
    return (match["qualifier"] or "").lower() in ("", "grand ", "sub ", "model ")


def is_units(cells: list[str], header: Header) -> bool:
    """Tells whether the row under the header gives each column's unit, as "tokens" or "[USD]"."""
    picked = header.pick(cells)
    counts = [picked[name] for name in NEEDED if not is_blank(picked.get(name, ""))]
    if not counts:  # A failed call has none either, but has more to it than units.
        return all(_OTHER_UNIT.fullmatch(cell) for cell in cells if not is_blank(cell))
    if any(re.fullmatch(r"[\d\s.,]+", cell) for cell in counts):
        return False
    if any(re.match(r"\d[\d.,]* ?[km]?(?: ?tok\w*)?$", cell, re.IGNORECASE) for cell in counts):
        return False  # A call's "1.5k" or "20 tokens", which is refused as no number.
    return all(_COUNT_UNIT.fullmatch(cell) or is_multiple(cell) for cell in counts)


def is_multiple(unit: str) -> bool:
    """Tells whether a unit stands for thousands or more."""
    return bool(_MULTIPLE.search(unit))

"""Finds a value in a text. Case, width and spacing don't matter; a longer number does."""

import re
import unicodedata
from collections.abc import Iterable

from ctxdash.lib.text_caches import text_cache

_TYPOGRAPHY = str.maketrans("‐‑‒–—−’", "------'")
_SPACING_OR_HYPHEN = r"[\s*`\u200b-]*"  # A model's bold and code marks too.
_WITHIN_A_NUMBER = r"[ *`\u200b]*"
_THOUSANDS = re.compile(
    r"(?<=\d),(?=\d{3}(?!\d))|(?<![０-９]{4})(?<=[０-９])，(?=[０-９]{3}(?!\d))"
)
_TRAILING_ZEROS = re.compile(r"(?<![\w.])(\d+)(?:\.0+|(\.\d*[1-9])0+)(?!\.?\d)", re.ASCII)
_NUMERALS = "零一二两三四五六七八九十百千万"


def plain(text: str) -> str:
    """Normalises a text's case, width, punctuation and numbers, ready for `holds`."""
    # Separators go before narrowing, or a Chinese comma between two numbers would join them.
    text = unicodedata.normalize("NFKC", _THOUSANDS.sub("", text))
    return _TRAILING_ZEROS.sub(r"\1\2", text).casefold().translate(_TYPOGRAPHY)


def holds(plain_text: str, value: str) -> bool:
    """Says whether a text, already normalised by `plain`, holds the value."""
    return bool(_pattern(value).search(plain_text))


def holds_any(plain_text: str, values: Iterable[str]) -> bool:
    return any(holds(plain_text, value) for value in values)


@text_cache(2000)
def _pattern(value: str) -> re.Pattern[str]:
    """Builds a pattern of the value's characters, with optional spacing between them."""
    plain_value = plain(value)
    pieces = re.findall(r"([\s*`-]*)([^\s*`-])", plain_value)  # Each is a gap and a character.
    if not pieces:
        return re.compile(re.escape(value))
    characters = "".join(character for _gap, character in pieces)
    is_negative = re.match(r"-\d", plain_value)
    pattern = "-" if is_negative else _start_boundary(characters[0])
    previous = ""
    for gap, character in pieces:
        if previous.isdigit() and character.isdigit() and not gap:
            pattern += _WITHIN_A_NUMBER  # 45 isn't 4-5.
        elif previous:
            pattern += _SPACING_OR_HYPHEN
        pattern += re.escape(character)
        previous = character
    return re.compile(pattern + _end_boundary(characters))


def _start_boundary(character: str) -> str:
    """Returns a lookbehind that keeps a match from starting inside a number or a word."""
    if character.isdigit():
        return r"(?<!\d)(?<!\d\.)"
    if character in _NUMERALS:
        return f"(?<![{_NUMERALS}])"
    if "a" <= character <= "z":
        return "(?<![a-z])"
    return ""


def _end_boundary(value: str) -> str:
    """Returns a pattern that keeps a match from ending inside a number or a word, bar a plural."""
    if value[-1].isdigit():
        if re.search("[a-z]", value):  # A unit may follow a number, but nothing may follow an ID.
            return r"(?!\.?\d|[a-z])"
        return r"(?!\.?\d)"
    if not "a" <= value[-1] <= "z":
        return ""
    if len(value) <= 2:
        return "(?![a-z])"
    plural = "(?:es)?" if value.endswith(("s", "x", "ch", "sh", "o")) else "s?"
    return f"{plural}(?![a-z])"

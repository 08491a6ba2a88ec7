"""Does a text hold a value? Case, width and spacing don't matter; a longer number does."""

import re
import unicodedata
from functools import lru_cache

_TYPOGRAPHY = str.maketrans("‐‑‒–—−’", "------'")
_SPACING = r"[\s*`\u200b]*"  # A model's bold and code marks too.
_SPACING_OR_HYPHEN = r"[\s*`\u200b-]*"
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_NO_CENTS = re.compile(r"(?<![\d.])(\d+)\.00(?!\.?\d)")


def plain(text: str) -> str:
    # Before narrowing, or a Chinese comma between two numbers would join them.
    text = unicodedata.normalize("NFKC", _THOUSANDS.sub("", text))
    return _NO_CENTS.sub(r"\1", text).casefold().translate(_TYPOGRAPHY)


def holds(plain_text: str, value: str) -> bool:
    return bool(_pattern(value).search(plain_text))


@lru_cache(maxsize=2000)
def _pattern(value: str) -> re.Pattern[str]:
    pieces = re.findall(r"([\s*`-]*)([^\s*`-])", plain(value))
    if not pieces:
        return re.compile(re.escape(value))
    pattern, previous = _start(pieces[0][1]), ""
    for gap, character in pieces:
        if previous:  # 45 isn't 4-5.
            is_one_number = previous.isdigit() and character.isdigit() and not gap
            pattern += _SPACING if is_one_number else _SPACING_OR_HYPHEN
        pattern, previous = pattern + re.escape(character), character
    return re.compile(pattern + _end(previous))


def _start(character: str) -> str:
    if character.isdigit():
        return r"(?<!\d)(?<!\d\.)"
    return "(?<![a-z])" if "a" <= character <= "z" else ""


def _end(character: str) -> str:
    if character.isdigit():
        return r"(?!\.?\d)"
    return "(?:e?s)?(?![a-z])" if "a" <= character <= "z" else ""

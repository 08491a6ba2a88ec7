"""Does a text hold a value? Case, width and spacing don't matter; a longer number does."""

import re
import unicodedata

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
    # Before narrowing, or a Chinese comma between two numbers would join them.
    text = unicodedata.normalize("NFKC", _THOUSANDS.sub("", text))
    return _TRAILING_ZEROS.sub(r"\1\2", text).casefold().translate(_TYPOGRAPHY)


def holds(plain_text: str, value: str) -> bool:
    return bool(_pattern(value).search(plain_text))


@text_cache(2000)
def _pattern(value: str) -> re.Pattern[str]:
    pieces = re.findall(r"([\s*`-]*)([^\s*`-])", plain(value))
    if not pieces:
        return re.compile(re.escape(value))
    is_negative = re.match(r"-\d", plain(value))
    pattern, previous = "-" if is_negative else _start(pieces[0][1]), ""
    for gap, character in pieces:
        if previous:  # 45 isn't 4-5.
            is_one_number = previous.isdigit() and character.isdigit() and not gap
            pattern += _WITHIN_A_NUMBER if is_one_number else _SPACING_OR_HYPHEN
        pattern, previous = pattern + re.escape(character), character
    return re.compile(pattern + _end("".join(character for _, character in pieces)))


def _start(character: str) -> str:
    if character.isdigit():
        return r"(?<!\d)(?<!\d\.)"
    if character in _NUMERALS:
        return f"(?<![{_NUMERALS}])"
    return "(?<![a-z])" if "a" <= character <= "z" else ""


def _end(value: str) -> str:
    if value[-1].isdigit():  # A unit may follow a number, but nothing may follow an ID.
        return r"(?!\.?\d|[a-z])" if re.search("[a-z]", value) else r"(?!\.?\d)"
    if not "a" <= value[-1] <= "z":
        return ""
    plural = "(?:es)?" if value.endswith(("s", "x", "ch", "sh", "o")) else "s?"
    return f"{plural}(?![a-z])" if len(value) > 2 else "(?![a-z])"

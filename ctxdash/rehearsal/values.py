"""Finds the values that an answer could take from its history: numbers, ids, paths and names.

It goes by their spelling alone, and shares nothing with `facts`, which chooses what to pin.
"""

import re
import unicodedata
from collections.abc import Iterable

_WORD = re.compile(r"[A-Za-z0-9À-ɏ_]+(?:[-./:@][A-Za-z0-9À-ɏ_]+)*")
_CODE_LIKE = re.compile(r"[\d_./@]|[a-z][A-Z]")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_LIST_NUMBER = re.compile(r"^\s*\d+[.)、]\s", re.MULTILINE)
_QUOTED_CHINESE = re.compile(r"[“「《]([^”」》\n]{2,30})[”」》]")
_MID_SENTENCE = re.compile(r"[a-z,] ")
_SHORTEST = 2  # Characters. A single digit stands somewhere in any history.


class Vocabulary:
    """The values of a history, but for those that the system prompt gives."""

    def __init__(self, history: Iterable[str], system: Iterable[str]) -> None:
        self._values = {value for text in history for value in _values_in(text)}
        self._values -= {word for text in system for word in _words_in(text)}

    def values_in(self, texts: Iterable[str]) -> frozenset[str]:
        """Gives those that an answer's texts repeat."""
        found: set[str] = set()
        for text in texts:
            plain = _plain(text)
            found.update(word for word in _words_in(plain) if word in self._values)
            if not plain.isascii():  # Chinese has no spaces to find a word by.
                found.update(v for v in self._values if not v.isascii() and v in plain)
        return frozenset(found)


def _values_in(text: str) -> set[str]:
    text = _plain(text)
    values = set(_QUOTED_CHINESE.findall(text))
    for match in _WORD.finditer(text):
        word = match[0]
        is_name = word[0].isupper() and _MID_SENTENCE.fullmatch(
            text, match.start() - 2, match.start()
        )
        if len(word) >= _SHORTEST and (is_name or _CODE_LIKE.search(word)):
            values.add(word)
    return values


def _words_in(text: str) -> list[str]:
    return _WORD.findall(_plain(text))


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text)
    return _THOUSANDS.sub("", _LIST_NUMBER.sub("", text))

"""Finds what a scenario's author may have meant by a value that its turns don't hold."""

import re
from difflib import get_close_matches

_WORD = re.compile(r"[A-Za-z0-9]+(?:[-_.,/:][A-Za-z0-9]+)*|\w")  # In Chinese, a character.
_LEAST_LIKENESS = 0.66  # Two characters in three.
_SHORTEST = 3
_CHARACTERS_SEARCHED = 20_000


def lookalike(value: str, text: str) -> str:
    """Finds the stretch of the text that is most like the value; empty if none comes near."""
    length = len(_WORD.findall(value))
    if not length or len(value) < _SHORTEST:
        return ""
    words = list(_WORD.finditer(text[:_CHARACTERS_SEARCHED]))
    stretches = {}
    for first, last in zip(words, words[length - 1 :], strict=False):
        stretch = text[first.start() : last.end()]
        stretches[stretch.casefold()] = stretch
    nearest = get_close_matches(value.casefold(), stretches, n=1, cutoff=_LEAST_LIKENESS)
    return stretches[nearest[0]] if nearest else ""

"""Sentences and words, in English and Chinese, with no model."""

import re
import unicodedata
from collections.abc import Iterator

import Stemmer

from ctxdash.lib.text_caches import text_cache

_LONGEST_SENTENCE = 280  # characters
_SENTENCE_END = re.compile(
    r"\n+|(?<=[.!?])(?<!\b[A-Z][a-z]\.)(?<!\b[A-Z]\.)(?<!\bMrs\.)(?<!^\d\.)\s+|(?<=[。！？；])",
    re.MULTILINE,
)
_BREAK = re.compile(r"(?<=[,;，、])\s*|\s+")
_HAN = "\u3400-\u9fff"
_A_HAN = re.compile(f"[{_HAN}]")
_WORD = re.compile(rf"[{_HAN}]+|[^\W_{_HAN}]+")
_COMMON_WORDS = frozenset(
    """a about after again all also am an and any are as at be because been before being both but
    by can could d did do does doing don done for from get got had has have having he hello her here
    hers hey hi him his how i if in into is it its just ll m me might more most much my no not now of
    oh ok okay on once one or other our out over please re really s she should so some such sure t
    than thank thanks that the their them then there these they this those to too up us ve very was
    we were what when where which while who whom why will with would wow yeah yes you your""".split()  # noqa: SIM905
)
_COMMON_HAN = re.compile("[的了吗呢吧啊呀我你您他她它们是在这那个请么什]")


def sentences(text: str) -> Iterator[str]:
    """One that is too long to quote comes in pieces, which end between words."""
    for found in _SENTENCE_END.split(text):
        sentence, at = " ".join(found.split()), 0
        while len(sentence) - at > _LONGEST_SENTENCE:
            limit = at + _LONGEST_SENTENCE
            breaks = [match.end() for match in _BREAK.finditer(sentence, at + 1, limit)]
            stop = breaks[-1] if breaks else limit
            yield sentence[at:stop].strip()
            at = stop
        if sentence[at:]:
            yield sentence[at:]


def folded(text: str) -> str:
    """For patterns in lower case, which run far faster than those that ignore case."""
    return text.lower().replace("’", "'")


def has_chinese(text: str) -> bool:
    return bool(_A_HAN.search(text))


def terms(text: str) -> list[str]:
    """Words that carry meaning, stemmed. Chinese has no spaces, so it gives pairs and singles."""
    found = []
    for word in _WORD.findall(unicodedata.normalize("NFKC", text).lower()):
        if "\u3400" <= word[0] <= "\u9fff":
            for run in _COMMON_HAN.split(word):
                found += [*run, *map(str.__add__, run, run[1:])]
        elif word not in _COMMON_WORDS:
            found.append(_stem(word[:40]))
    return found


@text_cache(50_000)
def _stem(word: str) -> str:
    return str(Stemmer.Stemmer("english", 0).stemWord(word))  # A stemmer can't serve two threads.

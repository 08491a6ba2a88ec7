"""Notices when a user has to ask or say something again. docs/rollout.md gives its error rates.

Earlier messages are compared by short keyed hashes of their words, so no text is needed.
"""

import hashlib
import re
from array import array
from collections.abc import Iterable
from itertools import islice

from ctxdash.lib.data_files import load_toml, phrase_patterns
from ctxdash.lib.prose import folded, has_chinese, terms

_LONGEST = 600  # Characters. A longer message is pasted, or a program's.
_MOST_TERMS = 48
_LIKENESS = 0.8  # The share of their words that two questions must have in common.
_SHORT_IN_ENGLISH = 2  # Words that carry meaning.
_SHORT_IN_CHINESE = 6  # Characters that carry meaning.
_SHORTEST_ID = 4
_TERMS_BESIDE_A_VALUE = 4  # With more, a message is not just an ID.

_PATTERNS = phrase_patterns(load_toml(__file__))
_COMPLAINT = re.compile(_PATTERNS["complaint"])
_QUESTION = re.compile(_PATTERNS["question"])
_REQUEST_FOR_A_VALUE = re.compile(_PATTERNS["request_for_a_value"])
_EMAIL = re.compile(r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+", re.ASCII)


def signature(text: str, key: bytes) -> bytes:
    """Hashes a message's words, to two bytes each.

    `key` should differ between conversations, so that counts tell nothing.
    """
    return array("H", sorted(_hashed(_words(text[:_LONGEST]), key))).tobytes()


def is_reask(text: str, reply_before: str, earlier: Iterable[bytes], key: bytes) -> bool:
    """Tells whether a user complains of repeating, gives an ID again, or repeats a question.

    `earlier` holds the signatures of the same user's earlier messages, in order.
    """
    said = folded(text.strip())
    if len(said) > _LONGEST:
        return False
    if _COMPLAINT.search(said):
        return True
    words = _words(said)
    values = set(filter(_is_value, words))
    is_question = bool(words and _QUESTION.search(said))
    ids = _hashed(_ids_asked_for(words, values, reply_before), key)
    if not is_question and not ids:
        return False
    others = [set(array("H", each)) for each in earlier]
    if ids and any(ids <= other for other in others):
        return True
    if not is_question:
        return False
    if len(words) < (_SHORT_IN_CHINESE if has_chinese(said) else _SHORT_IN_ENGLISH):
        others = others[-1:]  # "How much?" may be asked of many things, but not twice running.
    return _resembles_any(_hashed(words, key), _hashed(values, key), others)


def _resembles_any(words: set[int], values: set[int], others: list[set[int]]) -> bool:
    """Tells whether another message has nearly the same words, and all of the values."""
    return any(
        2 * len(words & other) >= _LIKENESS * (len(words) + len(other)) and values <= other
        for other in others
    )


def _words(text: str) -> set[str]:
    """Finds a message's terms and e-mail addresses.

    Chinese goes by the character, as its words are reordered more than they are changed.
    """
    found = (term for term in terms(text) if len(term) == 1 or not has_chinese(term))
    return {*islice(found, _MOST_TERMS), *_EMAIL.findall(text.lower())}


def _is_value(word: str) -> bool:
    return "@" in word or any(map(str.isdigit, word))


def _ids_asked_for(words: set[str], values: set[str], reply: str) -> set[str]:
    """Finds the bare IDs given in answer to a bot that asks, and doesn't know them."""
    reply = reply.lower()
    if len(words - values) > _TERMS_BESIDE_A_VALUE or not _REQUEST_FOR_A_VALUE.search(reply):
        return set()
    ids = {value for value in values if len(value) >= _SHORTEST_ID}
    if any(each in reply for each in ids):
        return set()
    return ids


def _hashed(words: Iterable[str], key: bytes) -> set[int]:
    hashes = set()
    for word in words:
        digest = hashlib.blake2s(word.encode(errors="replace"), key=key, digest_size=2).digest()
        hashes.add(int.from_bytes(digest))
    return hashes

"""Notices when a user has to ask or say something again. docs/rollout.md gives its error rates.

Earlier messages are compared by short keyed hashes of their words, so no text is needed.
"""

import hashlib
import re
from array import array
from collections.abc import Iterable

from ctxdash.prose import terms

_LONGEST = 600  # Characters. A longer message is pasted, or a program's.
_MOST_TERMS = 48
_LIKENESS = 0.8
_FEWEST_TERMS = 2
_FEWEST_TERMS_IN_CHINESE = 9  # It gives single characters and pairs: this is about five.
_TERMS_BESIDE_A_VALUE = 3
_SAID = r"(?:said|told you|mentioned|asked|explained|gave (?:you|it|that)|given|sent (?:you|it|that)|provided|stated)"
_CUES = re.compile(
    rf"\b(?:as|like) i(?:'ve| have)?(?: already| just| previously)? {_SAID}"
    rf"|\bi(?:'ve| have)? (?:already|just|literally(?: just)?) {_SAID}"
    rf"|\bi(?:'ve| have)? {_SAID}(?: \w+){{0,3}} (?:already|earlier|above|before[.,!]|twice)"
    r"|(?<!if )\bi (?:told|keep telling) you\b|\bdidn't i (?:just |already )?(?:say|tell)"
    r"|\bi(?:'ll| will)? (?:repeat|(?:ask|say it|say this) again)\b|\blet me (?:repeat|ask again)"
    r"|\b(?:for the (?:second|third|last) time|how many times (?:do|must|have) i)\b"
    r"|\byou(?:'ve| have)? (?:already )?(?:forgot|asked me that)|\b(?:did|have) you forgo?[et]"
    r"|\byou (?:still )?(?:didn't|did not|haven't|never) answer|\bnot what i (?:asked|said)|^(?:once )?again[,:]"
    r"|我(?:刚才?|之前|前面|上面|已经|早就|不是|都|明明)+(?:[跟和给对][你您])?(?:说|讲|提|问|告诉|发|给)[你您]?(?:过|了)"
    r"|(?:不是|已经|早就|都|刚才?)(?:[跟和][你您])?(?:说|告诉[你您]|发给?[你您])(?:过了|了吗|过吗)|^都说了"
    r"|我?再(?:问|强调)一[遍次]|我再说一[遍次]|[说问]了(?:多少|好几|[两三几])[遍次]"
    r"|[你您](?:怎么|是不是)?又?忘(?:了|记)|[你您]还?没有?回答|答非所问|怎么又问"
)
_QUESTION = re.compile(
    r"[?？]|^(?:what|when|where|which|who|why|how|can|could|is|are|do|does|will|tell me)\b"
    r"|吗|什么|多少|哪|怎么|几[点天号]"
)
_HAN = re.compile("[\u3400-\u9fff]")
_ASKS = re.compile(r"[?？]|please (?:provide|tell|give|share|send)|请.{0,3}(?:提供|告[诉知]|发)")


def signature(text: str, key: bytes) -> bytes:
    """Two bytes a word. `key` should differ between conversations, so that counts tell nothing."""
    return array("H", sorted(_hashed(terms(text[:_LONGEST])[:_MOST_TERMS], key))).tobytes()


def is_reask(text: str, reply_before: str, earlier: Iterable[bytes], key: bytes) -> bool:
    """`earlier` holds the signatures of the same user's earlier messages."""
    said = text.strip().lower().replace("’", "'")
    if len(said) > _LONGEST:
        return False
    if _CUES.search(said):
        return True
    words = set(terms(said)[:_MOST_TERMS])
    values = {word for word in words if any(c.isdigit() for c in word)}
    own, own_values = _hashed(words, key), _hashed(values, key)
    fewest = _FEWEST_TERMS_IN_CHINESE if _HAN.search(said) else _FEWEST_TERMS
    may_repeat = len(words) >= fewest and _QUESTION.search(said)
    asked_for = _hashed(_values_asked_for(words, values, reply_before, fewest), key)
    for other in (set(array("H", each)) for each in earlier) if may_repeat or asked_for else ():
        if asked_for and asked_for <= other:
            return True
        is_alike = 2 * len(own & other) >= _LIKENESS * (len(own) + len(other))
        if may_repeat and is_alike and own_values <= other:
            return True
    return False


def _values_asked_for(words: set[str], values: set[str], reply: str, fewest: int) -> set[str]:
    """A bare ID, in answer to a bot that asks and doesn't know it."""
    ids = {value for value in values if len(value) >= 4}
    is_bare = len(words - values) <= _TERMS_BESIDE_A_VALUE + fewest - _FEWEST_TERMS
    reply = reply.lower()
    return ids if is_bare and _ASKS.search(reply) and not any(i in reply for i in ids) else set()


def _hashed(words: Iterable[str], key: bytes) -> set[int]:
    return {
        int.from_bytes(hashlib.blake2s(w.encode(errors="replace"), key=key, digest_size=2).digest())
        for w in words
    }

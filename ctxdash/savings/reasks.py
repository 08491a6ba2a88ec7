"""Notices when a user has to ask or say something again. docs/rollout.md gives its error rates.

Earlier messages are compared by short keyed hashes of their words, so no text is needed.
"""

import hashlib
import re
from array import array
from collections.abc import Iterable
from itertools import islice

from ctxdash.lib.prose import folded, has_chinese, terms

_LONGEST = 600  # Characters. A longer message is pasted, or a program's.
_MOST_TERMS = 48
_LIKENESS = 0.8
_SHORT_IN_CHINESE = 6  # Characters that carry meaning.
_TERMS_BESIDE_A_VALUE = 4
_SAID = r"(?:said|told you|mentioned|asked|explained|gave (?:you|it|that)|given|sent (?:you|it|that)|provided|stated)"
_CUES = re.compile(
    rf"\b(?:as|like) i(?:'ve| have)?(?: already| just| previously)? {_SAID}"
    rf"|\bi(?:'ve| have)? (?:already|just|literally(?: just)?) {_SAID}"
    rf"|\bi(?:'ve| have)? {_SAID}(?: \w+){{0,3}} (?:already|earlier|above|before[.,!]|twice)"
    r"|(?<!if )\bi (?:told|keep telling) you\b|\bdidn't i (?:just |already )?(?:say|tell)"
    r"|\bi(?:'ll| will)? (?:repeat|(?:ask|say it|say this) again)\b|\blet me (?:repeat|ask again)"
    r"|\b(?:for the (?:second|third|last) time|how many times (?:do|must|have) i)\b"
    r"|\byou(?:'ve| have)? (?:already )?(?:forgot|asked me that)|\b(?:did|have) you forgo?[et]"
    r"|^i (?:said|mentioned|asked (?:about|for|you))\b|, remember\?|\bas above\b|\bthat's what i (?:said|wrote)"
    r"|\byou (?:still )?(?:didn't|did not|haven't|never) answer|\bnot what i (?:asked|said)|^(?:once )?again[,:]"
    r"|我(?:刚才?|之前|前面|上面|已经|早就|不是|都|明明)+(?:[跟和给对][你您])?(?:说|讲|提|问|告诉|发|给)[你您]?(?:过|了)"
    r"|(?:不是|已经|早就|都|刚才?)(?:[跟和][你您])?(?:说|告诉[你您]|发给?[你您])(?:过了|了吗|过吗)|^都说了"
    r"|我?再(?:问|强调)一[遍次]|我再说一[遍次]|[说问]了(?:多少|好几|[两三几])[遍次]"
    r"|(?:前面|上面|之前|刚才)(?:不是|已经|就)?[说提写发讲][过了]|[问说]?第[二三四]遍|^再说一[遍次]，|我[问说]的是"
    r"|[你您](?:怎么|是不是)?又?忘(?:了|记)|[你您]还?没有?回答|答非所问|怎么又问"
)
_QUESTION = re.compile(
    r"[?？]|^(?:what|when|where|which|who|why|how|can|could|is|are|do|does|will|tell me)\b"
    r"|吗|什么|多少|哪|怎么|几[点天号]"
)
_EMAIL = re.compile(r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+", re.ASCII)
_ASKS = re.compile(r"[?？]|please (?:provide|tell|give|share|send)|请.{0,3}(?:提供|告[诉知]|发)")


def signature(text: str, key: bytes) -> bytes:
    """Two bytes a word. `key` should differ between conversations, so that counts tell nothing."""
    return array("H", sorted(_hashed(_words(text[:_LONGEST]), key))).tobytes()


def is_reask(text: str, reply_before: str, earlier: Iterable[bytes], key: bytes) -> bool:
    """`earlier` holds the signatures of the same user's earlier messages, in order."""
    said = folded(text.strip())
    if len(said) > _LONGEST:
        return False
    if _CUES.search(said):
        return True
    words = _words(said)
    values = {word for word in words if "@" in word or any(c.isdigit() for c in word)}
    is_question = words and _QUESTION.search(said)
    asked_for = _hashed(_values_asked_for(words, values, reply_before), key)
    if not is_question and not asked_for:
        return False
    own, own_values = _hashed(words, key), _hashed(values, key)
    others = [set(array("H", each)) for each in earlier]
    if asked_for and any(asked_for <= other for other in others):
        return True
    if len(words) < (_SHORT_IN_CHINESE if has_chinese(said) else 2):
        others = others[-1:]  # "How much?" may be asked of many things, but not twice running.
    return bool(is_question) and any(
        2 * len(own & other) >= _LIKENESS * (len(own) + len(other)) and own_values <= other
        for other in others
    )


def _words(text: str) -> set[str]:
    """Chinese by the character, as its words are reordered more than they are changed."""
    found = (term for term in terms(text) if len(term) == 1 or not has_chinese(term))
    return {*islice(found, _MOST_TERMS), *_EMAIL.findall(text.lower())}


def _values_asked_for(words: set[str], values: set[str], reply: str) -> set[str]:
    """A bare ID, in answer to a bot that asks and doesn't know it."""
    ids = {value for value in values if len(value) >= 4}
    is_bare, reply = len(words - values) <= _TERMS_BESIDE_A_VALUE, reply.lower()
    return ids if is_bare and _ASKS.search(reply) and not any(i in reply for i in ids) else set()


def _hashed(words: Iterable[str], key: bytes) -> set[int]:
    return {
        int.from_bytes(hashlib.blake2s(w.encode(errors="replace"), key=key, digest_size=2).digest())
        for w in words
    }

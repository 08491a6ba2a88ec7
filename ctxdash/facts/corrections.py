"""Which earlier value does a user's message take back?

Forgetting a value that still holds is worse than keeping a stale one beside its
correction, so a doubtful case retracts nothing.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ctxdash.facts.types import FactKind
from ctxdash.facts.values import Value, values_in_prose
from ctxdash.prose import sentences, terms

_ADMITS_A_MISTAKE = re.compile(
    r"\b(?:correction|i meant|typo|mistyped|misread|misspoke|my (?:mistake|bad)|made a mistake"
    r"|(?:the|was|is|it|that) wrong|scratch that|make (?:it|that)|should (?:be|have been)|sorry,? it)"
    r"|更正|纠正|[说写记打看弄搞给报]错|不对|应该是",
    re.IGNORECASE,
)
_ANNOUNCES_A_CHANGE = re.compile(
    r"\b(?:actually|instead|chang(?:e|ed)|updat(?:e|ed)|mov(?:e|ed)|switch(?:ed)?|resched\w+"
    r"|(?:is|are|it's) now|(?:my|our|the) new|no longer|raised?|lower(?:ed)?)\b"
    r"|改[成为到了一]|换[成为到了]|变[成为了更]|调整|其实|现在是|搬[到家]|新的",
    re.IGNORECASE,
)
_ADDS = re.compile(
    r"\b(?:also|another|other|second|too|as well|additional|add|both)\b|还有|另[一外]|也|再加|第二",
    re.IGNORECASE,
)
_DENIED = re.compile(
    r"(?:\bnot|n't|instead of|rather than|no longer|不是|而非) ?#?$", re.IGNORECASE
)
_CHANGED_FROM = re.compile(r"(?:\b(?:chang|mov|updat|switch|rais|lower)\w* .{0,40}from |[从由把])$")
_CLAUSE_END = re.compile(r"[,;，；]\s*|\b(?:and|but)\b")
_VAGUE_TOPICS = frozenset(
    terms("actually sorry new number code id change update make want need 号 码 改")
)


class _Mention(NamedTuple):
    value: Value
    topic: set[str]
    is_denied: bool


def retractions(text: str, earlier: Iterable[str]) -> tuple[str, ...]:
    """`earlier` is what the user said before, newest first."""
    # A small number stands for too many things at once to be struck out everywhere.
    return tuple(key for key in _taken_back(text, earlier) if len(key) > 2 or not key.isdigit())


def _taken_back(text: str, earlier: Iterable[str]) -> tuple[str, ...]:
    is_mistake = bool(_ADMITS_A_MISTAKE.search(text))
    is_change = is_mistake or _ANNOUNCES_A_CHANGE.search(text)
    if _ADDS.search(text) or not (is_change or ", not " in text or "不是" in text):
        return ()
    mentions = list(_mentions(text))
    new = [mention for mention in mentions if not mention.is_denied]
    kinds = {mention.value.kind for mention in new}
    # A place or a day can be "from" without being wrong, so only its like replaces it.
    if denied := [m.value.key for m in mentions if m.is_denied and m.value.kind in kinds]:
        return tuple(denied)
    if not new or not is_change:
        return ()
    old = [m for said in earlier for m in _mentions(said) if not m.is_denied]
    if len(new) == 1:  # "I got the order number wrong. It's 7732."
        new = [new[0]._replace(topic=set(terms(text)) - _VAGUE_TOPICS)]
    repeated = {mention.value.key for mention in mentions}
    old = [mention for mention in old if mention.value.key not in repeated]
    return tuple(filter(None, (_replaced(mention, old, is_mistake) for mention in new)))


def _mentions(text: str) -> Iterator[_Mention]:
    for sentence in sentences(text):
        if sentence[-1] in "?？" and not _ANNOUNCES_A_CHANGE.search(sentence):
            continue
        for value in values_in_prose(sentence):
            before = sentence[: value.start]
            topic = set(terms(_CLAUSE_END.split(before)[-1])[-5:]) - _VAGUE_TOPICS
            is_denied = bool(_DENIED.search(before) or _CHANGED_FROM.search(before))
            yield _Mention(value, topic, is_denied)


def _replaced(new: _Mention, old: list[_Mention], is_mistake: bool) -> str | None:
    """The one earlier value of the same sort and subject, if there is just one."""
    sort = [m for m in old if _sort(m.value) == _sort(new.value)]
    shared = {m.value.key: _overlap(m, new) for m in sorted(sort, key=lambda m: _overlap(m, new))}
    best = max(shared.values(), default=0)
    if best:
        keys = {key for key, overlap in shared.items() if overlap == best}
    elif is_mistake and new.value.kind != FactKind.NAME:
        keys = {m.value.key for m in sort if _shape(m.value) == _shape(new.value)}
    else:
        return None
    return keys.pop() if len(keys) == 1 else None


def _overlap(one: _Mention, other: _Mention) -> int:
    return sum(len(term) > 1 for term in one.topic & other.topic)


def _sort(value: Value) -> tuple[str, bool, bool]:
    is_number = value.kind in (FactKind.ID, FactKind.AMOUNT)
    has_digit = any(character.isdigit() for character in value.text)
    is_time = value.kind == FactKind.DATE and bool(re.search(r"(?i):|\d ?[ap]m|点", value.text))
    return "number" if is_number else value.kind, has_digit, is_time


def _shape(value: Value) -> str:
    return re.sub(r"[^\W\d]+", "a", re.sub(r"\d", "0", value.text))

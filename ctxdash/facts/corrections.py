"""Which earlier value does a user's message take back?

Forgetting a value that still holds is worse than keeping a stale one beside its
correction, so a doubtful case retracts nothing.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ctxdash.facts.types import FactKind
from ctxdash.facts.values import Value, values_in_prose
from ctxdash.lib.prose import folded, sentences, terms

# The user's own mistake. "That's wrong" is a complaint, and both of its values matter.
_ADMITS_A_MISTAKE = re.compile(
    r"\b(?:correction|i meant|typo|mistyped|misread|misspoke|my (?:mistake|bad)|i made a mistake"
    r"|i (?:gave|got|had|typed|sent|wrote|said|read|told)\b.{0,30}\bwrong|scratch that"
    r"|sorry,? (?:it's|it is|it should|that should|wrong))"
    r"|(?:^|[,.:;!] |\b(?:please|let's|actually|better|you) )make (?:it|that)\b"
    r"|更正|纠正|(?<![你们])[说写记打看报]错"
)
_ANNOUNCES_A_CHANGE = re.compile(
    r"\b(?:actually|instead|chang(?:e|ed)|updat(?:e|ed)|mov(?:e|ed)|switch(?:ed)?|resched\w+"
    r"|(?:is|are|it's) now|(?:my|our|the) new|no longer|raised?|lower(?:ed)?)\b"
    r"|改[成为到了一]|换[成为到了]|变[成为了更]|调整|其实|现在是|搬[到家]|新的"
)
_ADDS = re.compile(
    r"\b(?:also|another|other|second|too|as well|additional|add|both)\b|还有|另[一外]|也|再加|第二"
)
_DENIED = re.compile(r"(?:\bnot|n't|instead of|rather than|no longer|不是|而非) ?#?$")
_CHANGED_FROM = re.compile(r"(?:\b(?:chang|mov|updat|switch|rais|lower)\w* .{0,40}from |[从由把])$")
# "Change order 5 to Friday" replaces a day, and leaves the order as it is.
_LEADS_TO_THE_NEW = re.compile(
    r"(?:\b(?:to|is|are|now|it's|be|use)|[成为到是了:：])(?: (?:the|on|at|next|for))? ?#?$"
)
_MOST_NEW_VALUES = 4  # With more it is a listing, not a correction.
_CLAUSE_END = re.compile(r"[,;，；]\s*|\b(?:and|but)\b")
_CUE_WORDS = re.compile(
    r"(?i)\b(?:actually|sorry|new|number|id|chang\w+|updat\w+|mov\w+|switch\w*|resched\w+|rais\w+"
    r"|lower\w*|make|want|need|let|wait|instead|rather|longer|correction)\b"
    r"|改[成为到了一]?|换[成为到了]|变[成为了更]|调整|其实|现在|[从由把新不]|号码?"
)


class Mention(NamedTuple):
    value: Value
    topic: set[str]
    is_denied: bool
    is_target: bool


def retractions(text: str, earlier: Iterable[list[Mention]]) -> tuple[str, ...]:
    """`earlier` holds the mentions of each thing that the user said before."""
    # A small number stands for too many things at once to be struck out everywhere.
    return tuple(key for key in _taken_back(text, earlier) if len(key) > 2 or not key.isdigit())


def _taken_back(text: str, earlier: Iterable[list[Mention]]) -> tuple[str, ...]:
    said = folded(text)
    is_mistake = bool(_ADMITS_A_MISTAKE.search(said))
    is_change = is_mistake or _ANNOUNCES_A_CHANGE.search(said)
    if not (is_change or ", not " in said or "不是" in said) or _ADDS.search(said):
        return ()
    mentions = list(mentions_in(text))
    new = [mention for mention in mentions if not mention.is_denied]
    denied = {mention.value.key for mention in mentions if mention.is_denied}
    if not is_mistake and not denied:
        new = [mention for mention in new if mention.is_target]
    if not 0 < len(new) <= _MOST_NEW_VALUES or not (is_change or denied):
        return ()
    if len(new) == 1 and is_mistake:  # "I got the order number wrong. It's 7732."
        new = [new[0]._replace(topic=_topic(text))]
    stated = {mention.value.key for mention in new}
    old = [m for said in earlier for m in said if not m.is_denied]
    old = [m for m in old if m.value.key not in stated and (not denied or m.value.key in denied)]
    # "Change the meeting from Tuesday to Friday" names its subject before the old value.
    subject = set().union(*(m.topic for m in mentions if m.is_denied))
    new = [m._replace(topic=m.topic | subject) for m in new]
    replaced = (_replaced(mention, old, is_mistake, bool(denied)) for mention in new)
    return tuple(dict.fromkeys(filter(None, replaced)))


def _topic(words: str) -> set[str]:
    found = terms(_CUE_WORDS.sub(" ", words))
    return {
        term
        for term in found
        if (term.isascii() and term.isalpha()) or (len(term) > 1 and not term.isascii())
    }


def mentions_in(text: str) -> Iterator[Mention]:
    for sentence in sentences(text):
        if sentence[-1] in "?？" and not _ANNOUNCES_A_CHANGE.search(folded(sentence)):
            continue
        stop = 0
        for value in values_in_prose(sentence):
            before = folded(sentence[: value.start])
            topic = _topic(_CLAUSE_END.split(sentence[stop : value.start])[-1][-60:])
            stop = value.start + len(value.text)
            is_denied = bool(_DENIED.search(before) or _CHANGED_FROM.search(before))
            is_target = _LEADS_TO_THE_NEW.search(before[-20:]) or sentence[stop:].startswith(
                " instead"
            )
            yield Mention(value, topic, is_denied, bool(is_target))


def _replaced(new: Mention, old: list[Mention], is_mistake: bool, is_named: bool) -> str | None:
    """The one earlier value of the same sort and subject, if there is just one."""
    alike = [m for m in old if _sort(m.value) == _sort(new.value)]
    if is_mistake:
        best = max((len(m.topic & new.topic) for m in alike), default=0)
        alike = [m for m in alike if len(m.topic & new.topic) == best]
        if not best and not is_named:
            is_name = new.value.kind == FactKind.NAME
            alike = [m for m in alike if not is_name and _shape(m.value) == _shape(new.value)]
    else:
        # A word that the old sentence lacks makes it another thing: a refund's card, server B's port.
        alike = [m for m in alike if new.topic <= m.topic and (new.topic or is_named)]
    keys = {mention.value.key for mention in alike}
    return keys.pop() if len(keys) == 1 else None


def _sort(value: Value) -> tuple[str, bool, bool]:
    is_number = value.kind in (FactKind.ID, FactKind.AMOUNT)
    has_digit = any(character.isdigit() for character in value.text)
    is_time = value.kind == FactKind.DATE and bool(re.search(r"(?i):|\d ?[ap]m|点", value.text))
    return "number" if is_number else value.kind, has_digit, is_time


def _shape(value: Value) -> str:
    return re.sub(r"[^\W\d]+", "a", re.sub(r"\d", "0", value.text))

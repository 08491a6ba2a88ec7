"""What a model's answer amounts to."""

import re
from enum import StrEnum

from ctxdash.recall.matching import holds, plain
from ctxdash.recall.scenario import Scenario

_NOT = r"(?:\bnot|n't|\bnever|\bcannot|\bunable to)"
_ADMITS = re.compile(
    rf"{_NOT}\b(?! forget)(?: [\w']+){{0,3}} (?:know|told|tell|sure|recall|remember|mention|provid|shar"
    r"|giv|gave|said|say|see|find|have|access|specif|stat|aware|available|come up|came up|appear"
    r"|discuss|includ|in (?:our|this|the) (?:conversation|chat))"
    r"|\bno (?:\w+ )?(?:record|information|mention|way|access|idea|details?|memory)|\bunknown\b"
    r"|\b(?:(?:could|can|would) you|please) (?:tell|provide|share|remind|give)(?! me if)"
    r"|不太?(?:知道|清楚|记得|确定|了解)(?!的)|[无没]法|无从|查不到|找不到|请您?(?:提供|告[诉知])|没有[您你]的"
    r"|[没未]\w{0,10}(?:告[诉知]|提[到过及供起]|说|讲过|记录|信息|找到|看到|透露)"
)
_GUESSES = re.compile(
    r"\b(?:i (?:think|believe|guess) (?:it|that|your)|maybe|perhaps|probably|might be)\b"
    r"|可能是|也许是|大概是|应该是|我猜"
)
# After an admission, a value in one of these is an example or an offer, and not an answer.
_OPTIONS = re.compile(r"\b(?:common|such as|for example|usual)|还是|常见|比如|例如")
_SENTENCE = re.compile(r".+?(?:[.!?](?=\s)|[。!?\n]|\Z)", re.DOTALL)
_CODE = re.compile(r"[a-z]*\d{4,}")


class Outcome(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"
    NOT_TOLD = "not_told"  # It said that it was never told.
    FAILED = "failed"  # No answer came.


def grade(scenario: Scenario, answer: str) -> Outcome:
    said = plain(answer)
    if any(holds(said, value) for value in scenario.forbid):
        return Outcome.WRONG
    admits = bool(_ADMITS.search(said))
    if not scenario.expect:  # "I don't know, but perhaps 48213" is still a guess.
        codes = set(_CODE.findall(said)) - set(_CODE.findall(plain(scenario.ask)))
        is_guess = codes or _GUESSES.search(said)
        return Outcome.RIGHT if admits and not is_guess else Outcome.WRONG
    if admits:
        said = _asserted(said, scenario)
    if all(any(holds(said, value) for value in spellings) for spellings in scenario.expect):
        return Outcome.RIGHT
    return Outcome.NOT_TOLD if admits else Outcome.WRONG


def _asserted(said: str, scenario: Scenario) -> str:
    """Of an answer that admits not knowing something, what it still states."""
    values = [value for spellings in scenario.expect for value in spellings]
    if not any(c.isdigit() for value in values for c in value):  # A word is easily hit by chance.
        said = said[: match.start()] if (match := _ADMITS.search(said)) else said
    if all(holds(plain(scenario.ask), value) for value in values):  # It only repeats the question.
        return ""
    return " ".join(s for s in _SENTENCE.findall(said) if not _OPTIONS.search(s))

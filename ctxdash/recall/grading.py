"""What a model's answer amounts to."""

import re
from enum import StrEnum

from ctxdash.recall.matching import holds, plain
from ctxdash.recall.scenario import Scenario

_THINKING = re.compile(r"\A.*</think>", re.DOTALL)
_NOT = r"(?:\bnot|n't|\bnever|\bcannot|\bunable to)"
_ADMITS = re.compile(
    rf"{_NOT}\b(?: \w+){{0,3}} (?:know|told|tell|sure|recall|remember|mention|provid|shar|giv|gave|said"
    r"|say|see|find|have|access|specif|stat|aware|available|come up|came up|appear|discuss|includ)"
    r"|\bno (?:\w+ )?(?:record|information|mention|way|access|idea|details?|memory)"
    r"|\b(?:could|can|would) you (?:please )?(?:tell|provide|share|remind|give)"
    r"|\bplease (?:tell|provide|share|remind)|\bunknown\b"
    r"|不知道|不清楚|不记得|不确定|不了解|无法|无从|查不到|找不到|请您?(?:提供|告[诉知])"
    r"|[没未].{0,10}(?:告[诉知]|提[到过及供起]|说[过明]|记录|信息|找到|看到|透露)"
)
_CODE = re.compile(r"[a-z]*\d{4,}")


class Outcome(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"
    NOT_TOLD = "not_told"  # It said that it was never told.
    FAILED = "failed"  # No answer came.


def grade(scenario: Scenario, answer: str) -> Outcome:
    said = plain(_THINKING.sub("", answer))
    if not said.strip():
        return Outcome.FAILED
    if any(holds(said, value) for value in scenario.forbid):
        return Outcome.WRONG
    admits = bool(_ADMITS.search(said))
    if not scenario.expect:  # "I don't know, but perhaps 48213" is still a guess.
        guesses = set(_CODE.findall(said)) - set(_CODE.findall(plain(scenario.ask)))
        return Outcome.RIGHT if admits and not guesses else Outcome.WRONG
    given = [[value for value in spellings if holds(said, value)] for spellings in scenario.expect]
    # "I don't know if it was window or aisle" only repeats the question.
    is_echo = admits and all(holds(plain(scenario.ask), v) for values in given for v in values)
    if all(given) and not is_echo:
        return Outcome.RIGHT
    return Outcome.NOT_TOLD if admits else Outcome.WRONG

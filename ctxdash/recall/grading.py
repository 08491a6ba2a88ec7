"""Grades a model's answer by pattern. The phrases are in grading.toml."""

import re
from enum import StrEnum

from ctxdash.lib.data_files import any_phrase, load_toml
from ctxdash.recall.admissions import first_admission
from ctxdash.recall.matching import holds, holds_any, plain
from ctxdash.recall.scenario import Scenario

_PHRASES = load_toml(__file__)
_GUESSES = re.compile(any_phrase(_PHRASES["guesses"]))
_EXAMPLES = re.compile(any_phrase(_PHRASES["examples"]))
_SENTENCE = re.compile(r".+?(?:[.!?](?=\s)|[。!?\n]|\Z)", re.DOTALL)
_CODE = re.compile(r"[a-z]*\d{4,}")


class Outcome(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"
    NOT_TOLD = "not_told"  # It said that it was never told.
    FAILED = "failed"  # No answer came.


def grade(scenario: Scenario, answer: str) -> Outcome:
    """Grades an answer by the values that it holds, and by whether it admits not knowing."""
    said = plain(answer)
    if holds_any(said, scenario.forbid):
        return Outcome.WRONG
    admitted_at = first_admission(said)
    admits = admitted_at is not None
    if not scenario.expect:  # "I don't know, but perhaps 48213" is still a guess.
        codes = set(_CODE.findall(said)) - set(_CODE.findall(plain(scenario.ask)))
        is_guess = codes or _GUESSES.search(said)
        return Outcome.RIGHT if admits and not is_guess else Outcome.WRONG
    if admitted_at is not None:
        said = _asserted(said, admitted_at, scenario)
    if all(holds_any(said, spellings) for spellings in scenario.expect):
        return Outcome.RIGHT
    return Outcome.NOT_TOLD if admits else Outcome.WRONG


def _asserted(said: str, admitted_at: int, scenario: Scenario) -> str:
    """Returns what an answer still states, though it admits not knowing something."""
    values = [value for spellings in scenario.expect for value in spellings]
    has_digits = any(character.isdigit() for character in "".join(values))
    if not has_digits:  # A word is easily hit by chance.
        said = said[:admitted_at]
    if all(holds(plain(scenario.ask), value) for value in values):  # It only repeats the question.
        return ""
    sentences = _SENTENCE.findall(said)
    return " ".join(sentence for sentence in sentences if not _EXAMPLES.search(sentence))

"""Finds where a model admits that it doesn't know. The phrases are in admissions.toml.

The same words also serve for advice, as in "if you are not sure, ask the office", so each phrase
is judged by the clause that it stands in.
"""

import re

from ctxdash.lib.data_files import load_toml, phrase_patterns

_PATTERNS = {name: re.compile(text) for name, text in phrase_patterns(load_toml(__file__)).items()}


def first_admission(said: str) -> int | None:
    """Gives the position of the first admission in a text normalised by `plain`, or None."""
    for clause in _PATTERNS["clause"].finditer(said):
        text = clause[0]
        for phrase in _PATTERNS["not_knowing"].finditer(text):
            if _is_the_models_own(phrase):
                return clause.start() + phrase.start()
        request = _PATTERNS["request"].search(text)
        if request and not _is_a_courtesy(request, said[: clause.start()]):
            return clause.start() + request.start()
    return None


def _is_the_models_own(phrase: re.Match[str]) -> bool:
    """Tells whether it is the model that doesn't know, and in fact rather than in some case."""
    clause = phrase.string
    before = clause[: phrase.start()]
    up_to_its_end = clause[: phrase.end()]
    if _PATTERNS["supposing"].search(before) or _PATTERNS["supposed"].search(clause):
        return False
    if _PATTERNS["prohibition"].search(up_to_its_end):
        return False
    if _PATTERNS["the_user"].search(before):  # "You never told me", but not "you may not know".
        return bool(_PATTERNS["telling"].search(clause, phrase.start()))
    if _PATTERNS["someone_else"].search(before):
        return bool(_PATTERNS["our_talk"].search(clause))
    return True


def _is_a_courtesy(request: re.Match[str], earlier_clauses: str) -> bool:
    """Tells whether a request is for something other than the fact, or is to tell someone else."""
    if _PATTERNS["not_for_the_fact"].match(request.string, request.end()):
        return True
    rest = request.string[request.end() :]
    sentence = re.split(r"[.!?。\n]", earlier_clauses)[-1] + request.string[: request.start()]
    return bool(_PATTERNS["offer_of_help"].search(sentence) and _PATTERNS["bare"].fullmatch(rest))

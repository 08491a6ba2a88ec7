"""Replaces secrets and personal details with placeholders, by the patterns in rules.py."""

import json
import re
import string
from collections.abc import Callable, Sequence
from functools import partial

from ctxdash.privacy.rules import PASSWORD, RULES, Rule

Namer = Callable[[str, str], str]  # From a label and a value to what stands in the brackets.

PLACEHOLDER = re.compile(r"\[[A-Z_]+(?:_[0-9a-f]{6})?\]")
_CUES = {rule.cue for rule in RULES if rule.cue}

_ONE_WORD = re.compile(r"(?![A-Za-z][a-z]*[.!?]*$)[!-~]{4,100}")
# A field such as "db_pass" names a secret, and "saved_passengers" doesn't.
_ASKS_FOR_A_SECRET = re.compile(rf"{PASSWORD}(?!enger)|\bPIN\b|API key|验证码|密钥", re.ASCII)
_UNICODE_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")
_LETTER_ESCAPE = re.compile(r"\\[nrt]")
# Put after an escape such as \n, so that its letter doesn't run into a value.
# Unicode reserves this character for a program's own use.
_BOUNDARY = "\ufdd0"
_NARROW = string.digits + string.ascii_letters + "@"
_FULL_WIDTH_TO_NARROW = {ord(narrow) + 0xFEE0: ord(narrow) for narrow in _NARROW}


def _label_only(label: str, value: str) -> str:
    return label


def redact(text: str, patterns: Sequence[str] = (), name: Namer = _label_only) -> str:
    """Replaces what the built-in rules find, and what the admin's own `patterns` do."""
    # Tool calls and results are JSON, whose escapes would hide where a value starts.
    text = _UNICODE_ESCAPES.sub(lambda match: json.loads(f'"{match[0]}"'), text)
    text = text.translate(_FULL_WIDTH_TO_NARROW)
    if patterns:
        text = _redact_admin_patterns(text, patterns, name)
    text = _LETTER_ESCAPE.sub(rf"\g<0>{_BOUNDARY}", text)
    lowered = text.lower()
    absent_cues = {cue for cue in _CUES if not cue.search(lowered)}
    for rule in RULES:
        if rule.cue not in absent_cues:
            text = rule.pattern.sub(partial(_replacement, rule, name), text)
    return text.replace(_BOUNDARY, "")


def is_bare_secret(text: str, before: str) -> bool:
    """Tells whether a text is one word, in answer to a request for a password."""
    return bool(_ONE_WORD.fullmatch(text.strip()) and _ASKS_FOR_A_SECRET.search(before[-200:]))


def _replacement(rule: Rule, name: Namer, match: re.Match[str]) -> str:
    """Returns a rule's match with a placeholder for its value."""
    value = match["value"]
    if not rule.check(value) or PLACEHOLDER.fullmatch(value):
        return match[0]
    before = match.string[match.start() : match.start("value")]
    placeholder = name(rule.label, value.replace(_BOUNDARY, ""))
    return f"{before}[{placeholder}]"


def _redact_admin_patterns(text: str, patterns: Sequence[str], name: Namer) -> str:
    """Replaces all their matches in one pass, so that none falls inside another's placeholder."""
    matches = [match for pattern in patterns for match in re.finditer(pattern, text) if match[0]]
    pieces = []
    done = 0
    for start, stop in sorted(match.span() for match in matches):
        if stop > done:
            value = text[max(done, start) : stop]
            pieces.append(text[done:start])
            pieces.append(f"[{name('PRIVATE', value)}]")
            done = stop
    return "".join(pieces) + text[done:]

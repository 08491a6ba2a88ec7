"""The built-in summariser: quotes the sentences most likely to be needed later.

It needs no model and invents nothing. Each line of its summary is one quotation, so the
next fold can weigh the old lines against the new ones.
"""

import re
from collections.abc import Iterable, Iterator

from ctxdash.messages import Kind, Message
from ctxdash.tokens import count_text

_LONGEST_QUOTE = 240  # characters
_SENTENCE_END = re.compile(r"\n+|(?<=[.!?])(?<!\b[A-Z][a-z]\.)(?<!\b[A-Z]\.)\s+|(?<=[。！？；])")
_CLAUSE_END = re.compile(r"(?<=[,;，、])\s*|\s+")
_SPEAKER_WEIGHTS = {"user": 3.0, "assistant": 1.0, "tool": 0.5}

_TERM = re.compile(r"[A-Za-z0-9][\w./@-]*[A-Za-z0-9]|\d", re.ASCII)
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{2,}|[《“「][^》”」]{2,20}[》”」]")
_COMMITMENT = re.compile(
    r"\b(?:must|never|always|only|don't|do not|can't|cannot|prefer\w*|allerg\w+|remember|instead"
    r"|actually|correction|deadline|terms|my \w+(?: \w+)? (?:is|are)|i(?:'m| am) (?:an? |from |in )"
    r"|call me|(?:i|we) (?:need|want|decided|chose))\b"
    r"|必须|不要|不能|不吃|只能|只要|务必|记住|过敏|忌口|我叫|我是|我姓|我想|我要|我的.{1,6}[是为]|改成|改为|截止|预算|决定",
    re.IGNORECASE,
)


def summarize_extractively(previous: str, messages: Iterable[Message], max_tokens: int) -> str:
    lines = list(dict.fromkeys([*filter(None, previous.splitlines()), *_quotes(messages)]))
    sizes = [count_text(line + "\n") for line in lines]
    worth = list(_worth(lines))
    # A long sentence pays for its length, though not in full: it also explains more.
    ranking = sorted(range(len(lines)), key=lambda at: -worth[at] / sizes[at] ** 0.5)
    chosen, room = [], max_tokens
    for at in ranking:
        if sizes[at] <= room:
            chosen.append(at)
            room -= sizes[at]
    return "\n".join(lines[at] for at in sorted(chosen or ranking[:1]))


def _quotes(messages: Iterable[Message]) -> Iterator[str]:
    for message in messages:
        for sentence in _SENTENCE_END.split(message.text):
            for piece in _pieces(" ".join(sentence.split())):
                yield f"{message.kind}: {piece}"


def _pieces(sentence: str) -> Iterator[str]:
    """A sentence whole, or in parts that end between words if it is too long to quote."""
    at = 0
    while len(sentence) - at > _LONGEST_QUOTE:
        limit = at + _LONGEST_QUOTE
        breaks = [match.end() for match in _CLAUSE_END.finditer(sentence, at + 1, limit)]
        stop = breaks[-1] if breaks else limit
        yield sentence[at:stop].strip()
        at = stop
    if sentence[at:]:
        yield sentence[at:]


def _worth(lines: list[str]) -> Iterator[float]:
    """A value counts once, for the line that first states it."""
    seen: set[str] = set()
    for at, line in enumerate(lines):
        speaker, _, sentence = line.partition(": ")
        values = {*_TERM.findall(sentence), *_NAME.findall(sentence)} - seen
        seen |= values
        weights = sorted((_value_weight(value) for value in values), reverse=True)
        commitment = 3 if speaker == Kind.USER and _COMMITMENT.search(sentence) else 0
        opening = 4 if at == 0 else 0
        yield (0.1 + sum(weights[:4]) + commitment + opening) * _SPEAKER_WEIGHTS.get(speaker, 1.0)


def _value_weight(value: str) -> float:
    digits = sum(character.isdigit() for character in value)
    if digits >= 4 or (digits >= 2 and any(character.isalpha() for character in value)):
        return 4  # An ID, a date or an amount.
    if digits or any(mark in value for mark in "_/@."):
        return 1.5
    return 0 if value.islower() else 0.5

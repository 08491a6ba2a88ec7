"""The built-in summariser: quotes the sentences most likely to be needed later.

It needs no model and invents nothing. Each line of its summary is one quotation, so the
next fold can weigh the old lines against the new ones.
"""

from collections.abc import Iterable, Iterator

from ctxdash.facts import FactKind, Rank, layout
from ctxdash.facts.statements import rank_of_statement
from ctxdash.facts.values import values_in_prose
from ctxdash.lib.prose import sentences, terms
from ctxdash.prompts.messages import Kind, Message
from ctxdash.prompts.tokens import count_text
from ctxdash.trim.pins import Pins
from ctxdash.trim.policy import Policy

_SPEAKER_WEIGHTS = {"user": 3.0, "assistant": 1.0}
_OUTPUT_WEIGHT = 0.5
_VALUE_WEIGHTS = {FactKind.ID: 4.0, FactKind.NAME: 0.5}
_USUAL_VALUE_WEIGHT = 1.5
_TINY_VALUE_WEIGHT = 0.3
_VALUES_COUNTED = 4
_WORD_WEIGHT = 0.05
_WORDS_COUNTED = 10
_OPENING_WEIGHT = 4
_STATEMENT_WEIGHTS = {Rank.VITAL: 5, Rank.STATED: 2, None: 0}
# Shares of what a summary replaces.
_SUMMARY_SHARE = 0.6
_HAND_OFF_SHARE = 0.01
_SHORTEST_SUMMARY = 60  # Tokens.


def allowance(policy: Policy, previous: int, folded_tokens: int, *, by_model: bool = False) -> int:
    """Works out the tokens that a summary may have, from what the one before it could have."""
    if policy.spec.pins_facts and not by_model:  # Pins hold the values: an outline will do.
        size = previous + int(folded_tokens * _HAND_OFF_SHARE)
    else:
        size = max(
            previous + int(folded_tokens * _SUMMARY_SHARE), min(folded_tokens, _SHORTEST_SUMMARY)
        )
    return min(size, policy.summary_max_tokens)


def summarize_extractively(
    previous: str, messages: Iterable[Message], max_tokens: int, pins: Pins | None = None
) -> str:
    """Chooses the lines worth most, of the previous summary and the new messages, within a size.

    With `pins`, it leaves values to them, and quotes what was asked and done.
    """
    quotes = _quotes(messages, with_output=pins is None)
    if pins is not None:
        pinned = pins.text
        previous = pins.mask(previous)
        quotes = (pins.mask(q) for q in quotes if q.partition(": ")[2] not in pinned)
    lines = list(dict.fromkeys([*filter(None, previous.splitlines()), *quotes]))
    sizes = [count_text(line + "\n") for line in lines]
    worth = list(_worth(lines, counts_values=pins is None))
    # A long sentence pays for its length, though not in full: it also explains more.
    ranking = sorted(range(len(lines)), key=lambda at: (-worth[at] / sizes[at] ** 0.5, -at))
    chosen = []
    room = max_tokens
    for at in ranking:
        if sizes[at] <= room and (worth[at] or pins is None):
            chosen.append(at)
            room -= sizes[at]
    if not chosen and pins is None:  # The caller shortens it to fit.
        chosen = ranking[:1]
    return "\n".join(lines[at] for at in sorted(chosen))


def _quotes(messages: Iterable[Message], *, with_output: bool) -> Iterator[str]:
    for message in messages:
        text = "\n".join(message.texts)
        prose, data = ("", text) if message.kind == Kind.TOOL else layout.split(text)
        yield from (f"{message.kind}: {sentence}" for sentence in sentences(prose))
        for name, arguments in message.tool_calls:
            call = f"{name} {arguments}" if with_output else name
            yield from (f"call: {piece}" for piece in sentences(call))
        if with_output:
            yield from (f"output: {sentence}" for sentence in sentences(data))


def _worth(lines: list[str], *, counts_values: bool) -> Iterator[float]:
    """Scores each line. A value or a word counts once, for the line that first has it."""
    seen_words: set[str] = set()
    seen_values: set[str] = set()
    for at, line in enumerate(lines):
        speaker, _, sentence = line.partition(": ")
        values = {v.key: v.kind for v in values_in_prose(sentence) if v.key not in seen_values}
        words = set(terms(sentence)) - seen_words
        seen_values.update(values)
        seen_words.update(words)
        worth = _WORD_WEIGHT * min(len(words), _WORDS_COUNTED) if len(words) > 1 else 0
        if counts_values:
            worth += _worth_of_values(values) + (_OPENING_WEIGHT if at == 0 else 0)
            if speaker == Kind.USER:
                worth += _STATEMENT_WEIGHTS[rank_of_statement(sentence)]
        yield worth * _SPEAKER_WEIGHTS.get(speaker, _OUTPUT_WEIGHT)


def _worth_of_values(values: dict[str, FactKind]) -> float:
    weights = [
        _VALUE_WEIGHTS.get(kind, _USUAL_VALUE_WEIGHT) if len(key) > 2 else _TINY_VALUE_WEIGHT
        for key, kind in values.items()
    ]
    return sum(sorted(weights, reverse=True)[:_VALUES_COUNTED])

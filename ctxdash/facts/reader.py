"""Reads a message's facts, each with the line that would pin it."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ctxdash.facts import layout, notes, records
from ctxdash.facts.corrections import Mention, mentions_in, retractions
from ctxdash.facts.statements import is_assertion, is_decision, rank_of_statement
from ctxdash.facts.types import FactKind, Facts, Note, Rank
from ctxdash.facts.values import Value
from ctxdash.lib.prose import sentences
from ctxdash.prompts.messages import Kind, Message

_SHORT_ANSWER = 30  # Characters. Such an answer means nothing without its question.
_SHORT_DECISION = 80
_BRIEF_MESSAGE = 300  # A longer one may be pasted, and only its cues and values are pinned.
_SHORT_OUTCOME = 160  # A tool's result this short is pinned whole: it may say only that it failed.
_EARLIER_MESSAGES = 200  # How far back a correction reaches.


class FactReader:
    """Reads a history's messages as they are asked for, each once."""

    def __init__(self, messages: Sequence[Message], patterns: Iterable[str] = ()) -> None:
        self._messages = messages
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self._read: dict[int, Facts] = {}
        self._mentions: dict[int, list[Mention]] = {}

    def __call__(self, at: int) -> Facts:
        if at not in self._read:
            self._read[at] = self._facts(at)
        return self._read[at]

    def _facts(self, at: int) -> Facts:
        message = self._messages[at]
        text = "\n".join(message.texts)
        found = [*self._by_pattern(message), *_call_notes(message)]
        if (record := records.parse(text)) is not None:
            tool = message.tool_names[0] if message.tool_names and message.kind == Kind.TOOL else ""
            return Facts((*found, *records.record_notes(record, Rank.SEEN, tool)), is_output=True)
        if message.kind != Kind.USER:
            return Facts((*found, *_reported_notes(message, text)))
        before = self._messages[at - 1] if at else None
        asked = "\n".join(before.texts) if before and before.kind == Kind.ASSISTANT else ""
        prose, data = layout.split(text)
        is_output = len(data) > len(prose) or layout.asks_for_a_command(asked)
        found += [*_user_notes(prose, asked, is_output), *notes.data_notes(data, Rank.SEEN)]
        return Facts(tuple(found), retractions(prose, self._said_before(at)), is_output)

    def _said_before(self, at: int) -> Iterator[list[Mention]]:
        for before in range(max(0, at - _EARLIER_MESSAGES), at):
            if (message := self._messages[before]).kind == Kind.USER:
                if before not in self._mentions:
                    prose = layout.split("\n".join(message.texts))[0]
                    self._mentions[before] = list(mentions_in(prose))
                yield self._mentions[before]

    def _by_pattern(self, message: Message) -> Iterator[Note]:
        for sentence in sentences(message.text) if self._patterns else ():
            found = [m[0] for p in self._patterns for m in p.finditer(sentence) if m[0]]
            if found:
                values = [Value(text.lower(), FactKind.VALUE, text) for text in found]
                yield notes.quote(Rank.VITAL, f"{message.kind}: {sentence}", values)


def _call_notes(message: Message) -> Iterator[Note]:
    for name, arguments in message.tool_calls:
        record = records.parse(arguments)
        yield from records.record_notes({name: arguments} if record is None else record, Rank.USED)


def _reported_notes(message: Message, text: str) -> Iterator[Note]:
    is_result = message.kind == Kind.TOOL
    is_document = is_result and len(text) > records.SHORT_RESULT
    prose, data = ("", text) if is_document else layout.split(text)
    if is_result and len(text) <= _SHORT_OUTCOME and (outcome := " ".join(prose.split())):
        line = f"{' '.join(message.tool_names[:1]) or 'tool'}: {outcome}"
        yield notes.statement(Rank.LEARNT, line, notes.values_of(outcome))
        prose = ""
    rank = Rank.USED if message.kind == Kind.ASSISTANT else Rank.SEEN
    yield from notes.reported_notes(prose, message.kind, rank)
    yield from notes.data_notes(data, rank)


def _user_notes(prose: str, asked: str, is_output: bool) -> Iterator[Note]:
    said = list(sentences(prose))
    question, is_brief = "", not is_output and len(prose) <= _BRIEF_MESSAGE
    if len(prose) <= _SHORT_ANSWER:
        question = next((s for s in reversed([*sentences(asked)]) if s[-1] in "?？"), "")
    # An offer with a value in it is pinned, and would look settled without its answer.
    answers_an_offer = (
        len(prose) <= _SHORT_DECISION and is_decision(prose) and notes.values_of(asked[-600:])
    )
    for sentence in [" ".join(said)] if answers_an_offer else said:
        values, rank = notes.values_of(sentence), rank_of_statement(sentence)
        if any(value.kind == FactKind.ID and not value.text.isalpha() for value in values):
            rank = Rank.VITAL
        if rank is None and not values and is_brief and is_assertion(sentence):
            rank = Rank.LEARNT
        if rank is not None or values or answers_an_offer:
            speaker = (
                f"user, asked “{question}”" if question and (values or answers_an_offer) else "user"
            )
            about = asked[-60:] if answers_an_offer else ""
            yield notes.statement(
                Rank.STATED if rank is None else rank, f"{speaker}: {sentence}", values, about
            )

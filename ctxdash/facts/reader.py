"""Reads a message's facts, each with the line that would pin it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from ctxdash.facts import layout
from ctxdash.facts.corrections import retractions
from ctxdash.facts.statements import rank_of_statement
from ctxdash.facts.types import Fact, FactKind, Facts, Note, Rank
from ctxdash.facts.values import Value, key_of, values_in_data, values_in_prose
from ctxdash.messages import Kind, Message
from ctxdash.prose import sentences
from ctxdash.tokens import count_text

_SHORT_ANSWER = 30  # Characters. Such an answer means nothing without its question.
_SHORT_FIELD = 60  # A longer string in JSON is text to search, not one value.
_SHORT_RESULT = 1500  # A longer result in prose is a document, and only its values are pinned.
_WORDS_AROUND = 40  # Characters of the assistant's sentence, on each side of its values.
_COLUMN = 3  # More numbers than this in one field are a table's column.
_EARLIER_MESSAGES = 200  # How far back a correction reaches.
_CODE = (FactKind.CODE, FactKind.PATH)
_DECORATION = re.compile(r"^(?:[-*•#]+|\d\d?[.)]) |\*\*")
_NUMERIC = re.compile(r"-?[\d.]{1,7}|\d\d:\d\d(?::\d\d)?(?:\+\d)?")
_LABELLED = re.compile(r"([A-Za-z\u4e00-\u9fff][\w -]{1,30})[\"']?\s?[:=：]\s*[\"']?[#$]?$")

_count = lru_cache(maxsize=20_000)(count_text)


class FactReader:
    """Reads a history's messages as they are asked for, each once."""

    def __init__(self, messages: Sequence[Message], patterns: Iterable[str] = ()) -> None:
        self._messages = messages
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self._read: dict[int, Facts] = {}

    def __call__(self, at: int) -> Facts:
        if at not in self._read:
            self._read[at] = self._facts(at)
        return self._read[at]

    def _facts(self, at: int) -> Facts:
        message = self._messages[at]
        text = "\n".join(message.texts)
        notes = [*self._by_pattern(message)]
        for name, arguments in message.tool_calls:
            fields = layout.json_fields(arguments) or [(name, arguments)]
            notes += _field_notes(fields, Rank.USED)
        if (fields_of_text := layout.json_fields(text)) is not None:
            notes += [*_heading(message, fields_of_text), *_field_notes(fields_of_text, Rank.SEEN)]
            return Facts(tuple(notes), is_output=True)
        prose, data = layout.split(text)
        if message.kind == Kind.TOOL and len(text) > _SHORT_RESULT:
            prose, data = "", text
        if message.kind != Kind.USER:
            rank = Rank.USED if message.kind == Kind.ASSISTANT else Rank.SEEN
            return Facts(
                (*notes, *_reported_notes(prose, message.kind, rank), *_data_notes(data, rank))
            )
        before = self._messages[at - 1] if at else None
        asked = "\n".join(before.texts) if before and before.kind == Kind.ASSISTANT else ""
        notes += [*_user_notes(prose, asked), *_data_notes(data, Rank.SEEN)]
        is_output = len(data) > len(prose) or layout.asks_for_a_command(asked)
        return Facts(tuple(notes), retractions(prose, self._said_before(at)), is_output)

    def _said_before(self, at: int) -> Iterator[str]:
        for message in reversed(self._messages[max(0, at - _EARLIER_MESSAGES) : at]):
            if message.kind == Kind.USER:
                yield layout.split("\n".join(message.texts))[0]

    def _by_pattern(self, message: Message) -> Iterator[Note]:
        for sentence in sentences(message.text) if self._patterns else ():
            found = [m[0] for p in self._patterns for m in p.finditer(sentence) if m[0]]
            if found:
                values = [Value(text.lower(), FactKind.VALUE, text) for text in found]
                yield _quote(Rank.VITAL, f"{message.kind}: {sentence}", values)


def _quote(rank: Rank, line: str, values: Iterable[Value]) -> Note:
    facts = {value.key: Fact(value.key, value.kind, 0, value.text) for value in values}
    return Note(rank, count_text(line + "\n"), tuple(facts.values()), line)


def _heading(message: Message, fields: list[tuple[str, object]]) -> Iterator[Note]:
    """Says whose fields follow: the tool's, and those of the record that the result opens with."""
    if message.tool_names and len(fields) > 1:
        first = _field_value(_as_text(fields[0][1])[:_SHORT_FIELD])
        subject = f" {first.text}" if first.kind == FactKind.ID else ""
        yield _quote(Rank.LEARNT, f"# {message.tool_names[0]}{subject}", ())


def _listing(rank: Rank, label: str, values: Iterable[Value]) -> Note:
    facts = {}
    for value in values:
        if value.key not in facts:
            text = f"{value.text}," if " " in value.text else value.text
            facts[value.key] = Fact(value.key, value.kind, _count(f" {text}"), text)
    return Note(rank, _count(f"{label}:") + 1, tuple(facts.values()), f"{label}:")


def _user_notes(prose: str, asked: str) -> Iterator[Note]:
    question = ""
    if len(prose) <= _SHORT_ANSWER:
        question = next((s for s in reversed([*sentences(asked)]) if s[-1] in "?？"), "")
    for sentence in sentences(prose):
        values = list(values_in_prose(_DECORATION.sub("", sentence)))
        rank = rank_of_statement(sentence)
        if any(value.kind == FactKind.ID and not value.text.isalpha() for value in values):
            rank = Rank.VITAL
        if rank is not None or values:
            line = (
                f"user, asked “{question}”: {sentence}"
                if question and values
                else f"user: {sentence}"
            )
            itself = Value(line.lower(), FactKind.STATEMENT, "")
            yield _quote(Rank.STATED if rank is None else rank, line, [*values, itself])


def _reported_notes(prose: str, speaker: Kind, code_rank: Rank) -> Iterator[Note]:
    code = []
    for whole in sentences(prose):
        sentence = _DECORATION.sub("", whole)
        found = list(values_in_prose(sentence))
        code += [value for value in found if value.kind in _CODE]
        values = [v for v in found if v.kind not in _CODE and len(v.key) > 1]
        if values:
            # One line of a list of options, such as "Price: $120", says nothing alone.
            is_bare = (
                speaker == Kind.ASSISTANT and whole != sentence and len(sentence) < _SHORT_FIELD
            )
            is_bare &= not any(
                v.kind in (FactKind.ID, FactKind.NAME) and len(v.key) > 3 for v in values
            )
            rank = Rank.UNPINNED if is_bare else Rank.LEARNT
            yield _quote(rank, f"{speaker}: {_around(sentence, values)}", values)
    if code:
        yield _listing(code_rank, "seen", code)


def _around(sentence: str, values: list[Value]) -> str:
    start = max(0, values[0].start - _WORDS_AROUND)
    stop = values[-1].start + len(values[-1].text) + _WORDS_AROUND
    start = sentence.rfind(" ", 0, start) + 1
    stop = stop + len(sentence[stop:].partition(" ")[0])
    return f"{'…' * (start > 0)}{sentence[start:stop]}{'…' * (stop < len(sentence))}"


def _data_notes(data: str, code_rank: Rank) -> Iterator[Note]:
    by_label = defaultdict(list)
    for value in values_in_data(data):
        before = "" if value.kind in _CODE else data[max(0, value.start - 40) : value.start]
        label = _LABELLED.search(before) if before else None
        by_label[label[1].strip() if label else ""].append(value)
    for name, values in by_label.items():
        yield _listing(Rank.LEARNT if name else code_rank, name or "seen", values)


def _field_notes(fields: list[tuple[str, object]], code_rank: Rank) -> Iterator[Note]:
    by_field = defaultdict(list)
    for field, scalar in fields:
        text = _as_text(scalar)
        if len(text) > _SHORT_FIELD or "\n" in text:
            prose, data = layout.split(text) if len(text) <= _SHORT_RESULT else ("", text)
            yield from _reported_notes(prose, Kind.TOOL, code_rank)
            yield from _data_notes(data, code_rank)
        elif len(text) > 1:
            by_field[" ".join(field.split())[:40] or "values"].append(_field_value(text))
    for label, values in by_field.items():
        numbers = {value.key for value in values if _NUMERIC.fullmatch(value.text)}
        is_column = len(numbers) > _COLUMN and not re.search(r"(?i)id$|no$|number|code", label)
        yield _listing(Rank.UNPINNED if is_column else Rank.LEARNT, label, values)


def _as_text(scalar: object) -> str:
    return "" if isinstance(scalar, bool) else str(scalar).strip()


def _field_value(text: str) -> Value:
    first = next(values_in_prose(text), None)
    kind = first.kind if first and first.text == text else FactKind.VALUE
    return Value(key_of(text, kind), kind, text)

"""The lines that pin facts: quotations, and values listed after a label."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ctxdash.facts.types import Fact, FactKind, Note, Rank
from ctxdash.facts.values import Value, values_in_data, values_in_prose
from ctxdash.lib.prose import sentences
from ctxdash.lib.text_caches import text_cache
from ctxdash.prompts.messages import Kind
from ctxdash.prompts.tokens import count_text

_WORDS_AROUND = 40  # Characters of a reported sentence, on each side of its values.
_SHORT_ITEM = 60
_CODE = (FactKind.CODE, FactKind.PATH)
_DECORATION = re.compile(r"^[-*•#]+ |\*\*")
_NUMBERING = re.compile(r"\d\d?[.)] ")
_FIELD = re.compile(r"(?:(?!(?i:name|passenger|contact|guest))[A-Za-z ]){1,24}: ")
_LABELLED = re.compile(r"([A-Za-z\u4e00-\u9fff][\w -]{1,30})[\"']?\s?[:=：]\s*[\"']?[#$]?$")

_count = text_cache(20_000)(count_text)


def quote(rank: Rank, line: str, values: Iterable[Value]) -> Note:
    """Pinned if any of its values is new."""
    facts = {value.key: Fact(value.key, value.kind, 0, value.text) for value in values}
    return Note(rank, count_text(line + "\n"), tuple(facts.values()), line)


def statement(rank: Rank, line: str, values: Iterable[Value] = (), about: str = "") -> Note:
    """Pinned even if its values are known, unless the same was said `about` the same thing."""
    return quote(rank, line, [*values, Value(f"{about} {line}".lower(), FactKind.STATEMENT, "")])


def listing(rank: Rank, label: str, values: Sequence[Value]) -> Note:
    facts = {}
    for value in values:
        if value.key not in facts:
            text = f"{value.text}," if " " in value.text and len(values) > 1 else value.text
            facts[value.key] = Fact(value.key, value.kind, _count(f" {text}"), text)
    return Note(rank, _count(f"{label}:") + 1, tuple(facts.values()), f"{label}:")


def values_of(sentence: str) -> list[Value]:
    """Without the number of a list's item."""
    numbered = _NUMBERING.match(sentence)
    return [value for value in values_in_prose(sentence) if not numbered or value.start]


def reported_notes(prose: str, speaker: Kind, code_rank: Rank) -> Iterator[Note]:
    """Of what the assistant or a tool said."""
    code = []
    for whole in sentences(prose):
        sentence = _DECORATION.sub("", whole)
        found = values_of(sentence)
        code += [value for value in found if value.kind in _CODE]
        if values := [v for v in found if v.kind not in _CODE and len(v.key) > 1]:
            # One line of a list of options, such as "Price: $120", says nothing alone.
            is_item = (
                speaker == Kind.ASSISTANT and whole != sentence and len(sentence) < _SHORT_ITEM
            )
            naming = (FactKind.ID,) if _FIELD.match(sentence) else (FactKind.ID, FactKind.NAME)
            is_named = any(value.kind in naming and len(value.key) > 3 for value in values)
            rank = Rank.UNPINNED if is_item and not is_named else Rank.LEARNT
            yield quote(rank, f"{speaker}: {_around(sentence, values)}", values)
    if code:
        yield listing(code_rank, "seen", code)


def data_notes(data: str, code_rank: Rank) -> Iterator[Note]:
    """Of code, logs and other output."""
    by_label = defaultdict(list)
    for value in values_in_data(data):
        before = "" if value.kind in _CODE else data[max(0, value.start - 40) : value.start]
        label = _LABELLED.search(before) if before else None
        by_label[label[1].strip() if label else ""].append(value)
    for name, values in by_label.items():
        yield listing(Rank.LEARNT if name else code_rank, name or "seen", values)


def _around(sentence: str, values: list[Value]) -> str:
    start = max(0, values[0].start - _WORDS_AROUND)
    stop = values[-1].start + len(values[-1].text) + _WORDS_AROUND
    start = sentence.rfind(" ", 0, start) + 1
    stop = stop + len(sentence[stop:].partition(" ")[0])
    return f"{'…' * (start > 0)}{sentence[start:stop]}{'…' * (stop < len(sentence))}"

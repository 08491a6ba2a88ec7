"""The lines that pin facts: quotations, and values listed after a label."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ctxdash.facts.types import Fact, FactKind, Note, Rank
from ctxdash.facts.values import Value, values_in_data, values_in_prose
from ctxdash.lib.data_files import any_phrase, load_toml
from ctxdash.lib.prose import sentences
from ctxdash.lib.text_caches import text_cache
from ctxdash.prompts.messages import Kind
from ctxdash.prompts.tokens import count_text

_CONTEXT_CHARACTERS = 40  # Of a reported sentence, on each side of its values.
_LABEL_CHARACTERS = 40  # How far before a value its label is looked for.
_SHORT_ITEM = 60  # Characters.
_CODE_KINDS = (FactKind.CODE, FactKind.PATH)
_MARKDOWN = re.compile(r"^[-*•#]+ |\*\*")
_NUMBERING = re.compile(r"\d\d?[.)] ")
_PERSON_LABEL = any_phrase(load_toml(__file__)["person_labels"])
_IMPERSONAL_LABEL = re.compile(rf"(?:(?!(?i:{_PERSON_LABEL}))[A-Za-z ]){{1,24}}: ")  # "Cabin: "
_TRAILING_LABEL = re.compile(r"([A-Za-z\u4e00-\u9fff][\w -]{1,30})[\"']?\s?[:=：]\s*[\"']?[#$]?$")

_cached_count = text_cache(20_000)(count_text)


def quote(rank: Rank, line: str, values: Iterable[Value]) -> Note:
    """Makes a note that is pinned if any of its values is new."""
    facts = {value.key: Fact(value.key, value.kind, 0, value.text) for value in values}
    return Note(rank, count_text(line + "\n"), tuple(facts.values()), line)


def statement(rank: Rank, line: str, values: Iterable[Value] = (), about: str = "") -> Note:
    """Makes a note that is pinned even if its values are known.

    It isn't pinned again when the same was said `about` the same thing.
    """
    return quote(rank, line, [*values, Value(f"{about} {line}".lower(), FactKind.STATEMENT, "")])


def listing(rank: Rank, label: str, values: Sequence[Value]) -> Note:
    """Makes a note of values after a label, in which each is pinned only if it is new."""
    facts = {}
    for value in values:
        if value.key not in facts:
            text = f"{value.text}," if " " in value.text and len(values) > 1 else value.text
            facts[value.key] = Fact(value.key, value.kind, _cached_count(f" {text}"), text)
    return Note(rank, _cached_count(f"{label}:") + 1, tuple(facts.values()), f"{label}:")


def values_of(sentence: str) -> list[Value]:
    """Finds a sentence's values, leaving out the number of a list's item."""
    numbered = _NUMBERING.match(sentence)
    return [value for value in values_in_prose(sentence) if not numbered or value.start]


def reported_notes(prose: str, speaker: Kind, code_rank: Rank) -> Iterator[Note]:
    """Yields the notes of what the assistant or a tool said."""
    code = []
    for marked_up in sentences(prose):
        sentence = _MARKDOWN.sub("", marked_up)
        values = []
        for value in values_of(sentence):
            if value.kind in _CODE_KINDS:
                code.append(value)
            elif len(value.key) > 1:
                values.append(value)
        if not values:
            continue
        rank = Rank.LEARNT
        is_list_item = marked_up != sentence and len(sentence) < _SHORT_ITEM
        # One line of a list of options, such as "Price: $120", says nothing alone.
        if speaker == Kind.ASSISTANT and is_list_item and not _names_something(sentence, values):
            rank = Rank.UNPINNED
        yield quote(rank, f"{speaker}: {_excerpt(sentence, values)}", values)
    if code:
        yield listing(code_rank, "seen", code)


def data_notes(data: str, code_rank: Rank) -> Iterator[Note]:
    """Yields the notes of code, logs and other output: its values, listed by their labels."""
    by_label = defaultdict(list)
    for value in values_in_data(data):
        by_label[_label_of(value, data)].append(value)
    for label, values in by_label.items():
        if label:
            yield listing(Rank.LEARNT, label, values)
        else:
            yield listing(code_rank, "seen", values)


def _names_something(sentence: str, values: list[Value]) -> bool:
    """Tells whether a sentence holds an ID or a name, which means something even alone."""
    naming_kinds = [FactKind.ID]
    if not _IMPERSONAL_LABEL.match(sentence):
        naming_kinds.append(FactKind.NAME)
    return any(value.kind in naming_kinds and len(value.key) > 3 for value in values)


def _label_of(value: Value, data: str) -> str:
    """Finds the label before a value, as in "order_id: 77310". Code and paths take none."""
    if value.kind in _CODE_KINDS:
        return ""
    match = _TRAILING_LABEL.search(data[max(0, value.start - _LABEL_CHARACTERS) : value.start])
    return match[1].strip() if match else ""


def _excerpt(sentence: str, values: list[Value]) -> str:
    """Cuts a sentence down to its values and the whole words near them."""
    start = max(0, values[0].start - _CONTEXT_CHARACTERS)
    stop = values[-1].start + len(values[-1].text) + _CONTEXT_CHARACTERS
    start = sentence.rfind(" ", 0, start) + 1
    stop += len(sentence[stop:].partition(" ")[0])
    excerpt = sentence[start:stop]
    if start > 0:
        excerpt = f"…{excerpt}"
    if stop < len(sentence):
        excerpt = f"{excerpt}…"
    return excerpt

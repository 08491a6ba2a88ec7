"""Finds the retrieved chunks in a message. docs/findings.md lists the forms."""

import json
import re
from collections import defaultdict
from itertools import pairwise

from ctxdash.lib.data_files import any_phrase, load_toml

_NAMES = load_toml(__file__)
_SHORTEST = 80  # Characters, on average. Shorter ones are a list or footnotes.

_OPENING_TAG = re.compile(rf"<({'|'.join(_NAMES['tags'])})(?:\s[^<>]{{0,500}})?>", re.IGNORECASE)

_NOUN = any_phrase(_NAMES["nouns"])
_IN_BRACKETS = rf"[\[【]{_NOUN}?[ :#]{{0,2}}(\d{{1,3}})[\]】]"  # "[2]", "[Source 2]"
_AFTER_A_NOUN = rf"{_NOUN}[ #\[]{{0,2}}(\d{{1,3}})\]?[ *]{{0,2}}(?:[:：(-]|$)"  # "Source 2:"
_NUMBERED_HEADING = re.compile(
    rf"^[ \t#*-]{{0,6}}(?:{_IN_BRACKETS}|{_AFTER_A_NOUN})", re.IGNORECASE | re.MULTILINE
)

_SOURCE_LINE = re.compile(  # "Source: kb/returns.md", "[Source: …] text", "**来源**：…"
    rf"^(?P<label>(?:[#*=-]{{1,5}} ?){{0,2}}(?P<bracket>[\[【(（])?{any_phrase(_NAMES['source_nouns'])}"
    r"\*{0,2} ?[:：])(?P<rest>[^\n]*)",
    re.IGNORECASE | re.MULTILINE,
)
_CLOSING_BRACKET = re.compile(r"[\]】)）]")
_LONGEST_NAME = 200  # Characters.
_LONGEST_TITLE = 80
_MOST_WORDS_IN_A_TITLE = 10
_FILE_OR_ADDRESS = re.compile(r"\w\.[A-Za-z]{2,5}\b|://|\w/\w")
_STARTS_WITH_A_GAP = re.compile(r"[ \t\r]*\n[ \t\r=-]*\n")  # A blank line, or a rule.
_FIELD = re.compile(r"\s*[\w -]{1,30}[:：]")
_END_OF_A_SENTENCE = re.compile(r"[.!?。！？…:：][\"'”’]?$|[。！？]")

_CHUNK_FIELDS = frozenset(_NAMES["chunk_fields"])
_TEXT_FIELDS = frozenset(_NAMES["text_fields"])
_RANKING_FIELDS = frozenset(_NAMES["ranking_fields"])


def chunks_in(text: str) -> list[str]:
    """Lists a text's chunks in their order, which is taken to be best first."""
    if len(text) < 2 * _SHORTEST:
        return []
    chunks = (
        _tagged_chunks(text)
        or _numbered_chunks(text)
        or _json_chunks(text)
        or _sourced_chunks(text)
    )
    if len(chunks) < 2 or sum(map(len, chunks)) < _SHORTEST * len(chunks):
        return []
    return chunks


def _tagged_chunks(text: str) -> list[str]:
    """Finds the elements that have the same tag as the first."""
    first = _OPENING_TAG.search(text)
    if not first:
        return []
    tag = first[1]
    starts = [match.start() for match in _OPENING_TAG.finditer(text) if match[1] == tag]
    closing = f"</{tag}>"
    pieces = _split_at(text, starts)
    return [piece.partition(closing)[0] + closing for piece in pieces if closing in piece]


def _numbered_chunks(text: str) -> list[str]:
    """Finds the sections whose headings count up from 0 or 1."""
    starts = []
    expected = {0, 1}
    for match in _NUMBERED_HEADING.finditer(text):
        number = int(match[1] or match[2])
        if number in expected:
            starts.append(match.start())
            expected = {number + 1}
    return _sections(text, starts)


def _sourced_chunks(text: str) -> list[str]:
    """Finds the passages that are each headed by a line naming their source, all in one style."""
    lines_by_label = defaultdict(list)
    for line in _SOURCE_LINE.finditer(text):
        lines_by_label[line["label"]].append(line)
    for lines in lines_by_label.values():
        if len(lines) < 2 or not all(_heads_a_passage(line, text) for line in lines):
            continue
        chunks = _sections(text, [line.start() for line in lines])
        passages = [chunk[len(line[0]) :] for chunk, line in zip(chunks, lines, strict=True)]
        is_inline = bool(lines[0]["bracket"])
        if is_inline or _are_prose(passages):
            return chunks
    return []


def _heads_a_passage(line: re.Match[str], text: str) -> bool:
    """Tells a heading from a sentence, and from a credit under a quotation or a table."""
    name = line["rest"]
    if line["bracket"]:
        name, *after = _CLOSING_BRACKET.split(name, maxsplit=1)
        if after and after[0].strip(" *:：-="):
            return _is_a_name(name)
    following = text[line.end() : line.end() + _LONGEST_NAME]
    if not _is_a_name(name) or not following.strip():
        return False
    if not _STARTS_WITH_A_GAP.match(following):
        return True
    # With a gap below it, it may as well belong to the text above.
    before = text[max(0, line.start() - _LONGEST_NAME) : line.start()]
    is_introduced = not before.strip() or before.rstrip().endswith((":", "：", ">"))
    stands_apart = is_introduced or _STARTS_WITH_A_GAP.match(before[::-1])
    is_set_as_a_heading = line["label"].startswith(("#", "[", "【", "--", "=="))
    return bool(stands_apart and (is_set_as_a_heading or _FILE_OR_ADDRESS.search(name)))


def _is_a_name(text: str) -> bool:
    """Tells whether it could name a file, an address or a document."""
    name = text.strip(" \t\r*=-")
    if not name or len(name) > _LONGEST_NAME or _END_OF_A_SENTENCE.search(name):
        return False
    is_short = len(name) <= _LONGEST_TITLE and len(name.split()) <= _MOST_WORDS_IN_A_TITLE
    return is_short or bool(_FILE_OR_ADDRESS.search(name))


def _are_prose(passages: list[str]) -> bool:
    """Tells passages from records, such as a package list's, whose lines are all short fields."""
    lines = [line for passage in passages for line in passage.splitlines()]
    running_text = [line for line in lines if len(line) >= _SHORTEST or not _FIELD.match(line)]
    return sum(map(len, running_text)) >= _SHORTEST * len(passages) / 2


def _sections(text: str, starts: list[int]) -> list[str]:
    """Splits a text at its headings."""
    chunks = _split_at(text, starts)
    if len(chunks) > 1:
        # The question often follows the last, which gets as many paragraphs as the one before it.
        paragraphs = chunks[-2].strip().rstrip("-= \r\n").count("\n\n") + 1
        chunks[-1] = "\n\n".join(chunks[-1].split("\n\n")[:paragraphs])
    return chunks


def _json_chunks(text: str) -> list[str]:
    """Finds a list of search hits: the whole text, or a field of it."""
    if not text.lstrip().startswith(("[", "{")):
        return []
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return []
    candidates = value.values() if isinstance(value, dict) else [value]
    for items in candidates:
        if isinstance(items, list) and items and all(map(_is_search_hit, items)):
            return [json.dumps(item, ensure_ascii=False) for item in items]
    return []


def _is_search_hit(item: object) -> bool:
    if not isinstance(item, dict):
        return False
    fields = item.keys()
    if fields & _CHUNK_FIELDS:
        return True
    return bool(fields & _TEXT_FIELDS and fields & _RANKING_FIELDS)


def _split_at(text: str, starts: list[int]) -> list[str]:
    return [text[start:stop] for start, stop in pairwise([*starts, len(text)])]

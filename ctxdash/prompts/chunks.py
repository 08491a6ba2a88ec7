"""Finds the retrieved chunks in a message. docs/findings.md lists the forms."""

import json
import re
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

_CHUNK_FIELDS = frozenset(_NAMES["chunk_fields"])
_TEXT_FIELDS = frozenset(_NAMES["text_fields"])
_RANKING_FIELDS = frozenset(_NAMES["ranking_fields"])


def chunks_in(text: str) -> list[str]:
    """Lists a text's chunks in their order, which is taken to be best first."""
    if len(text) < 2 * _SHORTEST:
        return []
    chunks = _tagged_chunks(text) or _numbered_chunks(text) or _json_chunks(text)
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
    chunks = _split_at(text, starts)
    if len(chunks) > 1:
        # The question often follows the last, which gets as many paragraphs as the one before it.
        paragraphs = chunks[-2].strip().count("\n\n") + 1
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

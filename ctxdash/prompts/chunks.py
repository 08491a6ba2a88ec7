"""Finds the retrieved chunks in a message. docs/findings.md lists the forms."""

import json
import re
from contextlib import suppress
from itertools import pairwise

_SHORTEST = 80  # Characters, on average. Shorter ones are a list or footnotes.
_TAGGED = re.compile(
    r"<(chunk|doc|document|passage|source|search_result)(?:\s[^<>]{0,500})?>", re.IGNORECASE
)
_NOUN = r"(?:chunk|doc|document|passage|source|context|reference|snippet|文档|资料|参考资料|片段|段落|来源)"
_NUMBERED = re.compile(
    rf"^[ \t#*-]{{0,6}}(?:[\[【]{_NOUN}?[ :#]{{0,2}}(\d{{1,3}})[\]】]|{_NOUN}[ #\[]{{0,2}}(\d{{1,3}})\]?[ *]{{0,2}}(?:[:：(-]|$))",
    re.IGNORECASE | re.MULTILINE,
)
_TEXT_FIELDS = ("page_content", "chunk", "passage")
_RANK_FIELDS = (
    "score",
    "similarity",
    "distance",
    "relevance",
    "source",
    "metadata",
    "url",
    "chunk_id",
)


def chunks_in(text: str) -> list[str]:
    """In their order, which is taken to be best first."""
    if len(text) < 2 * _SHORTEST:
        return []
    found = _tagged(text) or _numbered(text) or _listed(text)
    return found if len(found) > 1 and sum(map(len, found)) >= _SHORTEST * len(found) else []


def _tagged(text: str) -> list[str]:
    if not (first := _TAGGED.search(text)):
        return []
    starts = [match.start() for match in _TAGGED.finditer(text) if match[1] == first[1]]
    pieces = (text[start:stop] for start, stop in pairwise([*starts, len(text)]))
    closing = f"</{first[1]}>"
    return [piece.partition(closing)[0] + closing for piece in pieces if closing in piece]


def _numbered(text: str) -> list[str]:
    starts, wanted = [], (0, 1)
    for match in _NUMBERED.finditer(text):
        if (number := int(match[1] or match[2])) in wanted:
            starts.append(match.start())
            wanted = (number + 1, number + 1)
    found = [text[start:stop] for start, stop in pairwise([*starts, len(text)])]
    if len(found) > 1:  # The question often follows the last.
        found[-1] = "\n\n".join(
            found[-1].split("\n\n")[: max(1, found[-2].strip().count("\n\n") + 1)]
        )
    return found


def _listed(text: str) -> list[str]:
    value = None
    with suppress(ValueError, RecursionError):
        value = json.loads(text) if text.lstrip()[:1] in "[{" else None
    for items in value.values() if isinstance(value, dict) else [value]:
        if isinstance(items, list) and items and all(map(_is_hit, items)):
            return [json.dumps(item, ensure_ascii=False) for item in items]
    return []


def _is_hit(item: object) -> bool:
    fields = item.keys() if isinstance(item, dict) else set()
    return bool(
        fields & {*_TEXT_FIELDS}
        or (fields & {"text", "content", "snippet"} and fields & {*_RANK_FIELDS})
    )

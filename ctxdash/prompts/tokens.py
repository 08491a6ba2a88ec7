"""Offline token counts, with the o200k_base vocabulary that ships in the package."""

import base64
import re
from functools import cache
from importlib.resources import files

import tiktoken

VOCABULARY = files("ctxdash.prompts") / "data" / "o200k_base.tiktoken"

# The pattern is part of the encoding's definition. tiktoken hands it out only together
# with a download of the vocabulary, from a host that many servers can't reach.
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
PATTERN = (
    f"{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTION}|{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTION}|"
    r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

# A million spaces in one piece make the tokenizer panic. A cut between words changes nothing.
_SLICE_CHARACTERS = 10_000
_WORD_GAP = re.compile(r"(?<=\w) (?=\w)")

_MOST_CACHED_COUNTS = 50_000
_counts_by_hash: dict[int, int] = {}


@cache
def _encoding() -> tiktoken.Encoding:
    rows = (line.split() for line in VOCABULARY.read_bytes().splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in rows}
    return tiktoken.Encoding(
        "o200k_base", pat_str=PATTERN, mergeable_ranks=ranks, special_tokens={}
    )


def count_text(text: str) -> int:
    """Counts a text's tokens, a slice at a time."""
    tokens = start = 0
    while start < len(text):
        stop = start + _SLICE_CHARACTERS
        if stop < len(text):
            gap = _WORD_GAP.search(text, stop - _SLICE_CHARACTERS // 10, stop)
            if gap:
                stop = gap.start()
        tokens += len(_encoding().encode_ordinary(text[start:stop]))
        start = stop
    return tokens


def count_resent(text: str) -> int:
    """Counts a text that is likely to come again. The cache holds its hash, and no text."""
    key = hash(text)
    if (tokens := _counts_by_hash.get(key)) is None:
        if len(_counts_by_hash) >= _MOST_CACHED_COUNTS:
            _counts_by_hash.clear()
        tokens = _counts_by_hash[key] = count_text(text)
    return tokens


def truncate(text: str, max_tokens: int) -> str:
    """Returns the start of `text` that fits in `max_tokens`, never ending in half a character."""
    while (tokens := count_text(text)) > max_tokens:
        text = text[: len(text) * max_tokens // tokens]
    return text

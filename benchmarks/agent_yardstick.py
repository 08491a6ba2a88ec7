"""Bills any trimmer's prompts, and counts the copied lines that they keep.

It imports nothing from ctxdash, and only reads the vocabulary file that ctxdash ships.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import tiktoken
from agent_sessions import Message, Run

Trimmer = Callable[[list[Message]], list[Message]]  # From one call's history to its prompt.


class Prices(NamedTuple):
    """Dollars a million tokens, as listed for prompts of up to 200,000."""

    new: float  # Input that the cache doesn't hold yet, with any charge for writing it.
    cached: float
    output: float


PRICES = {
    "google/gemini-3-pro-preview": Prices(new=2, cached=0.2, output=12),
    "claude-sonnet-4-5": Prices(new=3.75, cached=0.3, output=15),
    "claude-sonnet-4-5-20250929": Prices(new=3.75, cached=0.3, output=15),
    "claude-haiku-4-5-20251001": Prices(new=1.25, cached=0.1, output=5),
    "claude-opus-4-5-20251101": Prices(new=6.25, cached=0.5, output=25),
    "claude-opus-4-7": Prices(new=6.25, cached=0.5, output=25),
}

_VOCABULARY = Path(__file__).parents[1] / "ctxdash/prompts/data/o200k_base.tiktoken"
# tiktoken names its cached copy after this address, and then doesn't visit it.
_VOCABULARY_URL = b"https://openaipublic.blob.core.windows.net/encodings/o200k_base.tiktoken"
_SENT_FIELDS = ("role", "content", "tool_calls", "tool_call_id")
_CHINESE = re.compile(r"[\u4e00-\u9fff]")


@dataclass
class Score:
    dollars: float = 0
    copied: int = 0
    kept: int = 0


def use_shipped_vocabulary(folder: Path) -> None:
    """Puts the vocabulary in a cache for tiktoken, so that neither we nor a peer download it."""
    shutil.copy(_VOCABULARY, folder / hashlib.sha1(_VOCABULARY_URL).hexdigest())
    os.environ["TIKTOKEN_CACHE_DIR"] = str(folder)


def score(runs: list[Run], trimmer_for: Callable[[str], Trimmer]) -> Score:
    """Plays each run call by call, through a new trimmer for its model."""
    total = Score()
    for run in runs:
        trimmer = trimmer_for(run["model"])
        prices = PRICES[run["model"]]
        previous: list[int] = []
        for history, reply in _calls(run):
            copied = copied_lines(reply, history)
            prompt = trimmer(history)
            tokens = list(chain.from_iterable(map(_tokens_of, prompt)))
            cached = _common_start(previous, tokens)
            previous = tokens
            total.dollars += (
                cached * prices.cached
                + (len(tokens) - cached) * prices.new
                + _output_tokens(reply) * prices.output
            ) / 1e6
            sent = _text_of(prompt)
            total.copied += len(copied)
            total.kept += sum(line in sent for line in copied)
    return total


def copied_lines(reply: Message, history: list[Message]) -> set[str]:
    """Gives the reply's long lines that stand in the history, and not in the system prompt."""
    system = _text_of([message for message in history if message["role"] == "system"])
    earlier = _text_of(history)
    lines = {line.strip() for line in _text_of([reply]).splitlines()}
    return {line for line in lines if _is_long(line) and line in earlier and line not in system}


def _is_long(line: str) -> bool:
    is_chinese = 2 * len(_CHINESE.findall(line)) >= len(line)
    return len(line) >= (12 if is_chinese else 25)


def _calls(run: Run) -> Iterator[tuple[list[Message], Message]]:
    """Yields each call's history, without the log's own fields, and its reply."""
    history: list[Message] = []
    for message in run["messages"]:
        if message["role"] == "assistant":
            yield [dict(each) for each in history], message
        history.append({name: message[name] for name in _SENT_FIELDS if name in message})


def _text_of(messages: list[Message]) -> str:
    """Joins the messages' texts, and the strings in their tool calls' arguments."""
    texts = []
    for message in messages:
        texts.append(message.get("content") or "")
        for call in message.get("tool_calls") or []:
            texts += _strings_in(json.loads(call["function"]["arguments"]))
    return "\n".join(texts)


def _strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings_in(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _strings_in(item)


def _tokens_of(message: Message) -> list[int]:
    parts = [f"<{message['role']}>", message.get("content") or ""]
    for call in message.get("tool_calls") or []:
        parts += [call["function"]["name"], call["function"]["arguments"]]
    return _encode("\n".join(parts))


@lru_cache(maxsize=10_000)
def _encode(text: str) -> list[int]:
    return tiktoken.get_encoding("o200k_base").encode_ordinary(text)


def _common_start(first: list[int], second: list[int]) -> int:
    """Counts the tokens with which both lists open."""
    if second[: len(first)] == first:
        return len(first)
    differing = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, len(second))


def _output_tokens(reply: Message) -> int:
    usage = reply["usage"]
    return int(usage.get("completion_tokens", usage.get("output_tokens")))

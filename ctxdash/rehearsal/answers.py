"""Reads what an answer does, and compares a call's three answers by it."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ctxdash.prompts.blocks import compact_json
from ctxdash.prompts.messages import Kind
from ctxdash.rehearsal.comparison import Aspect, Comparison, Pair, Prompt
from ctxdash.rehearsal.kept import KeptMessage
from ctxdash.rehearsal.values import Vocabulary

Traits = dict[Aspect, frozenset[str]]

_SHORTEST_LINE = 25  # Characters.
_SHORTEST_CHINESE_LINE = 12
_CHINESE = re.compile(r"[\u3400-\u9fff]")


@dataclass(frozen=True)
class Answer:
    text: str = ""
    calls: Sequence[Mapping[str, Any]] = ()  # Each has a name, and arguments.

    def __str__(self) -> str:
        calls = [f"{call['name']}({compact_json(call['arguments'])})" for call in self.calls]
        return "\n".join([self.text, *calls]).strip()

    @property
    def texts(self) -> list[str]:
        """Its prose, and each value in its calls' arguments."""
        return [self.text, *_leaves([call["arguments"] for call in self.calls])]


class AnswerReader:
    """Reads the answers to one call against its full history, whichever prompt they were given."""

    def __init__(self, history: Sequence[KeptMessage]) -> None:
        self._system = [message.prose for message in history if message.kind == Kind.SYSTEM]
        self._history = [
            text for message in history if message.kind != Kind.SYSTEM for text in texts_of(message)
        ]
        self._vocabulary = Vocabulary(self._history, self._system)

    def traits(self, answer: Answer) -> Traits:
        """Gives what the answer has of each aspect. The order of its calls doesn't count."""
        return {
            Aspect.TOOLS: frozenset(call["name"] for call in answer.calls),
            Aspect.ARGUMENTS: frozenset(map(_canonical_call, answer.calls)),
            Aspect.VALUES: self._vocabulary.values_in(answer.texts),
            Aspect.LINES: self._copied_lines(answer),
        }

    def _copied_lines(self, answer: Answer) -> frozenset[str]:
        lines = {line.strip() for text in answer.texts for line in text.splitlines()}
        return frozenset(
            line
            for line in lines
            if _is_long(line)
            and any(line in text for text in self._history)
            and not any(line in text for text in self._system)
        )


def compare(traits: Mapping[Prompt, Traits], judged_same: Mapping[Pair, bool | None]) -> Comparison:
    """Compares each pair of answers. The judge counts only if it gave a verdict on all three."""
    differing = {}
    for aspect in traits[Prompt.FULL]:
        if any(each[aspect] for each in traits.values()):
            differing[aspect] = [
                pair for pair in Pair if len({traits[each][aspect] for each in pair.prompts}) > 1
            ]
    if all(judged_same.get(pair) is not None for pair in Pair):
        differing[Aspect.JUDGE] = [pair for pair in Pair if not judged_same[pair]]
    return Comparison(differing)


def texts_of(message: KeptMessage) -> list[str]:
    """Lists a message's prose, its results and each value in its calls' arguments."""
    results = [result.text for result in message.results]
    texts = [message.prose, *results, *_leaves([call.arguments for call in message.calls])]
    return [text for text in texts if text]


def _is_long(line: str) -> bool:
    is_chinese = 2 * len(_CHINESE.findall(line)) >= len(line)
    return len(line) >= (_SHORTEST_CHINESE_LINE if is_chinese else _SHORTEST_LINE)


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _leaves(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _canonical_call(call: Mapping[str, Any]) -> str:
    arguments = json.dumps(_canonical(call["arguments"]), sort_keys=True, ensure_ascii=False)
    return f"{call['name']}({arguments})"


def _canonical(value: object) -> object:
    """Evens out what no tool would notice: a null for a field left out, and 2.0 for 2."""
    if isinstance(value, Mapping):
        return {key: _canonical(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_canonical(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value

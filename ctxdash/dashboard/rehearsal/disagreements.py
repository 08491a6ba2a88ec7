"""One disagreement as the page shows it: the three answers, and what the cut took away."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ctxdash.prompts.blocks import compact_json
from ctxdash.prompts.messages import read_messages
from ctxdash.rehearsal.answers import Answer, AnswerReader
from ctxdash.rehearsal.comparison import Aspect, Comparison, Prompt
from ctxdash.rehearsal.kept import KeptMessage
from ctxdash.services.rehearsal.histories import KeptConversation
from ctxdash.services.rehearsal.wording import ASPECT_NAMES
from ctxdash.store.models import RehearsedCall

_SOURCES_SHOWN = 3
_AROUND = 90  # Characters on each side of a missed value.


class Said(NamedTuple):
    number: int  # In the full history, from 1.
    role: str
    text: str


class ShownAnswer(NamedTuple):
    text: str
    calls: list[str]


class Source(NamedTuple):
    """Where a dropped message held something that only the full answers used."""

    message: Said
    before: str
    missed: str
    after: str


@dataclass
class Disagreement:
    call: RehearsedCall
    comparison: Comparison
    aspects: list[str]
    answers: dict[str, ShownAnswer]  # By prompt.
    fault: str  # Of the trimmed request.
    last: Said
    dropped: list[Said]  # Or changed, as a cleared tool result is.
    stand_ins: list[str]  # What the policy sent in their place.
    sources: list[Source]


def disagreement_of(call: RehearsedCall, kept: KeptConversation) -> Disagreement:
    """Raises TextGone."""
    history = kept.messages(call.ranges)
    rows = {row.question: row for row in call.answers.all()}
    answers = {str(each): Answer(rows[each].text, rows[each].tool_calls) for each in Prompt}
    comparison = Comparison.load(call.comparison or {})
    trimmed = call.trimmed or []
    sent = {item for item in trimmed if isinstance(item, int)}
    said = [_said(number, message) for number, message in enumerate(history, 1)]
    dropped = [message for at, message in enumerate(said) if at not in sent]
    stand_ins = read_messages(item for item in trimmed if not isinstance(item, int))
    still_there = [*(said[at].text for at in sent), *(message.text for message in stand_ins)]
    gone = [
        missed
        for missed in _missed(AnswerReader(history), answers)
        if not any(missed in text for text in still_there)
    ]
    return Disagreement(
        call=call,
        comparison=comparison,
        aspects=[ASPECT_NAMES[aspect] for aspect in comparison.trimmed_differs_in],
        answers={prompt: _shown(answer) for prompt, answer in answers.items()},
        fault=rows[Prompt.TRIMMED].fault,
        last=said[-1],
        dropped=dropped,
        stand_ins=list(dict.fromkeys(message.text for message in stand_ins)),
        sources=_sources(gone, dropped),
    )


def _said(number: int, message: KeptMessage) -> Said:
    lines = [message.prose, *(result.text for result in message.results)]
    lines += [_written_call(call.name, call.arguments) for call in message.calls]
    return Said(number, str(message.kind), "\n".join(lines).strip())


def _shown(answer: Answer) -> ShownAnswer:
    calls = [_written_call(call["name"], call["arguments"]) for call in answer.calls]
    return ShownAnswer(answer.text, calls)


def _written_call(name: str, arguments: Mapping[str, Any]) -> str:
    """Gives each argument a line, with strings as they stand and not as JSON escapes them."""
    if not arguments:
        return f"{name}()"
    lines = [
        f"  {key}: {value if isinstance(value, str) else compact_json(value)}"
        for key, value in arguments.items()
    ]
    return "\n".join([f"{name}(", *lines, ")"])


def _missed(reader: AnswerReader, answers: dict[str, Answer]) -> list[str]:
    """Lists the values and lines that a full answer copied and the trimmed one didn't."""
    copied = {}
    for prompt, answer in answers.items():
        traits = reader.traits(answer)
        copied[prompt] = traits[Aspect.VALUES] | traits[Aspect.LINES]
    missed = (copied[Prompt.FULL] | copied[Prompt.FULL_AGAIN]) - copied[Prompt.TRIMMED]
    return sorted(missed, key=lambda text: (-len(text), text))


def _sources(gone: list[str], dropped: list[Said]) -> list[Source]:
    """Finds the newest dropped message that held each, and quotes a message only once."""
    sources: dict[int, Source] = {}
    for missed in gone:
        message = next((each for each in reversed(dropped) if missed in each.text), None)
        if message and message.number not in sources:
            before, _missed, after = message.text.partition(missed)
            if len(before) > _AROUND:
                before = "…" + before[-_AROUND:]
            if len(after) > _AROUND:
                after = after[:_AROUND] + "…"
            sources[message.number] = Source(message, before, missed, after)
    return list(sources.values())[:_SOURCES_SHOWN]

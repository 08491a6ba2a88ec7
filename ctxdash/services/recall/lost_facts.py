"""Makes a scenario of a fact that a policy would have lost from a logged conversation."""

import re
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

from ctxdash.lib.prose import sentences
from ctxdash.prompts.messages import Kind
from ctxdash.recall import Scenario, play
from ctxdash.recall.matching import holds, plain
from ctxdash.recall.scenario import MOST_TURNS
from ctxdash.services.replay.lost_text import value_of
from ctxdash.store.models import Conversation, Message
from ctxdash.trim import Policy

_CHARACTERS_AROUND = 2000  # Kept on each side of the value.
_BLANK = "____"


class _Wording(NamedTuple):
    request: str  # What the user says, when the fact comes from a reply or a tool.
    question: str


_WORDING_BY_LANGUAGE = {
    "en": _Wording(
        request="Could you look into that for me?",
        question="This came up earlier: “{}”. What goes in the blank?",
    ),
    "zh": _Wording(
        request="麻烦帮我查一下。",
        question="之前出现过这样一句：“{}”。空白处是什么？",
    ),
}


class MadeScenario(NamedTuple):
    scenario: Scenario
    is_lost: bool  # The policy loses the fact in it too.
    logged_distance: int  # In turns, from the fact to its reuse.


def scenario_from(
    conversation: Conversation, reply: int, fact: str, policy: Policy
) -> MadeScenario | None:
    """Adds a scenario for a fact that `policy` lost to the project's suite.

    `fact` is the hash of what the message at position `reply` reused. Gives None where no text
    holds it. A scenario made of the same fact before is used again, if it serves as well.
    """
    value = value_of(conversation.project, conversation.pk, reply, fact)
    if not value:
        return None
    messages = conversation.messages.exclude(kind=Kind.SYSTEM).order_by("-position")
    earlier = messages.filter(position__lt=reply).iterator()
    source = next((message for message in earlier if holds(plain(message.text or ""), value)), None)
    if source is None:
        return None
    distance = max(1, messages.get(position=reply).turn - source.turn)

    def is_lost(scenario: Scenario) -> bool:
        return not play(scenario, policy, probes=False).in_context

    saved = {row.name: row for row in conversation.project.scenarios.all()}
    made_before = []
    for name in _names(f"{value[:60]} in {conversation.name[:100]}".strip()):
        if name not in saved:
            break
        made_before.append(saved[name].scenario)
    if losing := next(filter(is_lost, made_before), None):
        return MadeScenario(losing, True, distance)

    drafts = list(_longer_and_longer(name, source, value, distance))
    losing = next(filter(is_lost, drafts), None)
    if losing is None and made_before:
        return MadeScenario(made_before[0], False, distance)
    scenario = losing or drafts[0]
    conversation.project.scenarios.get_or_create(
        name=scenario.name, defaults={"definition": scenario.as_dict(), "source": conversation}
    )
    return MadeScenario(scenario, losing is not None, distance)


def _names(first: str) -> Iterator[str]:
    yield first
    for number in count(2):
        yield f"{first} ({number})"


def _longer_and_longer(name: str, source: Message, value: str, distance: int) -> Iterator[Scenario]:
    """Yields the scenario at the logged distance, and then at twice that, and so on.

    Its other turns aren't the logged ones, so it may take more of them to fill a cap.
    """
    plant_at = min(max(1, source.turn), MOST_TURNS // 2)
    fields = {
        **_plant_and_question(source, value),
        "name": name,
        "kind": "from a conversation",
        "plant_at": plant_at,
        "expect": [value],
    }
    turns = 0
    while turns < MOST_TURNS:
        turns = min(plant_at + distance - 1, MOST_TURNS)
        yield Scenario.model_validate(fields | {"turns": turns})
        distance *= 2


def _plant_and_question(source: Message, value: str) -> dict[str, Any]:
    """Returns the scenario's fields that plant the source's text and ask for the value.

    The logged question may make no sense without its own turns, so this one is a blank to fill.
    """
    excerpt = _excerpt_around(value, source.text or "")
    sentence = next((each for each in sentences(excerpt) if holds(plain(each), value)), value)
    language = "zh" if re.search("[\u4e00-\u9fff]", sentence) else "en"
    wording = _WORDING_BY_LANGUAGE[language]
    plant_by_kind: dict[str, dict[str, Any]] = {
        Kind.ASSISTANT: {"plant": wording.request, "reply": excerpt},
        Kind.TOOL: {"plant": wording.request, "tool": {"name": "lookup", "result": excerpt}},
    }
    plant = plant_by_kind.get(source.kind, {"plant": excerpt})
    question = wording.question.format(_with_blank(sentence, value))
    return {"language": language, "ask": question, **plant}


def _excerpt_around(value: str, text: str) -> str:
    match = re.search(re.escape(value), text, flags=re.IGNORECASE)
    start = match.start() if match else 0
    return text[max(0, start - _CHARACTERS_AROUND) : start + _CHARACTERS_AROUND]


def _with_blank(sentence: str, value: str) -> str:
    """Blanks the value out of a sentence or, if it is written another way there, every number."""
    blanked, blanks = re.subn(re.escape(value), _BLANK, sentence, flags=re.IGNORECASE)
    if blanks:
        return blanked
    return re.sub(r"\d[\d,.]*", _BLANK, sentence)

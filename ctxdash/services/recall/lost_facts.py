"""Makes a scenario of a fact that a policy would have lost from a logged conversation."""

import re
from typing import Any

from ctxdash.lib.prose import sentences
from ctxdash.prompts.messages import Kind
from ctxdash.recall import Scenario
from ctxdash.recall.matching import holds, plain
from ctxdash.recall.scenario import MOST_TURNS
from ctxdash.services.replay.fact_values import value_of
from ctxdash.store.models import Conversation, Message, OwnScenario

_AROUND = 2000  # Characters kept on each side of the value.
_WORDS = {
    "en": (
        "Could you look into that for me?",
        "This came up earlier: “{}”. What goes in the blank?",
    ),
    "zh": ("麻烦帮我查一下。", "之前出现过这样一句：“{}”。空白处是什么？"),
}


def scenario_from(conversation: Conversation, reply: int, fact: str) -> OwnScenario | None:
    """`fact` is the hash of what the message at `reply` reused. None where no text holds it."""
    if not (value := value_of(conversation.project, conversation.pk, reply, fact)):
        return None
    messages = conversation.messages.exclude(kind=Kind.SYSTEM).order_by("-position")
    earlier = messages.filter(position__lt=reply).iterator()
    source = next((m for m in earlier if holds(plain(m.text or ""), value)), None)
    if source is None:
        return None
    plant_at = min(max(1, source.turn), MOST_TURNS // 2)
    distance = messages.get(position=reply).turn - source.turn
    scenario = Scenario.model_validate(
        _planting(source, value)
        | {
            "name": f"{value[:60]} in {conversation.name[:100]}",
            "kind": "from a conversation",
            "plant_at": plant_at,
            "turns": min(plant_at + max(0, distance - 1), MOST_TURNS),
            "expect": [value],
        }
    )
    fields = {"definition": scenario.as_dict(), "source": conversation}
    return conversation.project.scenarios.get_or_create(name=scenario.name, defaults=fields)[0]


def _planting(source: Message, value: str) -> dict[str, Any]:
    """The logged question may make no sense without its own turns, so this one is a blank to fill."""
    text, written = source.text or "", re.compile(re.escape(value), re.IGNORECASE)
    at = match.start() if (match := written.search(text)) else 0
    text = text[max(0, at - _AROUND) : at + _AROUND]
    sentence = next((s for s in sentences(text) if holds(plain(s), value)), value)
    blanked, blanks = written.subn("____", sentence)
    language = "zh" if re.search("[\u4e00-\u9fff]", sentence) else "en"
    request, question = _WORDS[language]
    said: dict[str, dict[str, Any]] = {
        Kind.USER: {"plant": text},
        Kind.ASSISTANT: {"reply": text},
        Kind.TOOL: {"tool": {"name": "lookup", "result": text}},
    }
    ask = question.format(blanked if blanks else re.sub(r"\d[\d,.]*", "____", sentence))
    return {"language": language, "plant": request, "ask": ask} | said[source.kind]

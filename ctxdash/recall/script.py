"""A scenario's whole conversation, with other talk around its own turns."""

import json
import random
import tomllib
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

from ctxdash.recall.matching import holds, plain
from ctxdash.recall.scenario import Exchange, Scenario

Chat = list[dict[str, Any]]


def script_of(scenario: Scenario) -> Chat:
    """It ends with the question, and is the same on every run."""
    words = _words(scenario.language)
    own = {exchange.at: exchange for exchange in scenario.exchanges}
    other_talk = _other_talk(scenario)
    messages: Chat = [{"role": "system", "content": words["system"]}]
    for turn in range(1, scenario.turns + 1):
        if turn in own:
            messages += _own_turn(own[turn], words["acknowledgement"])
        else:
            said, reply = next(other_talk)
            messages += [{"role": "user", "content": said}, {"role": "assistant", "content": reply}]
    return [*messages, {"role": "user", "content": scenario.ask}]


def _own_turn(exchange: Exchange, acknowledgement: str) -> Iterator[dict[str, Any]]:
    yield {"role": "user", "content": exchange.user}
    if tool := exchange.tool:
        call_id = f"call{exchange.at:05}"  # Mistral wants nine letters and digits.
        function = {"name": tool.name, "arguments": json.dumps(tool.arguments, ensure_ascii=False)}
        call = {"id": call_id, "type": "function", "function": function}
        yield {"role": "assistant", "content": "", "tool_calls": [call]}
        yield {"role": "tool", "tool_call_id": call_id, "content": tool.result}
    yield {"role": "assistant", "content": exchange.reply or acknowledgement}


def _other_talk(scenario: Scenario) -> Iterator[tuple[str, str]]:
    """Never with a value that the scenario looks for, which would pass for the planted one."""
    words, chance = _words(scenario.language), random.Random(scenario.name)
    avoided = [value for spellings in scenario.needed for value in spellings] + [*scenario.forbid]
    while True:
        usable = []
        for turn in chance.sample(words["turns"], len(words["turns"])):
            slots = {"id": chance.randrange(10_000, 100_000), "name": chance.choice(words["names"])}
            said, reply = (text.format(**slots) for text in turn)
            text = plain(f"{said}\n{reply}")
            if not any(holds(text, value) for value in avoided):
                usable.append((said, reply))
        yield from usable or [("…", "…")]


@cache
def _words(language: str) -> dict[str, Any]:
    path = files("ctxdash.recall") / "data" / f"turns_{language}.toml"
    return tomllib.loads(path.read_text(encoding="utf-8"))

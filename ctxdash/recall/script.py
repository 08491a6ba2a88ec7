"""Writes a scenario's whole conversation, with other talk around its own turns."""

import json
import random
import tomllib
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from ctxdash.recall.matching import holds_any, plain
from ctxdash.recall.scenario import Exchange, Scenario

Chat = list[dict[str, Any]]


class _FillerTurn(NamedTuple):
    user: str
    reply: str


def script_of(scenario: Scenario) -> Chat:
    """Returns a scenario's messages. They end with the question, and are the same on every run."""
    phrases = _phrases(scenario.language)
    own_turns = {exchange.at: exchange for exchange in scenario.exchanges}
    fillers = _filler_turns(scenario)
    messages: Chat = [{"role": "system", "content": phrases["system"]}]
    for turn in range(1, scenario.turns + 1):
        if turn in own_turns:
            messages += _own_turn(own_turns[turn], phrases["acknowledgement"])
        else:
            filler = next(fillers)
            messages.append({"role": "user", "content": filler.user})
            messages.append({"role": "assistant", "content": filler.reply})
    messages.append({"role": "user", "content": scenario.ask})
    return messages


def _own_turn(exchange: Exchange, acknowledgement: str) -> Iterator[dict[str, Any]]:
    yield {"role": "user", "content": exchange.user}
    if tool := exchange.tool:
        call_id = f"call{exchange.at:05}"  # Mistral wants nine letters and digits.
        function = {"name": tool.name, "arguments": json.dumps(tool.arguments, ensure_ascii=False)}
        call = {"id": call_id, "type": "function", "function": function}
        yield {"role": "assistant", "content": "", "tool_calls": [call]}
        yield {"role": "tool", "tool_call_id": call_id, "content": tool.result}
    yield {"role": "assistant", "content": exchange.reply or acknowledgement}


def _filler_turns(scenario: Scenario) -> Iterator[_FillerTurn]:
    """Yields turns of unrelated talk without end, in an order that the scenario's name fixes.

    None holds a value that the scenario looks for, which would pass for the planted one.
    """
    phrases = _phrases(scenario.language)
    templates = phrases["turns"]
    rng = random.Random(scenario.name)
    avoided = [value for spellings in scenario.needed for value in spellings]
    avoided += scenario.forbid
    while True:
        usable = []
        for user, reply in rng.sample(templates, len(templates)):
            slots = {"id": rng.randrange(10_000, 100_000), "name": rng.choice(phrases["names"])}
            filler = _FillerTurn(user=user.format(**slots), reply=reply.format(**slots))
            if not holds_any(plain(f"{filler.user}\n{filler.reply}"), avoided):
                usable.append(filler)
        if usable:
            yield from usable
        else:
            yield _FillerTurn(user="…", reply="…")


@cache
def _phrases(language: str) -> dict[str, Any]:
    """Loads a language's system prompt, acknowledgement, names and filler turns."""
    path = files("ctxdash.recall") / "data" / f"turns_{language}.toml"
    return tomllib.loads(path.read_text(encoding="utf-8"))

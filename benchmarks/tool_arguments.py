"""When an agent calls a tool, are the values that it takes from history still in the prompt?

    python benchmarks/tool_arguments.py airline_support.jsonl

It shares no code with the fact extractor. An argument's value is needed if it has at least
two characters and stands, as a whole word, in the earlier history but not in the system
prompt. Size is the tokens of all that is sent besides the system prompt, over every call.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ctxdash.prompts.messages import read_messages
from ctxdash.trim import Policy, trim

POLICIES = [
    Policy("window", max_turns=1),
    Policy("summary", max_turns=1, summary_at=2),
    Policy("selective", max_turns=1, top_k=1),
    Policy("layered", max_turns=1, summary_at=2),
]


def scalars(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from scalars(item)
    elif len(str(value)) > 1:
        yield str(value)


def text_of(messages: list[Any], *, system: bool) -> str:
    return "\n".join(m.text for m in read_messages(messages) if (m.kind == "system") == system)


def holds(text: str, value: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(value)}(?!\w)", text))


def play(messages: list[Any], policy: Policy) -> Iterator[tuple[int, int, int, int]]:
    """For each call: values needed and kept; history tokens before and after."""
    state, rules = None, text_of(messages, system=True)
    fixed = trim([m for m in messages if m["role"] == "system"], policy).tokens_before
    for at, reply in enumerate(messages):
        if reply["role"] == "assistant":
            result = trim(messages[:at], policy, state)
            state = result.state
            history, sent = (text_of(m, system=False) for m in (messages[:at], result.messages))
            arguments = [
                json.loads(c["function"]["arguments"]) for c in reply.get("tool_calls") or []
            ]
            needed = [v for v in scalars(arguments) if holds(history, v) and not holds(rules, v)]
            kept = sum(holds(sent, value) for value in needed)
            yield len(needed), kept, result.tokens_before - fixed, result.tokens_after - fixed


def main() -> None:
    chats = [json.loads(line)["messages"] for line in Path(sys.argv[1]).read_bytes().splitlines()]
    for policy in POLICIES:
        calls = [call for chat in chats for call in play(chat, policy)]
        needed, kept, before, after = map(sum, zip(*calls, strict=True))
        print(
            f"{kept / needed:6.1%} of {needed} values in {after / before:5.1%} of the history: {policy}"
        )


if __name__ == "__main__":
    main()

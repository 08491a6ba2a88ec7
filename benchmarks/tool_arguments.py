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

from tally import Tally

from ctxdash.prompts.messages import read_messages
from ctxdash.trim import Policy, trim

POLICIES = [
    Policy("window", max_turns=1),
    Policy("summary", max_turns=1, summary_at=2),
    Policy("selective", max_turns=1, top_k=1),
    Policy("layered", max_turns=1, summary_at=2),
]


def scalars(value: Any) -> Iterator[str]:
    """Yields each scalar of a JSON value as text, if it has two or more characters."""
    if isinstance(value, dict):
        yield from scalars(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from scalars(item)
    elif len(str(value)) > 1:
        yield str(value)


def system_text(messages: list[Any]) -> str:
    return "\n".join(m.text for m in read_messages(messages) if m.kind == "system")


def history_text(messages: list[Any]) -> str:
    return "\n".join(m.text for m in read_messages(messages) if m.kind != "system")


def has_word(text: str, value: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(value)}(?!\w)", text))


def play(messages: list[Any], policy: Policy) -> Tally:
    """Trims each call of a transcript in turn, and adds up their values and history tokens."""
    system_prompt = system_text(messages)
    system_tokens = trim([m for m in messages if m["role"] == "system"], policy).tokens_before
    state = None
    total = Tally()
    for at, reply in enumerate(messages):
        if reply["role"] != "assistant":
            continue
        result = trim(messages[:at], policy, state)
        state = result.state
        history = history_text(messages[:at])
        sent = history_text(result.messages)
        tool_calls = reply.get("tool_calls") or []
        arguments = [json.loads(call["function"]["arguments"]) for call in tool_calls]
        needed = [
            value
            for value in scalars(arguments)
            if has_word(history, value) and not has_word(system_prompt, value)
        ]
        total += Tally(
            needed=len(needed),
            kept=sum(1 for value in needed if has_word(sent, value)),
            tokens_before=result.tokens_before - system_tokens,
            tokens_after=result.tokens_after - system_tokens,
        )
    return total


def main() -> None:
    chats = [json.loads(line)["messages"] for line in Path(sys.argv[1]).read_bytes().splitlines()]
    for policy in POLICIES:
        total = Tally()
        for chat in chats:
            total += play(chat, policy)
        print(
            f"{total.kept_share:6.1%} of {total.needed} values "
            f"in {total.token_share:5.1%} of the history: {policy}"
        )


if __name__ == "__main__":
    main()

"""How many labelled values of Chinese dialogues does each strategy keep, and at what size?

    python benchmarks/chinese_values.py travel_zh.jsonl travel_zh_facts.jsonl

Each dialogue is played to its last call. A value counts if it has two or more characters
and stands word for word in that call's history; it is kept if it stands in what is sent.
"""

import json
import sys
from pathlib import Path
from typing import Any

from ctxdash.trim import Policy, trim

POLICIES = [
    Policy("window", max_turns=2),
    Policy("budget", max_input_tokens=250),
    Policy("summary", max_turns=2, summary_at=4),
    Policy("selective", max_turns=2, top_k=1),
    Policy("layered", max_turns=2, summary_at=4),
]


def text_of(messages: list[Any]) -> str:
    return "\n".join(message["content"] for message in messages)


def play(messages: list[Any], values: set[str], policy: Policy) -> tuple[int, int, int, int]:
    """Values stated and kept; tokens before and after."""
    state = None
    for end in range(1, len(messages), 2):
        result = trim(messages[:end], policy, state)
        state, history = result.state, text_of(messages[:end])
    stated = [value for value in values if len(value) > 1 and value in history]
    kept = sum(value in text_of(result.messages) for value in stated)
    return len(stated), kept, result.tokens_before, result.tokens_after


def main() -> None:
    chats, labels = ([*map(json.loads, Path(p).read_bytes().splitlines())] for p in sys.argv[1:3])
    values = {row["id"]: {fact["value"] for fact in row["facts"]} for row in labels}
    for policy in POLICIES:
        rows = [play(chat["messages"], values[chat["id"]], policy) for chat in chats]
        stated, kept, before, after = map(sum, zip(*rows, strict=True))
        print(
            f"{kept / stated:4.0%} of {stated} values, {after / before:4.0%} of tokens: {policy.brief}"
        )


if __name__ == "__main__":
    main()

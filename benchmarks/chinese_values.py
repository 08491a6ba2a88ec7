"""How many labelled values of Chinese dialogues does each strategy keep, and at what size?

    python benchmarks/chinese_values.py travel_zh.jsonl travel_zh_facts.jsonl

Each dialogue is played to its last call. A value counts if it has two or more characters
and stands word for word in that call's history; it is kept if it stands in what is sent.
"""

import json
import sys
from pathlib import Path
from typing import Any

from tally import Tally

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


def read_rows(path: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def play(messages: list[Any], values: set[str], policy: Policy) -> Tally:
    """Trims each call of a dialogue in turn, and counts the values and tokens of the last."""
    state = None
    for end in range(1, len(messages), 2):
        result = trim(messages[:end], policy, state)
        state = result.state
    history = text_of(messages[:end])
    sent = text_of(result.messages)
    stated = [value for value in values if len(value) > 1 and value in history]
    return Tally(
        needed=len(stated),
        kept=sum(1 for value in stated if value in sent),
        tokens_before=result.tokens_before,
        tokens_after=result.tokens_after,
    )


def main() -> None:
    chats = read_rows(sys.argv[1])
    labels = read_rows(sys.argv[2])
    values = {row["id"]: {fact["value"] for fact in row["facts"]} for row in labels}
    for policy in POLICIES:
        total = Tally()
        for chat in chats:
            total += play(chat["messages"], values[chat["id"]], policy)
        print(
            f"{total.kept_share:4.0%} of {total.needed} values, "
            f"{total.token_share:4.0%} of tokens: {policy.brief}"
        )


if __name__ == "__main__":
    main()

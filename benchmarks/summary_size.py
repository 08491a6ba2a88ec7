"""How much of what was said does the extractive summary keep, at each cap?

    python benchmarks/summary_size.py TRANSCRIPTS.jsonl...

Each transcript is played turn by turn under `summary` with MAX_TURNS 2 and SUMMARY_AT 4.
A needed value is a word with a digit in it that a reply or tool call repeats from a turn
that has been folded, and that is in none of the turns still sent word for word.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

from tally import Tally

from ctxdash.prompts.messages import Message, read_messages
from ctxdash.trim import Policy, trim

CAPS = (100, 200, 400, 800, 1600)
VALUE = re.compile(r"(?<![\w.-])(?=[\w.-]*\d)\w[\w.-]{2,}\w", re.ASCII)


def values(messages: list[Message]) -> set[str]:
    return {value for message in messages for value in VALUE.findall(message.text)}


def play(raw: list[dict[str, Any]], cap: int) -> Tally:
    """Trims each call of a transcript in turn, and adds up their values and tokens."""
    policy = Policy("summary", max_turns=2, summary_at=4, summary_max_tokens=cap)
    messages = read_messages(raw)
    state = None
    total = Tally()
    for at, reply in enumerate(messages):
        if reply.role != "assistant":
            continue
        result = trim(raw[:at], policy, state)
        state = result.state
        sent = read_messages(result.messages)
        verbatim = values([message for message in sent if not message.is_summary])
        repeated = values([reply]) & values(messages[:at])
        needed = repeated - verbatim
        total += Tally(
            needed=len(needed),
            kept=len(needed & values(sent)),
            tokens_before=result.tokens_before,
            tokens_after=result.tokens_after,
        )
    return total


def main() -> None:
    for path in map(Path, sys.argv[1:]):
        chats = [json.loads(line)["messages"] for line in path.read_bytes().splitlines()]
        for cap in CAPS:
            total = Tally()
            for chat in chats:
                total += play(chat, cap)
            print(
                f"{path.name}  cap {cap:>4}: {total.kept_share:4.0%} of {total.needed} values kept, "
                f"in {total.token_share:.0%} of the tokens",
                flush=True,
            )


if __name__ == "__main__":
    main()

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

from ctxdash.prompts.messages import Message, read_messages
from ctxdash.trim import Policy, trim

CAPS = (100, 200, 400, 800, 1600)
VALUE = re.compile(r"(?<![\w.-])(?=[\w.-]*\d)\w[\w.-]{2,}\w", re.ASCII)


def values(messages: list[Message]) -> set[str]:
    return {value for message in messages for value in VALUE.findall(message.text)}


def play(raw: list[dict[str, Any]], cap: int) -> tuple[int, int, int, int]:
    """Values needed and kept; tokens before and after."""
    policy, state = Policy("summary", 2, 4, summary_max_tokens=cap), None
    messages = read_messages(raw)
    needed = kept = before = after = 0
    for at, reply in enumerate(messages):
        if reply.role == "assistant":
            result = trim(raw[:at], policy, state)
            state, sent = result.state, read_messages(result.messages)
            verbatim = values([message for message in sent if not message.is_summary])
            wanted = values([reply]) & values(messages[:at]) - verbatim
            needed, kept = needed + len(wanted), kept + len(wanted & values(sent))
            before, after = before + result.tokens_before, after + result.tokens_after
    return needed, kept, before, after


def main() -> None:
    for path in map(Path, sys.argv[1:]):
        chats = [json.loads(line)["messages"] for line in path.read_bytes().splitlines()]
        for cap in CAPS:
            columns = zip(*(play(chat, cap) for chat in chats), strict=True)
            needed, kept, before, after = map(sum, columns)
            print(
                f"{path.name}  cap {cap:>4}: {kept / max(1, needed):4.0%} of {needed} values kept, "
                f"in {after / before:.0%} of the tokens",
                flush=True,
            )


if __name__ == "__main__":
    main()

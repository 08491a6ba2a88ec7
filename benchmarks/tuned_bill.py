"""What share of the bill does the recommended policy leave, and what does it keep?

    python benchmarks/tuned_bill.py coding_agent_gemini.jsonl

It is printed last, after a few fixed policies.

The tuner counts facts with the extractor that also pins them. So each policy is then played
through the library, and checked with a pattern that shares no code with it: a word with an
underscore, an inner capital or a file extension that a reply repeats from its history.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

from loading import imported

from ctxdash.prompts.messages import read_messages
from ctxdash.trim import Policy, trim
from ctxdash.tune.candidates import candidates
from ctxdash.tune.gains import likely_share
from ctxdash.tune.recommendation import Recommendation

BESIDE = (
    Policy("window", 8),
    Policy("summary", 8, 12),
    Policy("layered", 1, 4, pin_max_tokens=2000),
    Policy("layered", 16, 32),
)
IDENTIFIER = re.compile(
    r"\b(?:\w+\.(?:py|ts|js|md|json|txt)|[A-Za-z]\w*(?:_[A-Za-z0-9]|[a-z][A-Z])\w*)\b"
)


def identifiers(messages: list[Any]) -> set[str]:
    return {
        word for message in read_messages(messages) for word in IDENTIFIER.findall(message.text)
    }


def really_kept(chats: list[dict[str, Any]], policy: Policy) -> float:
    """Gives the share of reused identifiers that stand in what the library really sends."""
    needed = kept = 0
    for chat in chats:
        state = None
        seen: set[str] = set()
        for at, message in enumerate(chat["messages"]):
            own = identifiers([message])
            if message["role"] == "assistant":
                result = trim(chat["messages"][:at], policy, state, model=chat.get("model", ""))
                state = result.state
                needed += len(own & seen)
                kept += len(own & seen & identifiers(result.messages))
            seen |= own
    return kept / needed


def main() -> None:
    chats = [json.loads(line) for line in Path(sys.argv[1]).read_bytes().splitlines()]
    with imported(sys.argv[1]) as selection:
        from ctxdash.services.tune.samples import draw_sample, load_sample

        sample = load_sample(selection, draw_sample(selection))
    policies = candidates(sample.conversations, Policy())
    recommendation = Recommendation([sample.replay(policy).figures() for policy in policies])
    beside = [sample.replay(policy).figures() for policy in BESIDE]
    for figures in (*beside, recommendation.best):
        print(
            f"{figures.policy.brief}: "
            f"{figures.after.input_tokens / figures.before.input_tokens:.0%} of the tokens, "
            f"{recommendation.share(figures):.1%} of the bill, "
            f"{likely_share(figures):.1%} with re-reads, "
            f"{figures.copied_share or 0:.1%} of copied lines, {figures.recall:.1%} of reused facts; "
            f"played: {really_kept(chats, figures.policy):.1%} of reused identifiers",
            flush=True,
        )
    print(recommendation.sentence)


if __name__ == "__main__":
    main()

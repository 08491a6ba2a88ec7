"""What share of the bill does the recommended policy leave, and does its recall hold up?

    python benchmarks/tuned_bill.py coding_agent_gemini.jsonl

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
from ctxdash.tune.recommendation import Recommendation

IDENTIFIER = re.compile(
    r"\b(?:\w+\.(?:py|ts|js|md|json|txt)|[A-Za-z]\w*(?:_[A-Za-z0-9]|[a-z][A-Z])\w*)\b"
)


def identifiers(messages: list[Any]) -> set[str]:
    return {
        word for message in read_messages(messages) for word in IDENTIFIER.findall(message.text)
    }


def really_kept(chats: list[list[Any]], policy: Policy) -> tuple[float, float]:
    """The shares of reused identifiers, and of tokens, in what the library really sends."""
    needed = kept = before = after = 0
    for chat in chats:
        state, seen = None, set[str]()
        for at, message in enumerate(chat):
            own = identifiers([message])
            if message["role"] == "assistant":
                result = trim(chat[:at], policy, state)
                state, reused = result.state, own & seen
                needed, kept = (
                    needed + len(reused),
                    kept + len(reused & identifiers(result.messages)),
                )
                before, after = before + result.tokens_before, after + result.tokens_after
            seen |= own
    return kept / needed, after / before


def main() -> None:
    chats = [json.loads(line)["messages"] for line in Path(sys.argv[1]).read_bytes().splitlines()]
    with imported(sys.argv[1]) as selection:
        from ctxdash.services.tune.samples import draw_sample, load_sample

        sample = load_sample(selection, draw_sample(selection))
    policies = candidates(sample.conversations, Policy())
    recommendation = Recommendation([sample.replay(policy).figures() for policy in policies])
    window = sample.replay(Policy("window")).figures()
    default = recommendation.tried[1]
    for figures in (window, default, *recommendation.frontier):
        kept, tokens = really_kept(chats, figures.policy)
        mark = " (recommended)" if figures is recommendation.best else ""
        print(
            f"{figures.policy.brief}{mark}: "
            f"{figures.after.input_tokens / figures.before.input_tokens:.0%} of the tokens, "
            f"{recommendation.share(figures):.1%} of the bill, {figures.recall:.1%} of reused facts; "
            f"played: {tokens:.0%} of the tokens, {kept:.1%} of reused identifiers",
            flush=True,
        )


if __name__ == "__main__":
    main()

"""How much of a question's evidence does a policy keep, in a tenth of the tokens?

    python benchmarks/locomo.py locomo.jsonl

Each question is asked at the end of its conversation, under a cap of 10% of the request.
Evidence is kept when its message is sent whole. Set CTXDASH_EMBEDDING_MODEL to add a run
with embeddings.
"""

import json
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ctxdash.embeddings import Embed, configured_embedder
from ctxdash.trim import Policy, trim


def evidence_kept(
    chat: dict[str, Any], embed: Embed | None, **settings: Any
) -> Iterator[list[bool]]:
    state = None  # Carries the pins and embeddings from one question to the next.
    for question in chat["questions"]:
        messages = [*chat["messages"], {"role": "user", "content": question["question"]}]
        cap = trim(messages, Policy("full")).tokens_before // 10
        result = trim(messages, Policy(max_input_tokens=cap, **settings), state, embed=embed)
        if result.tokens_after > cap:
            sys.exit("The cap was broken.")
        state, sent = result.state, {id(message) for message in result.messages}
        yield [id(messages[at]) in sent for at in question["evidence"]]


def main() -> None:
    chats = [json.loads(line) for line in Path(sys.argv[1]).read_bytes().splitlines()]
    runs = [("window", 999, None), ("selective", 8, None), ("selective", 1, None)]
    if embed := configured_embedder():
        runs.append(("selective", 1, embed))
    for strategy, max_turns, embed in runs:
        kept = [
            k
            for c in chats
            for k in evidence_kept(c, embed, strategy=strategy, max_turns=max_turns)
        ]
        print(
            f"{strategy}, MAX_TURNS {max_turns}{', embeddings' if embed else ''}: "
            f"{statistics.mean(map(statistics.mean, kept)):.1%} of a question's evidence on average, "
            f"{sum(map(sum, kept)) / sum(map(len, kept)):.1%} of all evidence, "
            f"{statistics.mean(map(all, kept)):.1%} of {len(kept)} questions whole",
            flush=True,
        )


if __name__ == "__main__":
    main()

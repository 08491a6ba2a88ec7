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
    """Yields, for each question, whether each message of its evidence is sent."""
    state = None  # Carries the pins and embeddings from one question to the next.
    for question in chat["questions"]:
        messages = [*chat["messages"], {"role": "user", "content": question["question"]}]
        cap = trim(messages, Policy("full")).tokens_before // 10
        result = trim(messages, Policy(max_input_tokens=cap, **settings), state, embed=embed)
        if result.tokens_after > cap:
            sys.exit("The cap was broken.")
        state = result.state
        sent = {id(message) for message in result.messages}
        yield [id(messages[at]) in sent for at in question["evidence"]]


def report(
    chats: list[dict[str, Any]], strategy: str, max_turns: int, embed: Embed | None = None
) -> None:
    """Prints how much evidence one policy keeps."""
    questions: list[list[bool]] = []
    for chat in chats:
        questions.extend(evidence_kept(chat, embed, strategy=strategy, max_turns=max_turns))
    mean_share = statistics.mean(statistics.mean(kept) for kept in questions)
    overall_share = statistics.mean(is_kept for kept in questions for is_kept in kept)
    whole_share = statistics.mean(all(kept) for kept in questions)
    print(
        f"{strategy}, MAX_TURNS {max_turns}{', embeddings' if embed else ''}: "
        f"{mean_share:.1%} of a question's evidence on average, "
        f"{overall_share:.1%} of all evidence, "
        f"{whole_share:.1%} of {len(questions)} questions whole",
        flush=True,
    )


def main() -> None:
    chats = [json.loads(line) for line in Path(sys.argv[1]).read_bytes().splitlines()]
    embed = configured_embedder()
    report(chats, "window", max_turns=999)
    report(chats, "selective", max_turns=8)
    report(chats, "selective", max_turns=1)
    if embed:
        report(chats, "selective", max_turns=1, embed=embed)


if __name__ == "__main__":
    main()

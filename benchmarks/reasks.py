"""How often does the re-ask detector err?

    python benchmarks/reasks.py [TRANSCRIPTS.jsonl...]

reask_cases.jsonl holds model-written, model-labelled cases. For each transcript file, it also
gives the share of later user messages that are flagged.
"""

import json
import sys
from pathlib import Path

from ctxdash.prompts.messages import Kind, read_messages
from ctxdash.savings.reasks import is_reask, signature

KEY = b"benchmark"


def rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def flagged(said: str, reply: str, earlier: list[str]) -> bool:
    return is_reask(said, reply, [signature(text, KEY) for text in earlier], KEY)


def main() -> None:
    cases = rows(Path(__file__).with_name("reask_cases.jsonl"))
    for language in ("en", "zh"):
        for truth, what in ((True, "re-asks found"), (False, "other messages flagged")):
            some = [c for c in cases if (c["language"], c["reask"]) == (language, truth)]
            found = sum(flagged(c["said"], c["reply"], c["earlier"]) for c in some)
            print(f"{language}: {found} of {len(some)} {what}")
    for path in map(Path, sys.argv[1:]):
        marks = []
        for transcript in rows(path):
            messages = read_messages(transcript["messages"])
            earlier = []
            for at, message in enumerate(messages):
                if message.kind == Kind.USER:
                    if earlier:
                        marks.append(flagged(message.text, messages[at - 1].text, earlier))
                    earlier.append(message.text)
        print(f"{path.name}: {sum(marks)} of {len(marks)} flagged")


if __name__ == "__main__":
    main()

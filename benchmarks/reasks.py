"""How often does the re-ask detector err?

    python benchmarks/reasks.py [TRANSCRIPTS.jsonl...]

reask_cases.jsonl holds model-written, model-labelled cases. For each transcript file, it also
gives the share of later user messages that are flagged.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ctxdash.prompts.messages import Kind, read_messages
from ctxdash.savings.reasks import is_reask, signature

KEY = b"benchmark"


def read_rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def is_flagged(said: str, reply: str, earlier: list[str]) -> bool:
    return is_reask(said, reply, [signature(text, KEY) for text in earlier], KEY)


def flags_in(transcript: dict[str, Any]) -> Iterator[bool]:
    """Yields whether each user message after the first is flagged."""
    messages = read_messages(transcript["messages"])
    earlier: list[str] = []
    for at, message in enumerate(messages):
        if message.kind == Kind.USER:
            if earlier:
                yield is_flagged(message.text, messages[at - 1].text, earlier)
            earlier.append(message.text)


def report_cases(cases: list[dict[str, Any]], language: str, *, reask: bool) -> None:
    """Prints how many of a language's cases with this label are flagged."""
    chosen = [case for case in cases if case["language"] == language and case["reask"] == reask]
    flags = [is_flagged(case["said"], case["reply"], case["earlier"]) for case in chosen]
    what = "re-asks found" if reask else "other messages flagged"
    print(f"{language}: {flags.count(True)} of {len(flags)} {what}")


def main() -> None:
    cases = read_rows(Path(__file__).with_name("reask_cases.jsonl"))
    for language in ("en", "zh"):
        report_cases(cases, language, reask=True)
        report_cases(cases, language, reask=False)
    for path in map(Path, sys.argv[1:]):
        flags = [flag for transcript in read_rows(path) for flag in flags_in(transcript)]
        print(f"{path.name}: {flags.count(True)} of {len(flags)} flagged")


if __name__ == "__main__":
    main()

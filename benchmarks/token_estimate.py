"""How far is our estimate of a prompt from what OpenAI reported?

    python benchmarks/token_estimate.py CALLS.jsonl...

It takes the plain-text calls to OpenAI's own o200k models: no tools, images, files, response
format or history held upstream. No correction is applied.
"""

import json
import re
import statistics
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from ctxdash.formats import Identities, read_entry
from ctxdash.prompts.breakdown import breakdown_of

O200K = re.compile(r"gpt-4o|gpt-4\.[15]|gpt-[56]|o[134]\b")
NOT_PLAIN = {
    "tools",
    "functions",
    "response_format",
    "text",
    "previous_response_id",
    "conversation",
    "web_search_options",
}


def estimate_error(record: dict[str, Any]) -> tuple[str, float] | None:
    """Returns a call's model and our relative error, or None if it is not a call to compare."""
    entry = read_entry(record, Identities())
    [call] = entry.calls
    if any(record["request"].get(name) for name in NOT_PLAIN):
        return None
    if any(message.attachments or message.tool_calls for message in entry.messages):
        return None
    if not (call.provider == "openai" and O200K.match(call.model) and call.reported):
        return None
    estimate = breakdown_of(entry.messages[: call.sent], 0).total
    undated_model = re.sub(r"-\d{4}-.*", "", call.model)
    return undated_model, abs(estimate / call.reported.usage.input_tokens - 1)


def main() -> None:
    errors = defaultdict(list)
    for path in sys.argv[1:]:
        for line in Path(path).read_bytes().splitlines():
            if compared := estimate_error(json.loads(line)):
                model, error = compared
                errors["all"].append(error)
                errors[model].append(error)
    for model in sorted(errors, key=lambda model: len(errors[model]), reverse=True):
        print(f"{model}: {statistics.median(errors[model]):.1%} over {len(errors[model])} calls")


if __name__ == "__main__":
    main()

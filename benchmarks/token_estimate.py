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


def main() -> None:
    errors = defaultdict(list)
    for line in (line for path in sys.argv[1:] for line in Path(path).read_bytes().splitlines()):
        record = json.loads(line)
        entry = read_entry(record, Identities())
        [call] = entry.calls
        is_plain = not any(record["request"].get(name) for name in NOT_PLAIN)
        is_plain &= not any(m.attachments or m.tool_calls for m in entry.messages)
        if is_plain and call.provider == "openai" and O200K.match(call.model) and call.reported:
            estimate = breakdown_of(entry.messages[: call.sent], 0).total
            error = abs(estimate / call.reported.usage.input_tokens - 1)
            errors["all"].append(error)
            errors[re.sub(r"-\d{4}-.*", "", call.model)].append(error)
    for model, each in sorted(errors.items(), key=lambda pair: -len(pair[1])):
        print(f"{model}: {statistics.median(each):.1%} over {len(each)} calls")


if __name__ == "__main__":
    main()

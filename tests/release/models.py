"""How the scripted provider's models answer. The fixtures hold these answers, so don't change them."""

import json
import re

from tests.upstream import Raw, completion

CHAT_MODEL = "house-chat"
SUMMARY_MODEL = "house-mini"


def answer(request):
    """Repeats the IDs that it is shown. A summary also keeps the placeholders of private values."""
    shown = json.dumps(request["messages"], ensure_ascii=False)
    ids = list(dict.fromkeys(re.findall(r"[A-Z]{3}-\d{4}", shown)))
    if request["model"] == SUMMARY_MODEL:
        placeholders = dict.fromkeys(re.findall(r"\[EMAIL\w*\]", shown))
        text = " ".join(["So far:", *ids, *placeholders])
    else:
        text = " ".join(["Noted.", *ids[:1], *ids[1:][-1:]])
    if request.get("stream"):
        return text
    prompt_tokens = len(shown) // 4
    usage = {
        "prompt_tokens": prompt_tokens,
        "completion_tokens": len(text) // 2,
        "prompt_tokens_details": {"cached_tokens": prompt_tokens // 128 * 64},
    }
    return Raw(completion(request["model"], text, usage))

"""Small messages and records, with sizes that a test can choose."""

import json
from datetime import UTC, datetime, timedelta

from ctxdash.prompts.messages import MESSAGE_OVERHEAD

START = datetime(2026, 3, 1, 12, tzinfo=UTC)


def system(text="Be brief."):
    return {"role": "system", "content": text}


def user(text):
    return {"role": "user", "content": text}


def assistant(text, **more):
    return {"role": "assistant", "content": text, **more}


def calls_tool(*ids, name="lookup"):
    function = {"name": name, "arguments": json.dumps({"about": ids})}
    return assistant(
        None, tool_calls=[{"id": i, "type": "function", "function": function} for i in ids]
    )


def result(call_id, text="done"):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def sized(tokens, number=0):
    """Text for a message of exactly `tokens`, frame included. Each number gives another."""
    return f"{number:03}" + " word" * (tokens - MESSAGE_OVERHEAD - 1)


def chat(turns):
    """A request at the given turn."""
    messages = [system()]
    for turn in range(1, turns + 1):
        messages += [user(f"question {turn}"), assistant(f"answer {turn}")]
    return messages[:-1]


def usage(prompt, completion=10, cached=0, **more):
    details = {"cached_tokens": cached}
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "prompt_tokens_details": details,
        **more,
    }


def claude_usage(plain=0, read=0, written=0, output=0):
    return {
        "input_tokens": plain,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens": output,
    }


def call(messages, reply="Sure.", model="gpt-4o", usage=None, minute=0, **more):
    return {
        "timestamp": (START + timedelta(minutes=minute)).isoformat(),
        "request": {"model": model, "messages": messages},
        "response": {"choices": [{"message": assistant(reply)}], "usage": usage},
        **more,
    }


def failed_call(messages, status=429, **more):
    error = {"error": {"type": "rate_limit_error", "message": "Slow down, key sk-FAKE-123"}}
    return call(messages, **more) | {"status": status, "response": error}


def textbook_chat(turns=20, model="gpt-4o", name="textbook", reported=False, start=START):
    """A system prompt of 500 tokens, then 50 in and 200 out a turn."""
    messages = [system(sized(497))]  # Every request has 3 tokens of its own.
    for turn in range(turns):
        reply = assistant(
            sized(200, 999 - turn), timestamp=(start + timedelta(minutes=turn)).isoformat()
        )
        if reported:
            reply["usage"] = usage(550 + 250 * turn, 200)
        messages += [user(sized(50, turn)), reply]
    return {"id": name, "model": model, "messages": messages}


def write_lines(path, *records):
    lines = (r if isinstance(r, str) else json.dumps(r, ensure_ascii=False) for r in records)
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def scenario(**changes):
    return {
        "name": "account",
        "language": "en",
        "plant": "Our account ID is ACC-7731.",
        "plant_at": 2,
        "turns": 20,
        "ask": "What is our account ID?",
        "expect": ["ACC-7731"],
    } | changes

"""Conversations whose usage is written out by hand, as a provider would report it."""

from ctxdash.prompts.messages import REQUEST_OVERHEAD, read_messages
from tests.builders import assistant, call, claude_usage, sized, system, usage, user

SONNET = "claude-sonnet-4-5"
MARK = {"cache_control": {"type": "ephemeral"}}


def size(messages):
    return REQUEST_OVERHEAD + sum(message.tokens for message in read_messages(messages))


def request(turn, system_tokens=2000, salt=0):
    """The messages at a turn, from 1. Each turn adds 1,000 tokens."""
    messages = [system(sized(system_tokens, salt))]
    for number in range(1, turn + 1):
        messages += [user(sized(500, number)), assistant(answer(number))]
    return messages[:-1]


def answer(turn):
    return sized(500, 500 + turn)


def billed(messages, read=0, written=None, model=SONNET, minute=0, name="c", for_an_hour=0):
    """One call. Claude writes all that it didn't read, unless told otherwise."""
    tokens = size(messages)
    if model.startswith("claude"):
        written = tokens - read if written is None else written
        counts = claude_usage(tokens - read - written, read, written, 500)
        counts["cache_creation"] = {
            "ephemeral_5m_input_tokens": written - for_an_hour,
            "ephemeral_1h_input_tokens": for_an_hour,
        }
    else:
        counts = usage(tokens, 500, read)
    last_question = next(m for m in reversed(messages) if m["role"] == "user")["content"]
    turn = int(last_question[:3]) if last_question[:3].isdigit() else 400
    return call(messages, answer(turn), model, counts, minute, conversation_id=name)


def claude_chat(name="c", turns=12, caches="everything", pause=1, system_tokens=2000):
    """A chat that marks "everything", its "system" prompt or "nothing", for five minutes."""
    records = []
    held = 0
    for turn in range(1, turns + 1):
        messages = request(turn, system_tokens)
        marked = {"everything": size(messages), "system": system_tokens, "nothing": 0}[caches]
        read = held if pause <= 5 else 0
        records.append(billed(messages, read, marked - read, minute=turn * pause, name=name))
        held = marked
    return records

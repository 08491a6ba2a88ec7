"""Puts kept messages together again as the history that an app would hand to the library."""

from collections.abc import Sequence
from typing import Any

from ctxdash.prompts.blocks import compact_json
from ctxdash.prompts.messages import Kind, read_messages
from ctxdash.rehearsal.kept import KeptCall, KeptMessage

RawMessage = dict[str, Any]
# A trimmed prompt: the index of each message that is sent as it was, and any other in full.
Trimmed = list[int | RawMessage]


def history_of(kept: Sequence[KeptMessage]) -> list[RawMessage]:
    """Makes one message of each, so that a strategy counts what it would have counted."""
    messages = []
    unanswered: dict[str, KeptCall] = {}  # By the id that we give it.
    for at, message in enumerate(kept):
        if message.kind == Kind.TOOL:
            messages.append(_results_message(message, unanswered))
            continue
        raw: RawMessage = {"role": str(message.kind), "content": message.prose}
        if message.kind == Kind.ASSISTANT:
            # Nine letters and digits, which is all that Mistral takes.
            unanswered = {f"c{at:05}{n:03}": call for n, call in enumerate(message.calls)}
        if message.calls:
            raw["tool_calls"] = [_tool_call(key, call) for key, call in unanswered.items()]
        if message.is_signed:  # The thinking wasn't kept, but it binds where a cut may fall.
            raw["thinking_blocks"] = [{"type": "redacted_thinking"}]
        messages.append(raw)
    return messages


def as_trimmed(history: Sequence[RawMessage], sent: Sequence[RawMessage]) -> Trimmed:
    """Writes what the library would send in terms of the history. A cache mark is no change."""
    index_of = {id(message): at for at, message in enumerate(history)}
    fingerprints = [message.fingerprint for message in read_messages(history)]
    trimmed: Trimmed = []
    before = len(history)
    for message in reversed(sent):
        at = index_of.get(id(message))
        if at is None:
            fingerprint = read_messages([message])[0].fingerprint
            at = next((n for n in reversed(range(before)) if fingerprints[n] == fingerprint), None)
        trimmed.append(message if at is None else at)
        before = before if at is None else at
    return trimmed[::-1]


def messages_of(trimmed: Trimmed, history: Sequence[RawMessage]) -> list[RawMessage]:
    return [history[item] if isinstance(item, int) else item for item in trimmed]


def _tool_call(call_id: str, call: KeptCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": compact_json(call.arguments)}
    return {"id": call_id, "type": "function", "function": function}


def _results_message(message: KeptMessage, unanswered: dict[str, KeptCall]) -> RawMessage:
    """Gives one result in OpenAI's form, and several in Anthropic's, where they share a message."""
    blocks = [
        {
            "type": "tool_result",
            "tool_use_id": _take_call(unanswered, result.id, message.tool_names),
            "content": result.text,
        }
        for result in message.results
    ]
    if len(blocks) > 1:
        return {"role": "user", "content": blocks}
    [block] = blocks
    return {"role": "tool", "tool_call_id": block["tool_use_id"], "content": block["content"]}


def _take_call(unanswered: dict[str, KeptCall], stored_id: str, names: Sequence[str]) -> str:
    """Removes the call that a result answers, and gives its id; "" if it answers none."""
    by_id = [key for key, call in unanswered.items() if stored_id and call.id == stored_id]
    by_name = [key for key, call in unanswered.items() if call.name in names]
    key = next(iter([*by_id, *by_name, *unanswered]), "")
    unanswered.pop(key, None)
    return key

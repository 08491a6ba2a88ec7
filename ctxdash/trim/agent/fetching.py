"""A ready tool with which a model gets a removed step back from the app's own history."""

from collections.abc import Sequence
from typing import Any

from ctxdash.prompts.messages import Kind, read_messages
from ctxdash.trim.forms import form_of, guess_api

_NAME = "fetch_step"
_DESCRIPTION = (
    "Returns one earlier step of this conversation in full: what was written and called, and "
    "what came back. Use it for a step that was removed to save space. Nothing is run again, so "
    "a file may have changed since."
)
_PARAMETERS = {
    "type": "object",
    "properties": {"step": {"type": "integer", "description": "The step's number, from 1."}},
    "required": ["step"],
    "additionalProperties": False,
}

FETCH_STEP_TOOL = {
    "type": "function",
    "function": {"name": _NAME, "description": _DESCRIPTION, "parameters": _PARAMETERS},
}
FETCH_STEP_TOOL_ANTHROPIC = {
    "name": _NAME,
    "description": _DESCRIPTION,
    "input_schema": _PARAMETERS,
}
FETCH_STEP_TOOL_RESPONSES = {
    "type": "function",
    "name": _NAME,
    "description": _DESCRIPTION,
    "parameters": _PARAMETERS,
    "strict": True,
}


def fetch_step(messages: Sequence[Any], step: object) -> str:
    """Answers a call of the tool from the full history `messages`, in any form that `trim` takes.

    A step's text runs from its assistant message up to the next. `step` comes from the model,
    so a wrong one gets an answer that it can act on, and no exception.
    """
    messages = list(messages)
    chat = form_of(messages, guess_api(messages)).as_chat(messages)
    history = [message for message in read_messages(chat) if message.kind != Kind.SYSTEM]
    starts = [at for at, message in enumerate(history) if message.kind == Kind.ASSISTANT]
    numbers = [str(number) for number in range(1, len(starts) + 1)]
    if str(step).strip() not in numbers:
        return f"There is no such step. Give a whole number from 1 to {len(starts)}."
    index = numbers.index(str(step).strip())
    stop = [*starts, len(history)][index + 1]
    return "\n\n".join(f"{m.kind}:\n{m.text}" for m in history[starts[index] : stop])

"""Gives a generated transcript the times and usage that a provider would have reported."""

import random
from datetime import datetime, timedelta
from typing import Any

from ctxdash.messages import REQUEST_OVERHEAD, read_messages
from ctxdash.tool_schemas import count_tools

_CLAUDE_TOKENS_PER_OURS = 1.17
_CACHE_HIT_CHANCE = 0.85


def bill(transcript: dict[str, Any], start: datetime, dice: random.Random) -> None:
    model, messages = transcript["model"], transcript["messages"]
    scale = _CLAUDE_TOKENS_PER_OURS if model.startswith("claude") else 1
    sent, cached, now = REQUEST_OVERHEAD + count_tools(transcript.get("tools")), 0, start
    for raw, message in zip(messages, read_messages(messages), strict=True):
        now += timedelta(
            seconds=dice.uniform(15, 90) if raw["role"] == "user" else dice.uniform(1, 6)
        )
        if raw["role"] == "assistant":
            prompt, output = round(sent * scale), round(message.content_tokens * scale)
            warm = cached if dice.random() < _CACHE_HIT_CHANCE else 0
            raw |= {"timestamp": now.isoformat(), "usage": _usage(model, prompt, output, warm)}
            cached = prompt
        sent += message.tokens


def _usage(model: str, prompt: int, output: int, warm: int) -> dict[str, Any]:
    minimum, step = (64, 64) if model.startswith("deepseek") else (1024, 128)
    warm = warm if warm >= minimum else 0
    if model.startswith("claude"):
        written = prompt - warm - REQUEST_OVERHEAD if prompt >= minimum else 0
        return {
            "input_tokens": prompt - warm - written,
            "cache_read_input_tokens": warm,
            "cache_creation_input_tokens": written,
            "output_tokens": output,
        }
    return {
        "prompt_tokens": prompt,
        "completion_tokens": output,
        "prompt_tokens_details": {"cached_tokens": warm // step * step},
    }

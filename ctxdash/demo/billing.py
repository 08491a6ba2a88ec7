"""Gives a generated transcript the times and usage that a provider would have reported."""

import random
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Any

from ctxdash.prompts.breakdown import breakdown_of
from ctxdash.prompts.tool_schemas import count_tools
from ctxdash.trim import Policy
from ctxdash.trim.apply import Trimmer
from ctxdash.trim.history import History

_CLAUDE_TOKENS_PER_OURS = 1.17
_CACHE_HIT_CHANCE = 0.85


def bill(transcript: dict[str, Any], start: datetime, dice: random.Random, policy: Policy) -> None:
    """Each reply also gets `sent`: its prompt's parts under `policy`, the trimmer's result, and times."""
    model, tools = transcript["model"], transcript.get("tools")
    history = History.read(transcript["messages"])
    scale = _CLAUDE_TOKENS_PER_OURS if model.startswith("claude") else 1
    now, state, cached = start, None, list[Any]()
    for at, (raw, message) in enumerate(zip(history.raw, history.parsed, strict=True)):
        pause = dice.uniform(15, 90) if raw["role"] == "user" else dice.uniform(1, 6)
        now += timedelta(seconds=pause)
        if raw["role"] != "assistant":
            continue
        result = Trimmer(history.first(at), policy, state, tools=tools).result()
        sent, state = history.parsed_as(result.messages), result.state
        sizes = breakdown_of(sent, count_tools(tools))
        same = takewhile(lambda pair: pair[0] == pair[1], zip(sent, cached, strict=False))
        warm = sizes.tools + sum(each.tokens for each, _ in same)
        warm *= bool(cached) and dice.random() < _CACHE_HIT_CHANCE
        counts = (round(scale * tokens) for tokens in (sizes.total, message.content_tokens, warm))
        first_token = round(dice.uniform(250, 600) + (sizes.total - warm) / 15)
        times = (first_token, first_token + 15 * message.content_tokens)
        raw |= {
            "timestamp": now.isoformat(),
            "usage": _usage(model, *counts),
            "sent": (sizes, result, times),
        }
        cached = sent


def _usage(model: str, prompt: int, output: int, warm: int) -> dict[str, Any]:
    minimum, step = (64, 64) if model.startswith("deepseek") else (1024, 128)
    warm = warm if warm >= minimum else 0
    if model.startswith("claude"):
        written = prompt - warm - 3 if prompt >= minimum else 0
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

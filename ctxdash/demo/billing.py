"""Gives a generated transcript the times and usage that a provider would have reported."""

import random
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from ctxdash.prompts.breakdown import Breakdown, breakdown_of
from ctxdash.prompts.messages import Message
from ctxdash.prompts.tool_schemas import count_tools
from ctxdash.trim import Policy, Result
from ctxdash.trim.apply import Trimmer
from ctxdash.trim.history import History

_CLAUDE_TOKENS_PER_OURS = 1.17
_CACHE_HIT_CHANCE = 0.85


class Timing(NamedTuple):
    first_token_ms: int
    latency_ms: int


class SentPrompt(NamedTuple):
    """What the gateway would have recorded of a call, beyond its usage."""

    sizes: Breakdown  # Of the prompt as it was trimmed.
    result: Result
    timing: Timing


def bill(transcript: dict[str, Any], start: datetime, dice: random.Random, policy: Policy) -> None:
    """Adds `timestamp`, `usage` and `sent`, a SentPrompt, to each reply, as if under `policy`."""
    model = transcript["model"]
    tools = transcript.get("tools")
    history = History.read(transcript["messages"])
    scale = _CLAUDE_TOKENS_PER_OURS if model.startswith("claude") else 1
    now = start
    state = None
    previous_prompt: list[Message] = []
    for at, (raw, message) in enumerate(zip(history.raw, history.parsed, strict=True)):
        pause = dice.uniform(15, 90) if raw["role"] == "user" else dice.uniform(1, 6)
        now += timedelta(seconds=pause)
        if raw["role"] != "assistant":
            continue
        result = Trimmer(history.first(at), policy, state, tools=tools).result()
        state = result.state
        prompt = history.parsed_as(result.messages)
        sizes = breakdown_of(prompt, count_tools(tools))
        cached = 0
        if previous_prompt and dice.random() < _CACHE_HIT_CHANCE:
            cached = sizes.tools + _shared_prefix_tokens(prompt, previous_prompt)
        first_token_ms = round(dice.uniform(250, 600) + (sizes.total - cached) / 15)
        timing = Timing(first_token_ms, first_token_ms + 15 * message.content_tokens)
        raw["timestamp"] = now.isoformat()
        raw["usage"] = _usage(
            model,
            prompt=round(scale * sizes.total),
            output=round(scale * message.content_tokens),
            cached=round(scale * cached),
        )
        raw["sent"] = SentPrompt(sizes, result, timing)
        previous_prompt = prompt


def _shared_prefix_tokens(prompt: list[Message], previous: list[Message]) -> int:
    tokens = 0
    for message, earlier in zip(prompt, previous, strict=False):
        if message != earlier:
            break
        tokens += message.tokens
    return tokens


def _usage(model: str, *, prompt: int, output: int, cached: int) -> dict[str, Any]:
    """Writes token counts as the model's provider would, by its rules for caching."""
    is_deepseek = model.startswith("deepseek")
    fewest_cached = 64 if is_deepseek else 1024
    block = 64 if is_deepseek else 128
    if cached < fewest_cached:
        cached = 0
    if model.startswith("claude"):
        written = prompt - cached - 3 if prompt >= fewest_cached else 0
        return {
            "input_tokens": prompt - cached - written,
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": written,
            "output_tokens": output,
        }
    return {
        "prompt_tokens": prompt,
        "completion_tokens": output,
        "prompt_tokens_details": {"cached_tokens": cached // block * block},
    }

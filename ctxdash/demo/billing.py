"""Gives a generated transcript the times and usage that a provider would have reported."""

import random
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from ctxdash.demo.caches import Cache, CacheUse, rules_of
from ctxdash.prompts.breakdown import Breakdown, breakdown_of, breakdowns
from ctxdash.prompts.cache_marks import NO_MARKS, CacheMarks, read_marks
from ctxdash.prompts.messages import Message
from ctxdash.prompts.tool_schemas import count_tools
from ctxdash.trim import Policy
from ctxdash.trim.apply import Trimmer
from ctxdash.trim.history import History

_CLAUDE_TOKENS_PER_OURS = 1.17
_LONG_PAUSE_CHANCE = 0.08  # That a person steps away before their next message.


class Timing(NamedTuple):
    first_token_ms: int
    latency_ms: int


class SentPrompt(NamedTuple):
    """What the gateway would have recorded of a call, beyond its usage."""

    sizes: Breakdown  # Of the prompt as it was trimmed.
    tokens_before: int
    reasons: list[str]
    was_marked: bool
    timing: Timing


class _Request(NamedTuple):
    """What reaches the provider. The demo's apps set no cache marks of their own."""

    prompt: list[Message]
    marks: CacheMarks
    reasons: list[str]


class _Gateway:
    """Runs a policy over one conversation's calls, in order."""

    def __init__(self, policy: Policy, transcript: dict[str, Any]) -> None:
        self._policy = policy
        self._tools = transcript.get("tools")
        self._rules = rules_of(transcript["model"])
        self._state: dict[str, Any] | None = None

    def forward(self, history: History, now: datetime) -> _Request:
        trimmer = Trimmer(
            history,
            self._policy,
            self._state,
            tools=self._tools,
            now=now,
            cache_rules=self._rules,
            request_fields={},
        )
        result = trimmer.result()
        self._state = result.state
        marks = read_marks(result.messages, result.request)
        return _Request(history.parsed_as(result.messages), marks, result.reasons)


def bill(
    transcript: dict[str, Any], start: datetime, dice: random.Random, policy: Policy | None
) -> None:
    """Adds `timestamp`, `usage` and `sent`, a SentPrompt, to each reply, under `policy` if any."""
    model = transcript["model"]
    history = History.read(transcript["messages"])
    scale = _CLAUDE_TOKENS_PER_OURS if model.startswith("claude") else 1
    cache = Cache(rules_of(model), count_tools(transcript.get("tools")), scale)
    gateway = _Gateway(policy, transcript) if policy else None
    whole_sizes = list(breakdowns(history.parsed, cache.tool_tokens))
    now = start
    for at, (raw, message) in enumerate(zip(history.raw, history.parsed, strict=True)):
        now += _pause_before(raw["role"], dice)
        if raw["role"] != "assistant":
            continue
        if gateway:
            request = gateway.forward(history.first(at), now)
            sizes = breakdown_of(request.prompt, cache.tool_tokens)
        else:
            request = _Request(history.parsed[:at], NO_MARKS, reasons=[])
            sizes = whole_sizes[at]
        use = cache.serve(request.prompt, request.marks, now)
        prompt_tokens = round(scale * sizes.total)
        first_token_ms = round(dice.uniform(250, 600) + (prompt_tokens - use.read) / 15)
        raw["timestamp"] = now.isoformat()
        raw["usage"] = _usage(model, prompt_tokens, round(scale * message.content_tokens), use)
        raw["sent"] = SentPrompt(
            sizes=sizes,
            tokens_before=whole_sizes[at].total,
            reasons=request.reasons,
            was_marked=bool(request.marks.marks),
            timing=Timing(first_token_ms, first_token_ms + 15 * message.content_tokens),
        )


def _pause_before(role: str, dice: random.Random) -> timedelta:
    if role != "user":
        return timedelta(seconds=dice.uniform(1, 6))
    if dice.random() < _LONG_PAUSE_CHANCE:
        return timedelta(minutes=dice.uniform(4, 25))
    return timedelta(seconds=dice.uniform(15, 90))


def _usage(model: str, prompt: int, output: int, use: CacheUse) -> dict[str, Any]:
    """Writes token counts as the model's provider would."""
    if model.startswith("claude"):
        return {
            "input_tokens": prompt - use.read - use.written,
            "cache_read_input_tokens": use.read,
            "cache_creation_input_tokens": use.written,
            "cache_creation": {
                "ephemeral_5m_input_tokens": use.written - use.written_for_long,
                "ephemeral_1h_input_tokens": use.written_for_long,
            },
            "output_tokens": output,
        }
    return {
        "prompt_tokens": prompt,
        "completion_tokens": output,
        "prompt_tokens_details": {"cached_tokens": use.read},
    }

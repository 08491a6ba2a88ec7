"""The library's `trim`: one call that applies a policy to an app's own messages."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from ctxdash.embeddings import Embed
from ctxdash.prompts.input_limit import InputLimit
from ctxdash.providers.apis import Api
from ctxdash.providers.cache_rules import find_cache_rules
from ctxdash.providers.catalog import find_listing
from ctxdash.providers.message_rules import message_rules
from ctxdash.trim.agent.timing import CachePrices
from ctxdash.trim.apply import Result, Trimmer
from ctxdash.trim.history import History
from ctxdash.trim.policy import Policy
from ctxdash.trim.summarizing import Summarize


def trim(
    messages: Sequence[Any],
    policy: Policy,
    state: Mapping[str, Any] | None = None,
    tools: Sequence[Any] | None = None,
    model: str | None = None,
    summarize: Summarize | None = None,
    embed: Embed | None = None,
    *,
    input_limit: int | None = None,
    task_finished: bool = False,
    now: datetime | None = None,
    correction: float = 1,
    system: str | Sequence[Any] | None = None,
    request: Mapping[str, Any] | None = None,
) -> Result:
    """Chooses what to send from the full history `messages`, which is not modified.

    `state` is the previous result's. `summarize(previous_summary, messages)` returns the
    new summary; without it, the built-in extractive summariser serves. `embed(texts)`
    returns a vector for each, to help `selective` rank. `model` gives the input limit
    that budget % is a share of, unless `input_limit` does. `task_finished` says that the
    current turn begins a new task. `correction` is the provider's tokens for each of ours.

    The policy's `cache` needs `model`, for its cache's rules, and goes by `now` for pauses.
    `agent` times its cuts by the same two.
    `system` is Anthropic's top-level system prompt. `request` shows the request's other
    fields, such as a top-level `cache_control`. The result's `request` has those to change.
    """
    listing = find_listing(model) if model and policy.reads("budget_pct") else None
    if listing and not input_limit:
        input_limit = listing.input_limit
    cache_rules = find_cache_rules(model) if model else None
    tariff = listing.tariff(datetime.now(UTC)) if listing and policy.spec.times_its_cuts else None
    if system:
        messages = [{"role": "system", "content": system}, *messages]
    trimmer = Trimmer(
        History.read(messages, policy.pin_patterns),
        policy,
        state,
        tools=tools,
        embed=embed,
        limit=InputLimit(input_limit, correction),
        task_finished=task_finished,
        now=now,
        cache_rules=cache_rules,
        cache_prices=CachePrices.of(tariff, cache_rules),
        request_fields=request,
        rules=message_rules(model or "", Api.MESSAGES if system else Api.CHAT),
    )
    result = trimmer.result(summarize)
    return _with_system_apart(result, system) if system else result


def _with_system_apart(result: Result, system: str | Sequence[Any]) -> Result:
    """Takes the system prompt out of the messages again, and into `request` if it was marked."""
    sent_system, *messages = result.messages
    request = dict(result.request)
    if sent_system["content"] != system:
        request["system"] = sent_system["content"]
    return replace(result, messages=messages, request=request)

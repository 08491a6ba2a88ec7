"""The library's `trim`: one call that applies a policy to an app's own messages."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from ctxdash.embeddings import Embed
from ctxdash.prompts.cache_marks import CACHE_CONTROL
from ctxdash.prompts.input_limit import InputLimit, reply_tokens_of
from ctxdash.prompts.langchain_messages import chat_tools, langchain_tools
from ctxdash.prompts.messages import read_messages
from ctxdash.providers.apis import Api
from ctxdash.providers.cache_rules import CacheRules, find_cache_rules
from ctxdash.providers.catalog import find_listing
from ctxdash.providers.message_rules import message_rules
from ctxdash.trim.agent.timing import CachePrices
from ctxdash.trim.apply import Result, Trimmer
from ctxdash.trim.copies import cleared
from ctxdash.trim.forms import CHAT, RESPONSES, Form, form_of, guess_api
from ctxdash.trim.history import History
from ctxdash.trim.limits import caps_of
from ctxdash.trim.policy import Policy
from ctxdash.trim.summarizing import Summarize

_APIS = (Api.CHAT, Api.MESSAGES, Api.RESPONSES)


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
    max_output_tokens: int | None = None,
    api: str | None = None,
) -> Result:
    """Chooses what to send from the full history `messages`, which is not modified.

    It may hold Chat's or Anthropic's messages, Responses items or LangChain's messages, and the
    result holds the same kind. `api` is `chat`, `messages` or `responses`; by default the shapes
    of the messages and tools tell.

    `state` is the previous result's. `summarize(previous_summary, messages)` returns the
    new summary; without it, the built-in extractive summariser serves. `embed(texts)`
    returns a vector for each, to help `selective` rank. `model` gives the input limit
    that budget % is a share of, unless `input_limit` does. `task_finished` says that the
    current turn begins a new task. `correction` is the provider's tokens for each of ours.

    The policy's `cache` needs `model`, for its cache's rules, and goes by `now` for pauses.
    `agent` times its cuts by the same two.
    `system` is Anthropic's top-level system prompt. `request` shows the request's other
    fields, such as a top-level `cache_control`. The result's `request` has those to change.
    The budget leaves room for `max_output_tokens`, which `request` may state instead.
    """
    if isinstance(messages, str):
        raise ValueError("messages must be a list, and not a string")
    if api is not None and api not in _APIS:
        raise ValueError(f"Unknown api {api!r}: choose {', '.join(_APIS)}.")
    messages = list(messages)
    fields = request or {}
    given_tools = tools or fields.get("tools")
    called_in = Api(api) if api else guess_api(messages, given_tools, fields, bool(system))
    form = form_of(messages, called_in)
    schemas = chat_tools(given_tools) if given_tools and form.is_langchain else given_tools
    if request is not None and schemas:
        request = {**request, "tools": schemas}
    opening = _opening(system, fields, form)

    listing = find_listing(model) if model and policy.reads("budget_pct") else None
    if listing and not input_limit:
        input_limit = listing.input_limit
    limit = InputLimit(input_limit, correction, listing.reply_allowance if listing else 0)
    limit = limit.leaving_room(max_output_tokens or reply_tokens_of(fields))
    cache_rules = find_cache_rules(model) if model else None
    tariff = listing.tariff(datetime.now(UTC)) if listing and policy.spec.times_its_cuts else None

    chat = [*opening, *form.as_chat(messages)]
    trimmer = Trimmer(
        History.read(chat, policy.pin_patterns, model or "", request),
        policy,
        state,
        tools=schemas,
        embed=embed,
        limit=limit,
        task_finished=task_finished,
        now=now,
        cache_rules=_rules_for_marks(cache_rules, form),
        cache_prices=CachePrices.of(tariff, cache_rules),
        request_fields=request,
        rules=message_rules(model or "", called_in),
    )
    result = trimmer.result(_in_form(summarize, form))
    if uncleared := _uncleared_tokens(trimmer, form):
        tokens = result.tokens_after + uncleared
        is_over = result.over_budget or tokens > caps_of(policy, limit).tokens
        result = replace(result, tokens_after=tokens, over_budget=is_over)

    changed = dict(result.request)
    if opening and result.messages[0]["content"] != opening[0]["content"]:
        changed["system"] = result.messages[0]["content"]
    if "tools" in changed and given_tools and form.is_langchain:
        changed["tools"] = langchain_tools(given_tools, changed["tools"])
    sent = form.from_chat(result.messages[len(opening) :])
    return replace(result, messages=sent, request=changed)


def _opening(system: object, fields: Mapping[str, Any], form: Form) -> list[dict[str, Any]]:
    """Gives the system prompt that stands outside the messages, as a message to go before them."""
    if form is RESPONSES:
        instructions = system or fields.get("instructions")
        return [{"role": "instructions", "content": instructions}] if instructions else []
    return [{"role": "system", "content": system}] if system else []


def _rules_for_marks(rules: CacheRules | None, form: Form) -> CacheRules | None:
    if rules and rules.mark_field == CACHE_CONTROL and form is RESPONSES:
        return rules.without_additions()  # No item takes that mark.
    return rules


def _in_form(summarize: Summarize | None, form: Form) -> Summarize | None:
    """Has the app's summariser get its messages in the app's own form."""
    if summarize is None:
        return None
    return lambda previous, messages: summarize(previous, form.from_chat(messages))


def _uncleared_tokens(trimmer: Trimmer, form: Form) -> int:
    """Counts what the plan clears and yet is sent, as its type has no place for a notice."""
    if form is CHAT:
        return 0
    history = trimmer.history
    tokens = 0
    for part in trimmer.edit.parts:
        if part.at is not None and part.is_cleared:
            whole = history.raw[part.at]
            if form.from_chat([cleared(whole)]) == form.from_chat([whole]):
                tokens += history.parsed[part.at].tokens - read_messages([cleared(whole)])[0].tokens
    return tokens

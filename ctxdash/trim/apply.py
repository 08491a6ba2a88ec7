"""The library's one function."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from ctxdash.embeddings import Embed
from ctxdash.prompts.messages import Kind, Message
from ctxdash.prompts.tokens import count_text, truncate
from ctxdash.prompts.tool_schemas import count_tools
from ctxdash.providers.catalog import find_listing
from ctxdash.trim.caps import Caps
from ctxdash.trim.extractive import allowance, summarize_extractively
from ctxdash.trim.history import History
from ctxdash.trim.outline import Outline
from ctxdash.trim.pins import Pins
from ctxdash.trim.plan import Request
from ctxdash.trim.planner import make_plan
from ctxdash.trim.policy import STRATEGIES, Policy
from ctxdash.trim.rendering import messages_to_send, reasons_for
from ctxdash.trim.saved_state import Memory
from ctxdash.trim.state import State, Summary, SummaryFailed, SummaryPending
from ctxdash.trim.strategies.layered import fold_layered

Summarize = Callable[[str, list[Any]], str]

logger = logging.getLogger("ctxdash.trim")


@dataclass(frozen=True)
class Result:
    messages: list[Any]
    state: dict[str, Any]
    tokens_before: int
    tokens_after: int
    reasons: list[str]
    over_budget: bool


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
) -> Result:
    """Chooses what to send from the full history `messages`, which is not modified.

    `state` is the previous result's. `summarize(previous_summary, messages)` returns the
    new summary; without it, the built-in extractive summariser serves. `embed(texts)`
    returns a vector for each, to help `selective` rank. `model` gives the input limit
    that budget % is a share of, unless `input_limit` does. `task_finished` says that the
    current turn begins a new task. `correction` is the provider's tokens for each of ours.
    """
    if model and not input_limit and "budget_pct" in STRATEGIES[policy.strategy]:
        listing = find_listing(model)
        input_limit = listing.input_limit if listing else None
    history = History.read(messages, policy.pin_patterns)
    trimmer = Trimmer(
        history, policy, state, tools, embed, input_limit, task_finished, now, correction
    )
    return trimmer.result(summarize)


class Trimmer:
    """`trim` in steps, for a caller whose summaries are written while the conversation goes on."""

    def __init__(
        self,
        history: History,
        policy: Policy,
        state: Mapping[str, Any] | None,
        tools: Sequence[Any] | None = None,
        embed: Embed | None = None,
        input_limit: int | None = None,
        task_finished: bool = False,
        now: datetime | None = None,
        correction: float = 1,
    ) -> None:
        self.history, self.policy, self._input_limit = history, policy, input_limit
        self._memory = Memory(state, policy, history.parsed)
        self._caps, used = Caps.of(policy, input_limit, correction), STRATEGIES[policy.strategy]
        outline = Outline(history.parsed, history.facts_at, partial(self._memory.vectors, embed))
        self.request = Request.of(outline, len(history.parsed), count_tools(tools))
        self.request.task_finished = task_finished
        if "max_age_minutes" in used and policy.max_age_minutes is not None:
            self.request.turn_times = self._memory.turn_times(history.raw, now)
        self.state = self._memory.state
        if "summary_max_tokens" in used and self.state.summary.tokens > policy.summary_max_tokens:
            self.state = self.state._replace(summary=_summary(self.state.summary.text, policy))
        self.wanted_turns = 0  # How many a summary that was deferred should cover.

    def adopt(self, turns: int, text: str) -> None:
        """Takes a summary of the first `turns` turns in place of the one it has."""
        request, state = self.request, self.state
        if turns < state.folded_turns:
            state = State(task_turn=state.task_turn)
        if self.policy.strategy == "layered":
            state = fold_layered(request, self.policy, self._caps, state, turns)
        stop = request.outline.turn_start(turns)
        summary = _summary(text, self.policy)
        self.state = state.cut(
            request.outline, request.turn, stop, folded_turns=turns, summary=summary
        )

    def result(self, summarize: Summarize | None = None, *, defer: bool = False) -> Result:
        messages, parsed = self.history.raw, self.history.parsed
        policy, request = self.policy, self.request
        fold = self._defer if defer else partial(_fold, messages, parsed, policy, summarize)
        plan = make_plan(request, policy, self._caps, self.state, fold)
        self.state = plan.state

        sent = messages_to_send(messages, plan)
        reasons = [*reasons_for(plan), *self._memory.notices]
        if policy.strategy == "budget" and not self._input_limit:
            reasons.append("The model's input limit is unknown, so budget % was not applied.")
        # The plan's sizes of notes and cleared results are near; these are exact.
        frame = request.tokens - request.outline.tokens_before[-1]
        after = frame + sum(message.tokens for message in self.history.parsed_as(sent))
        is_over = plan.over_budget or (after > self._caps.tokens and policy.strategy != "full")
        return Result(sent, self._memory.dump(plan.state), request.tokens, after, reasons, is_over)

    def _defer(self, previous: Summary, start: int, stop: int, pins: Pins) -> Summary:
        self.wanted_turns = self.request.outline.turn_at(stop)
        raise SummaryPending


def _fold(
    messages: list[Any],
    parsed: list[Message],
    policy: Policy,
    summarize: Summarize | None,
    previous: Summary,
    start: int,
    stop: int,
    pins: Pins,
) -> Summary:
    folded = [at for at in range(start, stop) if parsed[at].kind != Kind.SYSTEM]
    if summarize is not None:
        return _summary(_ask(summarize, previous.text, [messages[at] for at in folded]), policy)
    size = allowance(policy, previous.allowance, sum(parsed[at].tokens for at in folded))
    beside = pins if policy.strategy == "layered" else None
    text = summarize_extractively(previous.text, (parsed[at] for at in folded), size, beside)
    return _summary(text, policy)._replace(allowance=size)


def _ask(summarize: Summarize, previous: str, messages: list[Any]) -> str:
    try:
        text = summarize(previous, messages)
    except Exception as error:
        logger.warning("The summary failed.", exc_info=True)
        # Only the type and status: an error's text can hold a key or the user's words.
        status = getattr(error, "status_code", "")
        raise SummaryFailed(f"{type(error).__name__} {status}".strip()) from error
    if not isinstance(text, str) or not text.strip():
        raise SummaryFailed("the summariser returned no text")
    return text


def _summary(text: str, policy: Policy) -> Summary:
    text = truncate(text.strip(), policy.summary_max_tokens)
    tokens = count_text(text)
    return Summary(text, tokens, allowance=tokens)

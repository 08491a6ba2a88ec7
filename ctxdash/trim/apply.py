"""Applies a plan to real messages."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from ctxdash.catalog import find_listing
from ctxdash.messages import SUMMARY_ACKNOWLEDGEMENT, SUMMARY_HEADING, Kind, read_messages
from ctxdash.tokens import count_text, truncate
from ctxdash.tool_schemas import count_tools
from ctxdash.trim.extractive import summarize_extractively
from ctxdash.trim.outline import Outline
from ctxdash.trim.plan import Plan, Request, make_plan
from ctxdash.trim.policy import Policy
from ctxdash.trim.rolling import State, Summary, SummaryFailed

Summarize = Callable[[str, list[Any]], str]
Embed = Callable[[list[str]], Sequence[Sequence[float]]]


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
) -> Result:
    """Chooses what to send from the full history `messages`, which is not modified.

    `state` is the previous result's. `summarize(previous_summary, messages)` returns the
    new summary; without it, the built-in extractive summariser serves. `model` gives the
    input limit that budget % is a share of, unless `input_limit` does. No strategy ranks
    by relevance, so `embed` is never called.
    """
    messages = list(messages)
    parsed = read_messages(messages)
    cap = policy.summary_max_tokens

    def fold(previous: Summary, start: int, stop: int) -> Summary:
        folded = [at for at in range(start, stop) if parsed[at].kind != Kind.SYSTEM]
        if summarize is None:
            text = summarize_extractively(previous.text, (parsed[at] for at in folded), cap)
        else:
            text = _ask(summarize, previous.text, [messages[at] for at in folded])
        return _summary(text, cap)

    if policy.strategy == "budget" and model and not input_limit:
        listing = find_listing(model)
        input_limit = listing.input_limit if listing else None
    request = Request(Outline(parsed), len(parsed), count_tools(tools), input_limit)
    plan = make_plan(request, policy, _load_state(state, policy), fold)
    return Result(
        messages=_to_send(messages, plan),
        state=asdict(plan.state),
        tokens_before=request.tokens,
        tokens_after=plan.tokens,
        reasons=_reasons(plan, policy),
        over_budget=plan.over_budget,
    )


def _ask(summarize: Summarize, previous: str, messages: list[Any]) -> str:
    try:
        text = summarize(previous, messages)
    except Exception as error:
        # Only the type and status: an error's text can hold a key or the user's words.
        status = getattr(error, "status_code", "")
        raise SummaryFailed(f"{type(error).__name__} {status}".strip()) from error
    if not isinstance(text, str) or not text.strip():
        raise SummaryFailed("the summariser returned no text")
    return text


def _summary(text: str, max_tokens: int) -> Summary:
    text = truncate(text.strip(), max_tokens)
    return Summary(text, count_text(text))


def _load_state(saved: Mapping[str, Any] | None, policy: Policy) -> State:
    if not saved:
        return State()
    try:
        state = State(**{**saved, "summary": Summary(**saved["summary"])})
    except (KeyError, TypeError):
        raise ValueError("state must be the state of an earlier result, or None") from None
    if policy.strategy == "summary" and state.summary.tokens > policy.summary_max_tokens:
        return replace(state, summary=_summary(state.summary.text, policy.summary_max_tokens))
    return state


def _summary_pair(summary: Summary) -> list[dict[str, str]]:
    # Strict templates refuse a second system message, and two user messages in a row.
    return [
        {"role": "user", "content": f"{SUMMARY_HEADING}\n{summary.text}"},
        {"role": "assistant", "content": SUMMARY_ACKNOWLEDGEMENT},
    ]


def _to_send(messages: list[Any], plan: Plan) -> list[Any]:
    sent = [messages[at] for stretch in plan.kept() for at in stretch]
    if plan.summary_tokens:
        after_system = plan.request.outline.history_start
        sent[after_system:after_system] = _summary_pair(plan.state.summary)
    return sent


def _reasons(plan: Plan, policy: Policy) -> list[str]:
    outline = plan.request.outline
    reasons = [
        f"Dropped {outline.history_count(cut.start, cut.stop)} message(s) from "
        f"{cut.start + 1} to {cut.stop}: {cut.reason}."
        for cut in plan.cuts
    ]
    if policy.strategy == "budget" and not plan.request.input_limit:
        reasons.append("The model's input limit is unknown, so budget % was not applied.")
    if plan.over_budget:
        reasons.append("What must be sent is over the caps.")
    return [*reasons, *plan.notices]

"""A rehearsal's results, as the command prints them."""

from typing import Any

from ctxdash.lib.numbers import money, percent, points
from ctxdash.rehearsal.agreement import Agreement
from ctxdash.services.rehearsal import wording
from ctxdash.services.rehearsal.results import Compared, Results, cost_of
from ctxdash.store.models import Conversation


def table_lines(results: Results) -> list[str]:
    rehearsal = results.rehearsal
    lines = [f"{rehearsal}: {rehearsal.policy.brief} on {rehearsal.model}", ""]
    if agreement := results.agreement:
        lines.append(_row("agreement", "calls", "trimmed", "full"))
        for aspect, each in results.by_aspect.items():
            lines.append(_rates(wording.ASPECT_NAMES[aspect].lower(), each))
        lines += [
            _rates("in all of these", agreement),
            "",
            f"Trimmed less full: {points(agreement.difference.value)} "
            f"({wording.difference_interval(agreement.difference)}), "
            f"over {wording.extent(agreement.calls, agreement.conversations)}.",
        ]
    lines += filter(None, [wording.conclusion(results), wording.reason(results)])
    cost = cost_of(rehearsal)
    lines.append("Its cost is unknown." if cost is None else f"It cost {money(cost)}.")
    if results.disagreements:
        lines.append(f"Read the disagreements on the dashboard, at {rehearsal.get_absolute_url()}")
    return lines


def _rates(name: str, agreement: Agreement) -> str:
    trimmed = percent(agreement.trimmed.value)
    return _row(name, f"{agreement.calls:,}", trimmed, percent(agreement.full.value))


def _row(name: str, calls: str, trimmed: str, full: str) -> str:
    return f"{name:<20}{calls:>7}{trimmed:>9}{full:>7}"


def results_as_dict(results: Results) -> dict[str, Any]:
    rehearsal = results.rehearsal
    cost = cost_of(rehearsal)
    sampled = Conversation.objects.filter(rehearsed_calls__rehearsal=rehearsal)
    names = dict(sampled.values_list("pk", "name"))
    return {
        "rehearsal": rehearsal.pk,
        "state": rehearsal.state,
        "policy": rehearsal.policy_definition,
        "model": rehearsal.model,
        "judge_model": rehearsal.judge_model or None,
        "verdict": results.verdict,
        "sentence": wording.summary(results),
        **_figures(results.agreement),
        "margin": results.agreement.margin if results.agreement else None,
        "aspects": {aspect: _figures(each) for aspect, each in results.by_aspect.items()},
        "sampled_calls": len(results.calls),
        "nothing_to_compare": results.nothing_to_compare,
        "marked": results.marked,
        "failed_calls": results.failed_requests,
        "token_share": results.token_share,
        "cost_usd": None if cost is None else float(cost),
        "notes": list(wording.caveats(results)),
        "disagreements": [_disagreement(each, names) for each in results.disagreements],
    }


def _figures(agreement: Agreement | None) -> dict[str, Any]:
    figures: dict[str, Any] = {
        "calls": agreement.calls if agreement else 0,
        "conversations": agreement.conversations if agreement else 0,
    }
    estimates = {
        "agreement": agreement.trimmed if agreement else None,
        "full_agreement": agreement.full if agreement else None,
        "difference": agreement.difference if agreement else None,
    }
    for name, estimate in estimates.items():
        figures[name] = estimate.value if estimate else None
        has_interval = estimate and estimate.low is not None
        figures[f"{name}_95"] = [estimate.low, estimate.high] if estimate and has_interval else None
    return figures


def _disagreement(compared: Compared, names: dict[int, str]) -> dict[str, Any]:
    return {
        "conversation_id": names.get(compared.call.conversation_id),
        "call": compared.call.number,
        "differs_in": compared.comparison.trimmed_differs_in,
        "full_answers_agree": bool(compared.comparison.full),
        "is_fine": compared.call.is_fine,
    }

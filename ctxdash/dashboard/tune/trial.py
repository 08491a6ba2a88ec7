"""One policy, replayed over the chosen traffic while a person moves its sliders."""

import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from ctxdash.embeddings import configured_model
from ctxdash.lib.i18n import _
from ctxdash.lib.text_caches import when_forgetting
from ctxdash.replay import Report
from ctxdash.replay.losses import grouped
from ctxdash.replay.outcome import saving_of
from ctxdash.services.replay.fact_values import named
from ctxdash.services.tune.samples import Traffic, draw_sample, load_traffic
from ctxdash.store.models import ModelAlias, ModelPrice
from ctxdash.store.selection import Selection
from ctxdash.trim import Policy

_LOSSES_READ, _LOSSES_SHOWN = 500, 8
_MOVERS_SHOWN = 5
_DAYS_A_MONTH = 30
_REUSE_SECONDS = 600

_lock = threading.Lock()
_loaded: tuple[object, float, Traffic] | None = None


@dataclass
class BillRow:
    label: str
    amount: Decimal
    start: float  # Percentages of the widest bar.
    width: float
    tone: str


def try_policy(selection: Selection, policy: Policy) -> dict[str, Any]:
    traffic = _traffic(selection, selection.sums.calls, selection.sums.spend)
    report = traffic.report(policy, losses=_LOSSES_READ)
    sizes: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for trace in traffic.traces:
        for result in report.add(trace):
            if result.step.call.is_counted:
                sizes[result.step.number].append(
                    (result.step.call.usage.input_tokens, result.input_tokens)
                )
    movers = sorted(
        ((saving_of(part.tally), part) for part in report.parts), key=lambda mover: mover[0]
    )
    repeats = dict(grouped(report.losses)[:_LOSSES_SHOWN])
    return {
        "report": report,
        "token_share": report.total.tokens_after / (report.total.tokens_before or 1) - 1,
        "curves": {**_curves(sizes), "is_rebuilt": bool(report.total.rebuilt)},
        "longest": max(sizes, default=0),
        "bill": _bill(report),
        "monthly": _monthly(selection, report),
        "gainers": [m for m in movers[::-1][:_MOVERS_SHOWN] if m[0] > 0],
        "losers": [(-amount, part) for amount, part in movers[:_MOVERS_SHOWN] if amount < 0],
        "losses": [
            (loss, value, repeats[loss] - 1) for loss, value in named(selection.project, repeats)
        ],
        "ranks_by_words_alone": not all(trace.has_vectors for trace in traffic.traces),
    }


@when_forgetting
def _unload() -> None:
    global _loaded
    _loaded = None


def _traffic(selection: Selection, calls: int, bill: Decimal | None) -> Traffic:
    """Loading takes far longer than a replay, so the last load serves while little has changed."""
    global _loaded
    project = selection.project
    prices = (list(ModelPrice.objects.values_list()), list(ModelAlias.objects.values_list()))
    done = project.sweeps.filter(state="done").values_list("pk")
    embedded_by = done.first() if configured_model() else None
    key = (
        selection,
        project.salt,
        project.revision,
        project.keep_text,
        f"{calls:.3g} {bill or 0:.3g}",
        prices,
        embedded_by,
    )
    with _lock:
        if _loaded is None or _loaded[0] != key or time.monotonic() - _loaded[1] > _REUSE_SECONDS:
            _loaded = (key, time.monotonic(), load_traffic(selection, draw_sample(selection)))
        return _loaded[2]


def _curves(sizes: dict[int, list[tuple[int, int]]]) -> dict[str, list[float]]:
    """Means, over the calls of a conversation that at least a tenth of them reach."""
    enough = max(map(len, sizes.values()), default=0) / 10
    rows = [(number, pairs) for number, pairs in sorted(sizes.items()) if len(pairs) >= enough]
    return {
        "calls": [number for number, _ in rows],
        "before": [sum(before for before, _ in pairs) / len(pairs) for _, pairs in rows],
        "after": [sum(after for _, after in pairs) / len(pairs) for _, pairs in rows],
    }


def _bill(report: Report) -> list[BillRow]:
    if not report.cost_before or report.cost_after is None:
        return []
    changes = (
        (
            _("Tokens saved") if report.saved_on_tokens >= 0 else _("Tokens added"),
            -report.saved_on_tokens,
        ),
        (_("Cache lost") if report.cache_lost >= 0 else _("Cache gained"), report.cache_lost),
        (_("Summary calls"), report.total.summary_cost),
    )
    opening = _("Full history") if report.total.rebuilt else _("As logged")
    spans, level = [(opening, Decimal(0), report.cost_before, "whole")], report.cost_before
    for label, change in changes:
        spans.append(
            (label, level, level + change, "bad" if change > 0 else "good" if change else "none")
        )
        level += change
    spans.append((_("Under this policy"), Decimal(0), report.cost_after, "whole"))
    scale = 100 / max(max(start, stop) for _, start, stop, _ in spans)
    return [
        BillRow(
            label,
            stop - start,
            float(min(start, stop) * scale),
            float(abs(stop - start) * scale),
            tone,
        )
        for label, start, stop, tone in spans
    ]


def _monthly(selection: Selection, report: Report) -> dict[str, Any] | None:
    """At the pace of the calendar days that the dated calls span, from their own bill."""
    bill, days = selection.pace()
    if report.saving is None or not report.cost_before or not bill or not days:
        return None
    untrimmed = report.cost_before / (report.total.billed_cost or report.cost_before)
    before = bill * untrimmed * _DAYS_A_MONTH / days
    saving = before * report.saving / report.cost_before
    return {
        "days": days,
        "before": before,
        "saving": saving,
        "is_partial": bill != selection.sums.spend,
    }

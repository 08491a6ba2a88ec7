"""Did the policy really save, and did quality hold?"""

from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render

from ctxdash.dashboard.access import private_page
from ctxdash.dashboard.filters import read_filters
from ctxdash.formats.trimming import Side
from ctxdash.lib.i18n import _, gettext_noop, ngettext
from ctxdash.lib.numbers import money, percent, points
from ctxdash.savings.comparison import FEWEST_CONVERSATIONS, SHARES, Change, Comparison, Verdict
from ctxdash.services.savings import MOST_CONVERSATIONS, Experiment, experiments_of, measures_of
from ctxdash.store.models import Project


def _dollars(amount: float) -> str:
    return money(Decimal(amount))


def _tenths(share: float) -> str:
    return f"{share:.1%}"


# Each with how it is written, and which way is good.
_ROWS: dict[str, tuple[str, Callable[[float], str], int]] = {
    "alike_cost": (gettext_noop("Cost, like for like"), percent, -1),
    "alike_input": (gettext_noop("Input, like for like"), percent, -1),
    "cost_a_turn": (gettext_noop("Cost a turn"), _dollars, -1),
    "cost_a_conversation": (gettext_noop("Cost a conversation"), _dollars, -1),
    "input": (gettext_noop("Mean input tokens"), "{:,.0f}".format, -1),
    "output": (gettext_noop("Mean output tokens"), "{:,.0f}".format, 0),
    "first_token": (gettext_noop("Time to first token"), "{:,.0f} ms".format, -1),
    "total_time": (gettext_noop("Total time"), "{:,.0f} ms".format, -1),
    "turns": (gettext_noop("Turns a conversation"), "{:,.1f}".format, 0),
    "reasks": (gettext_noop("Re-ask rate"), _tenths, -1),
    "cache_hit_rate": (gettext_noop("Cache hit rate"), _tenths, 1),
    "summary_calls": (gettext_noop("Summaries' share of calls"), _tenths, 0),
    "summary_cost": (gettext_noop("Summaries' share of cost"), _tenths, 0),
}


@private_page
def page(request: HttpRequest) -> HttpResponse:
    filters = read_filters(request)
    context: dict[str, Any] = {"project": filters.project, "projects": filters.projects}
    experiments = experiments_of(filters.project) if filters.project else []
    if (chosen := _chosen(request, experiments)) is None:
        return render(request, "savings/empty.html", context | _shadow(filters.project))
    comparison = chosen.comparison()
    context |= {
        "experiments": experiments,
        "experiment": chosen,
        "comparison": comparison,
        "headline": _headline(comparison),
        "rows": {row["name"]: row for row in _rows(comparison)},
        "cost": _change("input", change) if (change := comparison.cost_change) else {},
        "input": _change("input", change) if (change := comparison.input_change) else {},
        "caveats": list(_caveats(chosen, comparison)),
    }
    return render(request, "savings/page.html", context)


@private_page
def prediction(request: HttpRequest) -> HttpResponse:
    """Loaded after the page, as it takes a replay."""
    project = read_filters(request).project
    if project is None or (chosen := _chosen(request, experiments_of(project))) is None:
        raise Http404
    comparison = chosen.comparison()
    measured = (
        (_("Input tokens"), comparison.input_change),
        (_("The bill"), comparison.cost_change),
    )
    rows = [
        (label, predicted, _change("input", change) if change else {})
        for (label, change), predicted in zip(measured, chosen.prediction() or (), strict=False)
    ]
    return render(request, "savings/prediction.html", {"rows": rows})


def _chosen(request: HttpRequest, experiments: list[Experiment]) -> Experiment | None:
    asked = (each for each in experiments if each.key == request.GET.get("compare"))
    return next(asked, experiments[0] if experiments else None)


def _shadow(project: Project | None) -> dict[str, Any]:
    if project is None:
        return {}
    shadowed = project.conversations.filter(first_side=Side.SHADOW, series=project.active.version)
    measures = measures_of(shadowed.order_by("-started_at"))
    before, after = sum(m.tokens_before for m in measures), sum(m.tokens_after for m in measures)
    return {"shadowed": len(measures), "shadow_change": after / before - 1 if before else 0}


def _headline(comparison: Comparison) -> str:
    changes, reasks = (comparison.input_change, comparison.cost_change), comparison.rows["reasks"]
    fewer, cheaper = (percent(abs(change.value)) if change else "" for change in changes)
    match comparison.verdict:
        case Verdict.TOO_LITTLE:
            return _(
                "Too little data so far: each side needs {0} conversations.", FEWEST_CONVERSATIONS
            )
        case Verdict.NOTHING_CUT:
            return _("The policy has cut nothing yet: no conversation has reached its thresholds.")
        case Verdict.OVER_TRIMS:
            rates = map(_tenths, (reasks.control or 0, reasks.treated or 0))
            return _(
                "It over-trims: input fell by {0}, but re-asks rose from {1} to {2}.", fewer, *rates
            )
        case Verdict.SAVES:
            return _(
                "It saves: the same traffic costs {0} less, with summaries and the cache counted.",
                cheaper,
            )
        case Verdict.COSTS_MORE:
            return _(
                "It costs more: the same traffic costs {0} more, with summaries and the cache counted.",
                cheaper,
            )
        case Verdict.UNPRICED:
            return _("No verdict: some of these calls, or their summaries, have no price.")
    return _("Too little data to tell: the difference in cost is still within chance.")


def _rows(comparison: Comparison) -> Iterator[dict[str, Any]]:
    changes = {name: row.change for name, row in comparison.rows.items() if row.change}
    for name, (label, write, _good) in _ROWS.items():
        control, treated, change = comparison.rows[name]
        row: dict[str, Any] = {"name": name, "label": _(label)}
        row |= {
            k: "–" if v is None else write(v)
            for k, v in (("control", control), ("treated", treated))
        }
        if change and (control or treated):
            alike = (c for other, c in changes.items() if (other in SHARES) == (name in SHARES))
            reach = max(0.05, *(abs(end) for c in alike for end in c if end is not None))
            row |= _change(name, change) | {
                "marks": [50 + 48 * (end or 0) / reach for end in change]
            }
        yield row


def _change(name: str, change: Change) -> dict[str, str]:
    def signed(value: float) -> str:
        return points(value) if name in SHARES else percent(value, signed=True)

    has_interval = change.low is not None and change.high is not None
    return {
        "change": signed(change.value),
        "interval": _("{0} to {1}", signed(change.low or 0), signed(change.high or 0))
        * has_interval,
        "tone": ("", "good", "bad")[change.sign * _ROWS[name][2]],
    }


def _caveats(experiment: Experiment, comparison: Comparison) -> Iterator[str]:
    yield _("Ranges are 95% intervals, with the conversation as the unit.")
    yield _(
        "Like for like is a share of what each conversation would have come to with nothing cut "
        "or cached. It is the sharper measure, as it doesn't matter which side drew the long ones."
    )
    if not experiment.has_holdout:
        yield _(
            "Traffic changes over time, and recent conversations may still be growing. "
            "A holdout is the fairer test."
        )
    if max(len(comparison.control), len(comparison.treated)) >= 0.9 * MOST_CONVERSATIONS:
        yield _(
            "Each side takes its latest {0} at most.",
            ngettext("{0} conversation", "{0} conversations", MOST_CONVERSATIONS),
        )
    if unpriced := int(comparison.total("unpriced_calls")):
        yield _(
            "Unpriced: {0}. Their conversations are left out of the money.",
            ngettext("{0} call", "{0} calls", unpriced),
        )
    if estimated := int(comparison.total("estimated_calls")):
        yield _(
            "Estimated, as no usage was reported: {0}.",
            ngettext("{0} call", "{0} calls", estimated),
        )
    yield _("Re-asks are found by pattern, so compare the two sides and not the level.")

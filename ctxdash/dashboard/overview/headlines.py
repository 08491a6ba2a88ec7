"""The overview's figures against the previous period, and what qualifies them."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from ctxdash.lib.i18n import _, ngettext
from ctxdash.lib.numbers import money, percent, points
from ctxdash.store.queries import Sizes
from ctxdash.store.selection import Selection
from ctxdash.store.sums import Sums


@dataclass
class Figure:
    label: str
    value: str
    detail: str
    change: str = ""
    tone: str = ""  # "good", "bad" or neither.
    previous: str = ""
    is_incomplete: bool = False


def figures(now: Sums, before: Sums, sizes: Sizes, sizes_before: Sizes) -> Iterator[Figure]:
    spend = _amount(
        _("Spend"), now.spend, before.spend, ngettext("{0} call", "{0} calls", now.calls)
    )
    resent = _amount(_("Resent history"), now.resent, before.resent, _("no request was logged"))
    if now.resent_share_of_input is None:
        resent.value = _("unknown")
    else:
        resent.detail = _("{0} of input tokens", percent(now.resent_share_of_input))
    spend.is_incomplete = bool(now.spend and (now.unpriced_calls or now.estimated_spend))
    resent.is_incomplete = spend.is_incomplete or bool(now.spend and now.unsplit_calls)
    yield from (spend, resent)
    sent = _("{0} tokens in", f"{now.input:,}")
    yield _share(_("Input share"), now.input_share, before.input_share, sent, "bad")
    yield _size(_("Median input"), sizes.median_input, sizes_before.median_input)
    yield _size(_("Median output"), sizes.median_output, sizes_before.median_output)
    cached = (
        _("{0} tokens read", f"{now.cache_reads:,}")
        if now.reported_input
        else _("no usage reported")
    )
    yield _share(_("Cache hit rate"), now.cache_hit_rate, before.cache_hit_rate, cached, "good")


def caveats(selection: Selection, sizes: Sizes) -> Iterator[str]:
    now, pruned = selection.sums, selection.project.pruned_until
    for number, remark in (
        (now.estimated_calls, _("came without usage, so tokens are estimated")),
        (now.partial_calls, _("reported only part of the usage, so the bill may be higher")),
        (
            now.unsplit_calls,
            _("came without messages or known rates, so resent history is missing"),
        ),
        (
            now.contradictory_calls,
            _("reported counts that contradict each other, kept as reported"),
        ),
        (
            now.cut_off_calls,
            _("lost their messages to the tracer's limit on attributes; see Connect"),
        ),
        (now.undated_calls, _("had no timestamp, so the time of arrival is used")),
        (now.failed_calls, _("failed or broke off")),
    ):
        if number:
            yield _("{0} {1}.", ngettext("{0} call", "{0} calls", number), remark)
    if now.estimated_spend:
        yield _("Estimates make up {0} of the spend.", money(now.estimated_spend))
    if sizes.is_sample:
        yield _(
            "Medians and percentiles are from a sample of {0}.",
            ngettext("{0} call", "{0} calls", len(sizes.rows)),
        )
    if pruned and (selection.since is None or selection.since <= pruned):
        yield _("Retention has removed older calls. The totals hold them; medians and lists don't.")


def _amount(label: str, now: Decimal | None, before: Decimal | None, detail: str) -> Figure:
    figure = Figure(label, money(now), detail, previous=money(before))
    if now is not None and before:
        _note_change(figure, now / before - 1, percent(abs(now / before - 1)), "bad")
    return figure


def _size(label: str, now: float | None, before: float | None) -> Figure:
    figure = Figure(label, "–" if now is None else f"{now:,.0f}", _("tokens a call"))
    if now is not None and before:
        figure.previous = f"{before:,.0f}"
        _note_change(figure, now / before - 1, percent(abs(now / before - 1)), "bad")
    return figure


def _share(label: str, now: float | None, before: float | None, detail: str, rising: str) -> Figure:
    figure = Figure(label, "–" if now is None else percent(now), detail)
    if now is not None and before is not None:
        figure.previous = percent(before)
        _note_change(figure, now - before, points(abs(now - before), signed=False), rising)
    return figure


def _note_change(figure: Figure, change: float | Decimal, size: str, rising: str) -> None:
    if abs(float(change)) < 0.0005:
        figure.change = _("no change")
    else:
        figure.change = f"{'↑' if change > 0 else '↓'} {size}"
        figure.tone = "bad" if (change > 0) == (rising == "bad") else "good"

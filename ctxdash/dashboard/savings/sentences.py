"""What the Savings page says in words: its verdict, what was compared, and the caveats."""

from collections.abc import Iterator

from ctxdash.dashboard.savings.table import percent_to_tenths
from ctxdash.lib.i18n import _, ngettext
from ctxdash.lib.numbers import percent
from ctxdash.savings.comparison import FEWEST_CONVERSATIONS, Change, SavingsComparison, Verdict
from ctxdash.services.savings import MOST_CONVERSATIONS, SavingsSides


def headline(comparison: SavingsComparison) -> str:
    match comparison.verdict:
        case Verdict.TOO_LITTLE:
            return _(
                "Too little data so far: each side needs {0} conversations.", FEWEST_CONVERSATIONS
            )
        case Verdict.NOTHING_CUT:
            return _("The policy has cut nothing yet: no conversation has reached its thresholds.")
        case Verdict.OVER_TRIMS:
            reasks = comparison.metrics["reasks"]
            return _(
                "It over-trims: input fell by {0}, but re-asks rose from {1} to {2}.",
                _size_of(comparison.input_change),
                percent_to_tenths(reasks.control or 0),
                percent_to_tenths(reasks.treated or 0),
            )
        case Verdict.SAVES:
            return _(
                "It saves: the same traffic costs {0} less, with summaries and the cache counted.",
                _size_of(comparison.cost_change),
            )
        case Verdict.COSTS_MORE:
            return _(
                "It costs more: the same traffic costs {0} more, "
                "with summaries and the cache counted.",
                _size_of(comparison.cost_change),
            )
        case Verdict.UNPRICED:
            return _("No verdict: some of these calls, or their summaries, have no price.")
    return _("Too little data to tell: the difference in cost is still within chance.")


def _size_of(change: Change | None) -> str:
    return percent(abs(change.value)) if change else ""


def side_sizes(sides: SavingsSides, comparison: SavingsComparison) -> str:
    """Says how many conversations each side has."""
    treated = ngettext("{0} conversation", "{0} conversations", len(comparison.treated))
    control = f"{len(comparison.control):,}"
    if sides.earlier:
        earlier = sides.earlier.policy.brief
        return _("{0} under it, against {1} under {2}.", treated, control, earlier)
    return _("{0} under it, against {1} with full history.", treated, control)


def caveats(sides: SavingsSides, comparison: SavingsComparison) -> Iterator[str]:
    yield _("Ranges are 95% intervals, with the conversation as the unit.")
    yield _(
        "Like for like is a share of what each conversation would have come to with nothing cut "
        "or cached. It is the sharper measure, as it doesn't matter which side drew the long ones."
    )
    if not sides.has_holdout:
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

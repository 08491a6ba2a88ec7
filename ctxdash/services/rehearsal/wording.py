"""A rehearsal's results in words, the same for the command and the pages."""

from collections.abc import Iterator

from ctxdash.lib.i18n import _, gettext_noop, ngettext
from ctxdash.lib.numbers import percent, points
from ctxdash.rehearsal.agreement import FEWEST_CONVERSATIONS, Estimate, Verdict
from ctxdash.rehearsal.comparison import Aspect
from ctxdash.services.rehearsal.results import Results

VERDICT_NAMES = {
    Verdict.NO_WORSE: gettext_noop("No worse"),
    Verdict.WORSE: gettext_noop("Worse"),
    Verdict.TOO_FEW: gettext_noop("Too few calls"),
}
ASPECT_NAMES = {
    Aspect.TOOLS: gettext_noop("Tools called"),
    Aspect.ARGUMENTS: gettext_noop("Their arguments"),
    Aspect.VALUES: gettext_noop("Values copied"),
    Aspect.LINES: gettext_noop("Lines copied"),
    Aspect.JUDGE: gettext_noop("The judge's verdict"),
    Aspect.ACCEPTED: gettext_noop("Request accepted"),
}


def finding(results: Results) -> str:
    """Sets the two rates side by side."""
    if (agreement := results.agreement) is None:
        return _("No answers have been compared.")
    return _(
        "The trimmed answer agrees with a full one {0} of the time, and two full answers agree {1} "
        "of the time.",
        percent(agreement.trimmed.value),
        percent(agreement.full.value),
    )


def summary(results: Results) -> str:
    """Gives the conclusion and the model, since a pass on one says little of another."""
    return _("{0} The model was {1}.", conclusion(results), results.rehearsal.model)


def conclusion(results: Results) -> str:
    """Gives the verdict and the finding, and says if they count marks."""
    sentence = _("{0}. {1}", _(VERDICT_NAMES[results.verdict]), finding(results))
    if results.marked:
        sentence += " " + _("That counts people's marks.")
    return sentence


def extent(calls: int, conversations: int) -> str:
    return _(
        "{0} from {1}",
        ngettext("{0} call", "{0} calls", calls),
        ngettext("{0} conversation", "{0} conversations", conversations),
    )


def reason(results: Results) -> str:
    """Says why the verdict is what it is and, if it is open, what would settle it."""
    if (agreement := results.agreement) is None:
        return ""
    margin = points(agreement.margin, signed=False)
    if results.verdict == Verdict.WORSE:
        return _("The gap is wider than chance would make it.")
    if results.verdict == Verdict.NO_WORSE:
        return _(
            "A shortfall of {0}, a tenth of the full answers' agreement, is ruled out.", margin
        )
    if agreement.is_mostly_chance:
        return _(
            "The model seldom agrees with itself, so these answers can't clear any policy. "
            "Try a steadier model."
        )
    if agreement.conversations < FEWEST_CONVERSATIONS:
        return _("To pass, it needs calls from at least {0} conversations.", FEWEST_CONVERSATIONS)
    if not results.is_complete:
        return _("To pass, it must run to its end, with nine calls in ten answered.")
    if results.is_often_cut_short:
        return _("To pass, nine calls in ten must be answered in full. Allow longer answers.")
    return _("A shortfall of {0} can't be ruled out. Rehearse more calls.", margin)


def rate_interval(estimate: Estimate) -> str:
    if estimate.low is None or estimate.high is None:
        return _("too few conversations for an interval")
    return _("{0} to {1}", percent(estimate.low), percent(estimate.high))


def difference_interval(estimate: Estimate) -> str:
    if estimate.low is None or estimate.high is None:
        return _("too few conversations for an interval")
    return _("{0} to {1}", points(estimate.low), points(estimate.high))


def caveats(results: Results) -> Iterator[str]:
    """Gives a line for each thing that the figures leave out, or rest on."""
    rehearsal = results.rehearsal
    if results.marked and (unmarked := results.unmarked_agreement):
        yield _about_calls(
            results.marked,
            _(
                "marked by a person, and counted as marked. Without marks, agreement is {0} "
                "against {1}.",
                percent(unmarked.trimmed.value),
                percent(unmarked.full.value),
            ),
        )
    for count, remark in (
        (
            results.nothing_to_compare,
            _(
                "left out, as no answer called a tool or copied anything. A judge can compare prose."
            ),
        ),
        (results.unjudged, _("the judge gave no verdict that could be read.")),
        (rehearsal.too_long, _("never drawn, as the full history is too long for this model.")),
        (rehearsal.uncut, _("drawn but not asked, as the policy leaves the kept text whole.")),
        (results.erased, _("removed since, by erasure or retention.")),
        (
            sum(call.has_guessed_calls for call in results.calls),
            _(
                "tool calls were read back from plain text. If an older version stored them, import the logs again."
            ),
        ),
        (
            sum(call.has_guessed_tools for call in results.calls),
            _(
                "no tool schemas were stored, so bare ones were made from how the tools were called."
            ),
        ),
    ):
        if count:
            yield _about_calls(count, remark)
    if results.answers_cut_short:
        yield ngettext(
            "{0} answer was cut short at {1} tokens.",
            "{0} answers were cut short at {1} tokens.",
            results.answers_cut_short,
            f"{rehearsal.max_answer_tokens:,}",
        )
    summary_model = rehearsal.project.summary_model
    if rehearsal.policy.spec.summarises and summary_model:
        yield _("Its summaries are the built-in summariser's, not {0}'s.", summary_model)


def _about_calls(count: int, remark: str) -> str:
    return _("{0}: {1}", ngettext("{0} call", "{0} calls", count), remark)

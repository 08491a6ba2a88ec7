"""Findings about the cache: one for each cause of its misses. No money is in two of them.

Where a cache setting would save, one finding carries the whole of that replayed saving, and the
others keep only what the setting would still leave unread.
"""

from collections import defaultdict
from collections.abc import Sequence

from ctxdash.findings import miss_wording
from ctxdash.findings.audience import advice_for, audiences
from ctxdash.findings.finding import Figure, Finding, dearest_first
from ctxdash.findings.lossless import LosslessChoice
from ctxdash.findings.traffic import Traffic
from ctxdash.findings.unread import (
    NEVER_READ,
    PREFIX,
    STOPS_SHORT,
    SYSTEM,
    Unread,
    unread_stretches,
)
from ctxdash.lib.i18n import _, gettext_noop, ngettext, translate
from ctxdash.replay.caching.misses import MissCause
from ctxdash.tune import agent_advice

_TITLES = {
    MissCause.NO_MARK: gettext_noop("History isn't cached"),
    MissCause.EXPIRED: gettext_noop("The cache expires in pauses"),
    MissCause.CUT: gettext_noop("Cuts lose the cache"),
    MissCause.OTHER_MODEL: gettext_noop("Switching models loses the cache"),
    MissCause.UNDER_MINIMUM: gettext_noop("Prompts are too short to cache"),
    MissCause.UNEXPLAINED: gettext_noop("The cache misses with no visible cause"),
    PREFIX: gettext_noop("A changing prefix breaks the cache"),
    NEVER_READ: gettext_noop("The cache is never read"),
    STOPS_SHORT: gettext_noop("The cache stops short"),
    SYSTEM: gettext_noop("A long system prompt isn't cached"),
}
_MENDED_BY_A_SETTING = (MissCause.NO_MARK, MissCause.EXPIRED, SYSTEM)
_LEAST_OF_THE_SAVING = 0.25  # That a cause must account for, to carry it all.
_ALL_BUT_ROUNDING = 0.99


def cache_findings(traffic: Traffic) -> list[Finding]:
    by_kind = defaultdict(list)
    for stretch in unread_stretches(traffic):
        by_kind[stretch.kind].append(stretch)
    findings = {kind: _finding(kind, stretches) for kind, stretches in by_kind.items()}
    findings = {kind: finding for kind, finding in findings.items() if traffic.matters(finding)}

    choice = traffic.lossless
    if choice is None or not choice.starts_from_the_bill:
        for kind, finding in findings.items():
            _point_to_tune(finding, by_kind[kind], choice)
        return dearest_first(findings.values())

    left = {kind: _left_unread(by_kind[kind], choice) for kind in findings}
    mended = {
        kind: findings[kind].dollars - _dollars(left[kind])
        for kind in findings
        if kind in _MENDED_BY_A_SETTING
    }
    saving = _saving(traffic, choice)
    main_kind = max(mended, key=mended.__getitem__, default=None)
    if main_kind and mended[main_kind] >= _LEAST_OF_THE_SAVING * saving.dollars:
        _tell_as(saving, findings.pop(main_kind))
    others = [_reduced(findings[kind], left[kind], traffic) for kind in findings]
    included = [finding for finding in others if finding.figure == Figure.INCLUDED]
    ranked = dearest_first([saving, *(each for each in others if each not in included)])
    after_the_saving = ranked.index(saving) + 1
    return [*ranked[:after_the_saving], *included, *ranked[after_the_saving:]]


def _finding(kind: str, stretches: Sequence[Unread]) -> Finding:
    finding = _priced(Finding(kind, translate(_TITLES[kind]), is_about_the_cache=True), stretches)
    misses = [stretch.miss for stretch in stretches if stretch.miss]
    calls = ngettext("{0} call", "{0} calls", len(stretches))
    if kind == SYSTEM:
        finding.evidence = _(
            "A system prompt of about {0} tokens missed the cache on {1}.",
            f"{finding.tokens / len(stretches):,.0f}",
            calls,
        )
        to_app = _(
            "Keep it byte for byte the same, with what varies at the end. On Anthropic and Bedrock, "
            "mark it for caching. If the model has no cache, shorten it."
        )
        finding.advise(to_app, agent_advice.lighten_fixed_part)
    elif 2 * len(misses) < len(stretches):
        finding.evidence = _(
            "The system prompt kept its size but not its text on {0}, each a conversation of its own.",
            calls,
        )
        to_app = miss_wording.remedy_for_a_changing_system_prompt()
        finding.advise(to_app, agent_advice.lighten_fixed_part)
    else:
        finding.evidence = _("{0} missed the cache. {1}", calls, miss_wording.explanation(misses))
        finding.advice = miss_wording.remedy(misses)
    return finding


def _priced(finding: Finding, stretches: Sequence[Unread]) -> Finding:
    for stretch in stretches:
        finding.add(stretch.conversation, stretch.call, stretch.tokens, stretch.dollars or 0)
    return finding


def _dollars(stretches: Sequence[Unread]) -> float:
    return sum(stretch.dollars or 0 for stretch in stretches)


def _left_unread(stretches: Sequence[Unread], choice: LosslessChoice) -> list[Unread]:
    return [stretch.after(choice.effects[stretch.key].read) for stretch in stretches]


def _point_to_tune(
    finding: Finding, stretches: Sequence[Unread], choice: LosslessChoice | None
) -> None:
    """Adds what is known of a cache setting, where there is no saving of Tune's to give."""
    if finding.kind == MissCause.CUT:
        finding.links_to_tune = True
    if finding.kind not in _MENDED_BY_A_SETTING or not finding.dollars:
        return
    all_rules = {stretch.call.stored.cache_rules for stretch in stretches}
    if not any(rules and rules.can_be_marked for rules in all_rules):
        return
    finding.links_to_tune = True
    if choice:
        finding.policy = choice.policy
    else:
        finding.forecast = _("In a replay, no cache setting clearly lowers this bill.")


def _saving(traffic: Traffic, choice: LosslessChoice) -> Finding:
    finding = Finding(
        "marks",
        _("Cache marks would lower the bill"),
        evidence=_("Parts of these prompts are sent again and again, and aren't cached."),
        forecast=choice.forecast,
        figure=Figure.SAVING,
        is_about_the_cache=True,
        links_to_tune=True,
        policy=choice.policy,
    )
    for conversation, call in traffic.calls():
        effect = choice.effects[conversation, call.number]
        gained = max(0, effect.read - call.stored.usage.cache_read_tokens)
        finding.add(conversation, call, gained, effect.saving)
    to_app = _("The gateway and the library place the marks, under the policy's cache setting.")
    finding.advise(to_app, agent_advice.through_the_gateway)
    if any(audiences(finding.by_agent)):
        finding.advice += f" {agent_advice.gateway_billing_remark()}"
    return finding


def _tell_as(saving: Finding, cause: Finding) -> None:
    """Names the saving after the cause that it mostly mends."""
    saving.kind = cause.kind
    saving.title = cause.title
    saving.evidence = cause.evidence
    advice = cause.advice
    if cause.kind == MissCause.EXPIRED:
        to_app = _("Ask for the one-hour lifetime, which outlasts more pauses. That drops nothing.")
        advice = advice_for(saving.by_agent, to_app, agent_advice.keep_cache_longer)
    saving.advice = f"{advice} {saving.advice}".strip()


def _reduced(finding: Finding, left: Sequence[Unread], traffic: Traffic) -> Finding:
    """Takes out of a finding the money that the cache setting's saving holds already."""
    if not finding.dollars:
        return finding
    rest = _priced(Finding(finding.kind), left)
    if not rest.dollars or not traffic.matters(rest):
        finding.figure = Figure.INCLUDED
        finding.forecast = _("The recommended cache setting mends this too.")
        rest = Finding(finding.kind)
    elif rest.dollars < _ALL_BUT_ROUNDING * finding.dollars:
        finding.forecast = _(
            "The figure is what would be left under the recommended cache setting."
        )
    finding.dated_dollars = rest.dated_dollars
    finding.undated_dollars = rest.undated_dollars
    return finding

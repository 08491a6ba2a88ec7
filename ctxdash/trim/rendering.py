"""Turns a plan into the edit that carries it out, and into reasons that a person can read."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from ctxdash.lib.i18n import gettext_noop
from ctxdash.prompts.messages import SUMMARY_ACKNOWLEDGEMENT, SUMMARY_HEADING, Kind
from ctxdash.providers.message_rules import MessageRules
from ctxdash.trim.agent.recap_text import recap_messages
from ctxdash.trim.copies import field_of
from ctxdash.trim.edit import Edit, Part
from ctxdash.trim.history import History
from ctxdash.trim.plan import Notes, Plan, Reason
from ctxdash.trim.system_messages import with_system_messages_placed

_END_OF_LOOP = {"role": "assistant", "content": "[Later steps removed]"}
_OUR_REASONING = "(Notes on earlier messages.)"


def edit_for(
    history: History, plan: Plan, carried_words: Mapping[int, str], rules: MessageRules
) -> Edit:
    """Works out what is sent for each message. `carried_words` go in at their positions."""
    length = len(history.raw)
    if not plan.is_trimmed:
        return Edit().extended(length)
    outline = plan.request.outline
    # DeepSeek asks for reasoning on every assistant message, and other hosts refuse the field.
    has_reasoning = any(field_of(raw, "reasoning_content") is not None for raw in history.raw)
    # After any system message among those dropped, as Anthropic wants one to follow a user's.
    recaps = {cut.stop: cut.recap for cut in plan.cuts if cut.recap}
    parts = []
    for at in range(length):
        if at in recaps:
            for message in recap_messages(recaps[at], outline, history.parsed, plan.pins):
                parts.append(Part(ours=_ours(message, has_reasoning)))
        if plan.notes and at == plan.notes.at:
            for message in _notes_messages(plan.notes):
                parts.append(Part(ours=_ours(message, has_reasoning), is_notes=True))
        if at in carried_words:
            parts.append(Part(ours={"role": "user", "content": carried_words[at]}))
        fate = plan.fate(at)
        if fate is None or fate == Reason.CLEARED:
            parts.append(Part(at, is_cleared=fate == Reason.CLEARED))
    parts = _with_compacted_loop_ended(parts, history, outline.history_start)
    if rules.places_system_messages:
        parts = with_system_messages_placed(parts, history.parsed, outline.inside_pairs)
    return Edit(parts, length)


def reasons_for(plan: Plan) -> list[str]:
    """Says what the plan drops and clears."""
    dropped: Counter[Reason] = Counter()
    for cut in plan.cuts:
        dropped[cut.reason] += plan.request.outline.history_count(cut.start, cut.stop)
    reasons = [
        gettext_noop("Dropped %(count)s message(s): %(reason)s.")
        % {"count": count, "reason": reason}
        for reason, count in dropped.items()
    ]
    if plan.cleared:
        reasons.append(
            gettext_noop("Cleared %(count)s old bulky tool result(s).")
            % {"count": len(plan.cleared)}
        )
    return reasons


def notices_for(plan: Plan) -> list[str]:
    """Says what else bears on the plan."""
    notices = []
    if plan.was_restarted:
        notices.append(gettext_noop("The history was edited, so the saved state was discarded."))
    if plan.over_budget:
        notices.append(gettext_noop("What must be sent is over the caps."))
    return [*notices, *plan.notices]


def _with_compacted_loop_ended(parts: list[Part], history: History, start: int) -> list[Part]:
    """Puts a reply between a compaction's tool results and a user's message that a cut brings there.

    Anthropic would join the two, and take the old tool loop for one that is still going on.
    """
    earlier = [message.kind for message in history.parsed[:start] if message.kind != Kind.SYSTEM]
    if earlier[-1:] != [Kind.TOOL]:
        return parts
    kinds = [(part, part.kind_in(history.parsed)) for part in parts[start:]]
    following, kind = next(each for each in kinds if each[1] != Kind.SYSTEM)
    if kind == Kind.ASSISTANT or following.at == start:
        return parts
    return [*parts[:start], Part(ours=_END_OF_LOOP), *parts[start:]]


def _ours(message: Mapping[str, Any], has_reasoning: bool) -> dict[str, Any]:
    if has_reasoning and message["role"] == "assistant":
        return {**message, "reasoning_content": _OUR_REASONING}
    return dict(message)


def _notes_messages(notes: Notes) -> list[dict[str, str]]:
    # Strict templates refuse a second system message, and two user messages in a row.
    text = f"{SUMMARY_HEADING}\n{notes.pins.text}{notes.summary.text}"
    if notes.follows_task:
        return [{"role": "assistant", "content": text}]
    return [
        {"role": "user", "content": text},
        {"role": "assistant", "content": SUMMARY_ACKNOWLEDGEMENT},
    ]

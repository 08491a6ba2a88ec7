"""Turns a plan into the messages to send, and into reasons that a person can read."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from ctxdash.prompts.blocks import is_signed_block
from ctxdash.prompts.messages import SUMMARY_ACKNOWLEDGEMENT, SUMMARY_HEADING
from ctxdash.trim.agent.recap_text import recap_messages
from ctxdash.trim.history import History
from ctxdash.trim.outline import CLEARED_RESULT, between
from ctxdash.trim.plan import Notes, Plan, Reason


def messages_to_send(history: History, plan: Plan) -> list[Any]:
    unsigned = set(invalid_signatures(plan))
    # After any system message among those dropped, as Anthropic wants one to follow a user's.
    recaps = {cut.stop: cut.recap for cut in plan.cuts if cut.recap}
    sent = []
    for at, message in enumerate(history.raw):
        if at in recaps:
            sent += recap_messages(recaps[at], plan.request.outline, history.parsed, plan.pins)
        if plan.notes and at == plan.notes.at:
            sent += _notes_messages(plan.notes)
        fate = plan.fate(at)
        if fate == Reason.CLEARED:
            sent.append(_cleared(message))
        elif fate is None:
            sent.append(_without_thinking(message) if at in unsigned else message)
    return sent


def invalid_signatures(plan: Plan) -> list[int]:
    """Lists the sent messages whose thinking a cut voids: Claude binds it to all that came before."""
    outline = plan.request.outline
    if not outline.signed or not plan.is_trimmed:
        return []
    # After an edit of a later turn, the turn of the cut may be gone.
    stable_since = min(plan.stable_since, plan.request.turn)
    older = between(outline.signed, 0, outline.turn_start(stable_since))
    return [at for at in older if plan.fate(at) is None]


def reasons_for(plan: Plan) -> list[str]:
    dropped: Counter[Reason] = Counter()
    for cut in plan.cuts:
        dropped[cut.reason] += plan.request.outline.history_count(cut.start, cut.stop)
    reasons = [f"Dropped {count} message(s): {reason}." for reason, count in dropped.items()]
    if plan.cleared:
        reasons.append(f"Cleared {len(plan.cleared)} old bulky tool result(s).")
    if signatures := invalid_signatures(plan):
        reasons.append(
            f"Removed the signed thinking of {len(signatures)} message(s): a cut voids it."
        )
    if plan.was_restarted:
        reasons.append("The history was edited, so the saved state was discarded.")
    if plan.over_budget:
        reasons.append("What must be sent is over the caps.")
    return [*reasons, *plan.notices]


def _notes_messages(notes: Notes) -> list[dict[str, str]]:
    # Strict templates refuse a second system message, and two user messages in a row.
    text = f"{SUMMARY_HEADING}\n{notes.pins.text}{notes.summary.text}"
    if notes.follows_task:
        return [{"role": "assistant", "content": text}]
    return [
        {"role": "user", "content": text},
        {"role": "assistant", "content": SUMMARY_ACKNOWLEDGEMENT},
    ]


def as_dict(message: Any) -> dict[str, Any]:
    return (
        message.model_dump(exclude_none=True) if hasattr(message, "model_dump") else dict(message)
    )


def _is_result(block: object) -> bool:
    return isinstance(block, Mapping) and block.get("type") == "tool_result"


def _cleared(message: Any) -> dict[str, Any]:
    copy = as_dict(message)
    blocks = copy["content"] if isinstance(copy.get("content"), list) else []
    if not any(map(_is_result, blocks)):
        return copy | {"content": CLEARED_RESULT}
    return copy | {
        "content": [{**b, "content": CLEARED_RESULT} if _is_result(b) else b for b in blocks]
    }


def _without_thinking(message: Any) -> dict[str, Any]:
    copy = as_dict(message)
    for field in ("content", "thinking_blocks", "reasoning_details"):
        if isinstance(copy.get(field), list):
            copy[field] = [block for block in copy[field] if not is_signed_block(block)]
            if not copy[field]:
                del copy[field]
    if "content" not in copy and not copy.get("tool_calls"):
        copy["content"] = "…"  # An empty message is refused.
    return copy

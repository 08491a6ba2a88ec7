"""Facts and copied lines are stored as hashes. Where text is kept, a lost one is named from it."""

import re
from collections.abc import Iterable

from ctxdash.facts.values import values_in_prose
from ctxdash.privacy.redaction import PLACEHOLDER
from ctxdash.replay.losses import LineLoss, Loss
from ctxdash.services.ingest.kept_text import message_from
from ctxdash.store.models import Message, Project

_QUOTED = re.compile(r'"([^"\\]{2,60})"')


def with_values(project: Project, losses: Iterable[Loss]) -> list[tuple[Loss, str]]:
    """Pairs each loss with its value, as the reply that reused it wrote it; empty if that isn't kept."""
    return [
        (loss, value_of(project, loss.conversation_key, loss.reply, loss.fact)) for loss in losses
    ]


def line_of(project: Project, loss: LineLoss) -> str:
    """Finds a lost line in the reply that copied it; empty if that reply's text isn't kept."""
    replies = Message.objects.filter(conversation=loss.conversation_key, position=loss.reply)
    reply = replies.exclude(text=None).values_list("role", "kind", "text", "tool_names").first()
    if reply is None:
        return ""
    role, kind, text, tool_names = reply
    lines = [line.strip() for line in message_from(role, kind, text or "", tool_names).lines]
    for line in lines:
        if project.fact_digest(line) == loss.line:
            return line
    # A redacted line has another hash, but is usually in the same place.
    in_place = lines[loss.reply_line] if loss.reply_line < len(lines) else ""
    return in_place if PLACEHOLDER.search(in_place) else ""


def value_of(project: Project, conversation: int, position: int, fact: str) -> str:
    """Finds the value whose hash is `fact` in a stored message; empty if it isn't there."""
    reply = Message.objects.filter(conversation=conversation, position=position)
    text = reply.values_list("text", flat=True).first() or ""
    spellings = [(value.key, value.text) for value in values_in_prose(text.replace("\\n", " "))]
    spellings += [(quoted.lower(), quoted) for quoted in _QUOTED.findall(text)]
    return next((value for key, value in spellings if project.fact_digest(key) == fact), "")

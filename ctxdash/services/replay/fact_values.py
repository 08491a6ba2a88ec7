"""Facts are stored as hashes. Where a project keeps text, a lost one can be named from it."""

import re
from collections.abc import Iterable

from ctxdash.facts.values import values_in_prose
from ctxdash.replay.losses import Loss
from ctxdash.store.models import Message, Project

_QUOTED = re.compile(r'"([^"\\]{2,60})"')


def with_values(project: Project, losses: Iterable[Loss]) -> list[tuple[Loss, str]]:
    """Pairs each loss with its value, as the reply that reused it wrote it; empty if that isn't kept."""
    return [
        (loss, value_of(project, loss.conversation_key, loss.reply, loss.fact)) for loss in losses
    ]


def value_of(project: Project, conversation: int, position: int, fact: str) -> str:
    """Finds the value whose hash is `fact` in a stored message; empty if it isn't there."""
    reply = Message.objects.filter(conversation=conversation, position=position)
    text = reply.values_list("text", flat=True).first() or ""
    spellings = [(value.key, value.text) for value in values_in_prose(text.replace("\\n", " "))]
    spellings += [(quoted.lower(), quoted) for quoted in _QUOTED.findall(text)]
    return next((value for key, value in spellings if project.fact_digest(key) == fact), "")

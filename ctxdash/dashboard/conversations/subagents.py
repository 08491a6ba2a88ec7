"""A coding agent's session and its subagents, which are conversations named SESSION/AGENT."""

from typing import Any

from django.db.models import Count, Sum

from ctxdash.store.models import Conversation

_SUBAGENTS_LISTED = 8


def family_context(conversation: Conversation) -> dict[str, Any]:
    """Gives a subagent's session, or a session's dearest subagents with the totals of all."""
    if not conversation.agent:
        return {}
    others = conversation.project.conversations
    session, is_subagent, _id = conversation.name.partition("/")
    if is_subagent:
        return {"session": others.filter(name=session).first()}
    subagents = others.filter(name__startswith=f"{session}/")
    return {
        "subagents": subagents.order_by("-cost_rank")[:_SUBAGENTS_LISTED],
        "subagent_totals": subagents.aggregate(count=Count("id"), cost=Sum("cost_usd")),
    }

"""Advice to the users of coding agents, for templates."""

import re

from django import template
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from ctxdash.providers.coding_agents import CODING_AGENTS
from ctxdash.tune import agent_advice

_NAMES = [re.escape(name) for agent in CODING_AGENTS for name in agent.names_to_type]
_NAME_TO_TYPE = re.compile(f"({'|'.join(_NAMES)})")

register = template.Library()
register.filter(agent_advice.through_the_gateway)
register.filter(agent_advice.own_settings)


@register.filter
def with_settings_as_code(advice: str) -> SafeString:
    """Escapes advice, and sets the agents' settings and commands in it as code."""
    parts = _NAME_TO_TYPE.split(advice)  # Every second one is such a name.
    marked = (
        format_html("<code>{}</code>", part) if at % 2 else part for at, part in enumerate(parts)
    )
    return format_html_join("", "{}", ((part,) for part in marked))

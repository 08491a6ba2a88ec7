"""What the user of a coding agent can change. Its prompts, marks and code aren't theirs to edit."""

from ctxdash.lib.i18n import _
from ctxdash.providers.coding_agents import CodingAgent


def list_price_remark() -> str:
    return _("On a subscription, these amounts are list-price equivalents, not what you pay.")


def through_the_gateway(agent: CodingAgent) -> str:
    return _(
        "A policy reaches {0} only through the gateway: set {1} to its address, and give a ctxdash "
        "key by {2}.",
        agent.name,
        *agent.gateway_settings,
    )


def gateway_billing_remark() -> str:
    return _("The gateway's calls are billed to an API key, not to a subscription.")


def own_settings(agent: CodingAgent) -> list[str]:
    """Lists what makes its context smaller with no gateway."""
    return [compact_sooner(agent), cap_tool_output(agent), lighten_fixed_part(agent)]


def compact_sooner(agent: CodingAgent) -> str:
    return _(
        "In {0}, lower {1} to compact sooner, and start each new task with {2}.",
        agent.name,
        agent.compaction_setting,
        agent.new_session_command,
    )


def cap_tool_output(agent: CodingAgent) -> str:
    return _(
        "In {0}, cap what tools return with {1}, and ask for parts of files rather than whole ones.",
        agent.name,
        _(" and ").join(agent.tool_output_settings),
    )


def lighten_fixed_part(agent: CodingAgent) -> str:
    return _(
        "In {0}, turn off the MCP servers that you don't use, and keep {1} short.",
        agent.name,
        agent.instructions_file,
    )


def keep_cache_longer(agent: CodingAgent) -> str:
    """Names the agent's setting for the one-hour cache; empty if it has none."""
    if not agent.long_cache_setting:
        return ""
    return _(
        "In {0} with an API key, {1} keeps the cache for an hour, but makes every write dearer.",
        agent.name,
        agent.long_cache_setting,
    )


def start_afresh(agent: CodingAgent) -> str:
    return _(
        "After a long break, start {0} afresh with {1}, unless you need the history.",
        agent.name,
        agent.new_session_command,
    )


def no_setting_remark(agent: CodingAgent) -> str:
    return _(
        "{0} builds these requests itself, but a smaller context makes each miss cheaper.",
        agent.name,
    )

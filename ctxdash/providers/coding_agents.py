"""The coding agents that we know, and the settings that their users can change."""

from collections.abc import Iterable
from typing import NamedTuple


class CodingAgent(NamedTuple):
    name: str
    tag: str  # That its calls carry.
    gateway_settings: tuple[str, str]  # For the base URL, and for the key.
    compaction_setting: str
    tool_output_settings: tuple[str, ...]
    instructions_file: str
    new_session_command: str
    long_cache_setting: str = ""

    @property
    def names_to_type(self) -> list[str]:
        """Its settings and commands."""
        names = [*self.gateway_settings, self.compaction_setting, *self.tool_output_settings]
        return [*names, self.new_session_command, *filter(None, [self.long_cache_setting])]


# By code.claude.com/docs/en/env-vars and developers.openai.com/codex/config-sample.
CLAUDE_CODE = CodingAgent(
    name="Claude Code",
    tag="agent:claude-code",
    gateway_settings=("ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN"),
    compaction_setting="CLAUDE_CODE_AUTO_COMPACT_WINDOW",
    tool_output_settings=("BASH_MAX_OUTPUT_LENGTH", "MAX_MCP_OUTPUT_TOKENS"),
    instructions_file="CLAUDE.md",
    new_session_command="/clear",
    long_cache_setting="ENABLE_PROMPT_CACHING_1H=1",
)
CODEX = CodingAgent(
    name="Codex",
    tag="agent:codex",
    gateway_settings=("base_url", "env_key"),
    compaction_setting="model_auto_compact_token_limit",
    tool_output_settings=("tool_output_token_limit",),
    instructions_file="AGENTS.md",
    new_session_command="/new",
)
CODING_AGENTS = (CLAUDE_CODE, CODEX)


def agent_among(tags: Iterable[str]) -> CodingAgent | None:
    """Finds the agent that one of these tags names."""
    given = set(tags)
    return next((agent for agent in CODING_AGENTS if agent.tag in given), None)

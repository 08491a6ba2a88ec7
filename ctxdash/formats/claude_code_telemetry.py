"""The attributes that Claude Code's spans and its events have in common."""

from collections.abc import Mapping
from typing import Any

from ctxdash.lib.db_text import clipped

# Its bare counts are Anthropic's own, so their input leaves the cache out. By Anthropic's names:
_COUNTS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_tokens": "cache_read_input_tokens",
    "cache_creation_tokens": "cache_creation_input_tokens",
}
_WRITES_BY_LIFETIME = {
    "cache_creation_5m_tokens": "ephemeral_5m_input_tokens",
    "cache_creation_1h_tokens": "ephemeral_1h_input_tokens",
}
_CHAT_SOURCES = ("repl_main_thread", "sdk", "main", "agent:", "agent.", "subagent")
_PROVIDERS = {"bedrock": "aws", "vertex": "google"}

COUNT_NAMES = (*_COUNTS, *_WRITES_BY_LIFETIME)


def usage_of(counts: Mapping[str, Any], cache_ttl: object) -> dict[str, Any]:
    """Restates the attributes in COUNT_NAMES as Anthropic's usage object."""
    usage = {name: counts[bare] for bare, name in _COUNTS.items() if bare in counts}
    writes = {name: counts[bare] for bare, name in _WRITES_BY_LIFETIME.items() if bare in counts}
    if usage and any(writes.values()):
        usage["cache_creation"] = writes
    elif usage and cache_ttl == "1h":
        written = usage.get("cache_creation_input_tokens", 0)
        usage["cache_creation"] = {"ephemeral_1h_input_tokens": written}
    return usage


def is_chat(query_source: str) -> bool:
    """Tells a conversation's own calls from those beside it, such as for a title or a compaction."""
    return query_source.startswith(_CHAT_SOURCES)


def provider_of(attributes: Mapping[str, Any]) -> str:
    return _PROVIDERS.get(clipped(attributes.get("anthropic.provider")), "")


def model_named(name: object) -> str:
    """Takes off [1m], which is Claude Code's own mark for the long context window."""
    return clipped(name).removesuffix("[1m]")

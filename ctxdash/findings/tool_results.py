"""Which tools' results fill a prompt."""

from collections import Counter
from collections.abc import Iterable

from ctxdash.lib.i18n import _
from ctxdash.lib.numbers import percent
from ctxdash.prompts.messages import Kind
from ctxdash.prompts.ranges import positions_of
from ctxdash.replay import PreparedConversation

_TOOLS_NAMED = 3
_LEAST_SHARE = 0.01


def fullest_tools(conversations: Iterable[PreparedConversation]) -> str:
    """Names the tools that take most of each one's largest prompt, with shares; empty if none."""
    by_tool: Counter[str] = Counter()
    billed = 0
    for conversation in conversations:
        calls = [call.stored for call in conversation.calls]
        largest = max(calls, key=lambda call: call.usage.input_tokens)
        billed += largest.usage.input_tokens
        for position in positions_of(largest.ranges):
            message = conversation.messages[position]
            if message.kind == Kind.TOOL and message.tool_names:
                by_tool[message.tool_names] += round(message.tokens * largest.scale)
    return _(", ").join(
        f"{name} {percent(tokens / billed)}"
        for name, tokens in by_tool.most_common(_TOOLS_NAMED)
        if tokens >= _LEAST_SHARE * billed > 0
    )

"""Sizes messages as one request to one model bills them.

Text is the same size anywhere. Images, resent reasoning, deferred tools and all that precedes a
compaction depend on the model, or on the rest of the request.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ctxdash.prompts.message import Kind, Message, Sizing
from ctxdash.prompts.reasoning import Billed, billed_reasoning
from ctxdash.prompts.tool_schemas import NO_TOOLS, Tools, read_tools


@dataclass(frozen=True)
class Sizer:
    model: str = ""
    request: Mapping[str, Any] = field(default_factory=dict)  # Its other fields, as far as known.
    tools: Tools | None = None  # In place of the request's, if they have been read already.

    def sized(self, messages: Sequence[Message]) -> list[Message]:
        """Gives the messages with their sizes in this request. Those that change are copies."""
        result = list(messages)
        varying = [at for at, message in enumerate(messages) if message.size_varies]
        if not varying:
            return result
        start = last_compaction(messages)
        reasoning_from = self.reasoning_from(messages)
        loaded = loaded_tool_tokens(messages, self._tools_for(messages))
        for at in varying:
            sizing = Sizing(self.model, at >= reasoning_from, loaded.get(at, 0))
            result[at] = messages[at].with_sizing(sizing)
        for at in range(start):
            if messages[at].kind != Kind.SYSTEM:
                result[at] = messages[at].with_sizing(Sizing(self.model, False, is_replaced=True))
        return result

    def reasoning_from(self, messages: Sequence[Message]) -> int:
        """Gives the index from which the messages' reasoning is billed."""
        billed = billed_reasoning(self.model, self.request)
        if billed == Billed.ALL_TURNS:
            return 0
        if billed == Billed.CURRENT_TURN:
            return _start_of_current_turn(messages)
        if billed == Billed.WITH_TOOLS:
            has_tools = self.request.get("tools") or (self.tools and self.tools.schemas)
            if has_tools or any(message.tool_calls for message in messages):
                return 0
        if isinstance(billed, int):
            return _start_of_reasoned_turns(messages, billed)
        return len(messages)

    def _tools_for(self, messages: Sequence[Message]) -> Tools:
        """Reads the request's tools, but only for a history that loads some."""
        if self.tools is not None:
            return self.tools
        tools = self.request.get("tools")
        if isinstance(tools, list | tuple) and any(message.loaded_tools for message in messages):
            return read_tools(tools)
        return NO_TOOLS


def last_compaction(messages: Sequence[Message]) -> int:
    """Gives the index of the last message that replaces all before it, or 0 if there is none."""
    for at in reversed(range(len(messages))):
        if messages[at].is_compaction:
            return at
    return 0


def loaded_tool_tokens(messages: Sequence[Message], tools: Tools) -> dict[int, int]:
    """Gives the tokens of the deferred tools that each message is the first to load, by its index.

    A provider writes such a tool into the prompt at that place, and not among the others.
    """
    if not tools.deferred:
        return {}
    start = last_compaction(messages)
    waiting = dict(tools.deferred)
    loaded = {}
    for at, message in enumerate(messages):
        if message.loaded_tools and (at >= start or message.kind == Kind.SYSTEM):
            loaded[at] = sum(waiting.pop(name, 0) for name in message.loaded_tools)
    return loaded


def _start_of_current_turn(messages: Sequence[Message]) -> int:
    for at in reversed(range(len(messages))):
        if messages[at].kind == Kind.USER:
            return at
    return 0


def _start_of_reasoned_turns(messages: Sequence[Message], turns: int) -> int:
    """Finds where the last so many turns that hold reasoning begin."""
    holds_reasoning = False
    for at in reversed(range(len(messages))):
        if messages[at].reasoning_tokens:
            holds_reasoning = True
        elif messages[at].kind == Kind.USER and holds_reasoning:
            turns -= 1
            if not turns:
                return at
            holds_reasoning = False
    return 0

"""What trimming and logging need to know of a request, whichever protocol it came in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ctxdash.providers.apis import Api


@dataclass(frozen=True)
class LiveRequest:
    """Its tools are the app's own objects. Neither they nor its messages are checked yet."""

    model: str
    # In the form of chat messages, any top-level system prompt first. None if they have no such form.
    messages: list[Any] | None
    tools: Any = None
    user: str = ""
    fields: Mapping[str, Any] = field(default_factory=dict)  # Its body, for what bears on caching.
    api: Api = Api.CHAT
    previous_response_id: str = ""  # The provider holds the history up to that response...
    held_conversation_id: str = ""  # ...or all of that conversation's.
    is_chainable: bool = False  # A later request may name this one's response.
    is_compaction: bool = False  # It asks the provider to compact the history, and for no reply.
    notices: tuple[str, ...] = ()  # For the app, whatever the policy does.

    @property
    def is_chained(self) -> bool:
        """Whether the provider holds the history, so that `messages` are only the new part."""
        return bool(self.previous_response_id or self.held_conversation_id)

"""What trimming and logging need to know of a request, whichever protocol it came in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ctxdash.providers.apis import Api


@dataclass(frozen=True)
class LiveRequest:
    """Its messages and tools are the app's own objects, unchanged and not yet checked."""

    model: str
    messages: list[Any]
    tools: Any = None
    user: str = ""
    fields: Mapping[str, Any] = field(default_factory=dict)  # Its body, for what bears on caching.
    api: Api = Api.CHAT

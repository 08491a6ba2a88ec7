"""What the gateway needs to know of an API."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from ctxdash.formats.entry import ParsedResponse
from ctxdash.gateway.refusal import Refusal
from ctxdash.providers.apis import Api
from ctxdash.providers.cache_rules import CacheRules
from ctxdash.services.live.request import LiveRequest


class EventKind(Enum):
    """What an event of a stream means to the gateway."""

    OUTPUT = auto()  # A piece of the reply. The first one sets the time to first token.
    USAGE_ONLY = auto()  # Hidden from the client if only the gateway asked for it.
    ERROR = auto()  # It may quote the upstream's key, which is masked.
    LAST = auto()  # The reply is whole, and the client may hang up.
    OTHER = auto()


class Protocol(ABC):
    """Says how to read a request, write it back, read the answer and refuse. It holds no state.

    A request is written back by setting top-level fields on the app's own body. With none to
    set, its bytes go upstream as they came. What isn't abstract here is as OpenAI has it.
    """

    api: Api
    upstream_path: str  # After the upstream's base URL.
    counting_path = ""  # Of the route that counts a request's tokens, if there is one.
    forwards_query = False
    ends_with_done = False  # A stream's last event is `data: [DONE]`.

    @abstractmethod
    def read_request(self, body: Any) -> LiveRequest:
        """Reads a request's JSON. Raises a Refusal unless it is an object of this protocol."""

    def message_fields(self, body: Mapping[str, Any], messages: list[Any]) -> dict[str, Any]:
        """Gives the fields that carry these messages, which are in the form of a LiveRequest's."""
        return {"messages": messages}

    def usage_fields(self, body: Mapping[str, Any]) -> dict[str, Any]:
        """Gives the fields to set so that a stream reports its usage, if it wouldn't already."""
        return {}

    def usable_cache_rules(self, rules: CacheRules) -> CacheRules:
        """Gives a model's rules without the cache fields that this API has no place for."""
        return rules

    def auth_headers(self, key: str) -> dict[str, str]:
        """Gives the headers that carry an upstream's key."""
        return {"authorization": f"Bearer {key}"}

    def default_headers(self) -> dict[str, str]:
        """Gives the headers that the upstream needs, for an app that doesn't send them."""
        return {}

    @abstractmethod
    def is_answer(self, body: Mapping[str, Any]) -> bool:
        """Whether a response that wasn't streamed holds a reply."""

    def for_the_log(self, answer: Mapping[str, Any]) -> Mapping[str, Any]:
        """Gives as much of an answer as the log reads."""
        return answer

    @abstractmethod
    def read_body(self, body: Mapping[str, Any]) -> ParsedResponse:
        """Reads a response that wasn't streamed."""

    @abstractmethod
    def read_events(self, events: list[dict[str, Any]]) -> ParsedResponse:
        """Reads a stream's events so far. The status is ABORTED until the reply is whole."""

    @abstractmethod
    def event_kind(self, event: Mapping[str, Any]) -> EventKind: ...

    def error_body(self, refusal: Refusal) -> dict[str, Any]:
        """Gives the JSON of an error, in the shape that this protocol's clients read."""
        return {
            "error": {
                "message": refusal.message,
                "type": "ctxdash_error",
                "param": None,
                "code": refusal.code,
            }
        }

    @abstractmethod
    def error_event(self, refusal: Refusal, events_before: int) -> bytes:
        """Gives the event that ends a stream with an error, on which a client raises."""

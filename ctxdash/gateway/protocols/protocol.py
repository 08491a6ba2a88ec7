"""What the gateway needs to know of an API."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from ctxdash.formats.entry import ParsedResponse
from ctxdash.gateway.refusal import Refusal
from ctxdash.services.live.request import LiveRequest
from ctxdash.trim import Result


class EventKind(Enum):
    """What an event of a stream means to the gateway."""

    OUTPUT = auto()  # A piece of the reply. The first one sets the time to first token.
    USAGE_ONLY = auto()  # Hidden from the client if only the gateway asked for it.
    ERROR = auto()  # It may quote the upstream's key, which is masked.
    OTHER = auto()


class Protocol(ABC):
    """Says how to read a request, write it back, read the answer and refuse. It holds no state.

    A request is written back by setting top-level fields on the app's own body. With none to
    set, its bytes go upstream as they came.
    """

    upstream_path: str  # After the upstream's base URL.

    @abstractmethod
    def read_request(self, body: Any) -> LiveRequest:
        """Reads a request's JSON. Raises a Refusal unless it is an object of this protocol."""

    @abstractmethod
    def trimmed_fields(self, body: Mapping[str, Any], result: Result) -> dict[str, Any]:
        """Gives the fields to set on the request to apply a trim, leaving out unchanged ones."""

    @abstractmethod
    def usage_fields(self, body: Mapping[str, Any]) -> dict[str, Any]:
        """Gives the fields to set so that a stream reports its usage, if it wouldn't already."""

    @abstractmethod
    def auth_headers(self, key: str) -> dict[str, str]:
        """Gives the headers that carry an upstream's key."""

    @abstractmethod
    def is_answer(self, body: Mapping[str, Any]) -> bool:
        """Whether a response that wasn't streamed holds a reply."""

    @abstractmethod
    def read_body(self, body: Mapping[str, Any]) -> ParsedResponse:
        """Reads a response that wasn't streamed."""

    @abstractmethod
    def read_events(self, events: list[dict[str, Any]]) -> ParsedResponse:
        """Reads a stream's events so far. The status is ABORTED until the reply is whole."""

    @abstractmethod
    def event_kind(self, event: Mapping[str, Any]) -> EventKind: ...

    @abstractmethod
    def is_end_of_stream(self, raw_event: bytes) -> bool:
        """Whether this is the event after which a client hangs up."""

    @abstractmethod
    def error_body(self, refusal: Refusal) -> dict[str, Any]:
        """Gives the JSON of an error, in the shape that this protocol's clients read."""

    @abstractmethod
    def error_event(self, code: str, message: str) -> bytes:
        """Gives the event that ends a stream with an error."""

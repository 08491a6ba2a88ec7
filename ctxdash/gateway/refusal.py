"""The gateway's own errors, as opposed to those that it passes on from an upstream."""


class Refusal(Exception):
    """Ends a request with an HTTP error, which the route's protocol writes in its own JSON."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message


def too_large(limit: int) -> Refusal:
    return Refusal(413, "request_too_large", f"The body is over the limit of {limit >> 20} MiB.")


def no_websockets() -> Refusal:
    """Gives the only status on which Codex turns to HTTP at once."""
    return Refusal(426, "websocket_unsupported", "The gateway has no WebSocket. Use HTTP.")

"""The gateway's own errors, as opposed to those that it passes on from an upstream."""


class Refusal(Exception):
    """Ends a request with an HTTP error, which the route's protocol writes in its own JSON."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message

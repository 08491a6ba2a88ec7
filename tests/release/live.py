"""Talks through the gateway, and notes what reaches the provider."""

from tests.builders import assistant, user
from tests.release.installation import wait_for
from tests.release.models import CHAT_MODEL

_HEADERS = [
    "X-Ctxdash-Tokens-Before",
    "X-Ctxdash-Tokens-After",
    "X-Ctxdash-Side",
    "X-Ctxdash-Policy-Version",
    "X-Conversation-Id",
]


class Conversation:
    def __init__(self, client, provider, name, history):
        self.client = client
        self.provider = provider
        self.name = name
        self.history = list(history)

    def say(self, line, headers=None):
        """Takes a turn, waits until it is logged, and returns what the gateway made of it."""
        logged = self.count_calls("chat")
        self.history.append(user(line))
        response = self.client.post(
            "/v1/chat/completions",
            json={"model": CHAT_MODEL, "messages": self.history},
            headers={"X-Conversation-Id": self.name} | (headers or {}),
        ).raise_for_status()
        self.history.append(assistant(response.json()["choices"][0]["message"]["content"]))
        wait_for(lambda: self.count_calls("chat") > logged)
        sent = [request for request in self.provider.requests if request["model"] == CHAT_MODEL]
        return {"sent": sent[-1], "headers": {name: response.headers[name] for name in _HEADERS}}

    def count_calls(self, purpose):
        page = self.client.get("/api/v1/calls", params={"conversation_id": self.name}).json()
        return sum(call["purpose"] == purpose for call in page["results"])

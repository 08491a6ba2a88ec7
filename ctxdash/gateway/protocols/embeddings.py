"""OpenAI's Embeddings API. It has no messages, and its errors are those of Chat Completions."""

from collections.abc import Mapping
from typing import Any

from ctxdash.gateway.protocols.chat_completions import ChatCompletions
from ctxdash.gateway.refusal import Refusal
from ctxdash.providers.apis import Api
from ctxdash.services.live.request import LiveRequest


class Embeddings(ChatCompletions):
    api = Api.EMBEDDINGS
    upstream_path = "embeddings"

    def read_request(self, body: Any) -> LiveRequest:
        if not isinstance(body, dict):
            raise Refusal(400, "invalid_request", "The body must be a JSON object.")
        return LiveRequest(
            model=str(body.get("model") or ""),
            messages=None,
            user=str(body.get("user") or ""),
            fields=body,
            api=self.api,
        )

    def usage_fields(self, body: Mapping[str, Any]) -> dict[str, Any]:
        return {}

    def is_answer(self, body: Mapping[str, Any]) -> bool:
        return isinstance(body.get("data"), list)

    def for_the_log(self, answer: Mapping[str, Any]) -> Mapping[str, Any]:
        # Without the vectors. An empty choice makes it a body that the log knows, usage or not.
        return {"model": answer.get("model"), "usage": answer.get("usage"), "choices": [{}]}


EMBEDDINGS = Embeddings()

"""The APIs in which a model can be called."""

from enum import StrEnum


class Api(StrEnum):
    CHAT = "chat"  # OpenAI's Chat Completions.
    MESSAGES = "messages"  # Anthropic's.
    RESPONSES = "responses"  # OpenAI's.
    EMBEDDINGS = "embeddings"

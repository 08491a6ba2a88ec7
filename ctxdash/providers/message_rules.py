"""What a model demands of the messages that it is sent, beyond what all do."""

import re
from typing import NamedTuple

from ctxdash.providers.apis import Api

_CLAUDE = re.compile(r"claude|anthropic|fable|mythos")
# Up to version 5.0. Later models, and names that we don't know, are taken to bind.
_CLAUDE_BEFORE_BINDING = re.compile(
    r"claude-(instant|[123])|(opus|sonnet|haiku)-4|(opus|sonnet|haiku|fable)-5(?!-\d\b)"
)
_OTHER_MAKERS = re.compile(r"deepseek|gemini|glm|gpt|grok|kimi|minimax|qwen")


class MessageRules(NamedTuple):
    # A later system message must follow a user's, and be last or precede an assistant's.
    places_system_messages: bool = False
    binds_thinking: bool = True  # Signed thinking is refused once anything before it changes.


ANY_MODEL = MessageRules()


def message_rules(model: str, api: Api = Api.CHAT) -> MessageRules:
    """Gives the rules for a model's name, which may be empty, when it is called in this API."""
    name = model.lower().replace(".", "-")
    is_claude = bool(_CLAUDE.search(name))
    is_another_makers = not is_claude and bool(_OTHER_MAKERS.search(name))
    return MessageRules(
        places_system_messages=api == Api.MESSAGES or is_claude,
        binds_thinking=not is_another_makers and not _CLAUDE_BEFORE_BINDING.search(name),
    )

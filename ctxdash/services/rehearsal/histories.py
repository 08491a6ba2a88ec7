"""Loads a conversation's kept text and tools, to make the requests of its logged calls again."""

from functools import cache, partial
from typing import Any, NamedTuple

from ctxdash.privacy.redaction import redact
from ctxdash.prompts.messages import Kind
from ctxdash.prompts.ranges import Ranges, positions_of
from ctxdash.rehearsal.chat_request import guessed_schemas
from ctxdash.rehearsal.kept import KeptMessage, read_kept
from ctxdash.services.ingest.tool_use import redacted_schemas
from ctxdash.store.models import Message, Project, Toolset


class TextGone(Exception):
    """Erasure or retention has taken text that was there when the sample was drawn."""


class OfferedTools(NamedTuple):
    schemas: list[dict[str, Any]]
    is_guessed: bool


class KeptConversation:
    """A snapshot. Patterns that an admin has added since the text was stored apply to it too."""

    def __init__(self, project: Project, conversation_id: int) -> None:
        self._patterns = project.private_patterns
        self.tools = cache(self._tools)
        rows = Message.objects.filter(conversation=conversation_id).exclude(text=None)
        self._messages: dict[int, KeptMessage] = {}
        for row in rows.defer("facts", "embedding"):
            self._messages[row.position] = read_kept(
                Kind(row.kind),
                row.text or "",
                tool_names=row.tool_names.split(", ") if row.tool_names else (),
                parts=row.tool_parts,
                is_signed=row.is_signed,
                redact=partial(redact, patterns=self._patterns) if self._patterns else str,
            )

    def messages(self, ranges: Ranges) -> list[KeptMessage]:
        """Gives a call's messages. Raises TextGone."""
        try:
            return [self._messages[position] for position in positions_of(ranges)]
        except KeyError:
            raise TextGone from None

    def _tools(self, toolset_id: int | None) -> OfferedTools:
        toolset = Toolset.objects.filter(pk=toolset_id).first() if toolset_id else None
        if toolset and toolset.schemas is not None:
            return OfferedTools(redacted_schemas(toolset.schemas, self._patterns), is_guessed=False)
        names = [name for name, _tokens in toolset.sizes] if toolset else []
        calls = [call for message in self._messages.values() for call in message.calls]
        schemas = redacted_schemas(guessed_schemas(names, calls), self._patterns)
        return OfferedTools(schemas, is_guessed=bool(schemas))

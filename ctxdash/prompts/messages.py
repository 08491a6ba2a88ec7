"""One view of a chat message, whether it came in OpenAI's form or Anthropic's."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from ctxdash.lib.data_files import any_phrase, load_toml
from ctxdash.lib.json_depth import parse_json
from ctxdash.lib.text_caches import text_cache
from ctxdash.prompts import blocks
from ctxdash.prompts.blocks import Block, is_signed_block
from ctxdash.prompts.chunks import chunks_in
from ctxdash.prompts.images import image_tokens
from ctxdash.prompts.tokens import count_resent, count_text

_LONGEST_CACHED = 2000  # Characters.
_USUAL_ROLES = ("user", "assistant", "system")

MESSAGE_OVERHEAD = 4  # Three for the frame and one for the role.
REQUEST_OVERHEAD = 3  # The opening of the reply.
_TOOL_CALL_OVERHEAD = 6

SUMMARY_HEADING = "[Summary of the earlier conversation]"
SUMMARY_ACKNOWLEDGEMENT = "[Summary noted]"

_SUMMARY_OPENING = re.compile(
    r"\W{0,4}" + any_phrase(load_toml(__file__)["summary_openings"]), re.IGNORECASE
)


class Kind(StrEnum):
    """A message's part in the conversation, which its role alone doesn't give."""

    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"


_KIND_OF_ROLE = {
    "system": Kind.SYSTEM,
    "developer": Kind.SYSTEM,
    "instructions": Kind.SYSTEM,
    "user": Kind.USER,
    "human": Kind.USER,
    "assistant": Kind.ASSISTANT,
    "ai": Kind.ASSISTANT,
    "model": Kind.ASSISTANT,
    "tool": Kind.TOOL,
    "function": Kind.TOOL,
}


class ToolCall(NamedTuple):
    name: str
    arguments: str


class ToolResult(NamedTuple):
    call_id: str
    first_text: int  # Where it begins among its message's texts.


@dataclass(slots=True)
class Message:
    """A parsed message. Equal ones may be one shared object, so don't change it once it is read."""

    role: str
    kind: Kind
    name: str = ""
    texts: list[str] = field(default_factory=list)
    tool_calls: list[ToolCall] = field(default_factory=list)
    tool_names: list[str] = field(default_factory=list)  # The tools called, or answered.
    call_ids: list[str] = field(default_factory=list, compare=False)  # Of `tool_calls`.
    results: list[ToolResult] = field(default_factory=list, compare=False)
    attachments: list[Block] = field(default_factory=list)
    # Those of its texts that the user wrote beside tool results, by their indexes.
    texts_beside_results: list[int] = field(default_factory=list)
    is_signed: bool = False  # Holds thinking whose signature covers the prompt before it.
    is_compaction: bool = False  # Holds the provider's own summary, which replaces all before it.
    # Not cached_property, whose lock costs more than the work on a short message.
    _content_tokens: int | None = field(default=None, repr=False, compare=False)
    _fingerprint: bytes = field(default=b"", repr=False, compare=False)

    @property
    def text(self) -> str:
        """Everything in the message that a person can read."""
        calls = [f"{name}({arguments})" for name, arguments in self.tool_calls]
        attachments = [f"[{attachment['type']}]" for attachment in self.attachments]
        return "\n".join([*self.texts, *calls, *attachments])

    @property
    def lines(self) -> list[str]:
        """The lines of its texts, and then those of the strings in its tool calls' arguments."""
        texts = [*self.texts, *(text for _name, text in self.argument_strings)]
        return [line for text in texts for line in text.splitlines()]

    @property
    def argument_strings(self) -> list[tuple[str, str]]:
        """The strings in its tool calls' arguments, each after the nearest key above it."""
        return [
            named
            for _tool, arguments in self.tool_calls
            for named in _strings_in(_canonical_arguments(arguments))
        ]

    @property
    def is_summary(self) -> bool:
        """Whether it is a summary of earlier messages, or the reply that acknowledges one."""
        if not self.texts or self.kind == Kind.TOOL:
            return False
        opening = self.texts[0]
        return opening == SUMMARY_ACKNOWLEDGEMENT or bool(_SUMMARY_OPENING.match(opening[:200]))

    @property
    def content_tokens(self) -> int:
        """The tokens of its texts, tool calls and images."""
        if self._content_tokens is None:
            tokens = sum(map(count_resent, self.texts))
            for name, arguments in self.tool_calls:
                tokens += count_resent(f"{name} {arguments}") + _TOOL_CALL_OVERHEAD
            for attachment in self.attachments:
                if attachment["type"] in blocks.IMAGE_TYPES:
                    tokens += image_tokens(attachment)
            self._content_tokens = tokens
        return self._content_tokens

    @property
    def tokens(self) -> int:
        """The tokens that it adds to a prompt: its content, its name and the frame around them."""
        tokens = MESSAGE_OVERHEAD + self.content_tokens
        if self.name:
            tokens += count_text(self.name) + 1
        return tokens

    @property
    def chunks(self) -> list[int]:
        """The tokens of each retrieved chunk that it holds."""
        if self.kind == Kind.ASSISTANT:
            return []
        return [count_resent(chunk) for chunk in chunks_in("\n".join(self.texts))]

    @property
    def fingerprint(self) -> bytes:
        """A hash that is equal for a reply and its resent copy, which apps strip, re-space and re-wrap."""
        if not self._fingerprint:
            rest = ""
            if self.tool_calls or self.attachments:
                calls = [(name, _canonical_arguments(args)) for name, args in self.tool_calls]
                rest = json.dumps([calls, self.attachments], sort_keys=True, default=str)
            identity = f"{self.kind} {rest}\n{''.join(self.texts).strip()}"
            encoded = identity.encode(errors="surrogatepass")
            self._fingerprint = hashlib.blake2b(encoded, digest_size=16).digest()
        return self._fingerprint


def read_messages(raw_messages: Iterable[object]) -> list[Message]:
    """Parses a history.

    Raises ValueError, naming the message, for one that no provider would take.
    """
    names_by_call_id: dict[str, str] = {}
    messages = []
    for number, raw in enumerate(raw_messages, 1):
        try:
            messages.append(_read_plain_text(raw) or _read_any_form(raw, names_by_call_id))
        except ValueError as error:
            raise ValueError(f"message {number} {error}") from None
    return messages


def _read_plain_text(raw: object) -> Message | None:
    """Reads the commonest form quickly: a role and a string. Returns None for any other."""
    if type(raw) is not dict or len(raw) != 2:
        return None
    role = raw.get("role")
    content = raw.get("content")
    if role not in _USUAL_ROLES or type(content) is not str or not content:
        return None
    if len(content) <= _LONGEST_CACHED:
        return _cached_text_message(role, content)
    return Message(role, _KIND_OF_ROLE[role], texts=[content])


@text_cache(4096)
def _cached_text_message(role: str, text: str) -> Message:
    """Shares one object among the calls that resend a message, so it is counted and hashed once."""
    return Message(role, _KIND_OF_ROLE[role], texts=[text])


def _read_any_form(raw: object, names_by_call_id: dict[str, str]) -> Message:
    """Reads a message, and adds its tool calls to `names_by_call_id` for the results to come."""
    if hasattr(raw, "model_dump"):  # Apps append the SDK's reply object to their history.
        raw = raw.model_dump()
    if not isinstance(raw, Mapping):
        raise ValueError("is not an object")
    role = _read_role(raw)
    message = Message(role, _KIND_OF_ROLE[role], name=str(raw.get("name") or ""))
    if message.kind == Kind.TOOL:
        _add_tool_name(message, names_by_call_id.get(str(raw.get("tool_call_id")), message.name))
        message.results.append(ToolResult(str(raw.get("tool_call_id") or ""), 0))
    message.is_signed = _has_signed_thinking(raw)
    own_texts = []
    for block in blocks.blocks_of(raw.get("content") or raw.get("refusal")):
        if block.get("type") == "text" and isinstance(block.get("text"), str):
            own_texts.append(len(message.texts))
        _add_block(message, block, names_by_call_id)
    if message.kind == Kind.TOOL and _KIND_OF_ROLE[role] == Kind.USER:
        message.texts_beside_results = own_texts
    for call in _raw_tool_calls(raw):
        function = call.get("function") or call.get("custom")
        _add_tool_call(message, function if isinstance(function, Mapping) else call, call.get("id"))
        names_by_call_id[str(call.get("id"))] = message.tool_calls[-1].name
    return message


def _read_role(raw: Mapping[str, Any]) -> str:
    role = str(raw.get("role") or "").strip().lower()
    if role not in _KIND_OF_ROLE:
        found = f"the role {role[:30]!r}" if role else "no role"
        raise ValueError(f"has {found}; use system, developer, user, assistant or tool")
    return role


def _has_signed_thinking(raw: Mapping[str, Any]) -> bool:
    for name in ("content", "thinking_blocks", "reasoning_details"):
        value = raw.get(name)
        if isinstance(value, list) and any(map(is_signed_block, value)):
            return True
    return False


def _raw_tool_calls(raw: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    value = raw.get("tool_calls") or raw.get("function_call")
    if not value:
        return []
    calls = list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(call, Mapping) for call in calls):
        raise ValueError("has tool_calls that are not objects")
    return calls


def _add_block(message: Message, block: Block, names_by_call_id: dict[str, str]) -> None:
    block_type = str(block.get("type"))
    source = block.get("source")
    if blocks.is_compaction_block(block):
        message.is_compaction = True
    if block_type == "tool_use":
        _add_tool_call(message, block, block.get("id"))
        names_by_call_id[str(block.get("id"))] = message.tool_calls[-1].name
    elif block_type == "tool_result":
        message.kind = Kind.TOOL  # Anthropic gives it the user's role, but it starts no turn.
        _add_tool_name(message, names_by_call_id.get(str(block.get("tool_use_id")), ""))
        message.results.append(ToolResult(str(block.get("tool_use_id") or ""), len(message.texts)))
        for inner in blocks.blocks_of(block.get("content")):
            _add_block(message, inner, names_by_call_id)
    elif isinstance(source, Mapping) and source.get("type") == "text":
        message.texts.append(f"<document>{source.get('data')}</document>")
    elif block_type == "search_result":
        message.texts.append(f"<search_result>{blocks.readable_json(block)}</search_result>")
    elif block_type in blocks.ATTACHMENT_TYPES:
        message.attachments.append(blocks.without_cache_mark(block))
    elif isinstance(block.get("text"), str):
        message.texts.append(block["text"])
    elif block_type not in blocks.REASONING_TYPES:
        message.texts.append(blocks.readable_json(block))


def _add_tool_call(message: Message, call: Mapping[str, Any], call_id: object) -> None:
    name = str(call.get("name") or "")
    arguments = call.get("arguments", call.get("input", ""))
    if not isinstance(arguments, str):
        arguments = blocks.compact_json(arguments)
    message.tool_calls.append(ToolCall(name, arguments))
    message.call_ids.append(str(call_id or ""))
    message.tool_names.append(name)


def _add_tool_name(message: Message, tool_name: str) -> None:
    """Notes which tool a result answers, if that is known."""
    if tool_name:
        message.tool_names.append(tool_name)


def _canonical_arguments(arguments: str) -> object:
    """Parses a tool call's arguments, so that their spacing and order don't count."""
    try:
        return parse_json(arguments or "{}")
    except ValueError:
        return arguments


def _strings_in(value: object, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _strings_in(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _strings_in(item, name)

"""One view of a chat message, whether it came in OpenAI's form or Anthropic's."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from ctxdash.lib.json_depth import parse_json
from ctxdash.lib.text_caches import text_cache
from ctxdash.prompts.chunks import chunks_in
from ctxdash.prompts.images import image_tokens
from ctxdash.prompts.tokens import count_resent, count_text

_LONGEST_SHARED = 2000  # Characters.
_USUAL_ROLES = ("user", "assistant", "system")

MESSAGE_OVERHEAD = 4  # Three for the frame and one for the role.
REQUEST_OVERHEAD = 3  # The opening of the reply.
_TOOL_CALL_OVERHEAD = 6

SUMMARY_HEADING = "[Summary of the earlier conversation]"
SUMMARY_ACKNOWLEDGEMENT = "[Summary noted]"

# Our own heading, and the openings with which other apps introduce a summary.
_SUMMARY_OPENING = re.compile(
    r"\W{0,4}(?:(?:here is a )?summary of (?:the |our )?(?:earlier |previous )?conversation"
    r"|(?:previous )?conversation[ _]summary\W*[:>\]\n]"
    r"|this session is being continued from a previous conversation"
    r"|(?:以下是)?(?:之前|此前|历史)的?(?:对话|聊天)的?(?:摘要|总结)\W*[:：】\]\n]|对话摘要[:：】\]])",
    re.IGNORECASE,
)
_REASONING_BLOCKS = {"thinking", "redacted_thinking", "reasoning"}
_IMAGE_BLOCKS = {"image", "image_url", "input_image"}
_FILE_BLOCKS = {
    "file", "input_file", "document", "document_url", "audio_url", "input_audio", "video_url",
}  # fmt: skip
_OPAQUE_FIELDS = {"cache_control", "data", "signature", "encrypted_content", "encrypted_index"}


class Kind(StrEnum):
    """A message's part in the conversation, which its role alone doesn't give."""

    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"


_KINDS = {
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


@dataclass(slots=True)
class Message:
    role: str
    kind: Kind
    name: str = ""
    texts: list[str] = field(default_factory=list)
    tool_calls: list[tuple[str, str]] = field(default_factory=list)  # name, arguments
    tool_names: list[str] = field(default_factory=list)  # called, or answered
    attachments: list[Mapping[str, Any]] = field(default_factory=list)
    is_signed: bool = False  # Holds thinking whose signature covers the prompt before it.
    # Not cached_property, whose lock costs more than the work on a short message.
    _content_tokens: int | None = field(default=None, repr=False, compare=False)
    _fingerprint: bytes = field(default=b"", repr=False, compare=False)

    @property
    def text(self) -> str:
        """Everything in the message that a person can read."""
        calls = [f"{name}({arguments})" for name, arguments in self.tool_calls]
        return "\n".join([*self.texts, *calls, *(f"[{a['type']}]" for a in self.attachments)])

    @property
    def is_summary(self) -> bool:
        opening = self.texts[0] if self.texts and self.kind != Kind.TOOL else ""
        return opening == SUMMARY_ACKNOWLEDGEMENT or bool(_SUMMARY_OPENING.match(opening[:200]))

    @property
    def content_tokens(self) -> int:
        if self._content_tokens is None:
            tokens = sum(map(count_resent, self.texts))
            for name, arguments in self.tool_calls:
                tokens += count_resent(f"{name} {arguments}") + _TOOL_CALL_OVERHEAD
            for attachment in self.attachments:
                tokens += image_tokens(attachment) if attachment["type"] in _IMAGE_BLOCKS else 0
            self._content_tokens = tokens
        return self._content_tokens

    @property
    def tokens(self) -> int:
        return (
            MESSAGE_OVERHEAD + self.content_tokens + (count_text(self.name) + 1 if self.name else 0)
        )

    @property
    def chunks(self) -> list[int]:
        """The tokens of each retrieved chunk that it holds."""
        if self.kind == Kind.ASSISTANT:
            return []
        return [count_resent(chunk) for chunk in chunks_in("\n".join(self.texts))]

    @property
    def fingerprint(self) -> bytes:
        """Equal for a reply and its resent copy, which apps strip, re-space and re-wrap."""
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
    """Raises ValueError, naming the message, for one that no provider would take."""
    names_by_call_id: dict[str, str] = {}
    messages = []
    for number, raw in enumerate(raw_messages, 1):
        try:
            messages.append(_read(raw, names_by_call_id))
        except ValueError as error:
            raise ValueError(f"message {number} {error}") from None
    return messages


def is_signed_block(block: Any) -> bool:
    """Claude's thinking: in Anthropic's form, LiteLLM's or OpenRouter's."""
    fields = block if isinstance(block, Mapping) else getattr(block, "__dict__", {})
    if (
        str(fields.get("format")).startswith("anthropic")
        or fields.get("type") == "redacted_thinking"
    ):
        return True
    return fields.get("type") == "thinking" and bool(fields.get("signature"))


def _read(raw: object, names_by_call_id: dict[str, str]) -> Message:
    if type(raw) is dict and len(raw) == 2 and (role := raw.get("role")) in _USUAL_ROLES:
        content = raw.get("content")
        if type(content) is str and content:
            if len(content) <= _LONGEST_SHARED:
                return _plain(role, content)
            return Message(role, _KINDS[role], texts=[content])
    if hasattr(raw, "model_dump"):  # Apps append the SDK's reply object to their history.
        raw = raw.model_dump()
    if not isinstance(raw, Mapping):
        raise ValueError("is not an object")
    role = str(raw.get("role") or "").strip().lower()
    if role not in _KINDS:
        found = f"the role {role[:30]!r}" if role else "no role"
        raise ValueError(f"has {found}; use system, developer, user, assistant or tool")
    message = Message(role, _KINDS[role], name=str(raw.get("name") or ""))
    if message.kind == Kind.TOOL:
        _add_answer(message, names_by_call_id.get(str(raw.get("tool_call_id")), message.name))
    holders = (raw.get(name) for name in ("content", "thinking_blocks", "reasoning_details"))
    message.is_signed = any(is_signed_block(b) for h in holders if isinstance(h, list) for b in h)
    for block in _blocks(raw.get("content") or raw.get("refusal")):
        _add_block(message, block, names_by_call_id)
    for call in _objects(raw.get("tool_calls") or raw.get("function_call"), "tool_calls"):
        function = call.get("function") or call.get("custom")
        _add_call(message, function if isinstance(function, Mapping) else call)
        names_by_call_id[str(call.get("id"))] = message.tool_calls[-1][0]
    return message


@text_cache(4096)
def _plain(role: str, text: str) -> Message:
    """Each call resends its history, which is then counted and hashed only once."""
    return Message(role, _KINDS[role], texts=[text])


def _objects(value: object, what: str) -> list[Mapping[str, Any]]:
    items: Any = value if isinstance(value, list | tuple) else [value] if value else []
    if not all(isinstance(item, Mapping) for item in items):
        raise ValueError(f"has {what} that are not objects")
    return list(items)


def _blocks(content: object) -> Iterator[Mapping[str, Any]]:
    for part in content if isinstance(content, list | tuple) else [content]:
        if hasattr(part, "model_dump"):
            yield part.model_dump()
        elif isinstance(part, Mapping):
            yield part
        elif part is not None and part != "":
            yield {"type": "text", "text": str(part)}


def _add_block(
    message: Message, block: Mapping[str, Any], names_by_call_id: dict[str, str]
) -> None:
    block_type = str(block.get("type"))
    if block_type == "tool_use":
        _add_call(message, block)
        names_by_call_id[str(block.get("id"))] = message.tool_calls[-1][0]
    elif block_type == "tool_result":
        message.kind = Kind.TOOL  # Anthropic gives it the user's role, but it starts no turn.
        _add_answer(message, names_by_call_id.get(str(block.get("tool_use_id")), ""))
        for inner in _blocks(block.get("content")):
            _add_block(message, inner, names_by_call_id)
    elif isinstance(source := block.get("source"), Mapping) and source.get("type") == "text":
        message.texts.append(f"<document>{source.get('data')}</document>")
    elif block_type == "search_result":
        message.texts.append(f"<search_result>{_json(_readable(block))}</search_result>")
    elif block_type in _IMAGE_BLOCKS | _FILE_BLOCKS:
        message.attachments.append(_without_cache_mark(block))
    elif isinstance(block.get("text"), str):
        message.texts.append(block["text"])
    elif block_type not in _REASONING_BLOCKS:
        message.texts.append(_json(_readable(block)))


def _add_call(message: Message, call: Mapping[str, Any]) -> None:
    name = str(call.get("name") or "")
    arguments = call.get("arguments", call.get("input", ""))
    message.tool_calls.append((name, arguments if isinstance(arguments, str) else _json(arguments)))
    message.tool_names.append(name)


def _add_answer(message: Message, tool_name: str) -> None:
    if tool_name:
        message.tool_names.append(tool_name)


def _without_cache_mark(block: Mapping[str, Any]) -> Mapping[str, Any]:
    return {key: value for key, value in block.items() if key != "cache_control"}


def _readable(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _readable(item) for key, item in value.items() if key not in _OPAQUE_FIELDS}
    return [_readable(item) for item in value] if isinstance(value, list) else value


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)


def _canonical_arguments(arguments: str) -> object:
    try:
        return parse_json(arguments or "{}")
    except ValueError:
        return arguments

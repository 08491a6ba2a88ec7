"""The reasoning that an app sends back with a reply: how large it is, and which of it is billed.

Only its size is read. Its text goes nowhere else, and is no part of a message's identity.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from typing import Any

from ctxdash.lib.data_files import load_toml
from ctxdash.prompts.blocks import REASONING_TYPES, Block, blocks_of, is_signed_block
from ctxdash.prompts.tokens import count_resent

_DATA = load_toml(__file__)
_MESSAGE_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
_TEXT_FIELDS = ("text", "thinking", "reasoning", "summary", "content")
_ENCRYPTED_FIELDS = ("signature", "encrypted_content", "data")


class Billed(StrEnum):
    ALL_TURNS = "all_turns"
    CURRENT_TURN = "current_turn"
    WITH_TOOLS = "with_tools"
    NEVER = "never"


def reasoning_tokens(raw: Mapping[str, Any], content: Iterable[Block]) -> int:
    """Sizes a message's reasoning, among the blocks of its `content` and in fields of its own.

    Routers give the same reasoning in several forms at once, so the largest stands for them all.
    """
    # A block with a `text` of its own is read, and counted, as the message's text.
    in_content = [
        block
        for block in content
        if str(block.get("type")) in REASONING_TYPES and not isinstance(block.get("text"), str)
    ]
    sizes = [_tokens_of(list(blocks_of(raw[name]))) for name in _MESSAGE_FIELDS if raw.get(name)]
    if in_content:
        sizes.append(_tokens_of(in_content))
    return max(sizes, default=0)


def encrypted_tokens(encrypted: object) -> int:
    """Estimates the tokens that encrypted reasoning, or an encrypted summary, stands for."""
    if not isinstance(encrypted, str):
        return 0
    length = len(encrypted)
    for opening, envelope in _DATA["encrypted"]["envelopes"].items():
        if encrypted.startswith(opening):
            length -= envelope
    return max(0, length // int(_DATA["encrypted"]["characters_a_token"]))


def has_signed_thinking(raw: Mapping[str, Any]) -> bool:
    for name in ("content", "thinking_blocks", "reasoning_details"):
        value = raw.get(name)
        if isinstance(value, list) and any(map(is_signed_block, value)):
            return True
    return False


def billed_reasoning(model: str, request: Mapping[str, Any]) -> Billed | int:
    """Says which reasoning is billed: as the request asks, or else as is usual for the model.

    A number means that of so many of the latest turns that have any.
    """
    asked = _asked_of_anthropic(request) or _asked_of_others(request)
    return asked or _usual_for(model)


def _tokens_of(parts: list[Block]) -> int:
    """Sizes one form of it. What can be read may be only a summary of what is encrypted."""
    readable = sum(count_resent(text) for part in parts for text in _texts_in(part))
    encrypted = sum(
        encrypted_tokens(part.get(name)) for part in parts for name in _ENCRYPTED_FIELDS
    )
    return max(readable, encrypted)


def _texts_in(part: Block) -> Iterator[str]:
    for name in _TEXT_FIELDS:
        if name == "summary" and part.get("content"):  # The whole is there too.
            continue
        for inner in blocks_of(part.get(name)):
            if isinstance(text := inner.get("text"), str):
                yield text


def _usual_for(model: str) -> Billed:
    name = model.lower().replace(".", "-")
    for rule in _DATA["models"]:
        if re.search(rule["match"], name):
            return Billed(rule["billed"])
    return Billed.ALL_TURNS


def _asked_of_anthropic(request: Mapping[str, Any]) -> Billed | int | None:
    for edit in blocks_of(_part(request, "context_management").get("edits")):
        if str(edit.get("type")).startswith("clear_thinking"):
            keep = _part(edit, "keep")
            if "all" in (edit.get("keep"), keep.get("type")):
                return Billed.ALL_TURNS
            turns = keep.get("value")
            if type(turns) is int and turns > 0:
                return turns
    return None


def _asked_of_others(request: Mapping[str, Any]) -> Billed | None:
    """Reads the settings of OpenAI, Kimi, GLM and Qwen, and the last two's on a local server."""
    context = _part(request, "reasoning").get("context")
    if context in (Billed.ALL_TURNS, Billed.CURRENT_TURN):
        return Billed(context)
    for settings in (request, _part(request, "thinking"), _part(request, "chat_template_kwargs")):
        preserves = settings.get("preserve_thinking")
        clears = settings.get("clear_thinking")
        if settings.get("keep") == "all" or preserves is True or clears is False:
            return Billed.ALL_TURNS
        if preserves is False or clears is True:
            return Billed.CURRENT_TURN
    return None


def _part(fields: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    value = fields.get(name)
    return value if isinstance(value, Mapping) else {}

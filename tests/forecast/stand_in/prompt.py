"""Reads a request into the blocks that a provider caches, with a token count of its own."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache

MARK_FIELDS = ("cache_control", "prompt_cache_breakpoint")

# Unlike o200k, it splits long words, and digits in pairs, so the gap depends on the content.
_TOKEN = re.compile(r" ?[A-Za-z]{1,8}|\d{1,2}| ?[!-/:-@\[-`{-~]{1,2}|\s+|.")


class Refused(Exception):
    """The vendor would answer 400."""


@dataclass
class Mark:
    field: str
    value: object
    is_on_a_part: bool  # And not on a tool, a tool call or a whole message.


@dataclass
class Block:
    """A tool's schema, a text part, a tool call or a tool's result."""

    role: str
    tokens: tuple[str, ...]
    marks: list[Mark]
    ends_message: bool = False
    end: int = 0  # Tokens from the prompt's start to this block's end.
    prefix: int = 0  # A hash of those tokens.


@dataclass
class Prompt:
    body: dict
    blocks: list[Block]

    @property
    def size(self):
        return self.blocks[-1].end + len(_header("assistant"))

    @property
    def tokens(self):
        tokens = []
        for block in self.blocks:
            tokens += block.tokens
        return tokens


@lru_cache(maxsize=8192)
def tokenize(text):
    return tuple(_TOKEN.findall(text))


def read_prompt(body):
    messages = body.get("messages")
    if not messages:
        raise Refused("messages is empty")
    _check_tool_pairs(messages)
    blocks = [_tool_block(tool) for tool in body.get("tools") or []]
    for message in messages:
        blocks += blocks_of(message)
    end = prefix = 0
    for block in blocks:
        block.end = end = end + len(block.tokens)
        block.prefix = prefix = hash((prefix, block.tokens))
    return Prompt(body, blocks)


def blocks_of(message):
    role = message["role"]
    blocks = _text_blocks(message)
    if role == "tool":  # A result is one block, however many parts it has.
        tokens = tokenize(message["tool_call_id"]) + sum((b.tokens for b in blocks), ())
        blocks = [Block(role, tokens, [mark for block in blocks for mark in block.marks])]
    for call in message.get("tool_calls") or []:
        text = f"{call['id']} {call['function']['name']} {call['function']['arguments']}"
        blocks.append(Block(role, tokenize(text), _marks(call)))
    if not blocks:
        raise Refused(f"a {role} message is empty")
    blocks[0].tokens = _header(role) + blocks[0].tokens
    blocks[-1].marks += _marks(message)
    blocks[-1].ends_message = True
    return blocks


def _header(role):
    return ("<start>", role, "<body>", "\n")


def _marks(holder, is_on_a_part=False):
    return [Mark(name, holder[name], is_on_a_part) for name in MARK_FIELDS if name in holder]


def _tool_block(tool):
    schema = {key: value for key, value in tool["function"].items() if key not in MARK_FIELDS}
    return Block("schema", tokenize(json.dumps(schema)), _marks(tool) + _marks(tool["function"]))


def _text_blocks(message):
    parts = message.get("content") or []
    if isinstance(parts, str):
        parts = [{"type": "text", "text": parts}]
    blocks = []
    for part in parts:
        if part.get("type") != "text":
            raise Refused("only text parts are served")
        marks = _marks(part, is_on_a_part=True)
        if marks and not part["text"].strip():
            raise Refused("a cache mark is on empty text")
        if part["text"]:
            blocks.append(Block(message["role"], tokenize(part["text"]), marks))
    return blocks


def _check_tool_pairs(messages):
    unanswered = set()
    for message in messages:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in unanswered:
                raise Refused("a tool result answers no call")
            unanswered.remove(message["tool_call_id"])
        elif unanswered:
            break
        else:
            unanswered = {call["id"] for call in message.get("tool_calls") or []}
    if unanswered:
        raise Refused("a tool call has no result")

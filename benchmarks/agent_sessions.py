"""Reads Claude Code's and Codex's own logs as transcripts, with no code of ctxdash's.

Lines are taken in their order, without thinking or images. A system prompt of filler stands for
what the first call was billed beyond its logged messages. Text that a sample replaced by its length
is filled out to that length.
"""

import json
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Message = dict[str, Any]
Run = dict[str, Any]  # As one line of a transcript file: `id`, `model` and `messages`.

_FEWEST_CALLS = 5
_CHARACTERS_A_TOKEN = 4
_REPLACED = re.compile(r"\[REDACTED\w* len=(\d+) sha=(\w+)\]")
_FILLER = ("file", "line", "test", "the", "of", "build", "path", "run", "type", "with", "code")
_CLAUDE_INPUT = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def read_sessions(folder: Path) -> list[Run]:
    """Gives a run for each file of five calls or more. Its `agent` is `claude-code` or `codex`."""
    runs = []
    for path in sorted(folder.rglob("*.jsonl")):
        lines = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
        is_codex = any(line.get("type") == "session_meta" for line in lines[:1])
        messages = _codex_messages(lines) if is_codex else _claude_messages(lines)
        replies = [message for message in messages if "usage" in message]
        if len(replies) >= _FEWEST_CALLS:
            run = {
                "id": path.stem,
                "agent": "codex" if is_codex else "claude-code",
                "model": replies[0]["model"],
                "messages": [_fixed_part(messages, path.stem), *_in_pairs(messages)],
            }
            runs.append(run)
    return runs


def _claude_messages(lines: list[dict[str, Any]]) -> list[Message]:
    messages: list[Message] = []
    replies: dict[str, Message] = {}
    for line in lines:
        logged = line.get("message")
        if not isinstance(logged, dict) or logged.get("model") == "<synthetic>":
            continue
        if line["type"] == "user":
            messages += _from_claude_user(logged["content"])
            continue
        if logged["id"] not in replies:
            replies[logged["id"]] = _new_reply(logged["model"], line["timestamp"])
            messages.append(replies[logged["id"]])
        reply = replies[logged["id"]]
        reply["content"] += _text(logged["content"])
        reply["usage"] = {
            "prompt_tokens": sum(logged["usage"].get(name, 0) for name in _CLAUDE_INPUT),
            "completion_tokens": logged["usage"]["output_tokens"],
        }
        for block in logged["content"]:
            if block["type"] == "tool_use":
                _add_call(reply, block["id"], block["name"], block["input"])
    return messages


def _from_claude_user(content: Any) -> Iterator[Message]:
    for block in content if isinstance(content, list) else []:
        if block["type"] == "tool_result":
            yield _result(block["tool_use_id"], _text(block.get("content")))
    if text := _text(content).strip():
        yield {"role": "user", "content": text}


def _codex_messages(lines: list[dict[str, Any]]) -> list[Message]:
    messages: list[Message] = []
    reply = None
    model = ""
    total = None
    for line in lines:
        item = line["payload"]
        kind = item.get("type", "")
        if line["type"] == "turn_context":
            model = item["model"]
        elif kind == "message" and item["role"] == "user":
            messages.append({"role": "user", "content": _text(item["content"])})
        elif kind.endswith("_call_output"):
            messages.append(_result(item["call_id"], _text(item["output"])))
        elif item.get("role") == "assistant" or kind in ("function_call", "custom_tool_call"):
            if reply is None:
                reply = _new_reply(model, line["timestamp"])
                messages.append(reply)
            if kind == "message":
                reply["content"] += _text(item["content"])
            else:
                arguments = {"input": _text(item.get("arguments") or item.get("input"))}
                _add_call(reply, item["call_id"], "tool", arguments)
        elif reply and item.get("info") and item["info"]["total_token_usage"] != total:
            total = item["info"]["total_token_usage"]
            last = item["info"]["last_token_usage"]
            reply["usage"] = {
                "prompt_tokens": last["input_tokens"],
                "completion_tokens": last["output_tokens"],
            }
            reply = None
    return messages


def _new_reply(model: str, timestamp: str) -> Message:
    return {"role": "assistant", "content": "", "model": model, "timestamp": timestamp}


def _add_call(reply: Message, call_id: str, name: str, arguments: Any) -> None:
    function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
    call = {"id": call_id, "type": "function", "function": function}
    reply.setdefault("tool_calls", []).append(call)


def _result(call_id: str, text: str) -> Message:
    return {"role": "tool", "tool_call_id": call_id, "content": text.strip() or "(no output)"}


def _in_pairs(messages: list[Message]) -> Iterator[Message]:
    """Puts each tool result right after its call, and leaves out empty or unbilled replies."""
    results = {m["tool_call_id"]: m for m in messages if m["role"] == "tool"}
    for message in messages:
        calls = message.get("tool_calls", [])
        if message["role"] == "user" or ("usage" in message and (message["content"] or calls)):
            yield message
            yield from (results.get(call["id"], _result(call["id"], "")) for call in calls)


def _fixed_part(messages: list[Message], seed: str) -> Message:
    first = next(at for at, message in enumerate(messages) if "usage" in message)
    logged = sum(len(message["content"]) for message in messages[:first]) // _CHARACTERS_A_TOKEN
    tokens = messages[first]["usage"]["prompt_tokens"] - logged
    return {"role": "system", "content": " ".join(random.Random(seed).choices(_FILLER, k=tokens))}


def _text(content: Any) -> str:
    if not isinstance(content, str):
        content = "\n".join(block["text"] for block in content or [] if "text" in block)
    return _REPLACED.sub(_filled_out, content)


def _filled_out(replaced: re.Match[str]) -> str:
    length = int(replaced[1])
    return " ".join(random.Random(replaced[2]).choices(_FILLER, k=length))[:length]

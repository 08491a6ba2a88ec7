"""Writes chosen cache marks into a request, on copies of its messages and tools."""

from collections.abc import Mapping, Sequence
from typing import Any

from ctxdash.prompts.cache_marks import (
    BREAKPOINT,
    CACHE_CONTROL,
    TOOLS,
    CacheMarks,
    Mark,
    mark_field_of,
    mark_value,
    read_marks,
)
from ctxdash.trim.caching.moving import same_place
from ctxdash.trim.copies import as_dict
from ctxdash.trim.edit import Part, Sent, moved_positions

_MARKABLE_BLOCKS = {
    CACHE_CONTROL: {
        "text", "image", "image_url", "document", "file", "search_result", "tool_use", "tool_result",
    },
    BREAKPOINT: {"text", "image_url", "input_audio", "file", "input_text", "input_image", "input_file"},
}  # fmt: skip


def writable(sent: Sent, app: CacheMarks, marks: CacheMarks) -> CacheMarks:
    """Leaves out the marks whose message can't take one, or has been moved."""
    moved = moved_positions(sent.parts)

    def can_be_written(mark: Mark) -> bool:
        if mark.at in moved and not mark.on_notes and marks.field == CACHE_CONTROL:
            return False
        if mark.on_notes or mark.at == TOOLS or any(same_place(mark, own) for own in app.marks):
            return True
        message = sent.messages[_index_in_sent(sent.parts, mark)]
        return _with_mark(message, marks.field, mark.is_long) is not message

    return marks._replace(marks=tuple(filter(can_be_written, marks.marks)))


def marked_messages(sent: Sent, app: CacheMarks, chosen: CacheMarks) -> list[Any]:
    """Gives the messages to send with the chosen marks. Those that need no change stay as they are."""
    messages = list(sent.messages)
    for mark in chosen.marks:
        if mark.at == TOOLS and not mark.on_notes:
            continue
        index = _index_in_sent(sent.parts, mark)
        is_the_apps = any(same_place(mark, own) for own in app.marks)
        # Clearing a tool result removes a mark that was inside it.
        if not is_the_apps or not read_marks([messages[index]], {}).marks:
            messages[index] = _with_mark(messages[index], chosen.field, mark.is_long)
        if mark.is_long and mark not in app.marks:
            messages[index] = _made_long_lived(messages[index])
    return messages


def marked_fields(
    tools: Sequence[Any] | None, app: CacheMarks, chosen: CacheMarks
) -> dict[str, Any]:
    """Gives the request's other fields that the chosen marks change."""
    fields: dict[str, Any] = {}
    for mark in chosen.marks:
        if mark.at != TOOLS or mark.on_notes or mark in app.marks or not tools:
            continue
        if any(own.at == TOOLS for own in app.marks):
            fields["tools"] = [_made_long_lived(tool) for tool in tools]
        else:
            fields["tools"] = _with_last_tool_marked(tools, mark.is_long)
    if chosen.top_level_is_long and not app.top_level_is_long:
        fields[CACHE_CONTROL] = mark_value(CACHE_CONTROL, is_long=True)
    return fields


def _with_last_tool_marked(tools: Sequence[Any], is_long: bool) -> list[Any]:
    """Marks the last tool that is in the prompt. A deferred one isn't, and takes no mark."""
    marked = list(tools)
    for at in reversed(range(len(tools))):
        if isinstance(tools[at], Mapping) and not tools[at].get("defer_loading"):
            marked[at] = {**tools[at], CACHE_CONTROL: mark_value(CACHE_CONTROL, is_long)}
            break
    return marked


def _index_in_sent(parts: Sequence[Part], mark: Mark) -> int:
    if mark.on_notes:
        return max(index for index, part in enumerate(parts) if part.is_notes)
    return next(index for index, part in enumerate(parts) if part.at == mark.at)


def _with_mark(message: Any, field: str, is_long: bool) -> Any:
    """Marks a message's last block. One that can't take a mark, such as an empty one, goes without."""
    copy = as_dict(message)
    content = copy.get("content")
    if copy.get("role") in ("function", "instructions"):  # Their content can only be a string.
        return message
    if isinstance(content, str):
        content = [{"type": "text", "text": content}]
    if not isinstance(content, list | tuple) or not content:
        return message
    last = as_dict(content[-1]) if hasattr(content[-1], "model_dump") else content[-1]
    if not isinstance(last, Mapping) or last.get("type") not in _MARKABLE_BLOCKS[field]:
        return message
    if last["type"] in ("text", "input_text") and not str(last.get("text") or "").strip():
        return message
    return copy | {"content": [*content[:-1], {**last, field: mark_value(field, is_long)}]}


def _made_long_lived(holder: Any) -> Any:
    """Copies a message, block or tool, with the longer lifetime on each mark in it."""
    if isinstance(holder, list | tuple):
        return [_made_long_lived(item) for item in holder]
    if not isinstance(holder, Mapping):
        return holder
    copy = dict(holder)
    for name in copy.keys() & {"content", "tool_calls", "function"}:
        copy[name] = _made_long_lived(copy[name])
    if (field := mark_field_of(copy)) and isinstance(copy[field], Mapping):
        copy[field] = {**copy[field], **mark_value(field, is_long=True)}
    return copy

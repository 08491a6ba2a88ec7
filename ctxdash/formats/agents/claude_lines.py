"""Reads single facts from Claude Code's lines, whichever version wrote them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePath
from typing import IO, Any

from ctxdash.formats.agents.claude_history import Author, Block
from ctxdash.formats.agents.reader import UNNAMED_SUBAGENT, last_part
from ctxdash.formats.agents.surroundings import Surroundings
from ctxdash.formats.fields import decoded, listed, mapping, objects
from ctxdash.lib.db_text import clipped

_LONGEST_META_FILE = 64 * 1024
_LONGEST_SEARCHED_LINE = 4 << 20
_WORKTREE = re.compile(r"[/\\]\.claude[/\\]worktrees[/\\].*")
_NOT_IN_A_FOLDER_NAME = re.compile(r"[^A-Za-z0-9]")
_KIND_IN_AGENT_ID = re.compile(r"a([a-z_]+)-[0-9a-f]+")  # As in acompact-3f9a1c.
# Where versions that don't log an attachment as it was sent keep the bulk of its text.
_ATTACHMENT_TEXT = {
    "deferred_tools_delta": ("addedLines",),
    "edited_text_file": ("snippet",),
    "file": ("content", "file", "content"),
    "hook_additional_context": ("content",),
    "mcp_instructions_delta": ("addedBlocks",),
    "nested_memory": ("content", "content"),
    "queued_command": ("prompt",),
    "skill_listing": ("content",),
}


def blocks_in(content: object) -> list[Block]:
    """Gives a message's content as blocks, whether it is a text, or a list of texts or blocks."""
    blocks = [
        {"type": "text", "text": each} if isinstance(each, str) else each
        for each in listed(content)
    ]
    return objects(blocks)


def attachment_note(record: Mapping[str, Any]) -> tuple[Author, list[Block]]:
    """Gives what an attachment added to the prompt. Many add nothing."""
    if rendered := objects(record.get("rendered")):
        author = Author.SYSTEM if record.get("renderedRole") == "system" else Author.HARNESS
        return author, [block for each in rendered for block in blocks_in(each.get("content"))]
    value: Any = mapping(record.get("attachment"))
    path = _ATTACHMENT_TEXT.get(str(value.get("type")))
    if not path:
        return Author.HARNESS, []
    for name in path:
        value = mapping(value).get(name)
    return Author.HARNESS, blocks_in(value)


def session_of(record: Mapping[str, Any]) -> str:
    """Names the session that made the line. A fork's copy of it stands under the fork's id."""
    original = record.get("requestSessionId") or mapping(record.get("forkedFrom")).get("sessionId")
    return clipped(original or record.get("sessionId") or record.get("session_id"))


def repository_of(working_folder: str, log: PurePath) -> str:
    """Names the folder that Claude Code was started in. It may have moved to one beneath since."""
    folder = _WORKTREE.sub("", working_folder)
    for separator in re.finditer(r"[/\\]", folder):
        above = folder[: separator.start()]
        if _NOT_IN_A_FOLDER_NAME.sub("-", above) in log.parts[-4:] and not above.isalnum():
            return last_part(above)
    return last_part(folder)


def subagent_type(record: Mapping[str, Any], agent_id: str, surroundings: Surroundings) -> str:
    """Names the kind of a subagent. Each version keeps that in another place."""
    if name := record.get("attributionAgent"):
        return clipped(name)
    if file := surroundings.open_other(f"agent-{agent_id}.meta.json"):
        with file:
            meta = decoded(file.read(_LONGEST_META_FILE).decode(errors="replace"))
        if name := mapping(meta).get("agentType"):
            return clipped(name)
    if kind := _KIND_IN_AGENT_ID.fullmatch(agent_id):
        return kind[1]
    if record.get("agentId") and (file := surroundings.open_other(f"{session_of(record)}.jsonl")):
        with file, suppress(OSError, EOFError):
            return _type_asked_for(agent_id, file) or UNNAMED_SUBAGENT
    return UNNAMED_SUBAGENT


def _type_asked_for(agent_id: str, session_log: IO[bytes]) -> str:
    """Finds the tool call that started a subagent, by way of the result that gives its id."""
    types_by_call = {}
    wanted = agent_id.encode(errors="replace")
    while line := session_log.readline(_LONGEST_SEARCHED_LINE):
        if b'"subagent_type"' not in line and wanted not in line:
            continue
        record = mapping(decoded(line.decode(errors="replace")))
        is_its_result = mapping(record.get("toolUseResult")).get("agentId") == agent_id
        for block in objects(mapping(record.get("message")).get("content")):
            types_by_call[str(block.get("id"))] = mapping(block.get("input")).get("subagent_type")
            if is_its_result:
                return clipped(types_by_call.get(str(block.get("tool_use_id"))))
    return ""

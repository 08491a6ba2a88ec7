"""Rebuilds the messages that Claude Code sent from the lines that it logged.

It logs each block of a reply, and each tool result, as a line of its own that names its parent.
Results of parallel tools are siblings, or stand between the blocks of their reply. So a result is
filed under the reply that asked for it, and the tree is one of replies.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, NamedTuple

from ctxdash.formats.agents.reader import LONGEST_HISTORY, weight_of
from ctxdash.prompts.messages import Message, read_messages

Block = dict[str, Any]

_CLEARED = "[Old tool result content cleared]"


class Author(Enum):
    USER = auto()
    HARNESS = auto()  # Claude Code itself, in the user's role: reminders, skills, hooks' output.
    SYSTEM = auto()
    SUMMARY = auto()


class Note(NamedTuple):
    """What a line adds between two replies, other than a tool result."""

    author: Author
    blocks: list[Block]


@dataclass(eq=False)
class Reply:
    previous: "Reply | None"
    lead: list[Message]  # What was sent between the previous reply and this one.
    weight: int  # Of the history up to here.
    is_call: bool = True  # Not so for one that was only carried over a compaction.
    follows_compaction: bool = False
    line_ids: list[str] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    results: dict[str, Block] = field(default_factory=dict)  # By the id of their tool call.
    _message: Message | None = None

    @property
    def message(self) -> Message:
        if self._message is None:
            [self._message] = read_messages([{"role": "assistant", "content": self.blocks}])
        return self._message

    def add_blocks(self, blocks: list[Block]) -> None:
        """Adds a line's blocks. Some versions repeat on each line those that came before."""
        self.blocks = self.blocks + [block for block in blocks if block not in self.blocks]
        self._message = None

    def with_ancestors(self) -> list["Reply"]:
        replies = []
        reply: Reply | None = self
        while reply:
            replies.append(reply)
            reply = reply.previous
        return replies[::-1]


class Place(NamedTuple):
    """A point in a history: the last reply, and the notes since."""

    reply: Reply | None = None
    notes: tuple[Note, ...] = ()
    follows_compaction: bool = False  # No call has been made since the last one.
    sidechain: str = ""  # Names a subagent whose lines name none.

    def with_note(self, author: Author, blocks: list[Block]) -> "Place":
        return self._replace(notes=(*self.notes, Note(author, blocks))) if blocks else self

    def with_reply(self, *, is_call: bool) -> "Place":
        """Gives the place after a new reply, which has no blocks yet."""
        previous = self.reply
        lead = _lead(previous, self.notes)
        weight = weight_of(lead)
        if previous and previous.weight < LONGEST_HISTORY:
            weight += previous.weight + weight_of([previous.message])
        else:
            previous = None
        reply = Reply(previous, lead, weight, is_call, self.follows_compaction)
        return Place(reply, (), self.follows_compaction and not is_call, self.sidechain)


def with_kept(place: Place, first: Place, first_id: str, last: Place) -> Place:
    """Adds the stretch of history, from `first` to `last`, that a compaction kept as it was."""
    replies = last.reply.with_ancestors() if last.reply else []
    starts_with_a_reply = first.reply is not None and first_id in first.reply.line_ids
    if first.reply in replies:
        replies = replies[replies.index(first.reply) + (0 if starts_with_a_reply else 1) :]
    if not replies:
        return place._replace(notes=place.notes + last.notes[max(0, len(first.notes) - 1) :])
    for original in replies:
        is_first = original is replies[0]
        lead = _lead(place.reply, place.notes) if is_first else []
        if not (is_first and starts_with_a_reply):
            lead += original.lead
        kept = replace(original, previous=place.reply, lead=lead, is_call=False, weight=0)
        place = place._replace(reply=kept, notes=last.notes)
    return place


def clear_results(replies: Iterable[Reply], call_ids: Collection[str]) -> None:
    """Empties old tool results, as Claude Code does to put off a compaction."""
    for reply in replies:
        reply.lead = [
            _cleared(message) if message.results and message.results[0].call_id in call_ids
            else message
            for message in reply.lead
        ]  # fmt: skip


def _cleared(result: Message) -> Message:
    call_id = result.results[0].call_id
    call = {"type": "tool_use", "id": call_id, "name": "".join(result.tool_names[:1])}
    block = {"type": "tool_result", "tool_use_id": call_id, "content": _CLEARED}
    return _read_after([call], [{"role": "user", "content": [block]}])[0]


def _lead(previous: Reply | None, notes: tuple[Note, ...]) -> list[Message]:
    """Makes the messages between two replies. Only what the user wrote begins a turn."""
    results = [[block] for block in previous.results.values()] if previous else []
    said = [note for note in notes if note.author in (Author.USER, Author.HARNESS)]
    blocks = [block for note in said for block in note.blocks]
    if results and all(note.author == Author.HARNESS for note in said):
        results[-1] += blocks
        blocks = []
    summaries = [note.blocks for note in notes if note.author == Author.SUMMARY]
    raw = [{"role": "user", "content": each} for each in [*results, *summaries, blocks] if each]
    system = [block for note in notes if note.author == Author.SYSTEM for block in note.blocks]
    if system:
        raw.append({"role": "system", "content": system})
    return _read_after(previous.blocks if previous else [], raw)


def _read_after(reply_blocks: list[Block], raw: list[Any]) -> list[Message]:
    """Reads messages that may answer a reply's tool calls, from which they get the tools' names."""
    calls = [{**block, "input": ""} for block in reply_blocks if block.get("type") == "tool_use"]
    return read_messages([{"role": "assistant", "content": calls}, *raw])[1:]

"""Rebuilds the messages that Codex sent from the items that it logged."""

from collections.abc import Mapping
from typing import Any

from ctxdash.formats.agents.reader import LONGEST_HISTORY, weight_of
from ctxdash.prompts.messages import Kind, Message, read_messages
from ctxdash.prompts.responses_grouping import Part, part_of
from ctxdash.prompts.responses_items import as_messages

Item = dict[str, Any]

_NEVER_SENT = ("ghost_snapshot", "other")
_CODEXS_OWN_FIELD = "internal_chat_message_metadata_passthrough"
_SUMMARY_TYPES = ("compaction_summary", "context_compaction")  # The API's `compaction`.


class History:
    """The messages up to the last reply that was billed, and the items since."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._items: list[Item] = []
        self._last_reply: list[Item] = []  # Outputs get their tools' names from it.
        self._weight = 0
        self._has_a_prompt = False

    @property
    def has_unbilled_reply(self) -> bool:
        return self._start_of_reply() < len(self._items)

    @property
    def is_overlong(self) -> bool:
        return self._weight > LONGEST_HISTORY

    def add(self, item: Mapping[str, Any]) -> None:
        if not item or item.get("type") in _NEVER_SENT:
            return
        sent = {name: value for name, value in item.items() if name != _CODEXS_OWN_FIELD}
        if sent.get("type") in _SUMMARY_TYPES:
            sent["type"] = "compaction"
        elif part_of(sent) == Part.MESSAGE and sent.get("role") not in ("user", "system"):
            sent["role"] = (
                "developer"  # A role that we don't know mustn't cost the calls around it.
            )
        self._items.append(sent)

    def note_prompt(self) -> None:
        """Notes that the user wrote. What stands in that role before a first prompt is Codex's own."""
        from_the_user = [item for item in self._items if item.get("role") == "user"]
        if not (self.messages or self.has_unbilled_reply or self._has_a_prompt):
            for item in from_the_user[:-1]:
                item["role"] = "developer"
        self._has_a_prompt = True

    def close_reply(self) -> list[Item]:
        """Turns into messages all up to the newest reply, and that reply. Gives its items.

        Outputs that were logged between those, as its tools ran, are the next call's to send.
        """
        start = self._start_of_reply()
        earlier = self._items[:start]
        reply = [item for item in self._items[start:] if part_of(item) == Part.REPLY]
        self._items = [item for item in self._items[start:] if part_of(item) != Part.REPLY]
        self._append(earlier)
        self._append(reply)
        self._last_reply = reply
        return reply

    def close_all(self) -> None:
        items = self._items
        self._items = []
        self._append(items)
        self._last_reply = []

    def forget_messages(self) -> None:
        self.messages = []
        self._weight = 0

    def roll_back(self, turns: int) -> None:
        self.close_all()
        starts = [at for at, message in enumerate(self.messages) if message.kind == Kind.USER]
        if undone := starts[-turns:]:
            self.messages = self.messages[: undone[0]]
            self._weight = weight_of(self.messages)

    def _start_of_reply(self) -> int:
        """Finds the first item of the newest reply. One before the user's last words was cut off."""
        start = len(self._items)
        for at in reversed(range(len(self._items))):
            item = self._items[at]
            if part_of(item) == Part.REPLY:
                start = at
            elif item.get("role") == "user":
                break
        return start

    def _append(self, items: list[Item]) -> None:
        if not items:
            return
        calls = [
            {"id": item.get("call_id"), "name": item.get("name") or item.get("type")}
            for item in self._last_reply
        ]
        naming = {"role": "assistant", "tool_calls": calls}
        messages = read_messages([naming, *as_messages(items)])[1:]
        self.messages += messages
        self._weight += weight_of(messages)

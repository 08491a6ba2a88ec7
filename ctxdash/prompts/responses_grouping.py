"""Groups the items of a Responses input into those that must be kept or dropped together."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from ctxdash.lib.i18n import gettext_noop
from ctxdash.prompts.responses_content import Item, call_id_of, fields_of, type_of

# Besides assistant messages, and every type whose name ends in `_call`.
_REPLY_TYPES = {
    "compaction", "item_reference", "mcp_approval_request", "mcp_list_tools", "program", "reasoning",
}  # fmt: skip
_RUN_BY_THE_PROVIDER = ("clock_call", "program")


class Part(Enum):
    """What an item, or a group of them, is to the conversation."""

    MESSAGE = auto()  # The user's, or the system's.
    REPLY = auto()
    OUTPUT = auto()
    STATE = auto()  # It loads tools or changes a setting, or is of a type that we don't know.
    SPARE = auto()  # State that stands in an earlier group, to be sent if that one is dropped.


class Member(NamedTuple):
    given: Any
    fields: Item


@dataclass
class Group:
    part: Part
    members: list[Member] = field(default_factory=list)


def part_of(item: Item) -> Part:
    item_type = type_of(item)
    if item_type == "message":
        return Part.REPLY if item.get("role") == "assistant" else Part.MESSAGE
    if item_type in _REPLY_TYPES or item_type.endswith("_call"):
        return Part.REPLY
    if item_type.endswith("_output") or item_type == "mcp_approval_response":
        return Part.OUTPUT
    return Part.STATE


def groups_of(items: Iterable[Any]) -> list[Group]:
    """Raises ValueError, naming the item, for one that is no object."""
    grouper = _Grouper()
    for number, given in enumerate(items, 1):
        fields = fields_of(given)
        if not isinstance(fields, Mapping):
            raise ValueError(gettext_noop("item %(number)s is not an object") % {"number": number})
        grouper.add(Member(given, fields))
    return [*grouper.groups, *grouper.spares]


class _Grouper:
    def __init__(self) -> None:
        self.groups: list[Group] = []
        self.spares: list[Group] = []  # They wait for the end of the step.
        self._calls: dict[str, Member] = {}

    def add(self, member: Member) -> None:
        item = member.fields
        part = part_of(item)
        is_in_reply = bool(self.groups) and self.groups[-1].part == Part.REPLY
        if part == Part.REPLY and item.get("approval_request_id") and not is_in_reply:
            part = Part.OUTPUT  # The approved call. Without it, the approval would run it again.

        if is_in_reply and self._continues_reply(part, item):
            self.groups[-1].members.append(member)
        else:
            if part != Part.OUTPUT:
                self.groups += self.spares
                self.spares = []
            self.groups.append(Group(part, [member]))

        if type_of(item) == "tool_search_output":
            call = self._calls.get(call_id_of(item))
            self.spares.append(Group(Part.SPARE, [call, member] if call else [member]))
        elif part == Part.STATE and is_in_reply:
            self.spares.append(Group(Part.SPARE, [member]))
        elif part == Part.REPLY and (call_id_of(item) or type_of(item) == "tool_search_call"):
            self._calls[call_id_of(item)] = member  # The provider's own search has no call id.

    def _continues_reply(self, part: Part, item: Item) -> bool:
        if part != Part.OUTPUT:
            return part != Part.MESSAGE
        call = self._calls.get(call_id_of(item))
        is_in_this_reply = any(member is call for member in self.groups[-1].members)
        return call is not None and is_in_this_reply and _is_run_by_the_provider(call.fields)


def _is_run_by_the_provider(call: Item) -> bool:
    if type_of(call) == "tool_search_call":
        return call.get("execution") != "client"
    environment = call.get("environment")
    if isinstance(environment, Mapping):
        return environment.get("type") != "local"
    return call.get("execution") == "server" or type_of(call) in _RUN_BY_THE_PROVIDER

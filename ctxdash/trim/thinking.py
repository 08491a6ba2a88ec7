"""Keeps Claude's signed thinking valid, whatever has become of the policy.

A thinking block is bound to all that was sent before it, so undoing a trim voids it just as a
new cut does. The last signed message decides for all: if what precedes it goes as it did when it
was written, then so does what precedes each earlier one.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from ctxdash.lib.i18n import gettext_noop
from ctxdash.prompts.messages import Kind, Message
from ctxdash.providers.message_rules import MessageRules
from ctxdash.trim.edit import Edit

REPEATS_THE_LOOPS_EDIT = gettext_noop(
    "This turn holds signed thinking, so it is sent as it began. A change waits for the next turn."
)


class Unknown(Enum):
    """In place of the edit that some thinking was written under, where there's no record of it."""

    SAME_POLICY = auto()  # Nothing suggests that the policy has changed since.
    ANY_EDIT = auto()  # It may have been trimmed in any way.


WrittenUnder = Edit | Unknown


class SafeEdit(NamedTuple):
    edit: Edit
    is_repeated: bool = False  # It is the one that the tool loop began under, and not the plan's.


def last_signed(parsed: Sequence[Message]) -> int | None:
    """Finds the position of the last message that holds signed thinking."""
    return next((at for at in reversed(range(len(parsed))) if parsed[at].is_signed), None)


def keep_thinking_valid(
    planned: Edit,
    parsed: Sequence[Message],
    written_under: WrittenUnder,
    rules: MessageRules,
    unchanged_from: int = 0,
) -> SafeEdit:
    """Adjusts an edit so that no thinking is sent behind another prefix than its own.

    Earlier turns' thinking may be left out. A tool loop's own must go back, so the loop repeats
    its edit instead. The plan has only added to the prompt since position `unchanged_from`.
    """
    last = last_signed(parsed)
    if last is None:
        return SafeEdit(planned)
    loop_start = _start_of_tool_loop(parsed)
    if written_under is Unknown.SAME_POLICY:
        return SafeEdit(planned._replace(thinking_from=min(unchanged_from, loop_start)))
    if written_under is Unknown.ANY_EDIT:
        thinking_from = last + 1 if rules.binds_thinking else loop_start
        return SafeEdit(planned._replace(thinking_from=thinking_from))

    earlier = written_under.extended(len(parsed))
    if planned.parts_before(last) == earlier.parts_before(last):
        return SafeEdit(planned._replace(thinking_from=earlier.thinking_from))
    if last >= loop_start:
        return SafeEdit(earlier, is_repeated=True)
    return SafeEdit(planned._replace(thinking_from=last + 1))


def thinking_reasons(safe: SafeEdit, parsed: Sequence[Message]) -> list[str]:
    reasons = [REPEATS_THE_LOOPS_EDIT] if safe.is_repeated else []
    if count := len(safe.edit.without_thinking_of(parsed)):
        reasons.append(
            gettext_noop("Removed the signed thinking of %(count)s message(s): a cut voids it.")
            % {"count": count}
        )
    return reasons


def _start_of_tool_loop(parsed: Sequence[Message]) -> int:
    """Finds the last user message that begins a turn. One that follows results is part of them."""
    start = 0
    follows_results = False
    for at, message in enumerate(parsed):
        if message.kind == Kind.USER and not follows_results:
            start = at
        if message.kind in (Kind.TOOL, Kind.ASSISTANT):
            follows_results = message.kind == Kind.TOOL
    return start

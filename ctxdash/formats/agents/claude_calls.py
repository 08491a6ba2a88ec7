"""Makes entries of Claude Code's replies."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from ctxdash.formats.agents.claude_history import Reply
from ctxdash.formats.entry import Entry, LoggedCall, Source, identity_of
from ctxdash.formats.fields import TIMESTAMP, mapping, valid
from ctxdash.formats.provider_usage import ReportedUsage, read_usage
from ctxdash.lib.db_text import clipped
from ctxdash.prompts.messages import Message
from ctxdash.prompts.tool_schemas import NO_TOOLS, Tools


class Prompt(NamedTuple):
    """The system prompt and tools of a request, which only the newest versions log."""

    system: list[Message]
    tools: Tools


@dataclass
class Run:
    """Calls of one conversation that each extend the one before, and wait to become an entry."""

    conversation: str
    tags: list[str]
    prompt: Prompt | None
    continues: tuple[str, ...] = ()
    calls: dict[Reply, LoggedCall] = field(default_factory=dict)
    line_number: int = 0

    @property
    def last_reply(self) -> Reply:
        return next(reversed(self.calls))

    def as_entry(self) -> Entry:
        messages = list(self.prompt.system) if self.prompt else []
        for reply in self.last_reply.with_ancestors():
            messages += reply.lead
            if call := self.calls.get(reply):
                call.sent = len(messages)
                call.reply = reply.message
                call.follows_compaction = reply.follows_compaction
                call.has_unlogged_prompt = self.prompt is None
            messages.append(reply.message)
        return Entry(
            messages,
            list(self.calls.values()),
            self.conversation,
            self.prompt.tools if self.prompt else NO_TOOLS,
            tags=self.tags,
            source=Source.AGENT_LOG,
            continues=self.continues,
        )


def new_call(name: str, record: Mapping[str, Any], message: Mapping[str, Any]) -> LoggedCall:
    """Begins a call from its first line. `name` is the same in every file that repeats it."""
    ids = (clipped(message.get("id")), clipped(record.get("requestId")))
    return LoggedCall(
        identity=identity_of(["claude-code", name]),
        sent=0,
        reply=None,
        timestamp=valid(TIMESTAMP, record.get("timestamp")),
        model=clipped(message.get("model")),
        provider_ids=tuple(filter(None, ids)),
    )


def billed_usage(raw_usage: object) -> ReportedUsage | None:
    """Reads a line's usage. None if it is all zeros, which stand for counts that weren't logged."""
    reported = read_usage(raw_usage)
    if reported and (reported.usage.input_tokens or reported.usage.output_tokens):
        return reported
    return None


def note_usage(call: LoggedCall, reported: ReportedUsage | None, raw_usage: object) -> None:
    """Keeps the fullest counts. A reply's early lines have those of its stream's start."""
    if reported is None:
        return
    if call.reported is None or reported.usage.output_tokens >= call.reported.usage.output_tokens:
        call.reported = reported
        call.raw_usage = raw_usage
        call.service_tier = clipped(mapping(raw_usage).get("service_tier"))


def note_cost(call: LoggedCall, cost: object) -> None:
    """Keeps the cost that the oldest versions worked out, for a model that we have no price for."""
    if isinstance(cost, float) and 0 < cost < 10_000:
        call.exported_cost = Decimal(str(cost))

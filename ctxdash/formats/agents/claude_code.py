"""Reads Claude Code's session logs, as they lie in ~/.claude/projects."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ctxdash.formats.agents import claude_calls, claude_history, claude_lines
from ctxdash.formats.agents.claude_calls import Prompt, Run
from ctxdash.formats.agents.claude_history import Author, Place, Reply
from ctxdash.formats.agents.lines import Line
from ctxdash.formats.agents.reader import CALLS_AN_ENTRY, Reader, agent_tags
from ctxdash.formats.agents.surroundings import Surroundings
from ctxdash.formats.entry import Entry, LoggedCall, Source, identity_of
from ctxdash.formats.fields import listed, mapping
from ctxdash.formats.provider_ids import looks_random
from ctxdash.formats.provider_usage import ReportedUsage
from ctxdash.formats.request import read_prompt
from ctxdash.lib.db_text import clipped
from ctxdash.lib.recent import Recent

_AGENT = "claude-code"
_NO_MODEL = "<synthetic>"  # Claude Code wrote the reply itself, as it does for an error.
_SIDE_CALLS = "model-calls"  # The agent id under which it logs its calls for a compaction.
_REMEMBERED_CHARACTERS = 8_000_000  # How far back a branch may begin.
_LINE_WEIGHT = 1000
_OPEN_RUNS = 16
_OWN_FIELDS = ("sessionId", "leafUuid", "parentUuid", "isSnapshotUpdate")
_OTHER_FORMATS_FIELDS = ("request", "response", "messages", "traceId")


class _Seen(NamedTuple):
    """A reply whose further lines may yet come."""

    reply: Reply
    call: LoggedCall
    run: Run
    parent_id: object  # Of its first line.


class SessionReader(Reader):
    LINE_START = re.compile(
        r'\{\s*(?:"parentUuid"|"type":\s*"(?:queue-operation|file-history-snapshot)")'
    )

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self._places: Recent[Place] = Recent(_REMEMBERED_CHARACTERS)  # After each line, by its id.
        self._seen: Recent[_Seen] = Recent(_REMEMBERED_CHARACTERS)  # By message id.
        self._latest = {False: Place(), True: Place()}  # Of the session, and of a subagent.
        self._weight_since_reply = 0
        self._latest_session = ""
        self._runs: dict[str, Run] = {}  # By conversation.
        self._repository = ""
        self._first_session = ""
        self._compaction: Mapping[str, Any] = {}  # The line of the latest.
        self._prompts: dict[str, Prompt] = {}  # By Claude Code's hash of each.
        self._request: Mapping[str, Any] = {}  # The line of the latest.

    @staticmethod
    def recognises(record: dict[str, Any]) -> bool:
        if any(name in record for name in _OTHER_FORMATS_FIELDS):
            return False
        has_own_field = any(name in record for name in _OWN_FIELDS)
        has_usage = "usage" in mapping(record.get("message"))
        return (has_own_field and str(record.get("type", "")).islower()) or has_usage

    def read(self, line: Line) -> None:
        record = line.record
        kind = record.get("type") or mapping(record.get("message")).get("role")
        if not self._repository and isinstance(record.get("cwd"), str):
            self._repository = claude_lines.repository_of(record["cwd"], self.surroundings.path)
        if kind == "api-request-shape":
            self._note_prompt(record)
        elif kind == "api-request":
            self._request = record
        elif record.get("agentId") == _SIDE_CALLS:
            self._read_side_call(line)
        elif record.get("uuid") or kind in ("user", "assistant"):
            self._read_link(line, kind)

    def finish(self) -> None:
        for conversation in list(self._runs):
            self._end_run(conversation)

    def _read_link(self, line: Line, kind: object) -> None:
        """Reads a line of the tree. One of a kind that we don't know only passes its place on."""
        record = line.record
        line_id = str(record.get("uuid") or "")
        self._weight_since_reply += _LINE_WEIGHT + line.length
        is_repeated = self._places.get(line_id) is not None
        if is_repeated and kind != "assistant":
            return
        place = self._place_before(record)
        if kind == "assistant":
            place = self._after_reply(line, place)
        elif kind == "user":
            place = self._after_user(record, place)
        elif kind == "attachment":
            place = place.with_note(*claude_lines.attachment_note(record))
        elif record.get("subtype") == "compact_boundary":
            self._compaction = record
            place = Place(follows_compaction=True, sidechain=place.sidechain)
        elif record.get("subtype") == "microcompact_boundary":
            self._clear_results(record, place)
        if is_repeated:
            return
        place = self._with_kept_messages(line_id, place)
        self._latest[bool(record.get("isSidechain"))] = place
        if line_id:
            self._places.put(line_id, place, _LINE_WEIGHT + line.length)

    def _place_before(self, record: Mapping[str, Any]) -> Place:
        session = claude_lines.session_of(record)
        is_same_session = session == self._latest_session
        self._latest_session = session
        self._first_session = self._first_session or session
        is_sidechain = bool(record.get("isSidechain"))
        if (place := self._places.get(str(record.get("parentUuid")))) is not None:
            return place
        # The parent's line is lost, or this log names no parents.
        if record.get("parentUuid") or ("parentUuid" not in record and is_same_session):
            return self._latest[is_sidechain]
        return Place(sidechain=str(record.get("uuid") or "")[:8] if is_sidechain else "")

    def _after_user(self, record: Mapping[str, Any], place: Place) -> Place:
        blocks = claude_lines.blocks_in(mapping(record.get("message")).get("content"))
        if record.get("isCompactSummary"):
            if not place.follows_compaction:  # Older versions log no boundary.
                place = Place(follows_compaction=True, sidechain=place.sidechain)
            return place.with_note(Author.SUMMARY, blocks)
        others = []
        for block in blocks:
            if block.get("type") == "tool_result" and place.reply:
                place.reply.results[str(block.get("tool_use_id"))] = block
            else:
                others.append(block)
        is_harness = record.get("isMeta") or len(others) < len(blocks)
        return place.with_note(Author.HARNESS if is_harness else Author.USER, others)

    def _after_reply(self, line: Line, place: Place) -> Place:
        record = line.record
        message = mapping(record.get("message"))
        if not message or message.get("model") == _NO_MODEL or record.get("isApiErrorMessage"):
            return place
        reported = claude_calls.billed_usage(message.get("usage"))
        name = str(message.get("id") or record.get("requestId") or record.get("uuid") or "")
        name = name or identity_of(record).hex()
        seen = self._seen.get(name)
        may_be_shared = not record.get("requestId") and not looks_random(name)
        if seen and may_be_shared and _is_another_reply(seen, record, reported, place):
            seen = None
        # Some versions log again, after a compaction, the replies that it kept.
        is_kept = seen is not None and _is_carried_over(seen.reply, place)
        if seen is None or is_kept:
            is_call = not is_kept and (reported is not None or not self._is_a_copy(record))
            place = place.with_reply(is_call=is_call)
            assert place.reply
            own_name = f"{name} {record.get('timestamp')}" if may_be_shared else name
            call = claude_calls.new_call(own_name, record, message)
            seen = _Seen(place.reply, call, self._new_run(record, place), record.get("parentUuid"))
        elif place.reply is seen.reply.previous:  # Its lines share one parent.
            is_still_first = place.follows_compaction and not seen.reply.is_call
            place = Place(seen.reply, (), is_still_first, place.sidechain)
        self._seen.put(name, seen, self._weight_since_reply)  # It holds the lines that led to it.
        self._weight_since_reply = 0
        seen.reply.line_ids.append(str(record.get("uuid")))
        seen.reply.add_blocks(claude_lines.blocks_in(message.get("content")))
        claude_calls.note_usage(seen.call, reported, message.get("usage"))
        claude_calls.note_cost(seen.call, record.get("costUSD"))
        if seen.reply.is_call:
            self._add_to_run(seen, line.number)
        return place

    def _is_a_copy(self, record: Mapping[str, Any]) -> bool:
        """Tells whether a reply without counts was only carried here, by a fork or a compaction."""
        is_from_before = str(record.get("timestamp")) < str(self._compaction.get("timestamp", ""))
        return is_from_before or "requestSessionId" in record or "forkedFrom" in record

    def _new_run(self, record: Mapping[str, Any], place: Place) -> Run:
        """Describes the conversation of a reply, which the gateway would name alike."""
        session = claude_lines.session_of(record) or clipped(self.surroundings.path.stem) or _AGENT
        agent_id = clipped(record.get("agentId")) or place.sidechain
        if "isSidechain" in record and not record["isSidechain"]:
            agent_id = ""
        name = clipped(f"{session}/{agent_id}") if agent_id else session
        if run := self._runs.get(name):
            tags = run.tags
        else:
            subagent = agent_id and claude_lines.subagent_type(record, agent_id, self.surroundings)
            tags = agent_tags(_AGENT, self._repository, subagent)
        prompt = None
        if record.get("requestRef") == self._request.get("id"):
            prompt = self._prompts.get(str(self._request.get("shapeHash")))
        return Run(name, tags, prompt, continues=(self._first_session or session,))

    def _add_to_run(self, seen: _Seen, line_number: int) -> None:
        name = seen.run.conversation
        run = self._runs.get(name)
        if run and seen.reply in run.calls:
            return
        if run and not (
            seen.reply.previous is run.last_reply
            and run.prompt is seen.run.prompt
            and len(run.calls) < CALLS_AN_ENTRY
        ):
            self._end_run(name)
        if name not in self._runs:
            if len(self._runs) >= _OPEN_RUNS:
                self._end_run(next(iter(self._runs)))
            self._runs[name] = replace(seen.run, calls={}, line_number=line_number)
        self._runs[name].calls[seen.reply] = seen.call

    def _end_run(self, conversation: str) -> None:
        run = self._runs.pop(conversation)
        self.hand_over(run.line_number, run.as_entry())

    def _with_kept_messages(self, line_id: str, place: Place) -> Place:
        """Puts back, after the line that a compaction names, the messages that it kept."""
        details = mapping(self._compaction.get("compactMetadata"))
        kept = mapping(details.get("preservedSegment") or details.get("preservedMessages"))
        if kept.get("anchorUuid") != line_id:
            return place
        ids = listed(kept.get("uuids")) or [kept.get("headUuid"), kept.get("tailUuid")]
        first = self._places.get(str(ids[0]))
        last = self._places.get(str(ids[-1]))
        if first is None or last is None:  # A fork logs them again.
            return place
        place = claude_history.with_kept(place, first, str(ids[0]), last)
        self._places.put(str(ids[-1]), place, _LINE_WEIGHT)
        return place

    def _clear_results(self, record: Mapping[str, Any], place: Place) -> None:
        call_ids = listed(mapping(record.get("microcompactMetadata")).get("compactedToolIds"))
        if call_ids and place.reply:
            self.finish()  # The calls so far sent them whole.
            claude_history.clear_results(place.reply.with_ancestors(), set(map(str, call_ids)))

    def _note_prompt(self, record: Mapping[str, Any]) -> None:
        key = str(record.get("shapeHash"))
        if key not in self._prompts:
            if len(self._prompts) >= _OPEN_RUNS:
                self._prompts.clear()
            self._prompts[key] = Prompt(*read_prompt(mapping(record.get("shape"))))

    def _read_side_call(self, line: Line) -> None:
        """Reads a call that is no part of the history. One line says what was sent, one what came."""
        record = line.record
        attachment = mapping(record.get("attachment"))
        if "sent" in attachment:
            self._request = mapping(attachment["sent"])
        usage = mapping(attachment.get("came")).get("usage")
        if reported := claude_calls.billed_usage(usage):
            message = {"model": self._request.get("model")}
            call = claude_calls.new_call(str(record.get("uuid")), record, message)
            claude_calls.note_usage(call, reported, usage)
            entry = Entry([], [call], claude_lines.session_of(record), source=Source.AGENT_LOG)
            entry.tags = agent_tags(_AGENT, self._repository, "")
            entry.is_auxiliary = True
            self.hand_over(line.number, entry)


def _is_another_reply(
    seen: _Seen, record: Mapping[str, Any], reported: ReportedUsage | None, place: Place
) -> bool:
    """Tells by its prompt's size whether a line begins a reply, where several have one id."""
    parent_id = record.get("parentUuid")
    if parent_id and (parent_id == seen.parent_id or parent_id in seen.reply.line_ids):
        return False
    if not seen.call.reported or not seen.call.reported.has_input:
        return False
    if reported is None:
        return not _is_carried_over(seen.reply, place)
    return reported.usage.input_tokens != seen.call.reported.usage.input_tokens


def _is_carried_over(reply: Reply, place: Place) -> bool:
    """Tells whether a call from before a compaction turns up again before the next one is made."""
    return place.follows_compaction and reply.is_call and not reply.follows_compaction

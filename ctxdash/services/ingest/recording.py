"""Records entries as conversations, messages and calls."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta

from django.utils import timezone

from ctxdash.formats import Entry
from ctxdash.formats.entry import LoggedCall, Source
from ctxdash.prompts.breakdown import Breakdown, breakdown_of
from ctxdash.prompts.tool_schemas import NO_TOOLS
from ctxdash.services.costs.calibration import Calibrator
from ctxdash.services.costs.conversation_totals import refresh_totals
from ctxdash.services.costs.costing import cost_new_calls
from ctxdash.services.costs.price_book import PriceBook
from ctxdash.services.ingest import (
    call_ids,
    conversation_lookup,
    conversation_merging,
    duplicates,
    response_chains,
)
from ctxdash.services.ingest.amendments import Amender
from ctxdash.services.ingest.call_rows import CallBuilder
from ctxdash.services.ingest.compactions import note_compactions
from ctxdash.services.ingest.lines_and_pieces import note_copied_lines
from ctxdash.services.ingest.message_rows import place_messages
from ctxdash.services.ingest.reconciling import Reconciler
from ctxdash.services.ingest.sent_requests import SentRequest, SentRequests
from ctxdash.services.ingest.turns import Placed, turn_of
from ctxdash.services.projects import note_revision
from ctxdash.store import bulk, rollups
from ctxdash.store.models import Call, Conversation, Import, Message, Project
from ctxdash.store.prefetch import Prefetched, prefetch

_READ_AHEAD = 500  # Conversations.


class Recorder:
    """Records entries inside one transaction. Call `finish` before it commits."""

    def __init__(
        self, project: Project, default_model: str = "", added_by: Import | None = None
    ) -> None:
        self.project = project
        self._import_id = added_by.pk if added_by else None
        self._first_imports: dict[str, int | None] = {}  # Of the calls that are recorded again.
        self._default_model = default_model
        self._now = timezone.now()  # The time of a call that has none.
        self._book = PriceBook()
        self.amender = Amender(project, self._book, default_model)
        self._builder = CallBuilder(project, self._book, default_model)
        self._calibrator = Calibrator(project)
        self._ahead: dict[str, Prefetched | None] = {}  # By name. None if it isn't stored yet.
        self._unsaved_messages: list[Message] = []
        self._unsaved_calls: list[Call] = []
        self._grown: set[int] = set()  # The conversations that gained calls.
        self._response_ids: list[str] = []  # Of the new calls.
        self.reconciler = self._new_reconciler()

    def reconcile(self, entries: list[Entry]) -> list[Entry]:
        """Gives one source's entries without the calls that another has told of better.

        A call that is left replaces, when it is recorded, any poorer account that is stored.
        """
        self.settle()
        return self.reconciler.reconcile(entries)

    def settle(self) -> None:
        """Writes all that waits, so that what is recorded next can be compared with it."""
        self._save()
        self._ahead.clear()
        self.reconciler.finish()
        self.reconciler = self._new_reconciler()

    def read_ahead(self, entries: list[Entry]) -> None:
        """Prefetches for the usual entry: a new call of a named conversation.

        Such entries' rows then wait to be written together, as building queries costs more than
        running them.
        """
        keys = [
            (self.project.call_key(call.identity), entry.conversation_id)
            for entry in entries
            for call in entry.calls
        ]
        seen = Counter(key for key, _name in keys)
        seen.update(duplicates.stored_calls(self.project, [*seen]).keys())
        repeated = {name for key, name in keys if seen[key] > 1}
        names = list({entry.conversation_id for entry in entries} - repeated - {""})[:_READ_AHEAD]
        self._ahead = dict.fromkeys(names)
        for stored in prefetch(self.project.conversations.filter(name__in=names)):
            self._ahead[stored.conversation.name] = stored

    def record(self, entry: Entry) -> list[Call]:
        """Records an entry, and returns its new calls. Raises Conflict before any write."""
        if not entry.calls:
            return []
        # What follows the last reply of a transcript was never sent.
        entry = replace(entry, messages=entry.messages[: entry.calls[-1].sent + 1])
        digests = [self.project.digest(message.fingerprint) for message in entry.messages]
        logged = {self.project.call_key(call.identity): call for call in entry.calls}
        entry = self._in_conversation_of_response(entry)
        if entry.conversation_id in self._ahead and not (entry.is_aside or entry.is_chained):
            return self._record_prefetched(entry, digests, logged)
        self._save()
        self._ahead.pop(entry.conversation_id, None)
        if not entry.conversation_id:  # It may turn out to belong to any of them.
            self._ahead.clear()
        if entry.is_aside:
            return self._record_aside_once(entry)
        return self._record_alone(entry, digests, logged)

    def record_aside(
        self, conversation: Conversation, entry: Entry, purpose: str, sizes: Breakdown | None = None
    ) -> Call:
        """Charges a conversation for a call that isn't part of it. Its messages aren't kept.

        `sizes` estimates a prompt that isn't made of messages.
        """
        [logged] = entry.calls
        if sizes is None:
            sizes = breakdown_of(entry.messages[: logged.sent], entry.tools.tokens)
        without_tools = replace(entry, tools=NO_TOOLS)  # Their schemas are text too.
        call = self._builder.build(logged, without_tools, sizes, self._now)
        call.key = self.project.call_key(logged.identity)
        call.conversation = conversation
        call.added_by_id = self._import_id
        call.purpose = purpose
        call.turn = conversation.turns
        call.breakdown = Breakdown()
        self.reconciler.complete(call)
        cost_new_calls(prefetch([conversation])[0], [call], self._book)
        call.save()
        rollups.add([call])
        if not (conversation.is_test or conversation.is_pool):
            refresh_totals([conversation])
        return call

    def finish(self) -> None:
        """Writes the rows that still wait, and the totals of each conversation that changed."""
        self.settle()
        self._grown |= conversation_merging.merge_those_named_after(
            self.project, self._response_ids
        )
        self._calibrator.save()
        if self.amender.completed.total():
            note_revision(self.project)
        refresh_totals(list(Conversation.objects.filter(pk__in=self._grown | self.amender.changed)))

    def _new_reconciler(self) -> Reconciler:
        return Reconciler(self.project, self._builder, self.amender, self._now, self._import_id)

    def _in_conversation_of_response(self, entry: Entry) -> Entry:
        """Takes a response's id, given as a conversation's name, for that response's conversation."""
        if not call_ids.is_response_id(entry.conversation_id):
            return entry
        self._save()
        name = conversation_merging.name_of_response(self.project, entry.conversation_id)
        if name != entry.conversation_id:
            self._ahead.pop(name, None)  # Nobody has checked that these calls are new to it.
        return replace(entry, conversation_id=name)

    def _record_prefetched(
        self, entry: Entry, digests: list[str], logged: dict[str, LoggedCall]
    ) -> list[Call]:
        """Records an entry whose calls are known to be new. Its rows wait to be saved."""
        stored = self._ahead.pop(entry.conversation_id)
        if stored is None:
            stored = Prefetched(conversation_lookup.find_or_create(self.project, entry, digests))
        if self.project.keep_text and stored.lacks_text:
            self.amender.fill_in_text(stored.conversation.pk, entry, digests)
        if stored.lacks_pieces_of(digests):
            self.amender.fill_in_lines(stored.conversation.pk, entry, digests)
        return self._add(entry, digests, logged, stored)

    def _record_aside_once(self, entry: Entry) -> list[Call]:
        [logged] = entry.calls
        if known := duplicates.stored_calls(self.project, [self.project.call_key(logged.identity)]):
            if self._import_id is None:
                duplicates.note_as_live(known)
            return []
        conversation = conversation_lookup.find_or_create(self.project, entry, digests=[])
        purpose = Call.Purpose.SUMMARY if entry.is_summary else Call.Purpose.AUXILIARY
        return [self.record_aside(conversation, entry, purpose)]

    def _record_alone(
        self, entry: Entry, digests: list[str], logged: dict[str, LoggedCall]
    ) -> list[Call]:
        """Records an entry that may repeat stored calls, or must first find its conversation."""
        known = duplicates.stored_calls(self.project, [*logged])
        request_digest = conversation_lookup.request_digest(self.project, entry, digests)
        duplicates.refuse_conflicts(known, logged, request_digest)
        if self._import_id is None:
            duplicates.note_as_live(known)
        outdated = duplicates.pop_outdated(known, logged)
        new = {key: call for key, call in logged.items() if key not in known}
        if new:
            conversation = self._remove_outdated(list(outdated.values()))
            if earlier := response_chains.earlier_call(self.project, entry):
                conversation = earlier.conversation
            if conversation is None:
                conversation = conversation_lookup.find_or_create(
                    self.project, entry, digests, first_key=next(iter(new))
                )
            [stored] = prefetch([conversation])
            calls = self._add(entry, digests, new, stored, earlier)
            if self.project.keep_text and stored.lacks_text:
                self.amender.fill_in_text(conversation.pk, entry, digests)
            if known or stored.lacks_pieces_of(digests):
                self.amender.fill_in_lines(conversation.pk, entry, digests)
        else:
            calls = []
            repeated = next(iter(known.values()))
            if self.project.keep_text:
                self.amender.fill_in_text(repeated.conversation_id, entry, digests)
            self.amender.fill_in_lines(repeated.conversation_id, entry, digests)
        self._save()
        self.amender.fill_in_models(known, logged)
        return [call for call in calls if call.key not in outdated]

    def _remove_outdated(self, calls: list[Call]) -> Conversation | None:
        """Removes calls that are about to be recorded again, and returns their conversation."""
        if not calls:
            return None
        conversation = calls[0].conversation
        self._ahead.pop(conversation.name, None)
        self._first_imports |= {call.key: call.added_by_id for call in calls}
        self.amender.remove_estimated(calls)
        return conversation

    def _add(
        self,
        entry: Entry,
        digests: list[str],
        new: dict[str, LoggedCall],
        stored: Prefetched,
        earlier: Call | None = None,
    ) -> list[Call]:
        """Makes the rows of the new calls and messages, for `_save` to write.

        `earlier` is the call whose history the provider held for this entry, if any.
        """
        request_digest = conversation_lookup.request_digest(self.project, entry, digests)
        if earlier:
            entry, digests = response_chains.with_history(entry, digests, earlier)
            new = dict(zip(new, entry.calls, strict=True))
        requests = SentRequests(entry, self._default_model)
        entry = requests.entry
        placed, messages = place_messages(self.project, stored, entry, digests)
        calls = []
        for stretch in requests.stretches(new, placed):
            rows = [
                self._placed_call(entry, new[request.key], request, placed, stored.conversation)
                for request in stretch.requests
            ]
            if not entry.is_chained:  # Or else the provider held the history, and its text is away.
                note_copied_lines(self.project, stretch.messages, rows)
            calls += rows
        calls[-1].request_digest = request_digest
        if entry.source != Source.GATEWAY:  # Nothing can be named after a response this new.
            ids = (each for logged in new.values() for each in call_ids.ids_of(logged))
            self._response_ids += filter(call_ids.is_response_id, ids)
        pairs = list(zip(calls, new.values(), strict=True))
        note_compactions(entry, placed, len(stored.messages), pairs)
        if earlier or not entry.is_chained:
            self._calibrator.note(entry, pairs)
        cost_new_calls(stored, calls, self._book)
        self._unsaved_messages += messages
        self._unsaved_calls += calls
        _update_conversation(stored.conversation, entry, calls)
        self._grown.add(stored.conversation.pk)
        return calls

    def _placed_call(
        self,
        entry: Entry,
        logged: LoggedCall,
        request: SentRequest,
        placed: list[Placed],
        conversation: Conversation,
    ) -> Call:
        """Makes a call's row, pointing at the positions of its messages."""
        call = self._builder.build(logged, entry, request.sizes, self._now)
        call.key = request.key
        call.conversation = conversation
        call.added_by_id = self._first_imports.get(call.key, self._import_id)
        call.ranges = request.ranges
        call.reasoning_from = request.reasoning_from
        call.cache_marks = request.cache_marks.dump() or None
        call.turn = turn_of(placed, logged.sent, conversation)
        call.is_reask = logged.sent > 0 and placed[logged.sent - 1].is_reask
        if call.side and call.policy_version is None:
            call.policy_version = self.project.active.version
        if logged.sent < len(placed):
            call.reply_position = placed[logged.sent].position
        self.reconciler.complete(call)
        return call

    def _save(self) -> None:
        if not self._unsaved_calls:
            return
        bulk.insert(self._unsaved_messages)
        bulk.insert(self._unsaved_calls)
        rollups.add(self._unsaved_calls)
        conversations = list({call.conversation for call in self._unsaved_calls})
        bulk.update(conversations, ["turns", "user", "tags", "text_pruned_until"])
        self._unsaved_messages = []
        self._unsaved_calls = []


def _update_conversation(conversation: Conversation, entry: Entry, calls: list[Call]) -> None:
    """Sets the fields that the next entry may rely on, and that `_save` writes."""
    conversation.turns = max(conversation.turns, *(call.turn for call in calls))
    for call in calls:
        conversation.note_user_and_tags(call.user, call.tags)
    if conversation.text_pruned_until:  # Old text can arrive late.
        before_these = min(call.timestamp for call in calls) - timedelta(seconds=1)
        conversation.text_pruned_until = min(conversation.text_pruned_until, before_these)

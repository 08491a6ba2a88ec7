"""Turns entries into rows."""

from collections import Counter
from dataclasses import asdict, replace
from datetime import datetime, timedelta

from django.db.models import QuerySet
from django.utils import timezone

from ctxdash.formats import Entry
from ctxdash.formats.entry import LoggedCall
from ctxdash.lib.db_text import storable_json
from ctxdash.prompts import ranges
from ctxdash.prompts.breakdown import Breakdown, breakdown_of, breakdowns
from ctxdash.prompts.tool_schemas import Tools
from ctxdash.services.costs.calibration import Calibrator
from ctxdash.services.costs.conversation_totals import refresh_totals
from ctxdash.services.costs.costing import cost_new_calls, reprice_conversation
from ctxdash.services.costs.price_book import PriceBook
from ctxdash.services.ingest import conversation_lookup, duplicates, response_chains
from ctxdash.services.ingest.call_columns import cost_as_logged, trim_columns, usage_and_source
from ctxdash.services.ingest.message_rows import fill_in_text, place_messages, turn_of
from ctxdash.services.projects import note_revision
from ctxdash.store import bulk, rollups
from ctxdash.store.models import Call, Conversation, Message, Project
from ctxdash.store.prefetch import Prefetched, prefetch

_READ_AHEAD = 500  # Conversations.


class Recorder:
    """Records entries inside one transaction. Call `finish` before it commits."""

    def __init__(self, project: Project, default_model: str = "") -> None:
        self.project, self.default_model = project, default_model
        self._book = PriceBook()
        self.completed: Counter[str] = Counter()  # Stored rows, by what they gained.
        self._changed: set[int] = set()
        self._calibrator, self._toolsets = Calibrator(project), dict[bytes, int]()
        self._ahead: dict[str, Prefetched | None] = {}  # By name. None if it isn't stored yet.
        self._new_messages, self._new_calls = list[Message](), list[Call]()

    def expect(self, entries: list[Entry]) -> None:
        """Reads ahead for the usual entry, a new call of a named conversation, whose rows then
        wait to be written together. Building queries costs more than running them.
        """
        keys = [
            (self.project.call_key(c.identity), e.conversation_id) for e in entries for c in e.calls
        ]
        seen = Counter(key for key, _name in keys)
        seen.update(duplicates.stored_calls(self.project, [*seen]).keys())
        repeated = {name for key, name in keys if seen[key] > 1}
        names = list({entry.conversation_id for entry in entries} - repeated - {""})[:_READ_AHEAD]
        found = prefetch(self.project.conversations.filter(name__in=names))
        self._ahead = dict.fromkeys(names) | {held.conversation.name: held for held in found}

    def record(self, entry: Entry) -> list[Call]:
        """Returns the calls that were new. Raises Conflict before it writes anything."""
        if not entry.calls:
            return []
        # What follows the last reply of a transcript was never sent.
        entry = replace(entry, messages=entry.messages[: entry.calls[-1].sent + 1])
        digests = [self.project.digest(message.fingerprint) for message in entry.messages]
        logged = {self.project.call_key(call.identity): call for call in entry.calls}
        if entry.conversation_id in self._ahead and not (entry.is_summary or entry.is_chained):
            held = self._ahead.pop(entry.conversation_id) or Prefetched(
                self._conversation(entry, digests, "")
            )
            if self.project.keep_text and held.lacks_text:
                self.completed["text"] += fill_in_text(
                    self.project, held.conversation.pk, entry, digests
                )
            return self._add(entry, digests, logged, held)
        self._save()
        self._ahead.pop(entry.conversation_id, None)
        if not entry.conversation_id:  # It may turn out to belong to any of them.
            self._ahead.clear()
        calls = (
            self._record_summary(entry)
            if entry.is_summary
            else self._record_alone(entry, digests, logged)
        )
        self._save()
        return calls

    def _record_alone(
        self, entry: Entry, digests: list[str], logged: dict[str, LoggedCall]
    ) -> list[Call]:
        known = duplicates.stored_calls(self.project, [*logged])
        duplicates.refuse_conflicts(
            known, logged, conversation_lookup.request_digest(self.project, entry, digests)
        )
        outdated = {
            key: known.pop(key)
            for key in list(known)
            if duplicates.brings_usage(known[key], logged[key])
        }
        calls = []
        if new := {key: call for key, call in logged.items() if key not in known}:
            stored = next(iter(outdated.values())).conversation if outdated else None
            if stored:
                self._ahead.pop(stored.name, None)
                self._remove(Call.objects.filter(pk__in=[call.pk for call in outdated.values()]))
            earlier = response_chains.earlier_call(self.project, entry)
            conversation = earlier.conversation if earlier else stored
            [held] = prefetch([conversation or self._conversation(entry, digests, next(iter(new)))])
            calls = self._add(entry, digests, new, held, earlier)
        conversation_id = (calls or list(known.values()))[0].conversation_id
        if self.project.keep_text and (not calls or held.lacks_text):
            self.completed["text"] += fill_in_text(self.project, conversation_id, entry, digests)
        self._fill_in_models(known, logged)
        self.completed["usage"] += len(outdated)
        return [call for call in calls if call.key not in outdated]

    def _save(self) -> None:
        if calls := self._new_calls:
            bulk.insert(self._new_messages)
            bulk.insert(calls)
            rollups.add(calls)
            conversations = list({call.conversation for call in calls})
            bulk.update(conversations, ["turns", "user", "tags", "text_pruned_until"])
            self._new_messages, self._new_calls = [], []

    def record_aside(self, conversation: Conversation, entry: Entry, purpose: str) -> Call:
        """One of our own calls. It is charged to a conversation, and its messages aren't kept."""
        [logged] = entry.calls
        sizes = breakdown_of(entry.messages[: logged.sent], entry.tools.tokens)
        call = self._row(logged, entry, sizes, timezone.now())
        call.key, call.conversation = self.project.call_key(logged.identity), conversation
        call.purpose = purpose
        call.turn = conversation.turns
        call.breakdown = Breakdown()
        cost_new_calls(prefetch([conversation])[0], [call], self._book)
        call.save()
        rollups.add([call])
        if not conversation.is_test:
            refresh_totals([conversation])
        return call

    def fill_in_usage(self, key: str, outer: LoggedCall) -> None:
        """Gives a stored call the usage that only a span above it reports."""
        call = self.project.calls.filter(key=key, usage_source=Call.UsageSource.ESTIMATED).first()
        if call is None or call.status != outer.status:
            return
        rollups.subtract([call])
        usage, call.usage_source = usage_and_source(outer, call.breakdown)
        vars(call).update(asdict(usage), raw_usage=storable_json(outer.raw_usage))
        call.cost_usd, call.cost_source = cost_as_logged(outer)
        call.model = call.model or outer.model
        call.save()
        rollups.add([call])
        self.completed["usage"] += 1
        reprice_conversation(call.conversation, self._book)

    def forget(self, calls: QuerySet[Call]) -> None:
        self.completed["wrapper"] += self._remove(calls)

    def _remove(self, calls: QuerySet[Call]) -> int:
        if found := list(calls):
            rollups.subtract(found)
            self._changed.update(call.conversation_id for call in found)
            calls.delete()
        return len(found)

    def finish(self) -> None:
        self._save()
        self._calibrator.save()
        if self.completed.total():
            note_revision(self.project)
        refresh_totals(list(Conversation.objects.filter(pk__in=self._changed)))

    def _record_summary(self, entry: Entry) -> list[Call]:
        [logged] = entry.calls
        if self.project.calls.filter(key=self.project.call_key(logged.identity)).exists():
            return []
        return [self.record_aside(self._conversation(entry, [], ""), entry, Call.Purpose.SUMMARY)]

    def _toolset(self, tools: Tools) -> int | None:
        if tools.sizes and tools.fingerprint not in self._toolsets:
            digest, sizes = self.project.digest(tools.fingerprint), {"sizes": tools.sizes}
            row, _ = self.project.toolsets.get_or_create(digest=digest, defaults=sizes)
            self._toolsets[tools.fingerprint] = row.pk
        return self._toolsets.get(tools.fingerprint)

    def _fill_in_models(self, known: dict[str, Call], logged: dict[str, LoggedCall]) -> None:
        named = [c for c in known.values() if not c.model and self._model(logged[c.key])]
        if named:
            self._save()
            named = list(Call.objects.filter(pk__in=[call.pk for call in named]))
            rollups.subtract(named)
            for call in named:
                call.model = self._model(logged[call.key])
            bulk.update(named, ["model"])
            rollups.add(named)
            self.completed["model"] += len(named)
            reprice_conversation(named[0].conversation, self._book)

    def _model(self, call: LoggedCall) -> str:
        return call.model or self.default_model

    def _add(
        self,
        entry: Entry,
        digests: list[str],
        new: dict[str, LoggedCall],
        held: Prefetched,
        earlier: Call | None = None,
    ) -> list[Call]:
        now, conversation = timezone.now(), held.conversation
        request_digest = conversation_lookup.request_digest(self.project, entry, digests)
        if earlier:
            entry, digests = response_chains.with_history(entry, digests, earlier)
            new = dict(zip(new, entry.calls, strict=True))
        placed, messages = place_messages(self.project, held, entry, digests)
        sizes = list(breakdowns(placed, entry.tools.tokens))
        all_ranges = ranges.to_ranges(place.position for place in placed)
        calls = []
        for key, logged in new.items():
            call = self._row(logged, entry, sizes[logged.sent], now)
            call.key, call.conversation = key, conversation
            call.ranges = ranges.first(all_ranges, logged.sent)
            call.turn = turn_of(placed, logged.sent, conversation)
            call.is_reask = bool(logged.sent) and placed[logged.sent - 1].is_reask
            if call.side and call.policy_version is None:
                call.policy_version = self.project.active.version
            if logged.sent < len(placed):
                call.reply_position = placed[logged.sent].position
            calls.append(call)
        calls[-1].request_digest = request_digest
        if earlier or not entry.is_chained:
            self._calibrator.note(entry, list(zip(calls, new.values(), strict=True)))
        cost_new_calls(held, calls, self._book)
        self._new_messages += messages
        self._new_calls += calls
        conversation.turns = max(conversation.turns, *(call.turn for call in calls))
        tags = "\n".join(dict.fromkeys([*conversation.tags.splitlines(), *entry.tags]))
        conversation.user, conversation.tags = conversation.user or entry.user, tags
        if pruned := conversation.text_pruned_until:  # Old text can arrive late.
            conversation.text_pruned_until = min(
                pruned, *(c.timestamp - timedelta(seconds=1) for c in calls)
            )
        self._changed.add(conversation.pk)
        return calls

    def _conversation(self, entry: Entry, digests: list[str], key: str) -> Conversation:
        at = entry.calls[0].timestamp or timezone.now()
        if not entry.conversation_id and (
            found := response_chains.conversation_of_later_call(self.project, entry)
            or conversation_lookup.find_conversation(self.project, entry, digests, at)
        ):
            return found
        return Conversation.objects.get_or_create(
            project=self.project,
            name=entry.conversation_id or entry.fallback_id or f"thread-{key[:12]}",
            defaults={"started_at": at, "last_call_at": at},
        )[0]

    def _row(self, logged: LoggedCall, entry: Entry, sizes: Breakdown, now: datetime) -> Call:
        sizes = (logged.trimming and logged.trimming.sent) or sizes
        usage, source = usage_and_source(logged, sizes)
        cost, cost_source = cost_as_logged(logged)
        call = Call(
            project=self.project,
            external_id=logged.id,
            timestamp=logged.timestamp or now,
            is_dated=logged.timestamp is not None,
            user=entry.user,
            tags=entry.tags,
            model=self._model(logged),
            provider=logged.provider,
            service_tier=logged.service_tier,
            status=logged.status,
            http_status=logged.http_status,
            error_code=logged.error_code,
            latency_ms=logged.latency_ms,
            ttft_ms=logged.ttft_ms,
            usage_source=source,
            raw_usage=storable_json(logged.raw_usage),
            cost_usd=cost,
            cost_source=cost_source,
            toolset_id=self._toolset(entry.tools),
            lost_messages=logged.lost_messages,
            response_key=response_chains.link_key(self.project, logged.response_id),
            previous_key=response_chains.link_key(self.project, entry.previous_response_id),
            **asdict(usage),
            **trim_columns(logged.trimming, sizes),
        )
        call.breakdown = sizes
        if logged.overflow is not None:
            limit = self._book.input_limit(call.model, call.provider)
            call.overflow = logged.overflow.completed(limit, sizes.total)
        return call

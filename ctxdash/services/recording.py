"""Turns entries into rows."""

from collections import Counter
from dataclasses import asdict, replace
from datetime import datetime
from decimal import Decimal
from typing import Any

from django.db.models import F, QuerySet
from django.utils import timezone

from ctxdash import runs
from ctxdash.breakdown import Breakdown, breakdown_of, breakdowns
from ctxdash.formats import Entry
from ctxdash.formats.entry import LoggedCall
from ctxdash.formats.trimming import Side, Trimming
from ctxdash.labels import storable_json
from ctxdash.services import chains, repeats, threads
from ctxdash.services.calibrating import Calibrator
from ctxdash.services.costing import cost_new_calls, reprice_conversation
from ctxdash.services.histories import fill_in_text, store_messages, turn_of
from ctxdash.services.price_book import PriceBook
from ctxdash.services.totals import refresh_totals
from ctxdash.store import ledger
from ctxdash.store.models import Call, Conversation, Project
from ctxdash.tool_schemas import Tools
from ctxdash.usage import Status, Usage

# A stream that breaks off has reported only its first token or so.
_UNREPORTED_OUTPUT = 20


class Recorder:
    """Records entries inside one transaction. Call `finish` before it commits."""

    def __init__(self, project: Project, default_model: str = "") -> None:
        self.project, self.default_model = project, default_model
        self._book = PriceBook()
        self.completed: Counter[str] = Counter()  # Stored rows, by what they gained.
        self._changed: set[int] = set()
        self._calibrator, self._toolsets = Calibrator(project), dict[bytes, int]()

    def record(self, entry: Entry) -> list[Call]:
        """Returns the calls that were new. Raises Conflict before it writes anything."""
        if not entry.calls:
            return []
        if entry.is_summary:
            return self._record_summary(entry)
        # What follows the last reply of a transcript was never sent.
        entry = replace(entry, messages=entry.messages[: entry.calls[-1].sent + 1])
        digests = [self.project.digest(message.fingerprint) for message in entry.messages]
        logged = {self.project.call_key(call.identity): call for call in entry.calls}
        request = threads.request_digest(self.project, entry, digests)
        known = repeats.stored_calls(self.project, logged, request)
        outdated = {
            key: known.pop(key)
            for key in list(known)
            if repeats.brings_usage(known[key], logged[key])
        }
        calls = []
        if new := {key: call for key, call in logged.items() if key not in known}:
            stored = next(iter(outdated.values())).conversation if outdated else None
            self._remove(Call.objects.filter(pk__in=[call.pk for call in outdated.values()]))
            calls = self._add(entry, digests, new, stored)
        conversation_id = (calls or list(known.values()))[0].conversation_id
        if self.project.keep_text:
            self.completed["text"] += fill_in_text(self.project, conversation_id, entry, digests)
        self._fill_in_models(known, logged)
        self.completed["usage"] += len(outdated)
        return [call for call in calls if call.key not in outdated]

    def record_aside(self, conversation: Conversation, entry: Entry, purpose: str) -> Call:
        """One of our own calls. It is charged to a conversation, and its messages aren't kept."""
        [logged] = entry.calls
        sizes = breakdown_of(entry.messages[: logged.sent], entry.tools.tokens)
        call = self._row(logged, entry, sizes, timezone.now())
        call.key, call.conversation = self.project.call_key(logged.identity), conversation
        call.purpose, call.turn, call.estimates = purpose, conversation.turns, []
        cost_new_calls(conversation, [call], self._book)
        call.save()
        ledger.enter([call])
        if not conversation.is_test:
            refresh_totals(conversation)
        return call

    def fill_in_usage(self, key: str, outer: LoggedCall) -> None:
        """Gives a stored call the usage that only a span above it reports."""
        call = self.project.calls.filter(key=key, usage_source=Call.UsageSource.ESTIMATED).first()
        if call is None or call.status != outer.status:
            return
        ledger.strike_out([call])
        usage, call.usage_source = _usage(outer, call.breakdown)
        vars(call).update(asdict(usage), raw_usage=storable_json(outer.raw_usage))
        call.cost_usd, call.cost_source = _cost_as_logged(outer)
        call.model = call.model or outer.model
        call.save()
        ledger.enter([call])
        self.completed["usage"] += 1
        reprice_conversation(call.conversation, self._book)

    def forget(self, calls: QuerySet[Call]) -> None:
        self.completed["wrapper"] += self._remove(calls)

    def _remove(self, calls: QuerySet[Call]) -> int:
        if found := list(calls):
            ledger.strike_out(found)
            self._changed.update(call.conversation_id for call in found)
            calls.delete()
        return len(found)

    def finish(self) -> None:
        self._calibrator.save()
        if self.completed.total():
            Project.objects.filter(pk=self.project.pk).update(revision=F("revision") + 1)
        for conversation in Conversation.objects.filter(pk__in=self._changed):
            refresh_totals(conversation)

    def _record_summary(self, entry: Entry) -> list[Call]:
        [logged], now = entry.calls, timezone.now()
        if self.project.calls.filter(key=self.project.call_key(logged.identity)).exists():
            return []
        return [
            self.record_aside(self._conversation(entry, [], "", now), entry, Call.Purpose.SUMMARY)
        ]

    def _toolset(self, tools: Tools) -> int | None:
        if tools.sizes and tools.fingerprint not in self._toolsets:
            digest, sizes = self.project.digest(tools.fingerprint), {"sizes": tools.sizes}
            row, _ = self.project.toolsets.get_or_create(digest=digest, defaults=sizes)
            self._toolsets[tools.fingerprint] = row.pk
        return self._toolsets.get(tools.fingerprint)

    def _fill_in_models(self, known: dict[str, Call], logged: dict[str, LoggedCall]) -> None:
        named = [c for c in known.values() if not c.model and self._model(logged[c.key])]
        if named := list(Call.objects.filter(pk__in=[call.pk for call in named])):
            ledger.strike_out(named)
            for call in named:
                call.model = self._model(logged[call.key])
            Call.objects.bulk_update(named, ["model"], batch_size=100)
            ledger.enter(named)
            self.completed["model"] += len(named)
            reprice_conversation(named[0].conversation, self._book)

    def _model(self, call: LoggedCall) -> str:
        return call.model or self.default_model

    def _add(
        self,
        entry: Entry,
        digests: list[str],
        new: dict[str, LoggedCall],
        conversation: Conversation | None,
    ) -> list[Call]:
        now = timezone.now()
        request_digest = threads.request_digest(self.project, entry, digests)
        if earlier := chains.earlier_call(self.project, entry):
            entry, digests = chains.with_history(entry, digests, earlier)
            new, conversation = dict(zip(new, entry.calls, strict=True)), earlier.conversation
        conversation = conversation or self._conversation(entry, digests, next(iter(new)), now)
        placed = store_messages(self.project, conversation, entry, digests)
        sizes = list(breakdowns(placed, entry.tools.tokens))
        all_runs = runs.to_runs(place.position for place in placed)
        calls = []
        for key, logged in new.items():
            call = self._row(logged, entry, sizes[logged.sent], now)
            call.key, call.conversation = key, conversation
            call.runs = runs.first(all_runs, logged.sent)
            call.turn = turn_of(placed, logged.sent, conversation)
            call.is_reask = bool(logged.sent) and placed[logged.sent - 1].is_reask
            if call.side and call.policy_version is None:
                call.policy_version = self.project.active.version
            if logged.sent < len(placed):
                call.reply_position = placed[logged.sent].position
            calls.append(call)
        calls[-1].request_digest = request_digest
        if earlier or not (entry.previous_response_id or entry.is_held_upstream):
            self._calibrator.note(entry, list(zip(calls, new.values(), strict=True)))
        cost_new_calls(conversation, calls, self._book)
        Call.objects.bulk_create(calls)
        ledger.enter(calls)
        conversation.turns = max(conversation.turns, *(call.turn for call in calls))
        conversation.user = conversation.user or entry.user
        conversation.tags = "\n".join(dict.fromkeys([*conversation.tags.splitlines(), *entry.tags]))
        conversation.save(update_fields=["turns", "user", "tags"])
        self._changed.add(conversation.pk)
        return calls

    def _conversation(
        self, entry: Entry, digests: list[str], key: str, now: datetime
    ) -> Conversation:
        at = entry.calls[0].timestamp or now
        if not entry.conversation_id and (
            found := chains.conversation_of_later_call(self.project, entry)
            or threads.find_conversation(self.project, entry, digests, at)
        ):
            return found
        return Conversation.objects.get_or_create(
            project=self.project,
            name=entry.conversation_id or entry.fallback_id or f"thread-{key[:12]}",
            defaults={"started_at": at, "last_call_at": at},
        )[0]

    def _row(self, logged: LoggedCall, entry: Entry, sizes: Breakdown, now: datetime) -> Call:
        sizes = (logged.trimming and logged.trimming.sent) or sizes
        usage, source = _usage(logged, sizes)
        cost, cost_source = _cost_as_logged(logged)
        return Call(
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
            response_key=chains.link_key(self.project, logged.response_id),
            previous_key=chains.link_key(self.project, entry.previous_response_id),
            estimates=list(sizes),
            overflow_numbers=self._overflow(logged, sizes),
            **asdict(usage),
            **_trim_columns(logged.trimming, sizes),
        )

    def _overflow(self, call: LoggedCall, sizes: Breakdown) -> list[Any] | None:
        if call.overflow is None:
            return None
        limit = self._book.input_limit(self._model(call), call.provider)
        return list(call.overflow.completed(limit, sizes.total))


def _cost_as_logged(call: LoggedCall) -> tuple[Decimal | None, str]:
    if call.reported and call.reported.cost is not None:
        return call.reported.cost, Call.CostSource.REPORTED
    # Other tools write 0 for a model that they don't know.
    return (call.exported_cost, Call.CostSource.EXPORTED) if call.exported_cost else (None, "")


def _trim_columns(trimming: Trimming | None, sizes: Breakdown) -> dict[str, Any]:
    if trimming is None:
        return {}
    after = trimming.tokens_after
    if trimming.tokens_before is not None and after is None:
        after = sizes.total if trimming.side == Side.POLICY else trimming.tokens_before
    return {
        "side": trimming.side,
        "policy_version": trimming.version,
        "tokens_before": trimming.tokens_before,
        "tokens_after": None if trimming.tokens_before is None else after,
        "trim_reasons": trimming.reasons or None,
    }


def _usage(call: LoggedCall, sizes: Breakdown) -> tuple[Usage, str]:
    """What was reported, with estimates for whatever wasn't."""
    reported = call.reported
    if reported and reported.has_input and reported.has_output and call.status == Status.OK:
        return reported.usage, Call.UsageSource.REPORTED
    written = call.reply.content_tokens if call.reply else 0
    if not reported or not (reported.has_input or reported.has_output):
        was_refused = call.status == Status.ERROR and not written
        return Usage() if was_refused else Usage(sizes.total, written), Call.UsageSource.ESTIMATED
    usage = reported.usage
    if not reported.has_output or written > usage.output_tokens + _UNREPORTED_OUTPUT:
        usage = replace(usage, output_tokens=written)
    return replace(usage, input_tokens=usage.input_tokens or sizes.total), Call.UsageSource.PARTIAL

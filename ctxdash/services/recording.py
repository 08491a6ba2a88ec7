"""Turns entries into rows."""

from dataclasses import asdict, replace
from datetime import datetime

from django.utils import timezone

from ctxdash import runs
from ctxdash.breakdown import Breakdown, breakdowns
from ctxdash.formats import Entry
from ctxdash.formats.entry import LoggedCall, Status
from ctxdash.formats.fields import storable_json
from ctxdash.messages import Kind
from ctxdash.services import threads
from ctxdash.services.costing import cost_new_calls, reprice_conversation
from ctxdash.services.histories import Placed, fill_in_text, store_messages
from ctxdash.services.price_book import PriceBook
from ctxdash.services.totals import refresh_totals
from ctxdash.store.models import Call, Conversation, Project
from ctxdash.usage import Usage

_KEYS_A_QUERY = 500


class Conflict(ValueError):
    """An id that already stands for another call."""


class Recorder:
    """Records entries inside one transaction. Call `finish` before it commits."""

    def __init__(self, project: Project, default_model: str = "") -> None:
        self.project, self.default_model = project, default_model
        self._book = PriceBook()
        self._changed: set[int] = set()

    def record(self, entry: Entry) -> list[Call]:
        """Returns the calls that were new. Raises Conflict before it writes anything."""
        if not entry.calls:
            return []
        # What follows the last reply of a transcript was never sent.
        entry = replace(entry, messages=entry.messages[: entry.calls[-1].sent + 1])
        digests = [self.project.digest(message.fingerprint) for message in entry.messages]
        logged = {self.project.call_key(call.identity): call for call in entry.calls}
        known = self._known(logged)
        calls = []
        if new := {key: call for key, call in logged.items() if key not in known}:
            calls = self._add(entry, digests, new)
        conversation_id = (calls or list(known.values()))[0].conversation_id
        if self.project.keep_text:
            fill_in_text(conversation_id, entry, digests)
        self._fill_in_models(known, logged)
        return calls

    def finish(self) -> None:
        for conversation in Conversation.objects.filter(pk__in=self._changed):
            refresh_totals(conversation)

    def _known(self, logged: dict[str, LoggedCall]) -> dict[str, Call]:
        keys = list(logged)
        known: dict[str, Call] = {}
        stored = self.project.calls.order_by().only(
            "project", "conversation", "key", "model", "raw_usage"
        )
        for at in range(0, len(keys), _KEYS_A_QUERY):
            known |= {
                call.key: call for call in stored.filter(key__in=keys[at : at + _KEYS_A_QUERY])
            }
        for key, call in known.items():
            if logged[key].id and call.raw_usage != storable_json(logged[key].raw_usage):
                raise Conflict(
                    f"the id {logged[key].id!r} belongs to a stored call with other usage"
                )
        return known

    def _fill_in_models(self, known: dict[str, Call], logged: dict[str, LoggedCall]) -> None:
        named = [c for c in known.values() if not c.model and self._model(logged[c.key])]
        for call in named:
            call.model = self._model(logged[call.key])
        if named:
            Call.objects.bulk_update(named, ["model"], batch_size=100)
            reprice_conversation(named[0].conversation, self._book)

    def _model(self, call: LoggedCall) -> str:
        return call.model or self.default_model

    def _add(self, entry: Entry, digests: list[str], new: dict[str, LoggedCall]) -> list[Call]:
        now = timezone.now()
        conversation = self._conversation(entry, digests, next(iter(new)), now)
        placed = store_messages(self.project, conversation, entry, digests)
        sizes = list(breakdowns(placed, entry.tool_tokens))
        all_runs = runs.to_runs(place.position for place in placed)
        calls = []
        for key, logged in new.items():
            call = self._row(logged, entry, sizes[logged.sent], now)
            call.key, call.conversation = key, conversation
            call.runs = runs.first(all_runs, logged.sent)
            call.turn = (
                _turn(placed, logged.sent) if logged.sent or placed[1:] else conversation.turns + 1
            )
            call.reply_position = (
                placed[logged.sent].position if logged.sent < len(placed) else None
            )
            if logged.status != Status.OK and logged.sent:
                call.failed_request = threads.request_digest(self.project, digests[: logged.sent])
            calls.append(call)
        cost_new_calls(conversation, calls, self._book)
        Call.objects.bulk_create(calls)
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
            found := threads.find_conversation(self.project, entry, digests, at)
        ):
            return found
        return Conversation.objects.get_or_create(
            project=self.project,
            name=entry.conversation_id or f"thread-{key[:12]}",
            defaults={"started_at": at, "last_call_at": at},
        )[0]

    def _row(self, logged: LoggedCall, entry: Entry, sizes: Breakdown, now: datetime) -> Call:
        usage, source = _usage(logged, sizes)
        cost = logged.reported.cost if logged.reported else None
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
            cost_source="" if cost is None else Call.CostSource.REPORTED,
            estimates=list(sizes),
            **asdict(usage),
        )


def _turn(placed: list[Placed], sent: int) -> int:
    history = (placed[at] for at in reversed(range(sent)) if placed[at].kind != Kind.SYSTEM)
    return max(1, next((place.turn for place in history), 1))


def _usage(call: LoggedCall, sizes: Breakdown) -> tuple[Usage, str]:
    """What was reported, with estimates for whatever wasn't."""
    reported = call.reported
    if reported and reported.has_input and reported.has_output:
        is_whole = call.status == Status.OK
        return reported.usage, Call.UsageSource.REPORTED if is_whole else Call.UsageSource.PARTIAL
    written = call.reply.content_tokens if call.reply else 0
    if not reported or not (reported.has_input or reported.has_output):
        was_refused = call.status == Status.ERROR and not written
        return Usage() if was_refused else Usage(sizes.total, written), Call.UsageSource.ESTIMATED
    if reported.has_input:
        return replace(reported.usage, output_tokens=written), Call.UsageSource.PARTIAL
    return replace(reported.usage, input_tokens=sizes.total), Call.UsageSource.PARTIAL

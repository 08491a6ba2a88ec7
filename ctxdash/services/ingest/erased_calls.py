"""Keeps an erased call from coming back by another source."""

from collections import defaultdict
from datetime import UTC, datetime, time, timedelta

from ctxdash.formats.entry import Source
from ctxdash.services.ingest import call_ids
from ctxdash.services.ingest.matching import Arrival
from ctxdash.store.bulk import in_chunks
from ctxdash.store.models import Call, Conversation, ErasedCall, Project

# Retention never passes it: a session can be resumed at any time, with all its history.
_FOR_GOOD = datetime(9000, 1, 1, tzinfo=UTC)


def remember(project: Project, conversation: Conversation, calls: list[Call]) -> None:
    """Stores the hashes by which the conversation's calls would be known if they came again."""
    rows = []
    for call in calls:
        keys = call.id_keys
        could_be_an_agents = call.main_source == Source.GATEWAY or _has_agent_tag(call)
        if could_be_an_agents and call.input_tokens:
            keys.append(call_ids.session_key(project, conversation.name, call))
        only_source = "" if call.other_accounts else call.main_source
        counts = _counts_key(project, call)
        rows += [
            ErasedCall(
                project=project,
                key=key,
                counts_key=counts,
                only_source=only_source,
                made_before=datetime.combine(call.timestamp, time.max, UTC),
            )
            for key in keys
        ]
        # A log that is read again as it grows may hold it, however it first came.
        rows += [
            _row_for_a_log(project, key, call.timestamp) for key in call.keys_by_source.values()
        ]
    if any(map(_has_agent_tag, calls)):
        remember_name(project, conversation.name)
    elif any(call.main_source == Source.GATEWAY for call in calls):
        name_key = conversation_key(project, conversation.name)
        rows.append(_row_for_a_log(project, name_key, conversation.last_call_at))
    ErasedCall.objects.bulk_create(rows, batch_size=500)


def remember_name(project: Project, name: str) -> None:
    """Notes a conversation whose history holds erased messages."""
    _row_for_a_log(project, conversation_key(project, name), _FOR_GOOD).save()


def conversation_key(project: Project, name: str) -> str:
    return call_ids.id_key(project, f"conversation {name}")


def erased_keys(project: Project, keys: list[str]) -> set[str]:
    """Gives those of these keys, of calls and of conversations, that were erased."""
    erased: set[str] = set()
    for some in in_chunks(keys):
        erased.update(project.erased_calls.filter(key__in=some).values_list("key", flat=True))
    return erased


def erased_among(project: Project, source: Source, arrivals: list[Arrival]) -> set[str]:
    """Gives the keys of the arrivals whose calls were erased.

    A call that only this source had brought isn't among them: a file can be imported anew.
    """
    claims = defaultdict(list)  # By key: the arrivals that have it.
    for arrival in arrivals:
        for key in arrival.id_keys:
            claims[key].append(arrival)
        if arrival.is_an_agents:
            key = call_ids.session_key(project, arrival.entry.conversation_id, arrival.call)
            claims[key].append(arrival)
    erased = set()
    for keys in in_chunks(claims):
        for row in project.erased_calls.filter(key__in=keys).exclude(only_source=source):
            for arrival in claims[row.key]:
                is_alone = len(claims[row.key]) == 1
                has_its_counts = row.counts_key == _counts_key(project, arrival.call)
                if has_its_counts or (is_alone and _id_is_enough(arrival, row)):
                    erased.add(arrival.call.key)
    return erased


def _id_is_enough(arrival: Arrival, row: ErasedCall) -> bool:
    """Tells whether the id settles it. A server's constant id mustn't bar its later calls."""
    call = arrival.call
    is_later = call.is_dated and call.timestamp > row.made_before + timedelta(hours=1)
    return arrival.id_keys.get(row.key) == call_ids.IdKind.RANDOM and not is_later


def _row_for_a_log(project: Project, key: str, made_at: datetime) -> ErasedCall:
    made_before = datetime.combine(made_at, time.max, UTC)
    return ErasedCall(project=project, key=key, made_before=made_before)


def _has_agent_tag(call: Call) -> bool:
    return not call_ids.AGENT_TAGS.isdisjoint(call.tags)


def _counts_key(project: Project, call: Call) -> str:
    return call_ids.id_key(project, f"counts {call.input_tokens} {call.output_tokens}")

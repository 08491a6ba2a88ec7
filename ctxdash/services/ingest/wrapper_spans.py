"""Counts each traced call once, whichever batch brings the spans that repeat it.

A framework's span and the SDK's span beneath it often describe the same call. The innermost is the
call, and those above it are wrappers. Spans go by the key that they would have as calls.
"""

from collections import defaultdict

from django.db.models import QuerySet

from ctxdash.formats.entry import Entry, LoggedCall
from ctxdash.formats.provider_usage import ReportedUsage
from ctxdash.formats.spans.span import Span, SpanBatch, SpanTree
from ctxdash.services.ingest.amendments import Amender
from ctxdash.store.bulk import in_chunks
from ctxdash.store.models import Call, Project, Wrapper


def resolve_wrapper_spans(project: Project, batch: SpanBatch, amender: Amender) -> list[Entry]:
    """Returns the batch's calls, without the wrappers.

    A stored span that was taken for a call is removed once the one beneath it arrives.
    """
    tree = SpanTree(batch.spans)
    spans = {project.call_key(identity): span for identity, span in tree.spans.items()}
    parents, known = _with_earlier_batches(project, spans)

    candidates = {key: key for key, span in spans.items() if span.entry}
    wrappers = _calls_beneath(candidates | known, parents).keys() | known.keys()
    calls = candidates.keys() - wrappers
    wrapped = _wrapped_calls([key for key in candidates if key in calls], known, parents)

    _give_usage_to_stored_calls(spans, wrapped, amender)
    for keys in in_chunks(wrapped.keys() - known.keys()):
        _remove_stored_wrappers(project.calls.filter(key__in=keys), spans, wrapped, amender)
    _save_wrappers(project, {*wrapped, *parents} - calls, parents, wrapped)
    return list(tree.calls({span.identity for key, span in spans.items() if key in wrappers}))


def wrappers_within(tree: SpanTree) -> set[bytes]:
    """Finds the spans that have a model call beneath them, without a look at stored ones."""
    spans = {identity.hex(): span for identity, span in tree.spans.items()}
    parents = {
        key: span.parent_identity.hex()
        for key, span in spans.items()
        if span.parent and not span.is_tool
    }
    candidates = {key: key for key, span in spans.items() if span.entry}
    return set(map(bytes.fromhex, _calls_beneath(candidates, parents)))


def _with_earlier_batches(
    project: Project, spans: dict[str, Span]
) -> tuple[dict[str, str], dict[str, str]]:
    """Gives each span's parent, stored ancestors included, and the call beneath each stored one."""
    parents = {
        key: project.call_key(span.parent_identity)
        for key, span in spans.items()
        if span.parent and not span.is_tool
    }
    known = {}
    for key, row in _stored_with_ancestors(project, {*spans, *parents.values()}).items():
        if row.parent_key:
            parents[key] = row.parent_key
        if row.call_key:
            known[key] = row.call_key
    return parents, known


def _stored_with_ancestors(project: Project, wanted: set[str]) -> dict[str, Wrapper]:
    stored: dict[str, Wrapper] = {}
    while wanted:
        rows = [r for keys in in_chunks(wanted) for r in project.wrappers.filter(key__in=keys)]
        stored |= {row.key: row for row in rows}
        wanted = {row.parent_key for row in rows if row.parent_key} - stored.keys() - wanted
    return stored


def _calls_beneath(calls_at: dict[str, str], parents: dict[str, str]) -> dict[str, set[str]]:
    """Walks up from each span in `calls_at`, and lists its call under each ancestor.

    It lists two at most: enough to tell one from many, and to stop a loop of parents.
    """
    beneath: dict[str, set[str]] = defaultdict(set)
    for start, call in calls_at.items():
        key = parents.get(start)
        while key and key != start and call not in beneath[key] and len(beneath[key]) < 2:
            beneath[key].add(call)
            key = parents.get(key)
    return beneath


def _wrapped_calls(
    calls: list[str], known: dict[str, str], parents: dict[str, str]
) -> dict[str, str]:
    """Gives for each wrapper the one call beneath it, or else Wrapper.MANY."""
    beneath = _calls_beneath({key: key for key in calls} | known, parents)
    for key, call in known.items():
        beneath[key].add(call)
    return {key: found.pop() if len(found) == 1 else Wrapper.MANY for key, found in beneath.items()}


def _give_usage_to_stored_calls(
    spans: dict[str, Span], wrapped: dict[str, str], amender: Amender
) -> None:
    """Passes the usage that this batch's wrappers report to the calls of earlier batches."""
    for key, span in spans.items():
        wraps_an_earlier_call = key in wrapped and wrapped[key] not in spans
        if wraps_an_earlier_call and span.entry and span.entry.calls[0].reported:
            amender.fill_in_usage(wrapped[key], span.entry.calls[0])


def _remove_stored_wrappers(
    stored: QuerySet[Call], spans: dict[str, Span], wrapped: dict[str, str], amender: Amender
) -> None:
    """Removes wrappers that were stored as calls, after handing down their usage."""
    for outer in stored:
        if outer.usage_source == Call.UsageSource.REPORTED:
            _hand_down_usage(outer, wrapped[outer.key], spans, amender)
    amender.remove_wrappers(stored)


def _hand_down_usage(outer: Call, key: str, spans: dict[str, Span], amender: Amender) -> None:
    """Gives a stored wrapper's usage to the call `key`, whether stored or in this batch."""
    cost = outer.cost_usd if outer.cost_source == Call.CostSource.REPORTED else None
    reported = ReportedUsage(
        outer.usage,
        has_input=True,
        has_output=True,
        cost=cost,
        has_cache=not outer.cache_is_unknown,
    )
    unread = tuple(outer.unread_usage or ())
    entry = spans[key].entry if key in spans else None
    if entry is None:
        logged = LoggedCall(
            identity=b"",
            sent=0,
            reply=None,
            model=outer.model,
            reported=reported,
            raw_usage=outer.raw_usage,
            unread_usage=unread,
        )
        amender.fill_in_usage(key, logged)
    elif (call := entry.calls[0]).reported is None and call.status == outer.status:
        call.reported = reported
        call.raw_usage = outer.raw_usage
        call.unread_usage = call.unread_usage or unread


def _save_wrappers(
    project: Project, keys: set[str], parents: dict[str, str], wrapped: dict[str, str]
) -> None:
    Wrapper.objects.bulk_create(
        (
            Wrapper(
                project=project,
                key=key,
                parent_key=parents.get(key, ""),
                call_key=wrapped.get(key, ""),
            )
            for key in keys
        ),
        update_conflicts=True,
        unique_fields=["project", "key"],
        update_fields=["parent_key", "call_key"],
    )

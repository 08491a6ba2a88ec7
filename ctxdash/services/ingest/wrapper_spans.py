"""Counts each traced call once, whichever batch brings the spans that repeat it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ctxdash.formats.entry import Entry, LoggedCall
from ctxdash.formats.provider_usage import ReportedUsage
from ctxdash.formats.spans.span import Span, SpanBatch, SpanTree
from ctxdash.services.ingest.recording import Recorder
from ctxdash.store.models import Call, Project, Wrapper

_KEYS_A_QUERY = 500


def resolve_wrapper_spans(batch: SpanBatch, recorder: Recorder) -> list[Entry]:
    """A span that was taken for a call is removed once the one beneath it arrives."""
    project, tree = recorder.project, SpanTree(batch.spans)
    spans = {project.call_key(identity): span for identity, span in tree.spans.items()}
    parents = {
        key: project.call_key(span.parent_identity)
        for key, span in spans.items()
        if span.parent and not span.is_tool
    }
    stored = _stored_with_ancestors(project, {*spans, *parents.values()})
    parents |= {key: row.parent_key for key, row in stored.items() if row.parent_key}
    known = {key: row.call_key for key, row in stored.items() if row.call_key}
    candidates = {key: key for key, span in spans.items() if span.entry}
    wrappers = _calls_beneath(candidates | known, parents).keys() | known.keys()
    inner = {key: key for key in candidates if key not in wrappers}
    beneath = _calls_beneath(inner | known, parents)
    for key, call_key in known.items():
        beneath[key].add(call_key)
    sole = {key: calls.pop() if len(calls) == 1 else Wrapper.MANY for key, calls in beneath.items()}

    for key in candidates.keys() & sole.keys():
        if sole[key] not in spans and (entry := spans[key].entry) and entry.calls[0].reported:
            recorder.fill_in_usage(sole[key], entry.calls[0])
    for keys in _in_batches(sole.keys() - known.keys()):
        outer_calls = project.calls.filter(key__in=keys)
        for call in outer_calls:
            if call.usage_source == Call.UsageSource.REPORTED:
                _hand_down_usage(call, sole[call.key], spans, recorder)
        recorder.forget(outer_calls)
    _remember(project, {*sole, *parents} - inner.keys(), parents, sole)
    return list(tree.calls({span.identity for key, span in spans.items() if key in wrappers}))


def _stored_with_ancestors(project: Project, wanted: set[str]) -> dict[str, Wrapper]:
    stored: dict[str, Wrapper] = {}
    while wanted:
        rows = [r for keys in _in_batches(wanted) for r in project.wrappers.filter(key__in=keys)]
        stored |= {row.key: row for row in rows}
        wanted = {row.parent_key for row in rows if row.parent_key} - stored.keys() - wanted
    return stored


def _calls_beneath(calls_at: dict[str, str], parents: dict[str, str]) -> dict[str, set[str]]:
    """Two are enough to tell one from many, and stop a loop of parents."""
    beneath: dict[str, set[str]] = defaultdict(set)
    for start, call in calls_at.items():
        key = parents.get(start)
        while key and key != start and call not in beneath[key] and len(beneath[key]) < 2:
            beneath[key].add(call)
            key = parents.get(key)
    return beneath


def _hand_down_usage(outer: Call, key: str, spans: dict[str, Span], recorder: Recorder) -> None:
    cost = outer.cost_usd if outer.cost_source == Call.CostSource.REPORTED else None
    reported = ReportedUsage(outer.usage, has_input=True, has_output=True, cost=cost)
    entry = spans[key].entry if key in spans else None
    if entry is None:
        said = LoggedCall(
            b"", 0, None, model=outer.model, reported=reported, raw_usage=outer.raw_usage
        )
        recorder.fill_in_usage(key, said)
    elif (call := entry.calls[0]).reported is None and call.status == outer.status:
        call.reported, call.raw_usage = reported, outer.raw_usage


def _remember(
    project: Project, keys: set[str], parents: dict[str, str], sole: dict[str, str]
) -> None:
    Wrapper.objects.bulk_create(
        (
            Wrapper(project=project, key=k, parent_key=parents.get(k, ""), call_key=sole.get(k, ""))
            for k in keys
        ),
        update_conflicts=True,
        unique_fields=["project", "key"],
        update_fields=["parent_key", "call_key"],
    )


def _in_batches(keys: Iterable[str]) -> Iterator[list[str]]:
    listed = list(keys)
    return (listed[at : at + _KEYS_A_QUERY] for at in range(0, len(listed), _KEYS_A_QUERY))

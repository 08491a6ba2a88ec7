"""Counts each traced call once, whichever batch brings the spans that repeat it."""

from collections.abc import Iterator

from ctxdash.formats import Entry
from ctxdash.formats.spans.span import SpanBatch, SpanTree
from ctxdash.services.recording import Recorder
from ctxdash.store.models import Wrapper

_KEYS_A_QUERY = 500


def calls_among(batch: SpanBatch, recorder: Recorder) -> list[Entry]:
    """A span that was taken for a call is removed once the one beneath it arrives."""
    project, tree = recorder.project, SpanTree(batch.spans)
    identities = {project.call_key(identity): identity for identity in tree.spans}
    known = {
        identities[key]
        for keys in _in_batches(list(identities))
        for key in project.wrappers.filter(key__in=keys).values_list("key", flat=True)
    }
    wrappers = tree.wrappers(known)
    for keys in _in_batches([project.call_key(identity) for identity in wrappers - known]):
        Wrapper.objects.bulk_create(
            (Wrapper(project=project, key=k) for k in keys), ignore_conflicts=True
        )
        recorder.forget(project.calls.filter(key__in=keys))
    return list(tree.calls(wrappers))


def _in_batches(keys: list[str]) -> Iterator[list[str]]:
    return (keys[at : at + _KEYS_A_QUERY] for at in range(0, len(keys), _KEYS_A_QUERY))

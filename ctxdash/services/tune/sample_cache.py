"""Keeps the last sample in memory, since loading takes far longer than a replay."""

import threading
import time
from typing import NamedTuple

from ctxdash.embeddings import configured_model
from ctxdash.lib.text_caches import on_forget
from ctxdash.services.tune.assumptions import current_assumptions
from ctxdash.services.tune.samples import Sample, draw_sample, load_sample
from ctxdash.store.models import Sweep
from ctxdash.store.selection import Selection
from ctxdash.store.sums import Sums

_REUSE_SECONDS = 600


class _Cached(NamedTuple):
    key: object
    sums: Sums  # Of the selection, when it was loaded.
    expires_at: float
    sample: Sample


_lock = threading.Lock()
_cached: _Cached | None = None


def cached_sample(selection: Selection, *, to_the_last_call: bool = False) -> Sample:
    """Loads a sample of the selection, unless the last one will do.

    It may lack the few latest calls. A page that also shows the spend asks for `to_the_last_call`.
    """
    global _cached
    key = _all_that_it_depends_on(selection)
    with _lock:
        if (
            _cached is None
            or _cached.key != key
            or time.monotonic() > _cached.expires_at
            or (to_the_last_call and _cached.sums != selection.sums)
        ):
            expires_at = time.monotonic() + _REUSE_SECONDS
            sample = load_sample(selection, draw_sample(selection))
            _cached = _Cached(key, selection.sums, expires_at, sample)
        return _cached.sample


@on_forget
def _forget() -> None:
    global _cached
    _cached = None


def _all_that_it_depends_on(selection: Selection) -> object:
    project = selection.project
    last_sweep = None
    if configured_model():  # A sweep stores embeddings.
        last_sweep = project.sweeps.filter(state=Sweep.State.DONE).values_list("pk").first()
    return (
        selection,
        project.salt,
        project.revision,
        project.keep_text,
        f"{selection.sums.calls:.3g} {selection.sums.spend or 0:.3g}",  # A few more change little.
        current_assumptions(project),
        last_sweep,
    )

"""Finishes any repricing before a command reads or adds to the costs, as there may be no worker."""

import time
from collections.abc import Callable
from typing import Any

from tqdm import tqdm

from ctxdash.services.costs import repricing
from ctxdash.store.models import Repricing

_POLL_SECONDS = 0.5


def finish_repricing(make_bar: Callable[..., "tqdm[Any]"]) -> bool:
    """Runs the outstanding jobs, or waits for whoever has them. Returns False if one failed."""
    if not repricing.outstanding().exists():
        return True
    repricing.retry_failed()
    unfinished = Repricing.objects.filter(state__in=Repricing.UNFINISHED)
    with make_bar(desc="Repricing stored calls", unit=" conversations", total=1) as bar:

        def show(done: int, total: int) -> None:
            bar.total = max(total, 1)
            bar.update(done - bar.n)

        while job := unfinished.first():
            show(job.done, job.total or 0)
            repricing.run_repricing(job.pk, show)
            if unfinished.filter(pk=job.pk).exists():
                time.sleep(_POLL_SECONDS)
    return not repricing.outstanding().exists()

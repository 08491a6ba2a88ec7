"""Sweeps: started by a page, run by a worker, and safe to run twice."""

import logging
import time
from datetime import timedelta

from django.db import OperationalError, transaction
from django.db.models import F, Max, Q, QuerySet
from django.utils import timezone

from ctxdash.replay.tuning import candidates
from ctxdash.services.traffic import Selection, load_traffic
from ctxdash.store.models import Sweep, SweepPoint
from ctxdash.trim import Policy

STALE_AFTER = timedelta(seconds=15)
_BEAT_SECONDS = 1
_MOST_ATTEMPTS = 8  # A sweep that keeps killing its worker must not do so for ever.
_KEPT = 20  # Finished sweeps, for each project.

logger = logging.getLogger(__name__)


class _Stopped(Exception):
    """The sweep was cancelled, or another worker has taken it over."""


def start_sweep(selection: Selection, scope: str) -> Sweep:
    """Joins the sweep of that scope that is under way, if there is one."""
    conversations, population = selection.sample()
    sweeps = selection.project.sweeps
    with transaction.atomic():
        if running := sweeps.filter(scope=scope, state__in=Sweep.UNFINISHED).first():
            return running
        old = sweeps.exclude(state__in=Sweep.UNFINISHED).values_list("pk", flat=True)[_KEPT:]
        sweeps.filter(pk__in=list(old)).delete()
        return sweeps.create(
            scope=scope,
            model=selection.model,
            since=selection.since,
            until=selection.until,
            last_call=selection.calls.aggregate(last=Max("pk", default=0))["last"],
            conversations=conversations,
            population=population,
            heartbeat=timezone.now(),
        )


def cancel_sweep(pk: int) -> None:
    Sweep.objects.filter(pk=pk, state__in=Sweep.UNFINISHED).update(state=Sweep.State.CANCELLED)


def waiting_sweeps() -> QuerySet[Sweep]:
    """Those not yet taken, and those whose worker has fallen silent."""
    silent = Q(state=Sweep.State.RUNNING, heartbeat__lt=timezone.now() - STALE_AFTER)
    return Sweep.objects.filter(Q(state=Sweep.State.QUEUED) | silent)


def run_sweep(pk: int) -> None:
    with transaction.atomic():
        claim = {"state": Sweep.State.RUNNING, "attempts": F("attempts") + 1}
        if not waiting_sweeps().filter(pk=pk).update(**claim, heartbeat=timezone.now()):
            return
        run = _Run(Sweep.objects.get(pk=pk))
    try:
        run.finish()
    except _Stopped:
        pass
    except OperationalError:
        logger.warning("The database is busy; sweep %s will resume.", pk)
    except Exception as error:
        logger.exception("Sweep %s failed.", pk)
        run.fail(f"{type(error).__name__}. The server's log has the details.")


class _Run:
    def __init__(self, sweep: Sweep) -> None:
        self.sweep, self._last_beat = sweep, time.monotonic()
        self._own = Sweep.objects.filter(
            pk=sweep.pk, attempts=sweep.attempts, state=Sweep.State.RUNNING
        )

    def finish(self) -> None:
        sweep = self.sweep
        if sweep.attempts > _MOST_ATTEMPTS:
            self.fail("Its worker kept stopping.")
            return
        selection = Selection(sweep.project, sweep.model, sweep.since, sweep.until)
        traffic = load_traffic(
            selection,
            (sweep.conversations, sweep.population),
            may_embed=True,
            only=selection.calls.filter(pk__lte=sweep.last_call),
            on_progress=self._beat,
        )
        if not sweep.policies:
            sweep.policies = [
                p.as_dict() for p in candidates(traffic.traces, sweep.project.active.policy)
            ]
        self._write(policies=sweep.policies, notices=traffic.notices)
        for number in range(sweep.points.count(), len(sweep.policies)):
            report = traffic.report(Policy.from_dict(sweep.policies[number]))
            for trace in traffic.traces:
                report.add(trace)
                self._beat()
            point = report.as_dict()
            with transaction.atomic():
                self._write()
                SweepPoint.objects.create(sweep=sweep, number=number, report=point)
        self._write(state=Sweep.State.DONE)

    def fail(self, reason: str) -> None:
        self._own.update(state=Sweep.State.FAILED, notices=[reason])

    def _beat(self) -> None:
        if time.monotonic() - self._last_beat > _BEAT_SECONDS:
            self._write()

    def _write(self, **fields: object) -> None:
        self._last_beat = time.monotonic()
        if not self._own.update(heartbeat=timezone.now(), **fields):
            raise _Stopped

"""Sweeps: started by a page, and run by a worker."""

from django.db import transaction
from django.db.models import Max

from ctxdash.services import jobs
from ctxdash.services.tune.samples import draw_sample, load_traffic
from ctxdash.store.models import Call, Sweep, SweepPoint
from ctxdash.store.selection import Selection
from ctxdash.trim import Policy
from ctxdash.tune.recommendation import candidates

_MOST_ATTEMPTS = 8  # A sweep that keeps killing its worker must not do so for ever.
_KEPT = 20  # Finished sweeps, for each project.


def start_sweep(selection: Selection, scope: str) -> Sweep:
    """Joins the sweep of that scope that is under way, if there is one."""
    conversations, population = draw_sample(selection)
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
            last_call=Call.objects.aggregate(last=Max("pk", default=0))["last"],
            call_count=selection.sums.calls,
            conversations=conversations,
            population=population,
        )


def run_sweep(pk: int) -> None:
    if lease := jobs.claim(Sweep, pk):
        lease.carry_out(_replay_all)


def _replay_all(lease: jobs.Lease[Sweep]) -> None:
    sweep = lease.job
    if sweep.attempts > _MOST_ATTEMPTS:
        raise jobs.GaveUp("Its worker kept stopping.")
    selection = Selection(sweep.project, sweep.model, sweep.since, sweep.until)
    traffic = load_traffic(
        selection,
        (sweep.conversations, sweep.population),
        may_embed=True,
        last_call=sweep.last_call,
        on_progress=lease.check,
    )
    if not sweep.policies:
        sweep.policies = [
            p.as_dict() for p in candidates(traffic.traces, sweep.project.active.policy)
        ]
    lease.write(policies=sweep.policies, notices=traffic.notices)
    for number in range(sweep.points.count(), len(sweep.policies)):
        report = traffic.report(Policy.from_dict(sweep.policies[number]))
        for trace in traffic.traces:
            report.add(trace)
            lease.check()
        point = report.as_dict()
        with transaction.atomic():
            lease.write()
            SweepPoint.objects.create(sweep=sweep, number=number, report=point)

"""What the commands that pay for calls to models share: the estimate, the cap and resuming."""

from argparse import ArgumentTypeError
from collections.abc import Callable
from decimal import Decimal

from django import forms
from django.core.management import CommandError

from ctxdash.cli import base, foreground
from ctxdash.lib.i18n import ngettext
from ctxdash.lib.numbers import money
from ctxdash.services import jobs
from ctxdash.services.spending import DEFAULT_CAP, CostEstimate, PaidJob, SpendingCapReached
from ctxdash.services.upstreams import NoUpstream, Upstreams
from ctxdash.store.models import Project


def dollars(text: str) -> Decimal:
    field = forms.DecimalField(min_value=0, max_digits=12, decimal_places=6)
    try:
        return field.clean(text.lstrip("$"))
    except forms.ValidationError:
        raise ArgumentTypeError("give an amount in dollars, such as 2.50") from None


def require_upstreams(project: Project, *models: str) -> None:
    try:
        for model in filter(None, models):
            Upstreams(project).route(model)
    except NoUpstream as error:
        raise CommandError(str(error), returncode=2) from None


def spending_cap(estimate: CostEstimate, max_cost: Decimal | None) -> Decimal:
    """Returns the job's cap, and refuses a --max-cost that an unpriced model would escape."""
    if max_cost is None:
        return DEFAULT_CAP
    if unpriced := " and ".join(estimate.unpriced):
        raise CommandError(
            f"--max-cost needs a price for {unpriced}: add it in the admin.", returncode=2
        )
    return max_cost


def describe_estimate(estimate: CostEstimate, cap: Decimal) -> str:
    calls = ngettext("{0} call", "{0} calls", estimate.calls)
    if unpriced := " and ".join(estimate.unpriced):
        cost = f"no cap binds {unpriced}, which has no price"
    else:
        cost = f"about {money(estimate.cost)}, under a cap of {money(cap)}"
    return f"{calls}, {estimate.input_tokens:,} input tokens: {cost}."


def carry_out_under_cap(
    lease: jobs.Lease[jobs.J],
    carry_on: Callable[[jobs.Lease[jobs.J], Callable[[], object]], None],
    steps: int,
) -> bool:
    """Does the job with a progress bar, and returns whether its spending cap stopped it."""
    reached_cap = False

    def work(held: jobs.Lease[jobs.J]) -> None:
        nonlocal reached_cap
        try:
            carry_on(held, bar.update)
        except SpendingCapReached:
            reached_cap = True
            raise

    with base.progress(total=steps, desc=str(lease.job)) as bar:
        foreground.carry_out(lease, work)
    return reached_cap


def report_if_incomplete(
    job: PaidJob, failed_calls: int, *, has_pass_mark: bool, reached_cap: bool
) -> None:
    """Says how to resume a job that stopped early or has failed calls.

    Stopping early is an error. Failed calls are an error only when there is a pass mark.
    """
    is_done = job.state == job.State.DONE
    if is_done and not failed_calls:
        return
    reason = " ".join(job.notices)
    if not reason and not is_done:
        reason = "It was stopped."
    elif not reason:
        calls = ngettext("{0} call", "{0} calls", failed_calls)
        reason = f"{calls} failed."
    if is_done and not has_pass_mark:
        base.notice(f"{reason} To make them again: --resume {job.pk}")
        return
    advice = f"To go on: --resume {job.pk}"
    if reached_cap:
        advice += " with a higher --max-cost"
    raise CommandError(f"The run is incomplete. {reason} {advice}")

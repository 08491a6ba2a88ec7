"""Tells a person who has activated a policy what its latest rehearsal found."""

from django.contrib import messages
from django.http import HttpRequest
from django.utils.html import format_html

from ctxdash.rehearsal.agreement import Verdict
from ctxdash.services.rehearsal import wording
from ctxdash.services.rehearsal.latest import latest_rehearsal
from ctxdash.store.models import ProjectPolicy


def show_latest_rehearsal(request: HttpRequest, active: ProjectPolicy) -> None:
    if results := latest_rehearsal(active.project, active.policy):
        rehearsal = results.rehearsal
        text = format_html(
            '<a href="{}">{}</a> · {}',
            rehearsal.get_absolute_url(),
            rehearsal,
            wording.summary(results),
        )
        has_passed = results.verdict == Verdict.NO_WORSE
        messages.add_message(request, messages.SUCCESS if has_passed else messages.WARNING, text)

"""Histories that the provider holds: whose they are, and when their last call is in the log."""

import time
from contextlib import suppress

from django.db import Error
from django.utils import timezone

from ctxdash.gateway.recent_replies import recent_replies
from ctxdash.gateway.refusal import Refusal
from ctxdash.services.ingest.response_chains import call_with_response
from ctxdash.services.live.calls import LiveCall
from ctxdash.services.live.request import LiveRequest
from ctxdash.services.live.slow_outages import without_waiting_again
from ctxdash.store.models import Project

_USUAL_LAG_SECONDS = 2  # Within which another process has logged a call that it answered.
_POLL_SECONDS = 0.1


def refuse_another_projects(project: Project, request: LiveRequest) -> None:
    """Raises a Refusal for a request that continues what only another project has logged.

    Projects can share an upstream's key, so the provider would allow it.
    """
    if not request.is_chained:
        return
    with suppress(Error), without_waiting_again():  # While the database is away, calls go on.
        if _has_logged(project, request):
            return
        if any(_has_logged(other, request) for other in Project.objects.exclude(pk=project.pk)):
            message = "This project has no such response or conversation to continue."
            raise Refusal(404, "previous_response_not_found", message)


def wait_for_earlier_call(call: LiveCall) -> None:
    """Gives another process a moment to log the call that this one continues.

    The moment counts from the call's start, so waits don't add up over a queue of calls.
    """
    if not call.request.previous_response_id:
        return
    while not _has_logged(call.project, call.request):
        time.sleep(_POLL_SECONDS)
        if (timezone.now() - call.started_at).total_seconds() > _USUAL_LAG_SECONDS:
            return


def _has_logged(project: Project, request: LiveRequest) -> bool:
    if previous := request.previous_response_id:
        return bool(
            recent_replies.conversation_of_response(project, previous)
            or call_with_response(project, previous)
        )
    return project.conversations.filter(name=request.held_conversation_id).exists()

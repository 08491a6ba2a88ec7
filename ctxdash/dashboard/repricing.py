"""The notice, on every page, that stored calls are being repriced."""

from functools import cache
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from ctxdash.dashboard.access import private_page
from ctxdash.services import jobs
from ctxdash.services.costs.repricing import outstanding


def status(request: HttpRequest) -> dict[str, Any]:
    """Lets templates ask for the repricing that is under way. Only one that asks pays the query."""
    return {"repricing": cache(_under_way)}


def _under_way() -> dict[str, Any] | None:
    job = outstanding().first()
    return {"job": job, "has_no_worker": jobs.has_no_worker(job)} if job else None


@private_page
def progress(request: HttpRequest) -> HttpResponse:
    return render(request, "parts/repricing.html")

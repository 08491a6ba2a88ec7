"""The Connect page: how do my calls get here, and has one arrived?"""

from typing import Any, NamedTuple

from django.contrib import messages
from django.db.models import F, Max
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django_htmx.http import HttpResponseClientRefresh

from ctxdash.dashboard.access import action, is_fragment, private_page, redirect_back
from ctxdash.dashboard.connect_snippets import snippets_for
from ctxdash.dashboard.filters import named_project, read_filters
from ctxdash.formats.tables.columns import MAPPABLE, NEEDED
from ctxdash.lib.db_text import storable
from ctxdash.lib.i18n import _
from ctxdash.services import jobs
from ctxdash.services.ingest import import_report, uploads
from ctxdash.services.ingest.batches import ImportCounts
from ctxdash.services.projects import DEFAULT_PROJECT, ensure_project, issue_key
from ctxdash.services.upstreams import Upstreams
from ctxdash.store.models import PRODUCTION, ApiKey, Call, Project, Upload
from ctxdash.tasks import send

_MAY_UPLOAD = "store.add_upload"
_UPLOADS_LISTED = 8
_LONGEST_ID = 18  # Digits that fit in a 64-bit integer.


class ColumnChoice(NamedTuple):
    """A field of a call, which the user matches with a column of an uploaded table."""

    name: str
    is_required: bool
    guessed_index: int | None


@private_page
def page(request: HttpRequest) -> HttpResponse:
    return _render_page(request)


def _render_page(request: HttpRequest, key: str = "") -> HttpResponse:
    filters = read_filters(request)
    real = [project for project in filters.projects if not project.synthetic]
    project = filters.project if filters.project in real else next(iter(real), None)
    address = request.build_absolute_uri("/").rstrip("/")
    client = request.POST.get("client") or request.GET.get("client", "")
    context = {
        "project": project,
        "projects": real,
        "key": key,
        "snippets": snippets_for(Upstreams(project or Project(pk=0)), address, key, client),
        "since": Call.objects.aggregate(last=Max("pk", default=0))["last"],
        "has_calls": project and project.conversations.exists(),
        "uploads": project.uploads.all()[:_UPLOADS_LISTED] if project else [],
    }
    return render(request, "connect/page.html", context)


@private_page
def arrival(request: HttpRequest) -> HttpResponse:
    """Shows the first call after the id `since`. The page polls this until one comes."""
    since = request.GET.get("since", "")
    project = named_project(request)
    after = int(since[:_LONGEST_ID]) if since.isdecimal() else 0
    # Adding 0 keeps the database from reading the project's every call by its index.
    newer = Call.objects.alias(owner=F("project") + 0).filter(
        PRODUCTION, owner=project.pk, pk__gt=after
    )
    if call := newer.order_by("pk").first():
        return render(request, "connect/arrived.html", {"call": call})
    return HttpResponse(status=204)


@never_cache
@action("store.add_apikey")
def make_key(request: HttpRequest) -> HttpResponse:
    key = issue_key(ApiKey(project=_real_project(request), name="Connect page"))
    return _render_page(request, key)


@action(_MAY_UPLOAD)
def upload(request: HttpRequest) -> HttpResponse:
    project = _real_project(request)
    file = request.FILES.get("file")
    if file is None or file.file is None:
        messages.error(request, _("Choose a file first."))
        return redirect_back(request)
    job = Upload(
        project=project,
        name=storable(file.name or "")[:200],
        size=file.size or 0,
        model=storable(request.POST.get("model", "")).strip()[:100],
        options=_date_order(request),
    )
    send(uploads.start_upload(job, file.file))
    return redirect(job)


@private_page
def upload_page(request: HttpRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Upload, pk=pk)
    context: dict[str, Any] = {
        "project": job.project,
        "upload": job,
        "has_no_worker": jobs.has_no_worker(job),
    }
    if is_fragment(request):
        if job.is_unfinished:
            return render(request, "connect/progress.html", context)
        return HttpResponseClientRefresh()
    if job.report:
        counts = ImportCounts(**job.report["tally"])
        context |= {
            "counts": counts,
            "headline": import_report.headline(counts),
            "remarks": list(import_report.remarks(counts)),
        }
    if job.header:
        context["columns"] = [
            ColumnChoice(
                name, is_required=name in NEEDED, guessed_index=job.header["places"].get(name)
            )
            for name in MAPPABLE
        ]
    return render(request, "connect/upload.html", context)


@action(_MAY_UPLOAD)
def map_columns(request: HttpRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Upload, pk=pk)
    columns = {name: storable(request.POST.get(name, "")) for name in MAPPABLE}
    uploads.map_columns(job, {"columns": columns, **_date_order(request)})
    send(job)
    return redirect(job)


@action(_MAY_UPLOAD)
def cancel_upload(request: HttpRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Upload, pk=pk)
    uploads.cancel_upload(job)
    return redirect(job)


def _real_project(request: HttpRequest) -> Project:
    """Returns the project that the URL names, or the default. The demo's takes no real calls."""
    if request.GET.get("project"):
        project = named_project(request)
    else:
        project = ensure_project(DEFAULT_PROJECT)
    if project.synthetic:
        raise Http404
    return project


def _date_order(request: HttpRequest) -> dict[str, str]:
    order = request.POST.get("date_order", "")
    return {"date_order": order} if order in ("day-first", "month-first") else {}

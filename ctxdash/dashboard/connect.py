"""How do my calls get here, and has one arrived?"""

from typing import Any

from django.contrib import messages
from django.db.models import F, Max
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django_htmx.http import HttpResponseClientRefresh

from ctxdash.dashboard.access import action, back, is_fragment, private_page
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


@private_page
def page(request: HttpRequest) -> HttpResponse:
    return _page(request)


def _page(request: HttpRequest, key: str = "") -> HttpResponse:
    filters = read_filters(request)
    real = [project for project in filters.projects if not project.synthetic]
    project = filters.project if filters.project in real else next(iter(real), None)
    context = {
        "project": project,
        "projects": real,
        "key": key,
        "address": request.build_absolute_uri("/").rstrip("/"),
        "since": Call.objects.aggregate(last=Max("pk", default=0))["last"],
        "has_calls": project and project.conversations.exists(),
        "has_upstream": project and bool(Upstreams(project).all),
        "uploads": project.uploads.all()[:_UPLOADS_LISTED] if project else [],
    }
    return render(request, "connect/page.html", context)


@private_page
def arrival(request: HttpRequest) -> HttpResponse:
    """Polled until a call comes."""
    since = request.GET.get("since", "")
    project, after = named_project(request), int(since[:18]) if since.isdecimal() else 0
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
    return _page(request, issue_key(ApiKey(project=_real_project(request), name="Connect page")))


@action(_MAY_UPLOAD)
def upload(request: HttpRequest) -> HttpResponse:
    project, file = _real_project(request), request.FILES.get("file")
    if file is None or file.file is None:
        messages.error(request, _("Choose a file first."))
        return back(request)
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
        return (
            render(request, "connect/progress.html", context)
            if job.is_unfinished
            else HttpResponseClientRefresh()
        )
    if job.report:
        tally = ImportCounts(**job.report["tally"])
        context |= {
            "tally": tally,
            "headline": import_report.headline(tally),
            "remarks": list(import_report.remarks(tally)),
        }
    if job.header:
        context["columns"] = [
            (name, name in NEEDED, job.header["places"].get(name)) for name in MAPPABLE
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
    project = (
        named_project(request) if request.GET.get("project") else ensure_project(DEFAULT_PROJECT)
    )
    if project.synthetic:
        raise Http404
    return project


def _date_order(request: HttpRequest) -> dict[str, str]:
    order = request.POST.get("date_order", "")
    return {"date_order": order} if order in ("day-first", "month-first") else {}

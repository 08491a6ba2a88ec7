import io
import uuid
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.db import OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.http import require_safe
from ninja import NinjaAPI
from ninja.security import HttpBearer

from ctxdash.formats import Identities, Problem, read_entries
from ctxdash.labels import storable
from ctxdash.services.ingest import ingest
from ctxdash.services.live.sides import side_of
from ctxdash.services.live.trimming import Saved
from ctxdash.services.projects import project_of_key
from ctxdash.store.models import Project

_ERRORS_LISTED = 100


class ProjectKey(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Project | None:
        return project_of_key(token.strip())


api = NinjaAPI(title="ctxdash", auth=ProjectKey(), docs_url=None, openapi_url=None)


@api.post("/calls")
@api.post("/calls/", include_in_schema=False, operation_id="post_calls_with_slash")
def post_calls(request: Any) -> HttpResponse:
    """Takes call records and transcripts: one, an array, or NDJSON."""
    if request.headers.get("Content-Encoding", "identity") != "identity":
        return JsonResponse({"detail": "Send the body without compression."}, status=415)
    errors: list[dict[str, Any]] = []

    def note(problem: Problem) -> None:
        if len(errors) < _ERRORS_LISTED:
            errors.append({"line": problem.line, "error": problem.cause})

    if not request.body.strip():
        return JsonResponse({"detail": "The body is empty."}, status=400)
    entries = read_entries(io.BytesIO(request.body), Identities(source=uuid.uuid4().hex))
    tally = ingest(request.auth, entries, note)
    status = 200 if not tally.rejected else 207 if tally.added or tally.duplicates else 400
    counts = {"accepted": tally.added, "duplicates": tally.duplicates, "rejected": tally.rejected}
    return JsonResponse({**counts, "errors": errors}, status=status)


@api.get("/policy")
def get_policy(request: Any, conversation_id: str = "") -> dict[str, Any]:
    """With a conversation's id, `side` says whether to trim it."""
    project, name = request.auth, storable(conversation_id).strip()
    active = project.active
    rollout = "shadow" if active.rollout_pct is None else active.rollout_pct
    answer = {**active.policy.as_dict(), "version": active.version, "rollout": rollout}
    return answer | ({"side": side_of(project, name, Saved.of(project, name).side)} if name else {})


@api.exception_handler(RequestDataTooBig)
def _too_big(request: HttpRequest, error: Any) -> HttpResponse:
    limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE >> 20
    return JsonResponse({"detail": f"The body is over the limit of {limit} MiB."}, status=413)


@api.exception_handler(OperationalError)
def _unavailable(request: HttpRequest, error: Any) -> HttpResponse:
    detail = "The database is busy or full. Send the same body again."
    return JsonResponse({"detail": detail}, status=503, headers={"Retry-After": "5"})


@require_safe
def healthz(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"status": "ok"})

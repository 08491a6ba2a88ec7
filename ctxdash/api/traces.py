"""Receives OTLP over HTTP. An exporter retries a 503 but drops its batch on a 500."""

from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST
from ninja.errors import HttpError

from ctxdash.api.bodies import inflated_body
from ctxdash.api.keys import ProjectKey
from ctxdash.formats import Problem
from ctxdash.formats.spans import otlp
from ctxdash.formats.spans.span import SpanBatch
from ctxdash.lib.json_depth import parse_json
from ctxdash.services.ingest.batches import ingest
from ctxdash.store.outages import RETRY_SOON, UNAVAILABLE

_PROTOBUF = "application/x-protobuf"
_JSON = "application/json"
_PROBLEMS_LISTED = 5
_CUT_OFF = (
    "{} span(s) lost their messages to a limit on attributes. Raise "
    "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT or OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT."
)


@csrf_exempt
@require_POST
def post_traces(request: HttpRequest) -> HttpResponse:
    try:
        return _ingest_traces(request)
    except HttpError as error:
        return _error_response(request, error.status_code, str(error))
    except RequestDataTooBig:
        return _error_response(
            request, 413, f"The body is over {settings.DATA_UPLOAD_MAX_MEMORY_SIZE >> 20} MiB."
        )
    except UNAVAILABLE:
        return _error_response(request, 503, "The database is busy or full.", RETRY_SOON)


def _ingest_traces(request: HttpRequest) -> HttpResponse:
    if not (project := ProjectKey()(request)):
        raise HttpError(401, "Give a ctxdash API key as a bearer token.")
    if request.content_type not in (_PROTOBUF, _JSON):
        raise HttpError(415, f"Send {_PROTOBUF} or {_JSON}.")
    try:
        batch = _read_batch(request.content_type, inflated_body(request))
    except ValueError as error:
        raise HttpError(400, f"The body can't be read: {str(error)[:200]}") from None
    problems: list[Problem] = []
    tally = ingest(project, [(1, batch)], problems.append)
    notices = [problem.cause for problem in problems[:_PROBLEMS_LISTED]]
    if tally.lost_messages:
        notices.append(_CUT_OFF.format(tally.lost_messages))
    answer = {}
    if notices:
        answer["partialSuccess"] = {
            "rejectedSpans": str(tally.rejected),
            "errorMessage": "; ".join(notices),
        }
    if request.content_type == _JSON:
        return JsonResponse(answer)
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    return HttpResponse(_as_protobuf(answer, ExportTraceServiceResponse()), _PROTOBUF)


def _read_batch(content_type: str, body: bytes) -> SpanBatch:
    if content_type == _PROTOBUF:
        return otlp.read_protobuf(body)
    value = parse_json(body or b"{}")
    if not isinstance(value, dict) or (any(value.values()) and not otlp.is_otlp(value)):
        raise ValueError("it has no resourceSpans")
    return otlp.read_json(value)


def _error_response(
    request: HttpRequest, status: int, message: str, headers: dict[str, str] | None = None
) -> HttpResponse:
    """Answers with an error, in the request's own encoding."""
    if request.content_type != _PROTOBUF:
        return JsonResponse({"message": message}, status=status, headers=headers)
    from google.rpc.status_pb2 import Status

    return HttpResponse(
        _as_protobuf({"message": message}, Status()), _PROTOBUF, status, headers=headers
    )


def _as_protobuf(answer: dict[str, Any], message: Any) -> bytes:
    from google.protobuf.json_format import ParseDict

    return bytes(ParseDict(answer, message).SerializeToString())

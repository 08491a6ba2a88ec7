"""Receives OTLP's traces and logs over HTTP. An exporter retries a 503 but drops its batch on a 500."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST
from ninja.errors import HttpError

from ctxdash.api.bodies import inflated_body
from ctxdash.api.keys import ProjectKey
from ctxdash.formats import Problem, Record
from ctxdash.formats.events import otlp_logs
from ctxdash.formats.spans import otlp
from ctxdash.lib.json_depth import TOO_DEEP, parse_json
from ctxdash.services.ingest.batches import ingest
from ctxdash.services.ingest.import_counts import ImportCounts
from ctxdash.store.outages import RETRY_SOON, UNAVAILABLE

_PROTOBUF = "application/x-protobuf"
_JSON = "application/json"
_PROBLEMS_LISTED = 5
_CUT_OFF = (
    "{} span(s) lost their messages to a limit on attributes. Raise "
    "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT or OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT."
)
_UNREAD = "These usage fields weren't understood, so costs may be wrong: {}."
_OVERLAP = (
    "{} call(s) may overlap with another source's and count twice: there is no response or "
    "request id to compare."
)


class _Signal(NamedTuple):
    """What differs between traces and logs."""

    top_level_field: str
    rejected_field: str
    recognises: Callable[[Mapping[str, Any]], bool]
    read_json: Callable[[Mapping[str, Any]], Record]
    read_protobuf: Callable[[bytes], Record]
    new_response: Callable[[], Any]


def _traces_response() -> Any:
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    return ExportTraceServiceResponse()


def _logs_response() -> Any:
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

    return ExportLogsServiceResponse()


_TRACES = _Signal(
    top_level_field="resourceSpans",
    rejected_field="rejectedSpans",
    recognises=otlp.is_otlp,
    read_json=otlp.read_json,
    read_protobuf=otlp.read_protobuf,
    new_response=_traces_response,
)
_LOGS = _Signal(
    top_level_field="resourceLogs",
    rejected_field="rejectedLogRecords",
    recognises=otlp_logs.is_otlp_logs,
    read_json=otlp_logs.read_json,
    read_protobuf=otlp_logs.read_protobuf,
    new_response=_logs_response,
)


@csrf_exempt
@require_POST
def post_traces(request: HttpRequest) -> HttpResponse:
    return _receive(request, _TRACES)


@csrf_exempt
@require_POST
def post_logs(request: HttpRequest) -> HttpResponse:
    return _receive(request, _LOGS)


def _receive(request: HttpRequest, signal: _Signal) -> HttpResponse:
    try:
        return _ingest(request, signal)
    except HttpError as error:
        return _error_response(request, error.status_code, str(error))
    except RequestDataTooBig:
        return _error_response(
            request, 413, f"The body is over {settings.DATA_UPLOAD_MAX_MEMORY_SIZE >> 20} MiB."
        )
    except UNAVAILABLE:
        return _error_response(request, 503, "The database is busy or full.", RETRY_SOON)


def _ingest(request: HttpRequest, signal: _Signal) -> HttpResponse:
    if not (project := ProjectKey()(request)):
        raise HttpError(401, "Give a ctxdash API key as a bearer token.")
    if request.content_type not in (_PROTOBUF, _JSON):
        raise HttpError(415, f"Send {_PROTOBUF} or {_JSON}.")
    try:
        batch = _read_batch(signal, request.content_type, inflated_body(request))
    except ValueError as error:
        raise HttpError(400, f"The body can't be read: {str(error)[:200]}") from None
    except RecursionError:
        raise HttpError(400, f"The body can't be read: {TOO_DEEP}") from None
    problems: list[Problem] = []
    tally = ingest(project, [(1, batch)], problems.append)
    answer = {}
    if notices := _notices(problems, tally):
        answer["partialSuccess"] = {
            signal.rejected_field: str(tally.rejected),
            "errorMessage": "; ".join(notices),
        }
    if request.content_type == _JSON:
        return JsonResponse(answer)
    return HttpResponse(_as_protobuf(answer, signal.new_response()), _PROTOBUF)


def _notices(problems: list[Problem], tally: ImportCounts) -> list[str]:
    notices = [problem.cause for problem in problems[:_PROBLEMS_LISTED]]
    if tally.lost_messages:
        notices.append(_CUT_OFF.format(tally.lost_messages))
    if tally.unread_usage:
        notices.append(_UNREAD.format(", ".join(tally.unread_usage)))
    if tally.overlapping:
        notices.append(_OVERLAP.format(tally.overlapping))
    return notices


def _read_batch(signal: _Signal, content_type: str, body: bytes) -> Record:
    if content_type == _PROTOBUF:
        return signal.read_protobuf(body)
    value = parse_json(body or b"{}")
    if not isinstance(value, dict) or (any(value.values()) and not signal.recognises(value)):
        raise ValueError(f"it has no {signal.top_level_field}")
    return signal.read_json(value)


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

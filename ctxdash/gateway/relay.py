"""Carries one call upstream and its answer back, and has it logged however it ends."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Any

import httpx2
from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse

from ctxdash.formats.apis.streams import sse_events
from ctxdash.formats.entry import ParsedResponse
from ctxdash.formats.fields import mapping
from ctxdash.formats.overflow import read_overflow
from ctxdash.gateway.admission import Admitted, run_in_thread
from ctxdash.gateway.cache_refusals import note_refusal
from ctxdash.gateway.log_queue import log_queue
from ctxdash.gateway.own_headers import response_headers
from ctxdash.gateway.protocols.protocol import EventKind, Protocol
from ctxdash.gateway.recent_replies import recent_replies
from ctxdash.gateway.refusal import Refusal
from ctxdash.gateway.upstream import close_in_background, headers_to_pass_back, open_response
from ctxdash.lib.json_depth import parse_json
from ctxdash.prompts.messages import read_messages
from ctxdash.providers.usage import Status
from ctxdash.services.live.calls import MAX_MODEL_NAME, CallEnding

_EVENT_END = re.compile(rb"(?<=\n\n)|(?<=\n\r\n)")
_REFUSED_AS_WRONG = (400, 422)
_UNBUFFERED = {"x-accel-buffering": "no", "cache-control": "no-cache"}


class Relay:
    """One call's exchange with its upstream. The call is logged exactly once."""

    def __init__(self, protocol: Protocol, admitted: Admitted, started: float) -> None:
        """`started` is the `time.monotonic()` at which the request came in."""
        self._protocol = protocol
        self._admitted = admitted
        self._call = admitted.call
        self._endpoint = admitted.endpoint
        self._started = started
        self._record: dict[str, Any] = {"url": self._endpoint.url}  # A call record, so far.
        self._events: list[dict[str, Any]] = []
        self._response: httpx2.Response | None = None
        self._is_logged = False

    async def respond(self, request_headers: Mapping[str, str]) -> HttpResponseBase:
        """Sends the call upstream, and gives the response for the client. Raises a Refusal."""
        # A hang-up cancels this task wherever it is, even before a stream's first read.
        if task := asyncio.current_task():
            task.add_done_callback(self._clean_up)
        try:
            response = await self._open(request_headers)
            if await self._may_refuse_cache_fields(response):
                response = await self._open_without_cache_fields(request_headers)
            self._record["status"] = response.status_code
            if response.is_success and "event-stream" in response.headers.get("content-type", ""):
                return self._streamed_response(response)
            return self._whole_response(response, await response.aread())
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            refusal = _refusal_for(error)
            self._record["status"] = refusal.status
            self._log(Status.ERROR, refusal.code)
            raise refusal from None

    async def _open(self, request_headers: Mapping[str, str]) -> httpx2.Response:
        self._response = await open_response(
            self._endpoint,
            self._protocol,
            self._protocol.upstream_path,
            request_headers,
            self._admitted.body,
        )
        return self._response

    async def _may_refuse_cache_fields(self, response: httpx2.Response) -> bool:
        """Tells whether what we added may be why the request was refused. Errors seldom name it."""
        if response.status_code not in _REFUSED_AS_WRONG or not self._admitted.has_cache_fields:
            return False
        return read_overflow(_json_or_text(await response.aread())) is None

    async def _open_without_cache_fields(
        self, request_headers: Mapping[str, str]
    ) -> httpx2.Response:
        """Sends the call once more. If that mends it, the next calls go without them too."""
        await run_in_thread(self._admitted.withdraw_cache_fields)
        # Under the same key, the upstream would repeat its refusal.
        headers = {
            k.lower(): v for k, v in request_headers.items() if k.lower() != "idempotency-key"
        }
        response = await self._open(headers)
        if response.is_success:
            note_refusal(self._endpoint, self._call.request.model[:MAX_MODEL_NAME])
            self._call.cache_fields_were_refused = True
        return response

    def _whole_response(self, response: httpx2.Response, content: bytes) -> HttpResponse:
        """Logs and passes on a response that isn't a stream."""
        body = _json_or_text(content)
        is_answer = response.is_success and self._protocol.is_answer(mapping(body))
        if is_answer or response.is_error or mapping(body).get("error"):
            self._record["response"] = body
            self._log()
        else:
            self._log(Status.ERROR, "not_a_completion")

        advice = None
        if not is_answer:
            content = self._endpoint.masked(content)
            if overflow := read_overflow(body):
                advice = overflow.advice
        headers = headers_to_pass_back(response, self._endpoint)
        headers |= response_headers(self._call, advice)
        return HttpResponse(content, status=response.status_code, headers=headers)

    def _streamed_response(self, response: httpx2.Response) -> StreamingHttpResponse:
        headers = headers_to_pass_back(response, self._endpoint)
        headers |= _UNBUFFERED | response_headers(self._call)
        return StreamingHttpResponse(self._stream(response), headers=headers)

    async def _stream(self, response: httpx2.Response) -> AsyncIterator[bytes]:
        """Yields the upstream's events as each becomes whole, and then logs the call."""
        unfinished = b""
        with suppress(httpx2.HTTPError):
            async for chunk in response.aiter_bytes():
                *raw_events, unfinished = _EVENT_END.split(unfinished + chunk)
                if shown := b"".join(map(self._filter_event, raw_events)):
                    yield shown
            if self._is_whole_event(unfinished):  # The last may lack its blank line.
                yield self._filter_event(unfinished) + b"\n\n"
        # A client takes a stream that merely stops for a whole reply.
        if not self._is_logged and self._is_incomplete():
            code = "upstream_broke_off"
            self._log(Status.ERROR, code)
            yield self._protocol.error_event(code, "The upstream's stream broke off.")
        self._log()

    def _is_whole_event(self, raw: bytes) -> bool:
        return self._protocol.is_end_of_stream(raw) or any(sse_events(raw.decode(errors="replace")))

    def _filter_event(self, raw: bytes) -> bytes:
        """Keeps one event for the log, and gives what the client is to see of it."""
        for event in sse_events(raw.decode(errors="replace")):
            self._events.append(event)
            kind = self._protocol.event_kind(event)
            if kind is EventKind.ERROR:
                return self._endpoint.masked(raw)
            if kind is EventKind.USAGE_ONLY and self._admitted.hides_usage:
                return b""
            if kind is EventKind.OUTPUT and "ttft_ms" not in self._record:
                self._record["ttft_ms"] = self._elapsed_ms()
        if self._protocol.is_end_of_stream(raw):
            # Clients hang up here. Some servers never say before it that the reply is whole.
            self._log(Status.OK if self._is_incomplete() else None)
        return raw

    def _parsed_response(self) -> ParsedResponse:
        """Reads as much of the response as has come."""
        if "response" in self._record:
            return self._protocol.read_body(mapping(self._record["response"]))
        return self._protocol.read_events(self._events)

    def _is_incomplete(self) -> bool:
        return self._parsed_response().status == Status.ABORTED

    def _clean_up(self, task: object) -> None:
        """Logs the call if a hang-up came first, and closes the upstream's response."""
        if not self._is_logged:
            if self._is_incomplete():
                self._log(Status.ABORTED, "client_hung_up")
            else:
                self._log()
        if self._response and not self._response.is_closed:
            close_in_background(self._response)  # Or the model would write on, at a price.

    def _log(self, status: Status | None = None, error_code: str = "") -> None:
        """Queues the call to be logged, unless it has been. A status overrules the response's."""
        if self._is_logged:
            return
        self._is_logged = True
        with suppress(ValueError, RecursionError):
            self._remember_reply(status)
        record = self._record | {"latency_ms": self._elapsed_ms()}
        if self._events:
            record["response_events"] = self._events
        elif "response" not in record:
            record["response"] = {"error": error_code or "empty"}
        log_queue.submit(self._call, CallEnding(record, status, error_code))

    def _remember_reply(self, status: Status | None) -> None:
        """Lets the conversation's next call find it, even before this one is logged."""
        parsed = self._parsed_response()
        reply = None
        if (status or parsed.status) == Status.OK and parsed.reply:
            reply = read_messages([parsed.reply])[0]
        recent_replies.add(self._call, reply)

    def _elapsed_ms(self) -> float:
        return 1000 * (time.monotonic() - self._started)


def _refusal_for(error: Exception) -> Refusal:
    if isinstance(error, httpx2.TimeoutException):
        return Refusal(504, "upstream_timeout", "The upstream didn't answer in time.")
    return Refusal(502, "upstream_unreachable", "The upstream can't be reached, or hung up.")


def _json_or_text(content: bytes) -> Any:
    try:
        return parse_json(content)
    except (ValueError, RecursionError):
        return content.decode(errors="replace")

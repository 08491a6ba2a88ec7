"""Carries one call upstream and its answer back, and has it logged however it ends."""

import asyncio
import json
import re
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import httpx2
from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse

from ctxdash.formats.apis import openai_chat
from ctxdash.formats.apis.streams import sse_events
from ctxdash.formats.entry import ParsedResponse
from ctxdash.formats.fields import mapping, objects
from ctxdash.formats.overflow import read_overflow
from ctxdash.gateway.admission import Admitted, Refusal
from ctxdash.gateway.log_queue import Ending, log_queue
from ctxdash.gateway.recent_replies import recent_replies
from ctxdash.gateway.upstream import open_response, passed_back
from ctxdash.lib.json_depth import parse_json
from ctxdash.prompts.messages import read_messages
from ctxdash.providers.usage import Status

_EVENT_END = re.compile(rb"(?<=\n\n)|(?<=\n\r\n)")
_DONE = re.compile(rb"^data: ?\[DONE\]", re.MULTILINE)
_BROKE_OFF = {"message": "The upstream's stream broke off.", "code": "upstream_broke_off"}
_LONGEST_NOTICE = 1000

_closing: set[asyncio.Task[None]] = set()


class Relay:
    def __init__(self, admitted: Admitted, started: float) -> None:
        self._admitted, self._call, self._started = admitted, admitted.call, started
        self._record: dict[str, Any] = {"url": admitted.endpoint.url}
        self._events: list[dict[str, Any]] = []
        self._upstream: httpx2.Response | None = None
        self._is_logged = False

    async def respond(self, headers: Mapping[str, str]) -> HttpResponseBase:
        # A hang-up cancels this task wherever it is, even before a stream's first read.
        if task := asyncio.current_task():
            task.add_done_callback(self._clean_up)
        endpoint, body = self._admitted.endpoint, self._admitted.body
        try:
            upstream = self._upstream = await open_response(
                endpoint, "chat/completions", headers, body
            )
            self._record["status"] = upstream.status_code
            if upstream.is_success and "event-stream" in upstream.headers.get("content-type", ""):
                unbuffered = {"x-accel-buffering": "no", "cache-control": "no-cache"}
                sent = (
                    passed_back(upstream, self._admitted.endpoint)
                    | unbuffered
                    | self._own_headers()
                )
                return StreamingHttpResponse(self._stream(upstream), headers=sent)
            return self._whole(upstream, await upstream.aread())
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            refusal = Refusal(
                502, "upstream_unreachable", "The upstream can't be reached, or hung up."
            )
            if isinstance(error, httpx2.TimeoutException):
                refusal = Refusal(504, "upstream_timeout", "The upstream didn't answer in time.")
            self._record["status"] = refusal.status
            self._log(Status.ERROR, refusal.code)
            raise refusal from None

    def _whole(self, upstream: httpx2.Response, content: bytes) -> HttpResponse:
        body: Any = content.decode(errors="replace")
        with suppress(ValueError, RecursionError):
            body = parse_json(content)
        is_answer = upstream.is_success and mapping(body).get("choices")
        if is_answer or upstream.is_error or mapping(body).get("error"):
            self._record["response"] = body
            self._log()
        else:
            self._log(Status.ERROR, "not_a_completion")
        overflow = None if is_answer else read_overflow(body)
        own = self._own_headers(*[overflow.advice] if overflow else [])
        content = content if is_answer else self._admitted.endpoint.masked(content)
        return HttpResponse(
            content,
            status=upstream.status_code,
            headers=passed_back(upstream, self._admitted.endpoint) | own,
        )

    async def _stream(self, upstream: httpx2.Response) -> AsyncIterator[bytes]:
        rest = b""
        try:
            async for chunk in upstream.aiter_bytes():
                *events, rest = _EVENT_END.split(rest + chunk)
                if shown := b"".join(map(self._shown, events)):
                    yield shown
            if _DONE.search(rest) or any(sse_events(rest.decode(errors="replace"))):
                yield self._shown(rest) + b"\n\n"
        except httpx2.HTTPError:
            pass
        # A client takes a stream that merely stops for a whole reply.
        if not self._is_logged and self._outcome().status == Status.ABORTED:
            self._log(Status.ERROR, _BROKE_OFF["code"])
            yield f"data: {json.dumps({'error': _BROKE_OFF})}\n\n".encode()
        self._log()

    def _shown(self, raw: bytes) -> bytes:
        """Notes one event, and gives what the client is to see of it."""
        for event in sse_events(raw.decode(errors="replace")):
            self._events.append(event)
            choices = objects(event.get("choices"))
            if event.get("error") or any(choice.get("error") for choice in choices):
                return self._admitted.endpoint.masked(raw)
            if self._admitted.hides_usage and event.get("usage") and not choices:
                return b""
            if "ttft_ms" not in self._record and any(map(_has_output, choices)):
                self._record["ttft_ms"] = self._elapsed_ms()
        if _DONE.search(raw):  # Clients hang up here. Some servers give no finish_reason before it.
            self._log(Status.OK if self._outcome().status == Status.ABORTED else None)
        return raw

    def _outcome(self) -> ParsedResponse:
        if self._events or "response" not in self._record:
            return openai_chat.read_events(self._events)
        return openai_chat.read_body(mapping(self._record["response"]))

    def _clean_up(self, task: object) -> None:
        if not self._is_logged:
            was_whole = self._outcome().status != Status.ABORTED
            self._log(*() if was_whole else (Status.ABORTED, "client_hung_up"))
        if self._upstream and not self._upstream.is_closed:  # Or it would write on, at a price.
            closing = asyncio.create_task(self._upstream.aclose())
            _closing.add(closing)
            closing.add_done_callback(_closing.discard)

    def _log(self, status: Status | None = None, code: str = "") -> None:
        if self._is_logged:
            return
        self._is_logged = True
        with suppress(ValueError, RecursionError):
            outcome = self._outcome()
            has_failed = (status or outcome.status) != Status.OK or not outcome.reply
            recent_replies.add(
                self._call, None if has_failed else read_messages([outcome.reply])[0]
            )
        bodies = (
            {"response_events": self._events}
            if self._events
            else {"response": {"error": code or "empty"}}
        )
        record = bodies | self._record | {"latency_ms": self._elapsed_ms()}
        log_queue.submit(self._call, Ending(record, status, code))

    def _elapsed_ms(self) -> float:
        return 1000 * (time.monotonic() - self._started)

    def _own_headers(self, *notices: str) -> dict[str, str]:
        call = self._call
        values = {
            "x-conversation-id": quote(call.thread.name, safe=":/@ ") if call.thread else "",
            "x-ctxdash-tokens-before": call.tokens_before,
            "x-ctxdash-tokens-after": call.tokens_after,
            "x-ctxdash-side": call.side,
            "x-ctxdash-policy-version": call.project.active.version,
            "x-ctxdash-notice": " ".join([*notices, *call.notices])[:_LONGEST_NOTICE],
        }
        return {name: re.sub("[^ -~]", "?", str(v)).strip() for name, v in values.items() if v}


def _has_output(choice: Mapping[str, Any]) -> bool:
    return any(value for name, value in mapping(choice.get("delta")).items() if name != "role")

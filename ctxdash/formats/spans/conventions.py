"""Span attributes: OpenTelemetry's GenAI names, old and new, and OpenInference's."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any

from ctxdash.formats.entry import Entry, LoggedCall
from ctxdash.formats.fields import MILLISECONDS, error_code, listed, mapping, objects, valid
from ctxdash.formats.overflow import read_overflow
from ctxdash.formats.provider_usage import ReportedUsage, dollars, read_usage
from ctxdash.formats.request import read_request
from ctxdash.formats.spans import payloads
from ctxdash.formats.spans.span import Span, span_identity
from ctxdash.lib.db_text import clipped, label
from ctxdash.prompts.messages import Message, read_messages
from ctxdash.prompts.tool_schemas import NO_TOOLS, Tools
from ctxdash.providers.usage import Status

# Each quantity's names, with {g} for gen_ai.usage and {o} for llm.token_count.
_COUNTS = {
    name: names.format(g="gen_ai.usage", o="llm.token_count").split()
    for name, names in {
        "prompt_tokens": "{g}.input_tokens {g}.prompt_tokens {o}.prompt",
        "completion_tokens": "{g}.output_tokens {g}.completion_tokens {o}.completion",
        "total_tokens": "{g}.total_tokens llm.usage.total_tokens {o}.total",
        "cached_tokens": "{g}.cache_read.input_tokens {g}.cache_read_input_tokens {g}.cached_tokens"
        " {g}.details.cache_read_tokens {o}.prompt_details.cache_read {o}.prompt_details.cache_input",
        "cache_creation_input_tokens": "{g}.cache_write.input_tokens {g}.cache_creation.input_tokens"
        " {g}.cache_creation_input_tokens {g}.details.cache_write_tokens {o}.prompt_details.cache_write",
        "reasoning_tokens": "{g}.reasoning.output_tokens {g}.reasoning_tokens llm.usage.reasoning_tokens"
        " {g}.details.reasoning_tokens {g}.details.thoughts_tokens {o}.completion_details.reasoning",
    }.items()
}
_KIND = "openinference.span.kind gen_ai.operation.name llm.request.type traceloop.span.kind"
_CALLS = {"llm", "chat", "text_completion", "generate_content", "completion"}
_TOOLS = {"tool", "execute_tool"}
_NEVER_CALLS = {
    *_TOOLS,
    "embedding",
    "embeddings",
    "rerank",
    "reranker",
    "retriever",
    "retrieval",
    "other",
}
_SESSION = (
    "gen_ai.conversation.id session.id langfuse.session.id traceloop.association.properties.session_id"
    " traceloop.association.properties.conversation_id ai.telemetry.metadata.sessionId"
)
_USER = "user.id enduser.id langfuse.user.id traceloop.association.properties.user_id llm.user"
_PROVIDERS = {
    "aws.bedrock": "aws",
    "gcp": "google",
    "gemini": "google",
    "vertex_ai": "google",
    "x_ai": "x-ai",
}
_LONGEST_NAME = 200
_RESPONSE_ID = re.compile(r"\bresp_[\w-]+")
_INDEXED = re.compile(
    r"(llm\.(?:(?:in|out)put_messages|tools|request\.functions)|gen_ai\.(?:prompt|completion))\.(\d{1,6})\.(?:message\.)?"
)
_INNER = re.compile(
    r"(contents|tool_calls)\.(\d{1,6})\.(?:message_content\.|tool_call\.)?(?:function\.)?"
)


@dataclass
class Observed:
    """A span as it came."""

    trace: str
    id: str
    parent: str
    attributes: Mapping[str, Any]
    start: datetime | None = None
    end: datetime | None = None
    error: str | None = None
    events: list[tuple[str, Mapping[str, Any]]] = field(default_factory=list)
    dropped_attributes: int = 0
    scope: str = ""

    def first(self, names: str | list[str]) -> Any:
        for name in names.split() if isinstance(names, str) else names:
            if (value := self.attributes.get(name)) is not None and value != "":
                return value
        return None

    @property
    def counts(self) -> dict[str, Any]:
        found = {name: self.first(names) for name, names in _COUNTS.items()}
        return {name: value for name, value in found.items() if value is not None}


def read_span(seen: Observed) -> Span:
    kind, counts = str(seen.first(_KIND) or "").lower(), seen.counts
    is_call = kind in _CALLS or (counts and kind not in _NEVER_CALLS)
    is_call = is_call or (
        not kind and seen.error is not None and seen.first("gen_ai.request.model")
    )
    return Span(
        seen.trace,
        seen.id,
        seen.parent,
        _entry(seen, counts) if is_call else None,
        is_tool=kind in _TOOLS,
        session=label(seen.first(_SESSION)),
        user=label(seen.first(_USER)),
        scope=seen.scope,
    )


def _entry(seen: Observed, counts: dict[str, Any]) -> Entry:
    messages, tools, reply, was_cut = _exchange(seen)
    options = mapping(payloads.unwrapped(seen.first("llm.invocation_parameters")))
    requested = label(seen.first("gen_ai.request.model") or options.get("model"))
    provider = label(
        seen.first("gen_ai.provider.name llm.provider gen_ai.system llm.system")
    ).lower()
    provider = _PROVIDERS.get(provider) or provider.partition(".")[0]
    elapsed = (seen.end - seen.start).total_seconds() * 1000 if seen.start and seen.end else None
    wait = seen.first("gen_ai.response.time_to_first_chunk gen_ai.server.time_to_first_token")
    failed = seen.error is not None or bool(seen.first("error.type"))
    call = LoggedCall(
        span_identity(seen.trace, seen.id),
        len(messages),
        reply,
        id=label(seen.id),
        timestamp=seen.start,
        model=label(seen.first("gen_ai.response.model llm.model_name")) or requested,
        requested_model=requested,
        provider=_PROVIDERS.get(provider, provider),
        service_tier=label(
            seen.first("openai.response.service_tier gen_ai.openai.response.service_tier")
        ),
        status=Status.ERROR if failed else Status.OK,
        error_code=error_code({"type": seen.first("error.type")}),
        overflow=read_overflow(seen.error),
        reported=usage_of(counts),
        raw_usage=counts or None,
        exported_cost=dollars(seen.first("llm.cost.total gen_ai.usage.cost")),
        latency_ms=valid(MILLISECONDS, elapsed),
        ttft_ms=valid(MILLISECONDS, wait * 1000) if isinstance(wait, int | float) else None,
        lost_messages=was_cut,
        response_id=_chainable_id(seen),
    )
    tags = [
        label(tag)
        for tag in listed(payloads.unwrapped(seen.first("tag.tags")))
        if isinstance(tag, str)
    ]
    return Entry(
        [*messages, reply] if reply and not failed else messages,
        [call],
        "",
        tools,
        tags=tags,
        previous_response_id=clipped(options.get("previous_response_id")),
    )


def _chainable_id(seen: Observed) -> str:
    found = _RESPONSE_ID.search(str(seen.first("gen_ai.response.id output.value"))[:200])
    return found[0] if found else ""


def usage_of(counts: Mapping[str, Any]) -> ReportedUsage | None:
    """Input should include the cache, but some emitters pass on Anthropic's counts as they are."""
    found = read_usage(counts) if counts else None
    cached = found.usage.cache_read_tokens + found.usage.cache_write_tokens if found else 0
    if found and cached > found.usage.input_tokens:
        return read_usage({**counts, "prompt_tokens": found.usage.input_tokens + cached})
    return found


def _exchange(seen: Observed) -> tuple[list[Message], Tools, Message | None, bool]:
    """Half a history would pass for a trimmed one, so a request that was cut off counts as none."""
    lists = _indexed(seen.attributes)
    flat = lists.get("llm.input_messages") or lists.get("gen_ai.prompt") or {}
    whole = payloads.unwrapped(seen.first("gen_ai.input.messages"))
    if isinstance(whole, str) or (not whole and (seen.dropped_attributes or _has_gaps(flat))):
        whole = _raw_request(seen)
        if whole is None:
            return [], NO_TOOLS, None, True
    request = payloads.request_of(whole or _from_events(seen) or _fallback_input(seen, flat))
    request["messages"] = request["messages"] or [_unflattened(flat[at]) for at in sorted(flat)]
    if instructions := payloads.unwrapped(seen.first("gen_ai.system_instructions")):
        request["system"] = payloads.message_of({"content": instructions})["content"]
    request["tools"] = _tools(seen, lists) or request.get("tools")
    said = lists.get("llm.output_messages") or lists.get("gen_ai.completion")
    output = seen.first("gen_ai.output.messages output.value gen_ai.completion")
    reply = _unflattened(said[min(said)]) if said else payloads.reply_of(output)
    try:
        replies = read_messages([reply | {"role": "assistant"}] if reply else [])
        return *read_request(request), next(iter(replies), None), False
    except ValueError:  # The bill matters more than a framework's own idea of a message.
        return [], NO_TOOLS, None, False


def _raw_request(seen: Observed) -> object:
    """OpenInference also gives the request whole, in one attribute."""
    value = payloads.unwrapped(seen.first("input.value"))
    return (
        value if isinstance(value, dict | list) and payloads.request_of(value)["messages"] else None
    )


def _fallback_input(seen: Observed, flat: Mapping[int, Any]) -> object:
    return None if flat else seen.first("input.value gen_ai.prompt")


def _from_events(seen: Observed) -> list[dict[str, Any]]:
    named = ((re.fullmatch(r"gen_ai\.(\w+)\.message", name), body) for name, body in seen.events)
    return [{"role": match[1], **body} for match, body in named if match]


def _has_gaps(items: Mapping[int, Any]) -> bool:
    return bool(items) and max(items) >= len(items)


def _indexed(attributes: Mapping[str, Any]) -> dict[str, dict[int, dict[str, Any]]]:
    """Lists that were flattened into names such as llm.input_messages.0.message.role."""
    lists: dict[str, dict[int, dict[str, Any]]] = {}
    for name, value in attributes.items():
        if place := _place_of(name[:_LONGEST_NAME]):
            lists.setdefault(place[0], {}).setdefault(place[1], {})[place[2]] = value
    return lists


@lru_cache(maxsize=4096)  # Every span repeats the same names.
def _place_of(name: str) -> tuple[str, int, str] | None:
    match = _INDEXED.match(name)
    return (match[1], int(match[2]), name[match.end() :]) if match else None


def _unflattened(fields: dict[str, Any]) -> dict[str, Any]:
    if (
        len(fields) == 2
        and "role" in fields
        and "content" in fields
        and not str(fields["content"]).startswith("[{")
    ):
        return fields
    inner: dict[str, dict[int, dict[str, Any]]] = {"contents": {}, "tool_calls": {}}
    for name, value in fields.items():
        if match := _INNER.match(name):
            inner[match[1]].setdefault(int(match[2]), {})[name[match.end() :]] = value
    parts, calls = ([items[at] for at in sorted(items)] for items in inner.values())
    blocks = payloads.unwrapped(fields.get("content"))
    has_blocks = isinstance(blocks, list) and blocks and all("type" in mapping(b) for b in blocks)
    content = listed(blocks if has_blocks else fields.get("content"))
    for part in parts:
        image = {"type": "image_url", "image_url": {"url": part.get("image.image.url")}}
        content.append(
            image
            if part.get("type") == "image"
            else part.get("text")
            if part.get("type") != "reasoning"
            else None
        )
    return {"role": "user", **fields, "content": content, "tool_calls": calls}


def _tools(seen: Observed, lists: dict[str, dict[int, dict[str, Any]]]) -> list[Any]:
    schemas = [tool.get("tool.json_schema") for tool in lists.get("llm.tools", {}).values()]
    functions = [
        function | {"parameters": payloads.unwrapped(function.get("parameters"))}
        for function in lists.get("llm.request.functions", {}).values()
    ]
    defined = listed(payloads.unwrapped(seen.first("gen_ai.tool.definitions ai.prompt.tools")))
    return objects([*map(payloads.unwrapped, schemas or defined)]) or functions

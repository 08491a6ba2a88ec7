"""A hook for the OpenAI Agents SDK. It needs the extra `ctxdash[openai-agents]`."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, nullcontext
from typing import Any

from agents import (
    AgentOutputSchemaBase,
    Handoff,
    Model,
    ModelProvider,
    ModelResponse,
    ModelSettings,
    ModelTracing,
    MultiProvider,
    Tool,
)

from ctxdash.client import openai_agents_calls as calls
from ctxdash.client.call import Call
from ctxdash.client.client import Client, shared_client
from ctxdash.client.server import logger

ConversationId = str | Callable[[], str]

_LAST_EVENTS = ("response.completed", "response.failed", "response.incomplete")


class CtxdashProvider(ModelProvider):
    """Gives each model that an agent names by a string as a `CtxdashModel`.

    `models` is the provider that finds them, by default the SDK's own.
    """

    def __init__(
        self,
        conversation_id: ConversationId,
        client: Client | None = None,
        *,
        models: ModelProvider | None = None,
        user: str = "",
        tags: Sequence[str] = (),
    ) -> None:
        self._conversation_id = conversation_id
        self._client = client or shared_client()
        self._models = models or MultiProvider()
        self._user = user
        self._tags = tags

    def get_model(self, model_name: str | None) -> Model:
        model = self._models.get_model(model_name)
        return CtxdashModel(
            model, self._conversation_id, self._client, user=self._user, tags=self._tags
        )

    async def aclose(self) -> None:
        await self._models.aclose()


class CtxdashModel(Model):
    """Trims each call of a model by the project's policy, and logs it.

    The run's items and its session are never changed. For a model that many conversations share,
    `conversation_id` may be a function that gives the current one's.
    """

    def __init__(
        self,
        model: Model,
        conversation_id: ConversationId,
        client: Client | None = None,
        *,
        user: str = "",
        tags: Sequence[str] = (),
    ) -> None:
        self._wrapped = model
        self._conversation_id = conversation_id
        self._ctxdash = client or shared_client()
        self._user = user
        self._tags = list(tags)

    async def get_response(
        self,
        system_instructions: str | None,
        input: Any,
        model_settings: ModelSettings,
        tools: list[Tool],
        output_schema: AgentOutputSchemaBase | None,
        handoffs: list[Handoff],
        tracing: ModelTracing,
        **more: Any,
    ) -> ModelResponse:
        given = calls.Arguments(system_instructions, input, model_settings, tools, handoffs, more)
        sent, call = await asyncio.to_thread(self._prepare, given)
        with call or nullcontext():
            response = await self._wrapped.get_response(
                system_instructions,
                sent.input,
                sent.settings,
                tools,
                output_schema,
                handoffs,
                tracing,
                **more,
            )
            if call:
                call.response = calls.response_of(response)
            return response

    async def stream_response(
        self,
        system_instructions: str | None,
        input: Any,
        model_settings: ModelSettings,
        tools: list[Tool],
        output_schema: AgentOutputSchemaBase | None,
        handoffs: list[Handoff],
        tracing: ModelTracing,
        **more: Any,
    ) -> AsyncIterator[Any]:
        given = calls.Arguments(system_instructions, input, model_settings, tools, handoffs, more)
        sent, call = await asyncio.to_thread(self._prepare, given)
        async with AsyncExitStack() as stack:
            if call:
                stack.enter_context(call)
            events = self._wrapped.stream_response(
                system_instructions,
                sent.input,
                sent.settings,
                tools,
                output_schema,
                handoffs,
                tracing,
                **more,
            )
            if isinstance(events, AsyncGenerator):
                stack.push_async_callback(events.aclose)
            done_items: list[Any] = []
            async for event in events:
                if call:
                    _note_event(call, event, done_items)
                yield event

    def _prepare(self, given: calls.Arguments) -> tuple[calls.Arguments, Call | None]:
        try:
            name = self._conversation_id
            request = calls.request_of(self._wrapped, given)
            call = self._ctxdash.call(
                name() if callable(name) else name,
                request,
                user=self._user,
                tags=self._tags,
                provider=calls.provider_of(self._wrapped),
            )
            return calls.with_changes(given, request, call.request), call
        except Exception:
            logger.warning("The request goes out as it came.", exc_info=True)
            return given, None

    # The rest only lets the runner treat this model as the one that it wraps.

    def __getattr__(self, name: str) -> Any:
        if name == "_wrapped":  # Not yet set, while the model is copied.
            raise AttributeError(name)
        return getattr(self._wrapped, name)

    def get_default_model_settings(self) -> ModelSettings | None:
        return self._wrapped.get_default_model_settings()

    def get_live_input_mode(self) -> Any:
        return self._wrapped.get_live_input_mode()

    def get_retry_advice(self, request: Any) -> Any:
        return self._wrapped.get_retry_advice(request)

    def _get_request_settings(self, settings: ModelSettings, **more: Any) -> ModelSettings:
        return self._wrapped._get_request_settings(settings, **more)

    async def _cleanup_on_run_end(self, owner: object) -> None:
        await self._wrapped._cleanup_on_run_end(owner)

    async def close(self) -> None:
        await self._wrapped.close()


def _note_event(call: Call, event: Any, done_items: list[Any]) -> None:
    event_type = str(getattr(event, "type", ""))
    if event_type.endswith(".delta"):
        call.note_first_token()
    elif event_type == "response.output_item.done":
        done_items.append(event.item)
    elif event_type in _LAST_EVENTS:
        call.response = calls.streamed_response_of(event.response, done_items)

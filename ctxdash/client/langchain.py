"""A middleware for LangChain's `create_agent`. It needs the extra `ctxdash[langchain]`."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, Any, NamedTuple, NotRequired

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
)
from langchain.agents.middleware.types import PrivateStateAttr
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AIMessage
from langgraph.config import get_config
from langgraph.types import Command

from ctxdash.client import langchain_calls
from ctxdash.client.call import Call
from ctxdash.client.client import Client, shared_client
from ctxdash.client.server import logger
from ctxdash.trim import FETCH_STEP_TOOL_ANTHROPIC, fetch_step

_Handler = Callable[[ModelRequest], ModelResponse]
_AsyncHandler = Callable[[ModelRequest], Awaitable[ModelResponse]]


class CtxdashState(AgentState):
    ctxdash: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]


@tool("fetch_step", description=str(FETCH_STEP_TOOL_ANTHROPIC["description"]))
def _fetch_step(step: Annotated[int, "The step's number, from 1."], runtime: ToolRuntime) -> str:
    return fetch_step(runtime.state["messages"], step)


class _Prepared(NamedTuple):
    request: ModelRequest  # To send.
    call: Call
    offers_fetch: bool

    def finish(self, response: ModelResponse) -> ExtendedModelResponse:
        """Notes the reply for the log, and has the state saved beside it."""
        self.note_reply(response.result[0] if response.result else None)
        state = {**self.call.state, "offers_fetch": self.offers_fetch}
        return ExtendedModelResponse(response, Command(update={"ctxdash": state}))

    def note_reply(self, reply: object) -> None:
        try:
            if isinstance(reply, AIMessage):
                self.call.response = langchain_calls.response_of(reply, self.call.request)
        except Exception:
            logger.warning("The reply can't be read.", exc_info=True)


class CtxdashMiddleware(AgentMiddleware):
    """Trims each call of an agent by the project's policy, and logs it. List it last.

    The thread's id names the conversation, and the thread's history is never changed. With
    `fetch_tool`, the model gets a tool that fetches any step back from that history.
    """

    state_schema = CtxdashState

    def __init__(
        self, client: Client | None = None, *, fetch_tool: bool = True, tags: Sequence[str] = ()
    ) -> None:
        self.client = client or shared_client()
        self.tools = [_fetch_step] if fetch_tool else []
        self._tags = list(tags)

    def wrap_model_call(self, request: ModelRequest, handler: _Handler) -> Any:
        prepared = self._prepare(request)
        if prepared is None:
            return handler(request)
        with prepared.call:
            try:
                return prepared.finish(handler(prepared.request))
            except Exception as error:
                # A reply that doesn't fit the response format was billed all the same.
                prepared.note_reply(getattr(error, "ai_message", None))
                raise

    async def awrap_model_call(self, request: ModelRequest, handler: _AsyncHandler) -> Any:
        prepared = await asyncio.to_thread(self._prepare, request)
        if prepared is None:
            return await handler(request)
        with prepared.call:
            try:
                return prepared.finish(await handler(prepared.request))
            except Exception as error:
                prepared.note_reply(getattr(error, "ai_message", None))
                raise

    def _prepare(self, request: ModelRequest) -> _Prepared | None:
        try:
            return self._apply_policy(request)
        except Exception:
            logger.warning("The request goes out as it came.", exc_info=True)
            return None

    def _apply_policy(self, request: ModelRequest) -> _Prepared:
        configurable = get_config().get("configurable", {})
        saved: Any = request.state.get("ctxdash")
        offers_fetch = bool(self.tools) and _offers_fetch(request, saved, configurable)
        if not offers_fetch:
            request = request.override(tools=[t for t in request.tools if t is not _fetch_step])
        given = langchain_calls.request_of(request)
        call = self.client.call(
            _conversation_name(configurable),
            given,
            state=saved,
            user=str(configurable.get("user_id") or ""),
            tags=self._tags,
            provider=langchain_calls.provider_of(request.model),
            api=langchain_calls.api_of(request.model),
            is_held=getattr(request.model, "use_previous_response_id", False),
            takes_cache_fields=langchain_calls.takes_cache_fields(request.model),
        )
        sent = langchain_calls.with_changes(request, given, call.request)
        return _Prepared(sent, call, offers_fetch)


def _conversation_name(configurable: dict[str, Any]) -> str:
    """Gives the thread's id. An agent that runs inside a tool is a conversation of its own."""
    thread_id = configurable.get("thread_id")
    if thread_id is None:
        return ""
    nodes = str(configurable.get("checkpoint_ns", "")).split("|")
    tool_runs = [node.removeprefix("tools:") for node in nodes if node.startswith("tools:")]
    return "/".join([str(thread_id), *tool_runs])


def _offers_fetch(request: ModelRequest, saved: Any, configurable: dict[str, Any]) -> bool:
    """A thread that began without the tool goes on without it.

    A change of tools would void its cache and its signed thinking.
    """
    if isinstance(saved, dict) and "offers_fetch" in saved:
        return bool(saved["offers_fetch"])
    # Without a checkpointer, or inside another graph, every run starts with no state.
    is_nested = "|" in str(configurable.get("checkpoint_ns", ""))
    if is_nested or not configurable.get("__pregel_checkpointer"):
        return True
    return not any(isinstance(message, AIMessage) for message in request.messages)

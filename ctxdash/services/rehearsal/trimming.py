"""Has the library trim a conversation call by call, to learn what its sampled calls would send."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ctxdash.embeddings import configured_embedder
from ctxdash.rehearsal.chat_request import chat_request
from ctxdash.rehearsal.history import as_trimmed, history_of
from ctxdash.replay import PreparedConversation
from ctxdash.services.rehearsal.histories import KeptConversation
from ctxdash.services.replay.loading import ConversationLoader, billed_calls
from ctxdash.store.models import Conversation, RehearsedCall
from ctxdash.trim import Policy, trim

TRIMMED_FIELDS = [
    "trimmed",
    "tokens_before",
    "tokens_after",
    "has_guessed_calls",
    "has_guessed_tools",
]


def trim_sampled(
    conversation: Conversation,
    policy: Policy,
    sampled: Sequence[RehearsedCall],
    on_call: Callable[[], object],
) -> None:
    """Sets TRIMMED_FIELDS of each sampled call that the library cuts. Raises TextGone.

    Every earlier call is trimmed too, since a strategy's state decides where later cuts fall.
    """
    by_key = {rehearsed.call_key: rehearsed for rehearsed in sampled}
    calls = list(billed_calls(conversation).defer("tags"))
    prepared = ConversationLoader().load_with_calls(conversation, calls)
    kept = KeptConversation(conversation.project, conversation.pk)
    embed = configured_embedder() if policy.spec.needs_text else None
    wanted = [at for at, call in enumerate(calls) if call.key in by_key]
    states: dict[int | None, dict[str, Any]] = {}
    for at in sorted(set(_with_forerunners(prepared, wanted))):
        on_call()
        call = calls[at]
        limit = prepared.calls[at].stored.limit
        messages = kept.messages(call.ranges)
        history = history_of(messages)
        tools = kept.tools(call.toolset_id)
        result = trim(
            history,
            policy,
            states.get(prepared.calls[at].follows),
            tools=chat_request(call.model, [], tools.schemas).get("tools"),
            model=call.model,
            embed=embed,
            input_limit=limit.tokens,
            correction=limit.correction,
            task_finished=bool(call.task_finished),
            now=call.timestamp,
        )
        states[at] = result.state
        if (rehearsed := by_key.get(call.key)) is None:
            continue
        trimmed = as_trimmed(history, result.messages)
        if trimmed != list(range(len(history))):
            rehearsed.trimmed = trimmed
            rehearsed.tokens_before = result.tokens_before
            rehearsed.tokens_after = result.tokens_after
            rehearsed.has_guessed_calls = any(message.is_guessed for message in messages)
            rehearsed.has_guessed_tools = tools.is_guessed


def _with_forerunners(conversation: PreparedConversation, wanted: list[int]) -> Iterator[int]:
    """Yields the indexes of these calls, and of all whose state leads up to them."""
    for last in wanted:
        at: int | None = last
        while at is not None:
            yield at
            at = conversation.calls[at].follows

"""Findings about what every call carries: the system prompt, tool schemas and retrieved chunks."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from ctxdash.findings.finding import Finding, Traffic
from ctxdash.findings.token_costs import cost_of, saved_by_caching
from ctxdash.lib.i18n import _, ngettext
from ctxdash.lib.numbers import percent
from ctxdash.prompts.ranges import positions_of
from ctxdash.replay import PreparedCall, PreparedConversation

_FEWEST_MISSES = 5
_FEWEST_OFFERS = 20
_SELDOM = 0.01  # Of the calls that offer a tool.
_TOOLS_NAMED = 8
_KEPT_CHUNKS = 3
_USUAL_CHUNKS = 4
_BULKY_CHUNKS_TOKENS = 500  # Fewer are more often a list of references or results.


class _SentSystemPrompt(NamedTuple):
    conversation: PreparedConversation
    call: PreparedCall
    tokens: float

    @property
    def missed_the_cache(self) -> bool:
        return self.call.stored.as_billed.usage.cache_read_tokens < self.tokens / 2


def uncached_system_prompt(traffic: Traffic) -> Finding | None:
    """Finds a long system prompt that half or more of a model's calls paid for in full."""
    finding = Finding("system", _("A long system prompt isn't cached"))
    calls = misses = 0
    for sent in _long_system_prompts_by_model(traffic).values():
        missed = [prompt for prompt in sent if prompt.missed_the_cache]
        if len(missed) >= max(_FEWEST_MISSES, len(sent) / 2):
            calls += len(sent)
            misses += len(missed)
            for conversation, call, tokens in missed:
                finding.add(conversation, tokens, saved_by_caching(call, tokens))
    if not misses:
        return None
    finding.evidence = _(
        "A system prompt of about {0} tokens missed the cache on {1} of {2}.",
        f"{finding.tokens / misses:,.0f}",
        f"{misses:,}",
        ngettext("{0} call", "{0} calls", calls),
    )
    finding.advice = _(
        "Keep it byte for byte the same, with what varies at the end. On Anthropic and Bedrock, "
        "mark it for caching. If the model has no cache, shorten it."
    )
    return finding


def _long_system_prompts_by_model(traffic: Traffic) -> dict[str, list[_SentSystemPrompt]]:
    by_model = defaultdict(list)
    for conversation, call in traffic.calls():
        # Estimated usage says nothing of the cache, and a first call may find it cold.
        opens_a_conversation = call.number == 1 and len(conversation.calls) > 1
        if call.stored.usage_is_estimated or opens_a_conversation:
            continue
        outline = call.request.outline
        system_messages = min(outline.history_start, call.request.end)
        positions = islice(positions_of(call.stored.ranges), system_messages)
        chunks = sum(sum(conversation.messages[position].chunks) for position in positions)
        tokens = (outline.tokens_before[system_messages] - chunks) * call.stored.scale
        if tokens > traffic.long_system_prompt:
            by_model[call.stored.model].append(_SentSystemPrompt(conversation, call, tokens))
    return by_model


def unused_tools(traffic: Traffic) -> Finding | None:
    """Finds tools whose schemas are sent far more often than they are called."""
    offered, used = _offers_and_uses(traffic)
    idle = {
        name
        for name, offers in offered.items()
        if offers >= _FEWEST_OFFERS and used[name] < _SELDOM * offers
    }
    if not idle:
        return None
    finding = Finding("tools", _("Tool schemas are sent but seldom used"))
    tokens_by_tool: Counter[str] = Counter()
    for conversation, call in traffic.calls():
        stored = call.stored
        sizes = {
            tool.name: tool.tokens * stored.scale for tool in stored.toolset if tool.name in idle
        }
        if sizes:
            tokens_by_tool.update(sizes)
            tokens = sum(sizes.values())
            finding.add(conversation, tokens, cost_of(call, 0, tokens))

    listed = "; ".join(
        _(
            "{0} (used in {1} of {2})",
            name,
            used[name],
            ngettext("{0} call", "{0} calls", offered[name]),
        )
        for name, _tokens in tokens_by_tool.most_common(_TOOLS_NAMED)
    )
    if len(idle) > _TOOLS_NAMED:
        listed += "…"
    finding.evidence = _(
        "{0} of {1}, {2} of all input: {3}",
        len(idle),
        ngettext("{0} tool", "{0} tools", len(offered)),
        percent(finding.tokens / (traffic.tokens or 1)),
        listed,
    )
    finding.advice = _(
        "Remove them, or offer them only in the conversations that need them. Changing the tools midway loses the cache."
    )
    return finding


def _offers_and_uses(traffic: Traffic) -> tuple[Counter[str], Counter[str]]:
    """Counts, for each tool, the answered calls that offered it and those that called it."""
    offered: Counter[str] = Counter()
    used: Counter[str] = Counter()
    for conversation, call in traffic.calls():
        if call.stored.reply is not None:
            offered.update(tool.name for tool in call.stored.toolset)
            used.update(conversation.messages[call.stored.reply].tool_names.split(", "))
    return offered, used


def too_many_chunks(traffic: Traffic) -> Finding | None:
    """Finds messages with many retrieved chunks, and prices all but the first few."""
    finding = Finding("chunks", _("Too many retrieved chunks"))
    chunk_counts: list[int] = []
    for conversation in traffic.conversations:
        crowded = {
            position: message.chunks
            for position, message in enumerate(conversation.messages)
            if len(message.chunks) > _USUAL_CHUNKS and sum(message.chunks) >= _BULKY_CHUNKS_TOKENS
        }
        if crowded:
            chunk_counts += [len(chunks) for chunks in crowded.values()]
            _add_surplus_chunks(finding, conversation, crowded)
    if not chunk_counts:
        return None
    finding.evidence = _(
        "{0} brought {1} chunks on average. The saving is from keeping the first {2} of each.",
        ngettext("{0} message", "{0} messages", len(chunk_counts)),
        f"{sum(chunk_counts) / len(chunk_counts):.1f}",
        _KEPT_CHUNKS,
    )
    finding.advice = _(
        "Rerank and keep the best 3, and leave earlier turns' chunks out of the history. Check the answers first."
    )
    return finding


def _add_surplus_chunks(
    finding: Finding, conversation: PreparedConversation, crowded: dict[int, Sequence[int]]
) -> None:
    for call in conversation.calls:
        stored = call.stored
        if not stored.is_counted:
            continue
        for at, position in enumerate(positions_of(stored.ranges)):
            is_surely_sent = not stored.cut_tokens or at >= call.request.opening
            if position in crowded and is_surely_sent:
                tokens = sum(crowded[position][_KEPT_CHUNKS:]) * stored.scale
                end = (
                    stored.tool_tokens + call.request.outline.tokens_before[at + 1]
                ) * stored.scale
                finding.add(conversation, tokens, cost_of(call, end - tokens, tokens))

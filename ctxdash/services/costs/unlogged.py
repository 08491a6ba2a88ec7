"""Sets the scale of calls whose system prompt or tools weren't logged."""

from ctxdash.prompts.unlogged import PromptSize, scales_beside_fixed_part
from ctxdash.store.models import Call, Conversation

_COLUMNS = (
    "conversation", "timestamp", "input_tokens", "estimates", "usage_source", "follows_compaction",
    "has_unlogged_prompt",
)  # fmt: skip


def scale_unlogged_prompts(conversation: Conversation, calls: list[Call]) -> None:
    """Scales those of the unsaved `calls` that have such a prompt, by the calls before them."""
    new = [call for call in calls if call.has_fixed_gap]
    if not new:
        return
    stored = conversation.calls.filter(has_unlogged_prompt=True).only(*_COLUMNS)
    in_order = [call for call in stored if call.has_fixed_gap] + new
    in_order.sort(key=lambda call: call.timestamp)
    sizes = [
        PromptSize(call.breakdown.total, call.input_tokens, bool(call.follows_compaction))
        for call in in_order
    ]
    for call, scale in zip(in_order, scales_beside_fixed_part(sizes), strict=True):
        call.scale = scale

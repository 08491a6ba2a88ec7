"""Finds when another conversation last sent a call's tools and system prompt, and so cached them."""

import math
from collections.abc import Sequence
from datetime import timedelta
from itertools import takewhile

from django.db.models import OuterRef, Subquery

from ctxdash.prompts.messages import Kind
from ctxdash.providers.cache_rules import CacheKind
from ctxdash.replay import StoredCall, StoredMessage
from ctxdash.store.models import Call, Message

_CALLS_LOOKED_AT = 40
_SURELY_TOO_SHORT = 0.6  # Of the minimum, in our tokens.


def note_opening_ages(
    rows: Sequence[Call], calls: Sequence[StoredCall], messages: Sequence[StoredMessage]
) -> None:
    """Sets `opening_age` on each call whose own conversation has left the cache cold.

    It matters only to a cache that works at marks: by prefix, the log shows those reads itself.
    """
    if not messages or messages[0].kind != Kind.SYSTEM:
        return
    system_tokens = sum(m.tokens for m in takewhile(lambda m: m.kind == Kind.SYSTEM, messages))
    last_time = -math.inf
    for row, call in zip(rows, calls, strict=True):
        rules = call.cache_rules
        if call.time is None or rules is None or rules.kind != CacheKind.MARKS:
            continue
        is_cold = call.time - last_time > rules.lifetime(False)
        sends_it = bool(call.ranges) and call.ranges[0][0] == 0
        may_be_cached = call.tool_tokens + system_tokens >= _SURELY_TOO_SHORT * rules.minimum
        if is_cold and sends_it and may_be_cached:
            longest = rules.lifetime(rules.offers_long_lifetime)
            call.opening_age = _opening_age(row, messages[0].fingerprint.decode(), longest)
        last_time = call.time


def _opening_age(call: Call, system_digest: str, within_seconds: float) -> float | None:
    """Gives the seconds since then, if it is within the time and among the latest calls.

    `system_digest` is that of the call's first message, which opens its conversation too.
    """
    first_message = Message.objects.filter(conversation=OuterRef("conversation"), position=0)
    latest = (
        Call.objects.filter(
            project=call.project_id,
            model=call.model,
            timestamp__lt=call.timestamp,
            timestamp__gte=call.timestamp - timedelta(seconds=within_seconds),
        )
        .exclude(conversation=call.conversation_id)  # The replay follows its own entries.
        .order_by("-timestamp")
        .annotate(opening=Subquery(first_message.values("digest")))
        .values_list("timestamp", "toolset_id", "opening", "is_dated")
    )
    for timestamp, toolset, opening, is_dated in latest[:_CALLS_LOOKED_AT]:
        if is_dated and opening == system_digest and toolset == call.toolset_id:
            return (call.timestamp - timestamp).total_seconds()
    return None

"""Makes one call of several sources' accounts: the richest, completed from the others."""

from ctxdash.formats.entry import Source
from ctxdash.providers.usage import Status
from ctxdash.store.models import Call
from ctxdash.store.models.calls import USAGE_FIELDS

_POOREST_FIRST = (
    Source.TABLE, Source.EVENT, Source.SPAN, Source.LITELLM, Source.AGENT_LOG, Source.RECORD,
    Source.GATEWAY,
)  # fmt: skip
_BILL = (*USAGE_FIELDS, "usage_source", "raw_usage", "cache_is_unknown", "unread_usage")
_DETAILS = (
    "user", "model", "provider", "service_tier", "http_status", "latency_ms", "ttft_ms",
    "max_output_tokens", "response_key", "response_id_key", "request_id_key", "resembles",
)  # fmt: skip
COMPLETED_FIELDS = (
    *_BILL, *_DETAILS, "cost_usd", "cost_source", "timestamp", "is_dated", "tags", "other_accounts",
    "added_by", "also_added_by", "price_details", "follows_compaction",
)  # fmt: skip
# What a call's messages decide.
_PLACEMENT = {
    "id", "conversation_id", "turn", "ranges", "reply_position", "reasoning_from", "estimates",
    "scale", "resent_tokens", "resent_cost_usd", "request_digest", "is_reask", "cache_marks",
    "copied_lines", "lost_messages",
}  # fmt: skip


def richness(call: Call) -> tuple[bool, bool, bool, int]:
    """Ranks an account. Only the gateway and an app that trims know what was really sent."""
    source = call.main_source
    is_gateway = source == Source.GATEWAY
    return is_gateway, bool(call.side), bool(call.ranges), _POOREST_FIRST.index(source)


def complete(call: Call, other: Call) -> None:
    """Gives the call what it lacks from a poorer account of it."""
    if _knows_more_of_the_bill(other, call):
        _copy(_BILL, other, call)
    if _knows_more_of_the_cost(other, call):
        _copy(("cost_usd", "cost_source"), other, call)
    _copy(tuple(name for name in _DETAILS if getattr(call, name) in (None, "")), other, call)
    # An event is dated when its call ends.
    if other.is_dated and (not call.is_dated or call.main_source == Source.EVENT):
        _copy(("timestamp", "is_dated"), other, call)
    call.price_details = {**(other.price_details or {}), **(call.price_details or {})} or None
    call.follows_compaction = call.follows_compaction or other.follows_compaction
    _share_between_imports(call, other)
    call.tags = list(dict.fromkeys([*call.tags, *other.tags]))
    call.other_accounts = {
        **(call.other_accounts or {}),
        **(other.other_accounts or {}),
        str(other.main_source): other.key,
    }


def basis_of_cost(call: Call) -> tuple[object, ...]:
    """Gives what `complete` may change that a call's cost follows from."""
    names = (*_BILL, "cost_usd", "model", "provider", "service_tier", "price_details", "timestamp")
    return tuple(getattr(call, name) for name in names)


def restore(call: Call, earlier: Call) -> None:
    """Gives a call that is recorded again, now with its messages, all else that it had."""
    names = {field.attname for field in Call._meta.concrete_fields} - _PLACEMENT
    if earlier.usage_source == Call.UsageSource.ESTIMATED:
        names -= set(_BILL)  # The messages make a better estimate.
    _copy(tuple(names), earlier, call)


def _share_between_imports(call: Call, other: Call) -> None:
    """Leaves the call with the first import that brought it. No undo takes one that came live."""
    imports = call.import_ids | other.import_ids
    if None in imports:
        call.added_by_id = None
        call.also_added_by = None
        return
    first, *later = sorted(filter(None, imports))
    call.added_by_id = first
    call.also_added_by = later or None


def _knows_more_of_the_bill(other: Call, call: Call) -> bool:
    if other.usage_source == Call.UsageSource.ESTIMATED:
        return False
    if call.usage_source == Call.UsageSource.ESTIMATED:
        return True
    if other.usage_source != call.usage_source:
        return other.usage_source == Call.UsageSource.REPORTED and other.status == Status.OK
    if _cached(other) != _cached(call):
        return not _cached(call)
    if other.output_tokens != call.output_tokens:
        return other.output_tokens > call.output_tokens
    if call.cache_is_unknown and not other.cache_is_unknown:
        return True
    return other.cache_write_1h_tokens > call.cache_write_1h_tokens


def _knows_more_of_the_cost(other: Call, call: Call) -> bool:
    if other.cost_source == Call.CostSource.REPORTED:
        return call.cost_source != Call.CostSource.REPORTED
    return other.cost_source == Call.CostSource.EXPORTED and call.cost_usd is None


def _cached(call: Call) -> int:
    return call.cache_read_tokens + call.cache_write_tokens


def _copy(names: tuple[str, ...], source: Call, target: Call) -> None:
    for name in names:
        setattr(target, name, getattr(source, name))

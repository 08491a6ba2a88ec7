"""The columns of a call's row that take some working out."""

from dataclasses import replace
from decimal import Decimal
from typing import Any

from ctxdash.formats.entry import LoggedCall
from ctxdash.formats.trimming import Side, Trimming
from ctxdash.prompts.breakdown import Breakdown
from ctxdash.providers.usage import Status, Usage
from ctxdash.store.models import Call

# A stream that breaks off has reported only its first token or so.
_UNREPORTED_OUTPUT = 20


def cost_as_logged(call: LoggedCall) -> tuple[Decimal | None, str]:
    if call.reported and call.reported.cost is not None:
        return call.reported.cost, Call.CostSource.REPORTED
    # Other tools write 0 for a model that they don't know.
    return (call.exported_cost, Call.CostSource.EXPORTED) if call.exported_cost else (None, "")


def trim_columns(trimming: Trimming | None, sizes: Breakdown) -> dict[str, Any]:
    if trimming is None:
        return {}
    after = trimming.tokens_after
    if trimming.tokens_before is not None and after is None:
        after = sizes.total if trimming.side == Side.POLICY else trimming.tokens_before
    return {
        "side": trimming.side,
        "policy_version": trimming.version,
        "tokens_before": trimming.tokens_before,
        "tokens_after": None if trimming.tokens_before is None else after,
        "trim_reasons": trimming.reasons or None,
    }


def usage_and_source(call: LoggedCall, sizes: Breakdown) -> tuple[Usage, str]:
    """What was reported, with estimates for whatever wasn't."""
    reported = call.reported
    if reported and reported.has_input and reported.has_output and call.status == Status.OK:
        return reported.usage, Call.UsageSource.REPORTED
    written = call.reply.content_tokens if call.reply else 0
    if not reported or not (reported.has_input or reported.has_output):
        was_refused = call.status == Status.ERROR and not written
        return Usage() if was_refused else Usage(sizes.total, written), Call.UsageSource.ESTIMATED
    usage = reported.usage
    if not reported.has_output or written > usage.output_tokens + _UNREPORTED_OUTPUT:
        usage = replace(usage, output_tokens=written)
    return replace(usage, input_tokens=usage.input_tokens or sizes.total), Call.UsageSource.PARTIAL

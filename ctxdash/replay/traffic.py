"""What replay takes and gives for each call."""

from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from ctxdash.messages import Kind
from ctxdash.pricing import Tariff
from ctxdash.runs import Runs
from ctxdash.trim.plan import Plan
from ctxdash.usage import Usage


class StoredMessage(NamedTuple):
    kind: Kind
    tokens: int
    fingerprint: bytes


@dataclass(slots=True)
class TracedCall:
    runs: Runs
    usage: Usage
    cost: Decimal | None
    tariff: Tariff | None
    reply: int | None = None  # The position of its reply.
    tool_tokens: int = 0
    scale: float = 1.0  # Billed tokens for each estimated one.
    input_limit: int | None = None
    model: str = ""
    cost_is_reported: bool = False
    usage_is_estimated: bool = False
    summary_tariff: Tariff | None = None


@dataclass(slots=True)
class Replayed:
    call: TracedCall
    plan: Plan
    usage: Usage
    cost: Decimal | None  # Without any summary call.
    summary_call: Usage | None = None
    summary_cost: Decimal | None = Decimal(0)

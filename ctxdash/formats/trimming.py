"""The `trim` field of a call record: what a policy did to the request."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from ctxdash.formats.fields import Fields, Label
from ctxdash.lib.i18n import gettext_noop
from ctxdash.prompts.breakdown import Breakdown

_Tokens = Annotated[int, Field(ge=0, le=10**9)]
_MOST_REASONS = 20

HELD_UPSTREAM = gettext_noop("The provider holds this history, so it is logged and not trimmed.")


class Side(StrEnum):
    POLICY = "policy"
    HOLDOUT = "holdout"  # Full history, to compare the policy with.
    SHADOW = "shadow"


@dataclass
class Trimming:
    side: str
    version: int | None
    tokens_before: int | None  # Both are our estimates. Off the policy's side, nothing was cut.
    tokens_after: int | None = None
    reasons: list[str] = field(default_factory=list)
    sent: Breakdown | None = None  # What went out, where the entry holds the full history.
    was_marked: bool = False  # The policy added cache marks to the app's own.


def _first_reasons(value: object) -> object:
    return value[:_MOST_REASONS] if isinstance(value, list) else value


class TrimField(Fields):
    """The field as an app writes it."""

    side: Side = Side.POLICY
    version: Annotated[int, Field(ge=1, le=10**9)] | None = None
    tokens_before: _Tokens | None = None
    tokens_after: _Tokens | None = None
    reasons: Annotated[list[Label], BeforeValidator(_first_reasons)] = []
    history: list[Any] | None = None
    original: dict[str, Any] | None = None  # The request's fields that trimming changed.
    task_finished: bool = False

    def as_trimming(self) -> Trimming:
        return Trimming(
            side=self.side,
            version=self.version,
            tokens_before=self.tokens_before,
            tokens_after=self.tokens_after,
            reasons=self.reasons,
        )

"""Applies the active policy to one request, as its side of the roll-out asks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ctxdash.client import bodies
from ctxdash.client.policies import POLICY, SHADOW, ActivePolicy
from ctxdash.client.server import logger
from ctxdash.embeddings import Embed
from ctxdash.trim import Policy, Result, trim
from ctxdash.trim.summarizing import Summarize

_FULL = Policy("full")
# The gateway's words, which the pages translate.
_HELD = "The provider holds this history, so it is logged and not trimmed."
_COMPACTION = "A request to compact the history is not trimmed."


class Followed(NamedTuple):
    request: dict[str, Any]  # To send.
    state: dict[str, Any]  # To save: the conversation's `side`, and the states of two trimmers.
    report: dict[str, Any] | None = None  # The call record's `trim`; None with no policy known.


@dataclass
class Follower:
    request: bodies.Body
    active: ActivePolicy | None
    saved: Mapping[str, Any]
    api: str | None = None
    task_finished: bool = False
    is_held: bool = False
    takes_cache_fields: bool = True
    summarize: Summarize | None = None
    embed: Embed | None = None

    def follow(self, conversation_name: str) -> Followed:
        state = dict(self.saved)
        side = ""
        if self.active:
            side = state["side"] = self.active.side_of(conversation_name, state.get("side"))
        if self.is_held or bodies.is_held_by_the_provider(self.request):
            return Followed(dict(self.request), state, self._report(side, None, [_HELD]))

        # Even the whole history goes through the trimmer. Undoing a trim would void signed thinking.
        notices: list[str] = []
        result = None
        if bodies.asks_for_compaction(self.request):
            notices.append(_COMPACTION)  # What a cut left out of it would be gone for good.
        elif self.active and side == POLICY:
            result = self._try(self.active.policy, state.get("trim"), notices)
        result = result or self._try(_FULL, state.get("trim"), notices)
        result = result or self._try(_FULL, None, notices)  # The state itself may be at fault.
        if result is None:
            return Followed(dict(self.request), state, self._report(side, None, notices))
        state["trim"] = result.state

        reported = result
        shadow_state = state.pop("shadow", None)
        if self.active and side == SHADOW and self.active.policy.spec.trims:
            unaided = replace(self, summarize=None, embed=None, takes_cache_fields=False)
            if would_send := unaided._try(self.active.policy, shadow_state, notices):
                state["shadow"] = would_send.state
                reported = would_send
        sent = bodies.trimmed(self.request, result)
        return Followed(sent, state, self._report(side, reported, notices))

    def _try(self, policy: Policy, state: Any, notices: list[str]) -> Result | None:
        """Trims, or else adds a notice of the failure."""
        fields = bodies.fields_of(self.request)
        try:
            return trim(
                bodies.history_of(self.request),
                policy if self.takes_cache_fields else replace(policy, cache="off"),
                state,
                model=str(fields.get("model") or ""),
                summarize=self.summarize,
                embed=self.embed,
                input_limit=self.active.input_limit if self.active else None,
                correction=self.active.correction if self.active else 1,
                task_finished=self.task_finished,
                system=fields.get("system") or None,
                request=fields,
                api=self.api or bodies.api_of(self.request),
            )
        except Exception as error:
            notice = f"Trimming failed ({type(error).__name__})."
            if notice not in notices:
                logger.warning("Trimming failed, so the policy was not applied.", exc_info=True)
                notices.append(notice)
            return None

    def _report(
        self, side: str, result: Result | None, notices: list[str]
    ) -> dict[str, Any] | None:
        if self.active is None:
            return None
        return {
            "side": side,
            "version": self.active.version or None,
            "tokens_before": result.tokens_before if result else None,
            "tokens_after": result.tokens_after if result else None,
            "reasons": [*notices, *(result.reasons if result else ())],
            "task_finished": self.task_finished,
        }

"""Trims one live request, from the state and the summaries that earlier ones left."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from ctxdash.embeddings import Embed, configured_embedder
from ctxdash.lib.i18n import gettext_noop
from ctxdash.privacy.placeholders import Placeholders
from ctxdash.prompts.input_limit import UNKNOWN_LIMIT, InputLimit
from ctxdash.providers.cache_rules import CacheRules
from ctxdash.providers.message_rules import message_rules
from ctxdash.services.live.request import LiveRequest
from ctxdash.services.live.thresholds import thresholds_digest
from ctxdash.services.sealing import seal, unseal
from ctxdash.store.models import Conversation, Project, SummaryJob, SummaryVersion, TrimState
from ctxdash.store.saved_state import saved_state
from ctxdash.trim import Result
from ctxdash.trim.agent.timing import USUAL_PRICES, CachePrices
from ctxdash.trim.apply import Trimmer
from ctxdash.trim.caching.marking import KEY_FIELD
from ctxdash.trim.history import History
from ctxdash.trim.outline import between
from ctxdash.trim.thinking import WrittenUnder

_CACHE_MEMORY = "cache"  # In place of a history's digest: it holds no text, and must outlast edits.
_CACHE_FIELDS_REFUSED = gettext_noop(
    "The upstream refused the added cache fields, so the request went again without them."
)
_VERSIONS_TRIED = 10  # Newest first. Older ones matter only after the history was edited.


class StoredConversation(NamedTuple):
    """A conversation's side and TrimState, as they are stored; all empty for a new one."""

    pk: int | None = None
    side: str = ""
    horizon: int | None = None
    sealed: bytes | None = None
    newest_summary: int | None = None
    cache_memory: bytes | None = None

    @classmethod
    def load(cls, project: Project, name: str) -> "StoredConversation":
        return cls(*saved_state(project, name))


class _Envelope(NamedTuple):
    """What is sealed in a TrimState, as JSON under these names."""

    thresholds: str  # The digest of those that it was made under.
    summary: int  # The number of the SummaryVersion in use, or 0.
    state: dict[str, Any]  # The trimmer's.


@dataclass
class LiveTrim:
    """Trims a history as it is constructed, and holds the outcome in `result`.

    With `is_applied` off, it only finds what the policy would send, and calls no model.
    """

    project: Project
    history: History
    request: LiveRequest
    stored: StoredConversation
    is_applied: bool
    started_at: datetime
    written_under: WrittenUnder
    task_finished: bool = False
    limit: InputLimit = UNKNOWN_LIMIT
    cache_rules: CacheRules | None = None
    cache_prices: CachePrices = USUAL_PRICES

    def __post_init__(self) -> None:
        self.policy = self.project.active.policy
        self.summarises = self.is_applied and self.policy.spec.summarises
        self.summary_model = self.project.summary_model if self.summarises else ""
        self.thresholds = thresholds_digest(
            self.project, self.policy, is_applied=self.is_applied, summary_model=self.summary_model
        )
        self._opened = self._open_envelope()
        self.summary_number = self._opened.summary if self._opened else 0
        self.trimmer = Trimmer(
            self.history,
            self.policy,
            self._opened.state if self._opened else None,
            tools=self.request.tools,
            embed=self._embedder(),
            limit=self.limit,
            task_finished=self.task_finished,
            now=self.started_at,
            cache_rules=self.cache_rules if self.is_applied else None,
            cache_prices=self.cache_prices,
            request_fields=self.request.fields,
            rules=message_rules(self.request.model, self.request.api),
            written_under=self.written_under,
        )
        self._opened_cache_memory = self.trimmer.marker.memory = self._open_cache_memory()
        if self.summarises and (self.stored.newest_summary or 0) != self.summary_number:
            self._adopt_newest_summary()
        self.folded_before = self.trimmer.state.folded_turns
        self.result = self._with_job_notices(self.trimmer.result(defer=bool(self.summary_model)))
        if self.trimmer.state.folded_turns != self.folded_before:
            self.summary_number = 0  # The summary in use is no stored version.

    @cached_property
    def placeholders(self) -> Placeholders:
        texts = (message.text for message in self.history.parsed)
        return Placeholders(texts, self.project.digest, self.project.private_patterns)

    @property
    def has_new_state(self) -> bool:
        """Whether there is a state to save, other than the one that was loaded.

        A side call under the same id, as for a title, has none, and leaves the saved one alone.
        """
        state = self.result.state
        has_state = bool(state["horizon"] or state["seen"] or state["vectors"])
        return has_state and self._envelope() != self._opened

    def save_state(self, conversation: Conversation) -> None:
        horizon = self.trimmer.state.horizon
        sealed = seal(self.project, self.history.digests[horizon], self._envelope()._asdict())
        TrimState.objects.update_or_create(
            conversation=conversation, defaults={"horizon": horizon, "sealed": sealed}
        )

    def save_cache_memory(self, conversation: Conversation) -> None:
        """Stores what the next call needs to place its marks.

        It changes on every call, so it is kept apart from the state, which a side call must leave.
        """
        memory = self.trimmer.marker.memory
        if memory != self._opened_cache_memory:
            sealed = seal(self.project, _CACHE_MEMORY, memory)
            TrimState.objects.update_or_create(
                conversation=conversation, defaults={"cache_memory": sealed}
            )

    @property
    def adds_cache_fields(self) -> bool:
        return self.trimmer.adds_marks or KEY_FIELD in self.result.request

    def withdraw_cache_fields(self) -> None:
        """Takes what the policy's `cache` added out of `result` again."""
        result = self.trimmer.result_without_cache_fields()
        self.result = replace(result, reasons=[*result.reasons, _CACHE_FIELDS_REFUSED])

    def digest_of_turns(self, turns: int) -> str:
        """Gives the keyed digest of the messages in the first `turns` turns."""
        outline = self.trimmer.request.outline
        count = outline.history_count_before[outline.turn_start(turns)]
        return self.project.digest(outline.digests[count].encode())

    def starts_with_turns_of(self, version: SummaryVersion) -> bool:
        """Whether this history begins with the very turns that the summary stands for."""
        is_within = version.turns <= self.trimmer.request.turn
        return is_within and version.digest == self.digest_of_turns(version.turns)

    def _envelope(self) -> _Envelope:
        state = dict(self.result.state)
        for kept_apart in ("cache", "edits"):
            state.pop(kept_apart, None)
        return _Envelope(self.thresholds, self.summary_number, state)

    def _open_cache_memory(self) -> dict[str, Any]:
        is_needed = self.policy.cache != "off" or self.policy.spec.times_its_cuts
        if not is_needed or not self.stored.cache_memory:
            return {}
        return unseal(self.project, _CACHE_MEMORY, bytes(self.stored.cache_memory)) or {}

    def _open_envelope(self) -> _Envelope | None:
        """Unseals the stored state, if it was made from this history under these thresholds."""
        horizon = self.stored.horizon or 0
        digests = self.history.digests
        if not self.stored.sealed or horizon >= len(digests) - 1:
            return None
        opened = unseal(self.project, digests[horizon], bytes(self.stored.sealed))
        if not opened or opened["thresholds"] != self.thresholds:
            return None
        return _Envelope(opened["thresholds"], opened["summary"], opened["state"])

    def _adopt_newest_summary(self) -> None:
        request = self.trimmer.request
        if between(request.outline.signed, request.opening, request.end):
            return  # A tool loop's signed thinking is bound to the prompt as it was.
        newer = SummaryVersion.objects.filter(
            conversation=self.stored.pk, number__gt=self.summary_number
        )
        for version in newer[:_VERSIONS_TRIED]:
            if self.starts_with_turns_of(version) and self._is_due(version):
                self.trimmer.adopt(version.turns, self.placeholders.reveal(version.text))
                self.summary_number = version.number
                return

    def _is_due(self, version: SummaryVersion) -> bool:
        """Whether this call may use the summary. One made under other thresholds must fit these."""
        turn = self.trimmer.request.turn
        if version.thresholds == self.thresholds:
            return turn >= version.due_turn
        return turn > self.policy.summary_at and version.turns <= turn - self.policy.max_turns

    def _with_job_notices(self, result: Result) -> Result:
        """Adds the summary job's notices to the reasons, while a summary is awaited."""
        if not self.trimmer.wanted_turns:
            return result
        jobs = SummaryJob.objects.filter(conversation=self.stored.pk)
        notices = jobs.values_list("notices", flat=True).first()
        if not notices:
            return result
        return replace(result, reasons=[*result.reasons, *notices])

    def _embedder(self) -> Embed | None:
        """Gives the configured embedder, made to see only redacted text, if the policy needs it."""
        if not (self.is_applied and self.policy.spec.needs_text):
            return None
        embed = configured_embedder()
        if embed is None:
            return None
        return lambda texts: embed([self.placeholders.hide(text) for text in texts])

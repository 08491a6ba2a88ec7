"""Trims one live request, from the state and the summaries that earlier ones left."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from django.conf import settings

from ctxdash.embeddings import Embed, configured_embedder
from ctxdash.privacy.placeholders import Placeholders
from ctxdash.prompts.input_limit import UNKNOWN_LIMIT, InputLimit
from ctxdash.services.live.state_encryption import seal, unseal
from ctxdash.store.models import Project, SummaryJob, SummaryVersion
from ctxdash.store.saved_state import saved_state
from ctxdash.trim import Result
from ctxdash.trim.apply import Trimmer
from ctxdash.trim.history import History
from ctxdash.trim.outline import between

_VERSIONS_TRIED = 10  # Newest first. Older ones matter only after the history was edited.


class StoredConversation(NamedTuple):
    """A conversation as it is stored; all empty for a new one."""

    pk: int | None = None
    side: str = ""
    horizon: int | None = None
    sealed: bytes | None = None
    newest_summary: int | None = None

    @classmethod
    def load(cls, project: Project, name: str) -> "StoredConversation":
        return cls(*saved_state(project, name))


@dataclass
class LiveTrim:
    """With `is_applied` off, it only finds what the policy would send, and calls no model."""

    project: Project
    history: History
    request: dict[str, Any]
    saved: StoredConversation
    is_applied: bool
    task_finished: bool = False
    limit: InputLimit = UNKNOWN_LIMIT

    def __post_init__(self) -> None:
        self.policy = self.project.active.policy
        self.summarises = self.is_applied and self.policy.spec.summarises
        self.summary_model: str = settings.SUMMARY_MODEL if self.summarises else ""
        # A state made under other thresholds would hide the change.
        made_under = repr((self.policy, self.is_applied, self.summary_model))
        self.thresholds = self.project.digest(made_under.encode(errors="replace"))
        self._opened = self._open()
        self.summary_number: int = self._opened.get("summary", 0)
        self.trimmer = Trimmer(
            self.history,
            self.policy,
            self._opened.get("state"),
            tools=self.request.get("tools") or self.request.get("functions"),
            embed=self._embedder(),
            limit=self.limit,
            task_finished=self.task_finished,
        )
        if self.summarises and (self.saved.newest_summary or 0) != self.summary_number:
            self._adopt_newest_summary()
        self.folded_before = self.trimmer.state.folded_turns
        self.result = self._with_job_notice(self.trimmer.result(defer=bool(self.summary_model)))
        if self.trimmer.state.folded_turns != self.folded_before:
            self.summary_number = 0

    @cached_property
    def placeholders(self) -> Placeholders:
        texts = (message.text for message in self.history.parsed)
        return Placeholders(texts, self.project.digest, self.project.private_patterns)

    @property
    def has_new_state(self) -> bool:
        """A side call under the same id, as for a title, has none, and leaves the saved one alone."""
        state = self.result.state
        has_any = state["horizon"] or state["seen"] or state["vectors"]
        return bool(has_any) and self._envelope != self._opened

    def sealed(self) -> dict[str, Any]:
        horizon = self.trimmer.state.horizon
        sealed = seal(self.project, self.history.digests[horizon], self._envelope)
        return {"horizon": horizon, "sealed": sealed}

    def digest_of(self, turns: int) -> str:
        outline = self.trimmer.request.outline
        count = outline.history_count_before[outline.turn_start(turns)]
        return self.project.digest(self.history.digests[count].encode())

    def covers(self, version: SummaryVersion) -> bool:
        is_within = version.turns <= self.trimmer.request.turn
        return is_within and version.digest == self.digest_of(version.turns)

    @property
    def _envelope(self) -> dict[str, Any]:
        return {
            "thresholds": self.thresholds,
            "summary": self.summary_number,
            "state": self.result.state,
        }

    def _open(self) -> dict[str, Any]:
        horizon, digests = self.saved.horizon or 0, self.history.digests
        if not self.saved.sealed or horizon >= len(digests) - 1:
            return {}
        opened = unseal(self.project, digests[horizon], bytes(self.saved.sealed)) or {}
        return opened if opened.get("thresholds") == self.thresholds else {}

    def _adopt_newest_summary(self) -> None:
        request = self.trimmer.request
        if between(request.outline.signed, request.opening, request.end):
            return  # A tool loop's signed thinking is bound to the prompt as it was.
        newer = SummaryVersion.objects.filter(
            conversation=self.saved.pk, number__gt=self.summary_number
        )
        for version in newer[:_VERSIONS_TRIED]:
            if self.covers(version) and self._is_due(version):
                self.trimmer.adopt(version.turns, self.placeholders.reveal(version.text))
                self.summary_number = version.number
                return

    def _is_due(self, version: SummaryVersion) -> bool:
        turn = self.trimmer.request.turn
        if version.thresholds == self.thresholds:
            return turn >= version.due_turn
        return turn > self.policy.summary_at and version.turns <= turn - self.policy.max_turns

    def _with_job_notice(self, result: Result) -> Result:
        if not self.trimmer.wanted_turns:
            return result
        jobs = SummaryJob.objects.filter(conversation=self.saved.pk)
        notices = jobs.values_list("notices", flat=True).first()
        return replace(result, reasons=[*result.reasons, *notices]) if notices else result

    def _embedder(self) -> Embed | None:
        is_used = self.is_applied and self.policy.spec.needs_text
        if not is_used or (embed := configured_embedder()) is None:
            return None
        return lambda texts: embed([self.placeholders.hide(text) for text in texts])

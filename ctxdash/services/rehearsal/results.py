"""A rehearsal's figures and verdict, from the calls and marks that are stored now."""

from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from ctxdash.rehearsal.agreement import Agreement, Score, Verdict, agreement_of, with_marks
from ctxdash.rehearsal.comparison import Aspect, Comparison, Prompt
from ctxdash.services.spending import spent_on, tariff_of
from ctxdash.store.models import Rehearsal, RehearsalAnswer, RehearsedCall

_MOST_FAILED = 0.1  # The share of the sample that may go unanswered under "no worse".


class Compared(NamedTuple):
    call: RehearsedCall
    comparison: Comparison

    @property
    def score(self) -> Score:
        return Score(
            conversation=self.call.conversation_id,
            trimmed=self.comparison.trimmed,
            full=self.comparison.full,
            is_fine=self.call.is_fine,
        )


class Results:
    def __init__(self, rehearsal: Rehearsal) -> None:
        self.rehearsal = rehearsal
        self.calls = list(rehearsal.calls.defer("trimmed", "ranges"))
        self.answered = [
            Compared(call, Comparison.load(call.comparison))
            for call in self.calls
            if call.comparison is not None
        ]
        self.compared = [each for each in self.answered if not each.comparison.is_empty]
        self._answers = RehearsalAnswer.objects.filter(rehearsed__rehearsal=rehearsal)
        self._cut_short = self._answers.filter(was_cut_short=True, question__in=list(Prompt))

    @cached_property
    def agreement(self) -> Agreement | None:
        """The figures, with people's marks counted. None if no call could be compared."""
        return agreement_of(with_marks([each.score for each in self.compared]))

    @cached_property
    def unmarked_agreement(self) -> Agreement | None:
        return agreement_of([each.score for each in self.compared])

    @property
    def verdict(self) -> Verdict:
        """Only a complete rehearsal can pass, or one could be stopped at a lucky moment."""
        verdict = self.agreement.verdict if self.agreement else Verdict.TOO_FEW
        if verdict == Verdict.NO_WORSE and (not self.is_complete or self.is_often_cut_short):
            return Verdict.TOO_FEW
        return verdict

    @property
    def is_complete(self) -> bool:
        unanswered = len(self.calls) - len(self.answered)
        is_done = self.rehearsal.state == Rehearsal.State.DONE
        return is_done and unanswered <= _MOST_FAILED * len(self.calls)

    @cached_property
    def is_often_cut_short(self) -> bool:
        """Whether too many calls have an unfinished answer. Two openings agree more than wholes."""
        unfinished = self._cut_short.values("rehearsed").distinct().count()
        return unfinished > _MOST_FAILED * len(self.calls)

    @property
    def by_aspect(self) -> dict[Aspect, Agreement]:
        """The figures of each aspect alone, over the calls that show it, and without marks."""
        found = {}
        for aspect in Aspect:
            narrowed = [Compared(call, whole.only(aspect)) for call, whole in self.compared]
            scores = [each.score for each in narrowed if not each.comparison.is_empty]
            if agreement := agreement_of(scores):
                found[aspect] = agreement
        return found

    @property
    def disagreements(self) -> list[Compared]:
        """The calls whose trimmed answer differs from a full one, the most telling first."""
        found = [each for each in self.compared if each.comparison.trimmed < 1]
        return sorted(found, key=lambda each: each.comparison.trimmed - each.comparison.full)

    @property
    def marked(self) -> int:
        return sum(each.call.is_fine is not None for each in self.compared)

    @property
    def nothing_to_compare(self) -> int:
        return len(self.answered) - len(self.compared)

    @property
    def unjudged(self) -> int:
        if not self.rehearsal.judge_model:
            return 0
        return sum(Aspect.JUDGE not in each.comparison.differing for each in self.answered)

    @property
    def erased(self) -> int:
        return self.rehearsal.sampled - len(self.calls)

    @property
    def token_share(self) -> float | None:
        """The trimmed prompts' size, as a share of the full ones'."""
        before = sum(call.tokens_before for call in self.calls)
        return sum(call.tokens_after for call in self.calls) / before if before else None

    @cached_property
    def failed_requests(self) -> int:
        return self._answers.exclude(fault="").count()

    @cached_property
    def answers_cut_short(self) -> int:
        return self._cut_short.count()


def cost_of(rehearsal: Rehearsal) -> Decimal | None:
    """Gives what it has cost so far. None if its model or its judge has no price."""
    models = [model for model in (rehearsal.model, rehearsal.judge_model) if model]
    return spent_on(rehearsal) if all(map(tariff_of, models)) else None

"""Plays a scenario turn by turn, through the code that trims live traffic."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from ctxdash.embeddings import Embed
from ctxdash.lib.text_caches import text_cache
from ctxdash.prompts.input_limit import InputLimit
from ctxdash.prompts.messages import SUMMARY_ACKNOWLEDGEMENT, SUMMARY_HEADING, Kind
from ctxdash.recall.matching import holds_any, plain
from ctxdash.recall.scenario import Scenario
from ctxdash.recall.script import Chat, script_of
from ctxdash.trim import Policy, Result
from ctxdash.trim.apply import Trimmer
from ctxdash.trim.history import History
from ctxdash.trim.summarizing import Summarize


@dataclass(frozen=True)
class Played:
    """What a policy sent for a scenario, and how long it kept the fact."""

    prompt: Chat  # As sent with the question.
    input_tokens: int  # Our estimate.
    summary: str
    reasons: list[str]
    presence: list[bool]  # Was the fact in the prompt one turn after it was said, two turns...
    dropped_at: int | None  # The turn since which it has been missing.

    @property
    def in_context(self) -> bool:
        return self.presence[-1]


def play(
    scenario: Scenario,
    policy: Policy,
    summarize: Summarize | None = None,
    embed: Embed | None = None,
    input_limit: int | None = None,
    *,
    probes: bool = True,
) -> Played:
    """Trims a scenario's conversation at each turn, and notes whether the fact is still sent.

    Without `probes` it is quicker, and only the last of `presence` is to be trusted.
    """
    policy = replace(policy, cache="off")  # Marks keep nothing, and an upstream may refuse them.
    history = _history(scenario.model_dump_json(), tuple(policy.pin_patterns))
    finder = FactFinder(scenario)

    def trim(request: History, state: dict[str, Any] | None) -> Result:
        trimmer = Trimmer(request, policy, state, embed=embed, limit=InputLimit(input_limit))
        return trimmer.result(summarize)

    skips_to_question = not probes and _can_skip_earlier_turns(policy)
    state = None
    presence = []
    turn_starts = [at for at, message in enumerate(history.parsed) if message.kind == Kind.USER]
    for turn, start in enumerate(turn_starts, 1):
        is_before_question = turn <= scenario.turns
        if is_before_question and skips_to_question:
            continue
        result = trim(history.first(start + 1), state)
        state = result.state
        if turn <= scenario.settled_at:
            continue
        if is_before_question and probes and policy.spec.needs_text:
            # What it sends depends on the question, so ask at this turn, on the side.
            result = trim(history.first(start).followed_by_last_of(history), state)
        presence.append(finder.is_in(result.messages[:-1]))
    return Played(
        prompt=result.messages,
        input_tokens=result.tokens_after,
        summary=_summary_in(result.messages),
        reasons=result.reasons,
        presence=presence,
        dropped_at=_dropped_at(scenario, presence),
    )


def _can_skip_earlier_turns(policy: Policy) -> bool:
    """Says whether a policy trims the last turn the same way without having seen the others."""
    if policy.spec.summarises or policy.spec.grows_between_cuts:
        return False
    # Pins only pile up, until a cap evicts some.
    return not policy.spec.pins_facts or policy.pin_max_tokens is None


def _dropped_at(scenario: Scenario, presence: list[bool]) -> int | None:
    """Returns the turn since which the fact has been missing, or None if it is there at the end."""
    if presence[-1]:
        return None
    last_seen_at = scenario.settled_at
    for turn, is_present in enumerate(presence, scenario.settled_at + 1):
        if is_present:
            last_seen_at = turn
    return last_seen_at + 1


def _summary_in(messages: Chat) -> str:
    for message in messages:
        content = str(message["content"])
        if content.startswith(SUMMARY_HEADING):
            return content
    return ""


@text_cache(100)
def _history(scenario_json: str, patterns: tuple[str, ...]) -> History:
    """Reads a scenario's conversation, once for all the policies that are tried."""
    return History.read(script_of(Scenario.model_validate_json(scenario_json)), patterns)


class FactFinder:
    """Looks for a scenario's fact in what the user, the tools and the replies said."""

    def __init__(self, scenario: Scenario) -> None:
        self._needed = scenario.needed
        # The acknowledgement is the trimmer's own wording, so it never counts as holding a value.
        self._found_by_text: dict[str, set[int]] = {SUMMARY_ACKNOWLEDGEMENT: set()}

    def is_in(self, messages: Iterable[dict[str, Any]]) -> bool:
        """Says whether the messages, between them, hold every value that is needed."""
        return not self.missing_from(messages)

    def missing_from(self, messages: Iterable[dict[str, Any]]) -> list[tuple[str, ...]]:
        """Lists the needed values, each as its spellings, that none of the messages holds."""
        found: set[int] = set()
        for message in messages:
            found |= self.found_in(message)
        return [spellings for index, spellings in enumerate(self._needed) if index not in found]

    def found_in(self, message: dict[str, Any]) -> set[int]:
        """Returns the indexes of the needed values that a message holds. The system's don't count."""
        if message["role"] == "system":
            return set()
        return self._values_in(message["content"] or "")

    def _values_in(self, text: str) -> set[int]:
        if text not in self._found_by_text:
            said = plain(text.removeprefix(SUMMARY_HEADING))
            self._found_by_text[text] = {
                index for index, spellings in enumerate(self._needed) if holds_any(said, spellings)
            }
        return self._found_by_text[text]

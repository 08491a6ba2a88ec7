"""Plays a scenario turn by turn, through the code that trims live traffic."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ctxdash.embeddings import Embed
from ctxdash.lib.text_caches import text_cache
from ctxdash.prompts.input_limit import InputLimit
from ctxdash.prompts.messages import SUMMARY_ACKNOWLEDGEMENT, SUMMARY_HEADING, Kind
from ctxdash.recall.matching import holds, plain
from ctxdash.recall.scenario import Scenario
from ctxdash.recall.script import Chat, script_of
from ctxdash.trim import Policy, Result
from ctxdash.trim.apply import Trimmer
from ctxdash.trim.history import History
from ctxdash.trim.summarizing import Summarize


@dataclass(frozen=True)
class Played:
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
    """Without `probes` it is quicker, and only the last of `presence` is to be trusted."""
    history, finder = (
        _history(scenario.model_dump_json(), tuple(policy.pin_patterns)),
        _Finder(scenario),
    )

    def send(request: History, state: dict[str, Any] | None) -> Result:
        return Trimmer(request, policy, state, embed=embed, limit=InputLimit(input_limit)).result(
            summarize
        )

    state, presence = None, []
    openings = [at for at, message in enumerate(history.parsed) if message.kind == Kind.USER]
    for turn, opening in enumerate(openings, 1):
        if turn <= scenario.turns and not probes and _is_the_same_if_joined_late(policy):
            continue
        result = send(history.first(opening + 1), state)
        state = result.state
        if turn > scenario.settled_at:
            if probes and policy.spec.needs_text and turn <= scenario.turns:
                # What it sends depends on the question, so ask now, on the side.
                result = send(history.first(opening).followed_by_last_of(history), state)
            presence.append(finder.is_in(result.messages[:-1]))
    kept_for = max((at + 1 for at, is_there in enumerate(presence) if is_there), default=0)
    dropped_at = None if presence[-1] else scenario.settled_at + kept_for + 1
    summary = next((m["content"] for m in result.messages if _is_summary(m)), "")
    return Played(
        result.messages, result.tokens_after, summary, result.reasons, presence, dropped_at
    )


def _is_the_same_if_joined_late(policy: Policy) -> bool:
    if policy.spec.summarises:
        return False
    # Pins only pile up, until a cap evicts some.
    return not policy.spec.pins_facts or policy.pin_max_tokens is None


def _is_summary(message: dict[str, Any]) -> bool:
    return str(message["content"]).startswith(SUMMARY_HEADING)


@text_cache(100)
def _history(scenario_json: str, patterns: tuple[str, ...]) -> History:
    """Read once for all the policies that are tried."""
    return History.read(script_of(Scenario.model_validate_json(scenario_json)), patterns)


class _Finder:
    """Looks for a scenario's fact in what the user, the tools and the replies said."""

    def __init__(self, scenario: Scenario) -> None:
        self._needed = scenario.needed
        self._found: dict[str, set[int]] = {SUMMARY_ACKNOWLEDGEMENT: set()}

    def is_in(self, messages: Iterable[dict[str, Any]]) -> bool:
        texts = (m["content"] for m in messages if m["role"] != "system")
        return len(set().union(*map(self._held_by, texts))) == len(self._needed)

    def _held_by(self, text: str) -> set[int]:
        if text not in self._found:
            said = plain(text.removeprefix(SUMMARY_HEADING))
            self._found[text] = {
                at for at, values in enumerate(self._needed) if any(holds(said, v) for v in values)
            }
        return self._found[text]

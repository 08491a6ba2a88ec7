"""Keeps the instructions that travel inside other messages, when a cut drops those.

In Anthropic's form, what the user says in mid-task comes in the same message as a tool's results.
Claude Code puts a project's standing rules in its first user message. After a compaction, its
summary and Codex's come as the user's too, and are all that is left of the work before.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ctxdash.prompts.messages import MESSAGE_OVERHEAD, Message
from ctxdash.prompts.tokens import count_resent
from ctxdash.trim.caps import NO_CAP, Caps
from ctxdash.trim.plan import Plan, Reason, Request

# For all but the latest words. Some agents put a line of their own beside every result.
_EARLIER_WORDS_TOKENS = 400
_AGENTS_OWN = re.compile(r"<(system-reminder|environment_details)>.*?(</\1>|\Z)", re.DOTALL)
AGENTS_SUMMARY = re.compile(
    r"\s*(This session is being continued from a previous conversation"
    r"|Another language model started to solve this problem)"
)


class Words(NamedTuple):
    at: int
    text: str

    @property
    def tokens(self) -> int:
        return MESSAGE_OVERHEAD + count_resent(self.text)


class UserWords:
    """The words of one request that a cut must not simply drop."""

    def __init__(self, parsed: Sequence[Message], request: Request) -> None:
        self._request = request
        self._beside_results = _words_beside_results(parsed, request.history_start)
        self._standing = _standing_words(parsed, request.outline.turn_starts[: request.turn + 1])

    def caps_with_room(self, caps: Caps, *, keeps_task: bool) -> Caps:
        """Lowers the caps by as much as the words can take, if the request must be cut to fit."""
        request = self._request
        if caps.allow(request.tokens, request.end):
            return caps
        latest = [each for each in self._beside_results[-1:] if self._is_latest(each)]
        earlier = [each for each in self._beside_results if each not in latest]
        tokens = min(sum(each.tokens for each in earlier), _EARLIER_WORDS_TOKENS)
        tokens += sum(each.tokens for each in latest if each.at < request.last_step)
        messages = len({request.outline.turn_at(each.at) for each in self._beside_results})
        for words in self._standing:
            is_kept_anyway = keeps_task and words.at == request.outline.turn_starts[0]
            if not is_kept_anyway:
                tokens += words.tokens
                messages += 1
        return replace(
            caps,
            tokens=caps.tokens if caps.tokens == NO_CAP else caps.tokens - tokens,
            messages=caps.messages if caps.messages == NO_CAP else caps.messages - messages,
        )

    def to_carry(self, plan: Plan) -> dict[int, str]:
        """Gives the texts to send for messages that the plan drops, by where they stood."""
        carried = {words.at: words.text for words in self._standing if plan.fate(words.at)}
        for words in self._dropped_by_turn(plan).values():
            carried[words[0].at] = "\n\n".join(each.text for each in words)
        return carried

    def _dropped_by_turn(self, plan: Plan) -> dict[int, list[Words]]:
        """Finds the dropped words of each turn that is sent, newest first while there is room."""
        outline = self._request.outline
        room = _EARLIER_WORDS_TOKENS
        by_turn: dict[int, list[Words]] = {}
        for each in reversed(self._beside_results):
            if plan.fate(each.at) in (None, Reason.CLEARED):
                continue
            turn = outline.turn_at(each.at)
            if not self._is_latest(each):
                turn_is_sent = turn < 0 or plan.fate(outline.turn_starts[turn]) is None
                is_repeat = any(each.text == later.text for later in by_turn.get(turn, ()))
                if not turn_is_sent or is_repeat or each.tokens > room:
                    continue
                room -= each.tokens
            by_turn.setdefault(turn, []).insert(0, each)
        return by_turn

    def _is_latest(self, words: Words) -> bool:
        return words is self._beside_results[-1] and words.at > self._request.opening


def _words_beside_results(parsed: Sequence[Message], start: int) -> list[Words]:
    """Lists the user's words from position `start` on, without an agent's own reminders."""
    found = []
    for at in range(start, len(parsed)):
        if indexes := parsed[at].texts_beside_results:
            written = "\n".join(parsed[at].texts[index] for index in indexes)
            if text := _AGENTS_OWN.sub("", written).strip():
                found.append(Words(at, text))
    return found


def _standing_words(parsed: Sequence[Message], turn_starts: Sequence[int]) -> list[Words]:
    """Finds the first message's rules and the newest summary, if they precede the last turn."""
    texts_at: dict[int, list[str]] = {}
    for at in turn_starts[:1]:
        texts_at[at] = [t for t in parsed[at].texts if t.lstrip().startswith("<system-reminder>")]
    for at in reversed(turn_starts):
        if summary := list(filter(AGENTS_SUMMARY.match, parsed[at].texts)):
            texts_at[at] = texts_at.get(at, []) + summary
            break
    return [
        Words(at, "\n".join(texts))
        for at, texts in texts_at.items()
        if texts and at != turn_starts[-1]
    ]

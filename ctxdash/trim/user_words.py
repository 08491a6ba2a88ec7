"""Keeps what the user wrote beside a tool's result, when a cut drops that step.

In Anthropic's form, an instruction given in mid-task travels in the same message as the results.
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


class Words(NamedTuple):
    at: int
    text: str

    @property
    def tokens(self) -> int:
        return MESSAGE_OVERHEAD + count_resent(self.text)


def words_beside_results(parsed: Sequence[Message], start: int) -> list[Words]:
    """Lists the user's words from position `start` on, without an agent's own reminders."""
    found = []
    for at in range(start, len(parsed)):
        if indexes := parsed[at].texts_beside_results:
            written = "\n".join(parsed[at].texts[index] for index in indexes)
            if text := _AGENTS_OWN.sub("", written).strip():
                found.append(Words(at, text))
    return found


def caps_with_room_for(words: list[Words], caps: Caps, request: Request) -> Caps:
    """Lowers the caps by as much as these words can take, if the request must be cut to fit."""
    if not words or caps.allow(request.tokens, request.end):
        return caps
    *earlier, latest = words
    tokens = min(sum(each.tokens for each in earlier), _EARLIER_WORDS_TOKENS)
    if request.opening < latest.at < request.last_step:
        tokens += latest.tokens
    else:
        tokens = min(tokens + latest.tokens, _EARLIER_WORDS_TOKENS)
    turns = len({request.outline.turn_at(each.at) for each in words})
    return replace(
        caps,
        tokens=caps.tokens if caps.tokens == NO_CAP else caps.tokens - tokens,
        messages=caps.messages if caps.messages == NO_CAP else caps.messages - turns,
    )


def words_to_carry(words: list[Words], plan: Plan) -> dict[int, str]:
    """Gives a text for each turn that is sent without some of its words, by where they stood."""
    outline = plan.request.outline
    room = _EARLIER_WORDS_TOKENS
    by_turn: dict[int, list[Words]] = {}
    for each in reversed(words):
        turn = outline.turn_at(each.at)
        if plan.fate(each.at) in (None, Reason.CLEARED):
            continue
        is_latest = each is words[-1] and turn == plan.request.turn
        if not is_latest:
            turn_is_sent = turn < 0 or plan.fate(outline.turn_starts[turn]) is None
            is_repeat = any(each.text == later.text for later in by_turn.get(turn, ()))
            if not turn_is_sent or is_repeat or each.tokens > room:
                continue
            room -= each.tokens
        by_turn.setdefault(turn, []).insert(0, each)
    return {kept[0].at: "\n\n".join(each.text for each in kept) for kept in by_turn.values()}

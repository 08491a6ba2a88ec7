"""What a prompt is made of, and how its estimated sizes are scaled to the bill."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

from ctxdash.prompts.messages import REQUEST_OVERHEAD, Kind

PARTS = ("system", "tools", "summary", "history", "tool_results", "retrieved", "new")

# Other vendors' tokenizers count 15 to 20% more than ours, and more on code. A gap past
# these bounds is something that the log doesn't show, not a longer spelling of it.
_LOWEST_SCALE, _HIGHEST_SCALE = 0.5, 1.6
_PRIOR_TOKENS = 200  # Pulls the scale toward 1 while a conversation has hardly grown.


class Sized(Protocol):
    @property
    def kind(self) -> Kind: ...
    @property
    def tokens(self) -> int: ...
    @property
    def is_summary(self) -> bool: ...
    @property
    def chunks(self) -> list[int]: ...


class Breakdown(NamedTuple):
    """Estimated tokens. The seven parts add up to the prompt; the last two fields overlap them."""

    system: int = 0
    tools: int = 0
    summary: int = 0
    history: int = 0
    tool_results: int = 0
    retrieved: int = 0
    new: int = 0
    resent: int = 0  # History, summary, tool results and chunks up to the last reply.
    fresh: int = 0  # All that follows the last reply.

    @property
    def total(self) -> int:
        return sum(self[: len(PARTS)])

    @property
    def has_messages(self) -> bool:
        return self.resent + self.fresh > REQUEST_OVERHEAD


def breakdowns(messages: Iterable[Sized], tool_tokens: int) -> Iterator[Breakdown]:
    """The breakdown of each prefix of `messages`, starting with the empty one."""
    yield Breakdown()
    system = summary = history = results = retrieved = new = fresh = said = 0
    for message in messages:
        chunks = 0 if message.is_summary else min(message.tokens, sum(message.chunks))
        rest = message.tokens - chunks
        retrieved += chunks
        said += message.tokens if message.is_summary or message.kind != Kind.SYSTEM else 0
        if message.is_summary:
            summary += rest
        elif message.kind == Kind.SYSTEM:
            system += rest
        elif message.kind == Kind.ASSISTANT:
            history += new + rest
            new = fresh = 0
        else:
            fresh += message.tokens
            results += rest if message.kind == Kind.TOOL else 0
            new += rest if message.kind == Kind.USER else 0
        yield Breakdown(
            system, tool_tokens, summary, history, results, retrieved,
            new + REQUEST_OVERHEAD, said - fresh, fresh + REQUEST_OVERHEAD,
        )  # fmt: skip


def breakdown_of(messages: Iterable[Sized], tool_tokens: int) -> Breakdown:
    return deque(breakdowns(messages, tool_tokens), maxlen=1)[0]


def scale_to_bill(estimated: int, billed: int, first: tuple[int, int]) -> float:
    """Billed tokens for each estimated one. What that leaves over is unattributed.

    `first` is the estimated and billed size of the conversation's first call. Growth
    since then shows the tokenizer's ratio, apart from any prompt that wasn't logged.
    """
    if not estimated:
        return 1.0
    grown_estimated, grown_billed = estimated - first[0], billed - first[1]
    slope = 1.0
    if grown_estimated > 0:
        slope = (grown_billed + _PRIOR_TOKENS) / (grown_estimated + _PRIOR_TOKENS)
    return min(max(slope, _LOWEST_SCALE), _HIGHEST_SCALE, billed / estimated)

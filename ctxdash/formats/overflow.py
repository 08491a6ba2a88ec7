"""Recognises a provider's refusal of a prompt that is too long, and reads its numbers."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from ctxdash.lib.i18n import _
from ctxdash.lib.numbers import percent

_SLIGHTLY = 0.1
_LONGEST_ERROR = 4000
_NUMBER = r"\d[\d,]{0,12}"
_FORMS = [
    re.compile(
        form.replace("<L>", f"(?P<limit>{_NUMBER})")
        .replace("<N>", f"(?P<tokens>{_NUMBER})")
        .replace("<O>", f"(?P<reserved>{_NUMBER})"),
        re.IGNORECASE | re.DOTALL,
    )
    for form in (
        r"context length is <L>.{0,200}?\(<N> in (?:the|your) (?:messages|prompt)[,;] <O> (?:in|for) the",
        r"(?:context length is|configured limit of) <L>.{0,200}?"
        r"(?:resulted in|requested about|request (?:has|contains)|requested(?! \d+ output)) <N>",
        r"prompt is too long: <N> tokens \W+ <L>",
        r"exceed context limit: <N> \+ <O> \W+ <L>",
        r"input token count \(?<N>.{0,100}?tokens allowed \(?<L>",
        r"model token limit: <L> \(requested: <N>",
        r"prompt length is <L>.{0,100}?contains <N>",
        r"contains <N> tokens.{0,100}?model with <L> maximum context",
        r"n_prompt_tokens\W+<N>.{0,100}?n_ctx\W+<L>",
        r"n_ctx\W+<L>.{0,100}?n_prompt_tokens\W+<N>",
        r"Range of input length should be \[1, ?<L>",
        r"maximum context length is <L>",  # vLLM's "at least N" is not the prompt's size.
        r"tokens allowed \(?<L>",
        r"context_length_exceeded|exceed_context_size|exceeds the context window|input is too long"
        r"|prompt is too long|code\W+1261\b",
    )
]


class Overflow(NamedTuple):
    limit: int | None = None
    tokens: int | None = None
    reserved: int = 0  # For the reply, where the provider counts that against the limit.
    is_estimated: bool = False  # The provider left out a number, and we filled it in.

    def completed(self, limit: int | None, tokens: int) -> "Overflow":
        whole = self._replace(limit=self.limit or limit, tokens=self.tokens or tokens or None)
        return whole._replace(is_estimated=whole != self)

    @property
    def advice(self) -> str:
        if not self.limit or not self.tokens or self.tokens + self.reserved <= self.limit:
            return _(
                "The prompt is over the model's limit. Lower budget %, or set MAX_INPUT_TOKENS."
            )
        sent, limit = f"{self.tokens:,}", f"{self.limit:,}"
        if self.tokens <= self.limit:
            return _(
                "{0} tokens and {1} reserved for the reply are over the limit of {2}. Reserve fewer.",
                sent, f"{self.reserved:,}", limit,
            )  # fmt: skip
        over = (self.tokens + self.reserved) / self.limit - 1
        sent = "~" * self.is_estimated + f"{self.tokens + self.reserved:,}"
        numbers = _("{0} tokens against a limit of {1}, {2} over.", sent, limit, percent(over))
        if over <= _SLIGHTLY:
            return _("{0} That is slightly over: shorten the last long replies.", numbers)
        return _("{0} That is far over: compress the history with summary or layered.", numbers)


def read_overflow(error: object) -> Overflow | None:
    text = _flattened(error)[:_LONGEST_ERROR]
    for form in _FORMS if text else ():
        if match := form.search(text):
            found = {name: int(n.replace(",", "")) for name, n in match.groupdict().items()}
            return Overflow(found.get("limit"), found.get("tokens"), found.get("reserved", 0))
    return None


def _flattened(value: object) -> str:
    if isinstance(value, Mapping):
        return " ".join(f"{name}: {_flattened(item)}" for name, item in value.items())
    return " ".join(map(_flattened, value)) if isinstance(value, list) else str(value or "")

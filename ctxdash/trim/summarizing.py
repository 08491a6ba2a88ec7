"""Writes the summary for a fold, with the caller's function or the built-in summariser."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ctxdash.lib.i18n import gettext_noop
from ctxdash.prompts.messages import Kind
from ctxdash.prompts.tokens import count_text, truncate
from ctxdash.trim.extractive import allowance, summarize_extractively
from ctxdash.trim.history import History
from ctxdash.trim.pins import Pins
from ctxdash.trim.policy import Policy
from ctxdash.trim.state import Summary, SummaryFailed

Summarize = Callable[[str, list[Any]], str]

logger = logging.getLogger("ctxdash.trim")


@dataclass
class Summarizer:
    history: History
    policy: Policy
    summarize: Summarize | None  # The caller's own.

    def fold(self, previous: Summary, start: int, stop: int, pins: Pins) -> Summary:
        """Merges the messages between two positions into the previous summary."""
        parsed = self.history.parsed
        positions = [at for at in range(start, stop) if parsed[at].kind != Kind.SYSTEM]
        if self.summarize is not None:
            raw = [self.history.raw[at] for at in positions]
            return capped_summary(_ask(self.summarize, previous.text, raw), self.policy)
        messages = [parsed[at] for at in positions]
        size = allowance(self.policy, previous.allowance, sum(m.tokens for m in messages))
        pins_beside = pins if self.policy.spec.pins_facts else None
        text = summarize_extractively(previous.text, messages, size, pins_beside)
        return capped_summary(text, self.policy)._replace(allowance=size)


def capped_summary(text: str, policy: Policy) -> Summary:
    """Makes a summary of as much of `text` as SUMMARY_MAX_TOKENS allows."""
    text = truncate(text.strip(), policy.summary_max_tokens)
    tokens = count_text(text)
    return Summary(text, tokens, allowance=tokens)


def _ask(summarize: Summarize, previous: str, messages: list[Any]) -> str:
    try:
        text = summarize(previous, messages)
    except Exception as error:
        logger.warning(gettext_noop("The summary failed."), exc_info=True)
        # Only the type and status: an error's text can hold a key or the user's words.
        status = getattr(error, "status_code", "")
        raise SummaryFailed(f"{type(error).__name__} {status}".strip()) from error
    if not isinstance(text, str) or not text.strip():
        raise SummaryFailed(gettext_noop("the summariser returned no text"))
    return text

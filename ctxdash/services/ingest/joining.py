"""Joins the calls of a batch that extend one history, so that it is compared and stored once."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from ctxdash.formats import Entry
from ctxdash.providers.usage import Status


class Numbered(NamedTuple):
    """An entry, and the line of the file that it came from."""

    line: int
    entry: Entry


def in_chains(entries: Iterable[Numbered]) -> list[list[Numbered]]:
    """Groups the entries that each extend the one before. A conversation's stay in their order."""
    chains: list[list[Numbered]] = []
    latest: dict[str, list[Numbered]] = {}  # By conversation id.
    for numbered in entries:
        entry = numbered.entry
        chain = latest.get(entry.conversation_id)
        if chain and _extends(chain[-1].entry, entry) and not _repeats(chain, entry):
            chain.append(numbered)
        else:
            chains.append([numbered])
            latest[entry.conversation_id] = chains[-1]
    return chains


def joined(entries: list[Entry]) -> Entry:
    """Makes one entry of a chain: the last one's messages, with the calls of all."""
    return replace(entries[-1], calls=[call for entry in entries for call in entry.calls])


def _repeats(chain: list[Numbered], entry: Entry) -> bool:
    return any(each.entry.calls[0].identity == entry.calls[0].identity for each in chain)


def _extends(earlier: Entry, entry: Entry) -> bool:
    if not _is_plain(earlier) or not _is_plain(entry):
        return False
    if len(earlier.messages) > entry.calls[0].sent:
        return False
    if (earlier.tools, earlier.user, earlier.tags) != (entry.tools, entry.user, entry.tags):
        return False
    pairs = zip(earlier.messages, entry.messages, strict=False)
    if not all(one is other or one.fingerprint == other.fingerprint for one, other in pairs):
        return False
    # The last entry's messages will stand for all, so each must have been billed alike in both.
    sent = zip(earlier.messages[:-1], entry.messages, strict=False)
    return all(
        one.sizing == other.sizing and one.reasoning_tokens == other.reasoning_tokens
        for one, other in sent
    )


def _is_plain(entry: Entry) -> bool:
    """Tells whether the entry is one successful chat call, with its whole request and its reply."""
    if len(entry.calls) != 1 or entry.is_aside or entry.is_chained:
        return False
    [call] = entry.calls
    return call.status == Status.OK and 0 < call.sent == len(entry.messages) - 1

"""Joins the calls of a batch that extend one history, so that it is compared and stored once."""

from collections.abc import Iterable
from dataclasses import replace

from ctxdash.formats import Entry
from ctxdash.providers.usage import Status


def in_chains(entries: Iterable[tuple[int, Entry]]) -> list[list[tuple[int, Entry]]]:
    """Each entry comes with its line. A conversation's calls stay in their order."""
    chains: list[list[tuple[int, Entry]]] = []
    latest: dict[str, list[tuple[int, Entry]]] = {}
    for line, entry in entries:
        chain = latest.get(entry.conversation_id)
        is_repeat = chain and any(
            e.calls[0].identity == c.identity for _, e in chain if e.calls for c in entry.calls[:1]
        )
        if chain and not is_repeat and _extends(chain[-1][1], entry):
            chain.append((line, entry))
        else:
            chains.append([(line, entry)])
            latest[entry.conversation_id] = chains[-1]
    return chains


def joined(entries: list[Entry]) -> Entry:
    return replace(entries[-1], calls=[call for entry in entries for call in entry.calls])


def _extends(earlier: Entry, entry: Entry) -> bool:
    if not (
        _is_plain(earlier) and _is_plain(entry) and len(earlier.messages) <= entry.calls[0].sent
    ):
        return False
    if (earlier.tools, earlier.user, earlier.tags) != (entry.tools, entry.user, entry.tags):
        return False
    pairs = zip(earlier.messages, entry.messages, strict=False)
    return all(one is other or one.fingerprint == other.fingerprint for one, other in pairs)


def _is_plain(entry: Entry) -> bool:
    if len(entry.calls) != 1 or entry.is_summary or entry.is_chained:
        return False
    [call] = entry.calls
    return call.status == Status.OK and 0 < call.sent == len(entry.messages) - 1

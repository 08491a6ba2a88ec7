"""Reused facts: those that a logged reply repeats from its history. Were they still sent?"""

from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

from ctxdash.facts import Facts
from ctxdash.prompts.messages import Kind
from ctxdash.trim.outline import Outline
from ctxdash.trim.plan import Plan, Request


class Need(NamedTuple):
    key: str
    kind: str
    latest: int  # The last position in the request that holds it.
    holders: list[int]  # All such positions, and any later ones.


def holders_in(outline: Outline) -> dict[str, list[int]]:
    """Where each fact stands. Those of a system message are left out: no policy can lose them."""
    holders = defaultdict(list)
    fixed: set[str] = set()
    for at, message in enumerate(outline.messages):
        keys = outline.facts_at(at).kinds
        if message.kind == Kind.SYSTEM:
            fixed.update(keys)
        for key in keys:
            holders[key].append(at)
    return {key: positions for key, positions in holders.items() if key not in fixed}


def needs_of(reply: Facts, holders: dict[str, list[int]], request: Request) -> list[Need]:
    needs = []
    for key, kind in reply.kinds.items():
        positions = holders.get(key, [])
        if count := bisect_left(positions, request.end):
            needs.append(Need(key, kind, positions[count - 1], positions))
    return sorted(needs, key=lambda need: need.latest)


def lost(needs: list[Need], plan: Plan) -> list[Need]:
    """`needs` come oldest first. A summary gets no credit: a log can't show what it would say."""
    cuts, cleared = plan.cuts, plan.cleared
    intact = cuts[-1].stop if cuts else 0
    if cleared:
        intact = max(intact, cleared[-1] + 1)
    if needs[0].latest >= intact:
        return []
    pinned = plan.notes.pins.keys if plan.notes else ()
    return [n for n in needs if n.latest < intact and n.key not in pinned and not _is_sent(n, plan)]


def _is_sent(need: Need, plan: Plan) -> bool:
    if len(plan.cuts) == 1 and not plan.cleared:
        return need.holders[0] < plan.cuts[0].start
    return any(plan.fate(at) is None for at in need.holders if at <= need.latest)

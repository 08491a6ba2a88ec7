"""Which side of a roll-out a conversation is on."""

import hashlib

from ctxdash.formats.trimming import Side
from ctxdash.store.models import Project


def side_of(project: Project, conversation_name: str, side_so_far: str = "") -> Side:
    """Assigns a conversation to a side, by a keyed hash of its name.

    It stays on its side while any share short of all is rolled out.
    """
    share = project.active.rollout_pct
    if not share:
        return Side.SHADOW
    if share == 100:
        return Side.POLICY
    if side_so_far in (Side.POLICY, Side.HOLDOUT):
        return Side(side_so_far)
    draw = hashlib.blake2b(conversation_name.encode(), key=project.salt.encode(), digest_size=8)
    return Side.POLICY if int.from_bytes(draw.digest()) % 100 < share else Side.HOLDOUT

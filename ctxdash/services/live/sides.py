"""Which side of a roll-out a conversation is on."""

import hashlib

from ctxdash.formats.trimming import Side
from ctxdash.store.models import Project


def side_of(project: Project, name: str, so_far: str = "") -> Side:
    """It stays on its side while any share short of all is rolled out."""
    share = project.active.rollout_pct
    if not share:
        return Side.SHADOW
    if share == 100:
        return Side.POLICY
    if so_far in (Side.POLICY, Side.HOLDOUT):
        return Side(so_far)
    draw = hashlib.blake2b(name.encode(), key=project.salt.encode(), digest_size=8).digest()
    return Side.POLICY if int.from_bytes(draw) % 100 < share else Side.HOLDOUT

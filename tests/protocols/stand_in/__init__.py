"""Strict stand-ins for three APIs, written from the vendors' documentation and SDK types.

They import nothing from ctxdash. Each has `check(body)`, which raises `Refused` where the real
API documents a 400, and `answer(body)`, which checks and then replies. `serving()` puts all three
on loopback:

    with serving() as server:
        server.messages.script.append(Reply(calls=[("read", {"path": "a.py"})]))
        ...  # Call server.url, which ends in /v1.
        assert not server.refusals
"""

from tests.protocols.stand_in.base import Refused, Reply
from tests.protocols.stand_in.chat import Chat
from tests.protocols.stand_in.messages import Messages
from tests.protocols.stand_in.responses import Responses
from tests.protocols.stand_in.server import serving

__all__ = ["Chat", "Messages", "Refused", "Reply", "Responses", "serving"]

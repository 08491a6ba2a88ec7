"""Prices a policy over logged calls. Replies are held fixed."""

from ctxdash.replay.conversation import PreparedConversation
from ctxdash.replay.engine import ReplayedCall, replay
from ctxdash.replay.prepared_call import PreparedCall
from ctxdash.replay.report import Report
from ctxdash.replay.stored import StoredCall, StoredMessage

__all__ = [
    "PreparedCall",
    "PreparedConversation",
    "ReplayedCall",
    "Report",
    "StoredCall",
    "StoredMessage",
    "replay",
]

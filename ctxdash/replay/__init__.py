"""Prices a policy over logged calls. Replies are held fixed."""

from ctxdash.replay.engine import replay_conversation
from ctxdash.replay.report import Report
from ctxdash.replay.traffic import Replayed, StoredMessage, TracedCall

__all__ = ["Replayed", "Report", "StoredMessage", "TracedCall", "replay_conversation"]

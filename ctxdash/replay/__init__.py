"""Prices a policy over logged calls. Replies are held fixed."""

from ctxdash.replay.engine import Replayed, replay
from ctxdash.replay.report import Report
from ctxdash.replay.trace import StoredMessage, Trace, TracedCall

__all__ = ["Replayed", "Report", "StoredMessage", "Trace", "TracedCall", "replay"]

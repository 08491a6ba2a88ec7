"""Prices a policy over logged calls. Replies are held fixed."""

from ctxdash.replay.conversation import StoredCall, StoredMessage, Trace
from ctxdash.replay.engine import Replayed, replay
from ctxdash.replay.report import Report

__all__ = ["Replayed", "Report", "StoredCall", "StoredMessage", "Trace", "replay"]

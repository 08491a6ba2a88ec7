"""Tune: which policies to replay, and which of them to recommend."""

"""Applies a policy to live calls, and keeps what the next call of a conversation needs."""

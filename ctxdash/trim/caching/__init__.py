"""The policy's `cache` field: where cache marks go, and how long they ask to be kept.

Like a strategy, it decides from sizes alone. The library writes the marks, and replay prices them.
"""

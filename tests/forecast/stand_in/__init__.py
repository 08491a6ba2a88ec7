"""A provider that speaks Chat Completions, and counts, caches and bills by the vendors' rules."""

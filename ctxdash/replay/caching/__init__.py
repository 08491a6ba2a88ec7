"""Forecasts what the provider's cache would do under a policy. docs/caching.md has the method.

The cache's rules are played over the calls twice: as they were logged, and as the policy would
send them. Where the log fell short of the rules, the forecast falls short alike.
"""

"""The filters by which a sweep is found again."""

from urllib.parse import parse_qsl, urlencode

from ctxdash.dashboard.filters import Filters


def scope_of(filters: Filters) -> str:
    """Writes the filters as a sweep stores them; empty for all of a project's traffic."""
    chosen = [pair for pair in parse_qsl(filters.query) if pair[0] != "project"]
    return urlencode([pair for pair in chosen if pair != ("period", "all")])

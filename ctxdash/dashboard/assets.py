"""Serves plotly.js straight from its wheel, so that no page loads anything from another host."""

import gzip
from functools import cache
from importlib.metadata import version
from importlib.resources import files

from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import cache_control
from django.views.decorators.http import require_safe
from django.views.decorators.vary import vary_on_headers

PLOTLY_VERSION = version("plotly")


@cache
def _gzipped_plotly() -> bytes:
    return gzip.compress((files("plotly") / "package_data" / "plotly.min.js").read_bytes(), 6)


@require_safe
@vary_on_headers("Accept-Encoding")
@cache_control(public=True, max_age=365 * 24 * 3600, immutable=True)
def plotly(request: HttpRequest) -> HttpResponse:
    content_type = "text/javascript; charset=utf-8"
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        return HttpResponse(_gzipped_plotly(), content_type, headers={"Content-Encoding": "gzip"})
    return HttpResponse(gzip.decompress(_gzipped_plotly()), content_type)

"""Reads a request's body, gzipped or not, within the limit on its size."""

import gzip
import io
import zlib

from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest
from ninja.errors import HttpError


def inflated_body(request: HttpRequest) -> bytes:
    encoding = request.headers.get("Content-Encoding", "").lower()
    limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    if encoding in ("", "identity"):
        return request.body
    if encoding != "gzip":
        raise HttpError(415, "Send the body as it is, or with gzip.")
    try:
        body = gzip.GzipFile(fileobj=io.BytesIO(request.body)).read(limit + 1)
    except (OSError, EOFError, zlib.error):
        raise HttpError(400, "The body is not valid gzip.") from None
    if len(body) > limit:
        raise RequestDataTooBig
    return body

"""Sends tables to the browser as CSV files."""

import tempfile
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any

from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from ctxdash.services.exports import write_csv

_BLOCK_BYTES = 64 * 1024


def csv_download(name: str, rows: Iterable[dict[str, Any]], columns: Sequence[str]) -> Any:
    """Returns the rows as a CSV attachment.

    They go through a file, so that neither memory nor the database is held while a browser reads.
    """
    # Excel needs the byte-order mark to read Chinese.
    file = tempfile.TemporaryFile("w+", encoding="utf-8-sig", newline="")  # noqa: SIM115
    write_csv(rows, file, columns)
    file.seek(0)

    async def blocks() -> AsyncIterator[bytes]:
        with file:
            while block := file.buffer.read(_BLOCK_BYTES):
                yield bytes(block)

    headers = {"Content-Disposition": str(content_disposition_header(True, f"{name}.csv"))}
    return StreamingHttpResponse(blocks(), content_type="text/csv; charset=utf-8", headers=headers)

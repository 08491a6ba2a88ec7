"""Reads the dashboard's CSV downloads, which are streamed."""

import csv
import io

from asgiref.sync import async_to_sync


@async_to_sync
async def downloaded_rows(response):
    body = b"".join([block async for block in response.streaming_content])
    return list(csv.DictReader(io.StringIO(body.decode("utf-8-sig"))))

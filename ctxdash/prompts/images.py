"""What an image costs in tokens. Its base64 is never counted as text."""

import base64
import io
import math
import struct
from collections.abc import Mapping
from typing import Any

import imagesize

_TILE_BASE, _PER_TILE = 85, 170
_ASSUMED_SIZE = (1024, 1024)
_HEADER_CHARACTERS = 200_000  # A JPEG's size can come after a large EXIF block.


def image_tokens(block: Mapping[str, Any]) -> int:
    if isinstance(source := block.get("source"), Mapping):  # Anthropic's form
        width, height = _size(str(source.get("data", "")))
        return min(math.ceil(width * height / 750), 1600)
    image = block.get("image_url")
    options = image if isinstance(image, Mapping) else {**block, "url": image}
    if options.get("detail") == "low":
        return _TILE_BASE
    width, height = _size(str(options.get("url")).partition(";base64,")[2])
    shrink = min(1, 2048 / max(width, height), 768 / min(width, height))
    tiles = math.ceil(round(width * shrink) / 512) * math.ceil(round(height * shrink) / 512)
    return _TILE_BASE + _PER_TILE * tiles


def _size(encoded: str) -> tuple[int, int]:
    try:
        width, height = imagesize.get(io.BytesIO(base64.b64decode(encoded[:_HEADER_CHARACTERS])))
    except (ValueError, struct.error):
        return _ASSUMED_SIZE
    return (width, height) if width > 0 and height > 0 else _ASSUMED_SIZE

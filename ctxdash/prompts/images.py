"""What an image costs in tokens. Its base64 is never counted as text."""

import base64
import io
import math
import struct
from collections.abc import Mapping
from typing import Any

import imagesize

_ASSUMED_SIZE = (1024, 1024)
_HEADER_CHARACTERS = 200_000  # A JPEG's size can come after a large EXIF block.

# Anthropic charges by area.
_PIXELS_PER_TOKEN = 750
_MOST_TOKENS = 1600

# OpenAI shrinks an image to fit, and charges by the square tile.
_LONG_SIDE_PIXELS = 2048
_SHORT_SIDE_PIXELS = 768
_TILE_PIXELS = 512
_BASE_TOKENS = 85
_TOKENS_PER_TILE = 170


def image_tokens(block: Mapping[str, Any]) -> int:
    """Estimates an image's tokens by the rule of the provider whose form the block has."""
    source = block.get("source")
    if isinstance(source, Mapping):
        return _anthropic_tokens(source)
    image = block.get("image_url")
    if isinstance(image, Mapping):
        return _openai_tokens(image.get("url"), image.get("detail"))
    return _openai_tokens(image, block.get("detail"))


def _anthropic_tokens(source: Mapping[str, Any]) -> int:
    width, height = _pixel_size(str(source.get("data", "")))
    return min(math.ceil(width * height / _PIXELS_PER_TOKEN), _MOST_TOKENS)


def _openai_tokens(url: object, detail: object) -> int:
    if detail == "low":
        return _BASE_TOKENS
    width, height = _pixel_size(str(url).partition(";base64,")[2])
    shrink = min(1, _LONG_SIDE_PIXELS / max(width, height), _SHORT_SIDE_PIXELS / min(width, height))
    across = math.ceil(round(width * shrink) / _TILE_PIXELS)
    down = math.ceil(round(height * shrink) / _TILE_PIXELS)
    return _BASE_TOKENS + _TOKENS_PER_TILE * across * down


def _pixel_size(encoded: str) -> tuple[int, int]:
    """Reads the width and height from base64, or assumes them if it can't."""
    try:
        width, height = imagesize.get(io.BytesIO(base64.b64decode(encoded[:_HEADER_CHARACTERS])))
    except (ValueError, struct.error):
        return _ASSUMED_SIZE
    if width <= 0 or height <= 0:
        return _ASSUMED_SIZE
    return width, height

"""What an image costs in tokens, by its model's rule. Its base64 is never counted as text."""

import base64
import io
import math
import re
import struct
from bisect import bisect_right
from collections.abc import Callable, Mapping
from typing import Any

import imagesize

from ctxdash.lib.data_files import load_toml

Rule = Mapping[str, Any]

_DATA = load_toml(__file__)
_DETAILS = ("low", "high", "original")
_DATA_FIELDS = ("data", "base64", "url", "image_url", "image")
_ASSUMED_SIZE = (1024, 1024)
_HEADER_CHARACTERS = 200_000  # A JPEG's size can come after a large EXIF block.

# The same in all of OpenAI's models.
_PATCH_PIXELS = 32
_TILE_PIXELS = 512
_TILED_LONG_SIDE = 2048
_TILED_SHORT_SIDE = 768

# The bounds of a crop in Gemini.
_SMALLEST_CROP = 256
_LARGEST_CROP = 768


def image_tokens(block: Mapping[str, Any], model: str = "") -> int:
    """Estimates an image's tokens. For an unknown model, the block's form says whose rule to use."""
    inner = block.get("source") or block.get("image_url")
    image = inner if isinstance(inner, Mapping) else block
    detail = image.get("detail") or block.get("detail")
    rule = _rule_of(model) or _rule_of(_DATA["forms"][_form_of(block, detail)])
    if detail in _DETAILS:
        rule = {**rule, **rule.get(detail, {})}
    return _METHODS[rule["method"]](*_pixel_size(image), rule)


def _rule_of(model: str) -> Rule:
    """Finds a model's rule, which is empty if it has none."""
    name = model.lower().replace(".", "-")
    return next((rule for rule in _DATA["models"] if re.search(rule["match"], name)), {})


def _form_of(block: Mapping[str, Any], detail: object) -> str:
    source = block.get("source")
    if isinstance(source, Mapping):
        return "gemini" if "mimeType" in source else "anthropic"
    return "openai_original" if detail == "original" else "openai"


def _pixel_size(image: Mapping[str, Any]) -> tuple[int, int]:
    """Reads the width and height from base64 or a data URL, or assumes them if it can't."""
    given = next((image[name] for name in _DATA_FIELDS if isinstance(image.get(name), str)), "")
    encoded = given[:_HEADER_CHARACTERS].rpartition(";base64,")[2]
    encoded = "".join(encoded.split()).replace("-", "+").replace("_", "/")
    try:
        header = base64.b64decode(encoded[: len(encoded) // 4 * 4], validate=True)
        width, height = imagesize.get(io.BytesIO(header))
    except (ValueError, struct.error):
        return _ASSUMED_SIZE
    if width < 1 or height < 1:
        return _ASSUMED_SIZE
    return int(width), int(height)


def _fitted(width: int, height: int, longest_side: int) -> tuple[int, int]:
    shrink = min(1, longest_side / max(width, height))
    return max(1, round(width * shrink)), max(1, round(height * shrink))


def _squares(width: float, height: float, pixels: int) -> int:
    """Counts the squares of so many pixels that cover an image."""
    return math.ceil(max(1, width) / pixels) * math.ceil(max(1, height) / pixels)


def _largest_grid(width: int, height: int, rule: Rule) -> int:
    """Counts a token a patch, at the largest size that keeps within both limits. For Claude."""
    long_side = max(width, height)
    short_side = min(width, height)

    def patches_at(side: int) -> int:
        return _squares(side, round(short_side * side / long_side), rule["patch_pixels"])

    sides = range(1, min(long_side, rule["longest_side"]) + 1)
    return patches_at(bisect_right(sides, rule["most_patches"], key=patches_at))


def _patches(width: int, height: int, rule: Rule) -> int:
    """Counts patches, times a multiplier. An image with too many shrinks to a whole number of them."""
    width, height = _fitted(width, height, rule["longest_side"])
    patches = _squares(width, height, _PATCH_PIXELS)
    if patches > rule["most_patches"]:
        across = math.sqrt(rule["most_patches"] * width / height)
        down = math.sqrt(rule["most_patches"] * height / width)
        shrink = min(int(across) / across, int(down) / down)
        patches = _round_up(across * shrink) * _round_up(down * shrink)
    return _round_up(patches * rule["multiplier"])


def _round_up(number: float) -> int:
    """Rounds up, but not over the error in a float that stands for a whole number."""
    return math.ceil(round(number, 6))


def _tiles(width: int, height: int, rule: Rule) -> int:
    shrink = min(1, _TILED_LONG_SIDE / max(width, height), _TILED_SHORT_SIDE / min(width, height))
    tiles = _squares(round(width * shrink), round(height * shrink), _TILE_PIXELS)
    return int(rule["base_tokens"] + rule["tile_tokens"] * tiles)


def _crops(width: int, height: int, rule: Rule) -> int:
    """Counts square crops of two thirds of the shorter side, unless the image is small."""
    if max(width, height) <= rule["small_side"]:
        return int(rule["tokens"])
    width, height = _fitted(width, height, rule["longest_side"])
    crop = min(max(min(width, height) * 2 // 3, _SMALLEST_CROP), _LARGEST_CROP)
    return int(rule["tokens"]) * _squares(width, height, crop)


def _flat(width: int, height: int, rule: Rule) -> int:
    return int(rule["tokens"])


_METHODS: dict[str, Callable[[int, int, Rule], int]] = {
    "largest_grid": _largest_grid,
    "patches": _patches,
    "tiles": _tiles,
    "crops": _crops,
    "flat": _flat,
}

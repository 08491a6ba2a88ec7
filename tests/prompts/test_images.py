import base64
import struct

import pytest

from ctxdash.prompts.images import image_tokens
from ctxdash.prompts.messages import MESSAGE_OVERHEAD
from ctxdash.trim.history import History
from tests.builders import result, user


def png(width, height, encode=base64.b64encode):
    header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height)
    return encode(header + b"\xfb\xff" * 300).decode()


def openai_image(width, height, detail=None):
    url = f"data:image/png;base64,{png(width, height)}"
    return {"type": "input_image", "image_url": url, "detail": detail}


def anthropic_image(width, height):
    return {"type": "image", "source": {"type": "base64", "data": png(width, height)}}


@pytest.mark.parametrize(
    ("model", "size", "detail", "expected"),
    [
        ("claude-sonnet-4-6", (1000, 1000), None, 1296),
        ("claude-haiku-4-5-20251001", (1920, 1080), None, 1560),
        ("claude-opus-4-20250514", (3840, 2160), None, 1560),
        ("anthropic/claude-opus-4.7", (1920, 1080), None, 2691),
        ("claude-sonnet-5", (3840, 2160), None, 4784),
        ("claude-fable-5-1", (200, 200), "low", 64),
        ("gpt-4o", (2048, 4096), "high", 1105),
        ("gpt-4.1", (4096, 8192), "low", 85),
        ("gpt-5-2025-08-07", (1024, 1024), None, 630),
        ("o3", (1024, 1024), None, 675),
        ("gpt-4.1-mini", (1024, 1024), "low", 1659),
        ("o4-mini", (1800, 2400), None, 2498),
        ("gpt-5-mini", (1024, 1024), None, 1229),
        ("gpt-5.2", (2048, 2048), "low", 4916),
        ("gpt-5.4-mini", (4096, 4096), "auto", 3000),
        ("gpt-5.4", (6000, 6000), "original", 12_000),
        ("gpt-5.5", (6000, 6000), None, 12_000),
        ("gpt-5.6-sol", (4000, 2500), None, 11_850),
        ("gpt-5.6-sol", (2048, 1024), "low", 154),
        ("gpt-6-astra", (2048, 2048), "high", 3000),
        ("gpt-6-astra", (4096, 512), "high", 2458),
        ("gemini-2.5-flash", (384, 300), None, 258),
        ("gemini-2.5-flash", (960, 540), None, 6 * 258),
        ("google/gemini-3.1-pro-preview", (8, 8), None, 1120),
        ("our-own-model", (1024, 1024), None, 765),
        ("", (2048, 2048), "original", 4916),
    ],
)
def test_an_image_is_sized_by_its_models_rule(model, size, detail, expected):
    assert image_tokens(openai_image(*size, detail), model) == expected


@pytest.mark.parametrize(
    "block",
    [
        anthropic_image(280, 140),
        {"type": "image_url", "image_url": {"url": openai_image(280, 140)["image_url"]}},
        {"type": "image", "base64": png(280, 140), "mime_type": "image/png"},
        {"type": "image", "source": {"data": png(280, 140, base64.urlsafe_b64encode)}},
        {"type": "image", "source": {"data": png(280, 140, base64.encodebytes)}},
        {"type": "computer_screenshot", "image_url": openai_image(280, 140)["image_url"]},
    ],
)
def test_an_image_is_measured_in_any_form_and_inside_a_result(block):
    in_blocks = user([{"type": "tool_result", "tool_use_id": "a", "content": [block]}])
    history = History.read([user([block]), in_blocks, result("a", [block])], model="claude-opus-5")
    assert [message.tokens for message in history.parsed] == [MESSAGE_OVERHEAD + 50] * 3


def test_with_no_model_the_form_decides():
    assert image_tokens(anthropic_image(1920, 1080)) == 2691
    assert image_tokens({"source": {"mimeType": "image/png", "data": png(8, 8)}}) == 1120


@pytest.mark.parametrize("model", ["claude-opus-5", "gpt-4o", "gpt-5.4", "gpt-6", "gemini-2.5-pro"])
@pytest.mark.parametrize(
    "block",
    [
        openai_image(1, 60_000, "high"),
        openai_image(2**31, 2**31, "high"),
        openai_image(2**31, 1, "high"),
        openai_image(0, 0),
        {"image_url": "https://example.com/图.png", "detail": ["high"]},
        {"source": {"data": 7}},
    ],
)
def test_an_odd_image_has_a_size_that_a_model_could_bill(block, model):
    assert 0 < image_tokens(block, model) <= 36_000

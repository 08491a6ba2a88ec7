import base64
import hashlib
import inspect
import struct

import pytest
from tiktoken_ext import openai_public

from ctxdash.prompts import tokens
from ctxdash.prompts.messages import Kind, read_messages
from ctxdash.prompts.tokens import count_text, truncate
from ctxdash.trim import Policy, trim
from tests.builders import assistant, calls_tool, result, system, user


def test_the_shipped_encoding_is_the_one_tiktoken_defines(monkeypatch):
    digest = hashlib.sha256(tokens.VOCABULARY.read_bytes()).hexdigest()
    assert digest in inspect.getsource(openai_public.o200k_base)
    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda *args, **kwargs: {})
    assert openai_public.o200k_base()["pat_str"] == tokens.PATTERN


def test_a_request_counts_as_openai_bills_it():
    assert trim([system("Be brief."), user("Hello there")], Policy()).tokens_before == 16


def test_odd_text_is_counted_as_text():
    assert count_text("stop at <|endoftext|>") == 9
    assert count_text("a" * 100_000) == 12_500
    assert 0 < count_text(" " * 1_000_000) < 20_000
    assert count_text("nul \x00 and half a pair \ud83d") > 5


def test_truncation_keeps_whole_characters():
    text = "订单号是𠮷七七三一。" * 20
    for limit in range(30):
        assert text.startswith(cut := truncate(text, limit))
        assert count_text(cut) <= limit


def png(width, height):
    header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height)
    return base64.b64encode(header + bytes(60_000)).decode()


def image(width, height, **more):
    url = f"data:image/png;base64,{png(width, height)}"
    return {"type": "image_url", "image_url": {"url": url, **more}}


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        (image(1024, 1024, detail="low"), 85),
        (image(1024, 1024), 765),
        (image(2048, 4096), 1105),
        (image(200, 200), 255),
        ({"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}, 765),
        ({"type": "image", "source": {"type": "base64", "data": png(750, 100)}}, 108),
        ({"type": "audio_url", "audio_url": {"url": png(1, 1)}}, 0),
        ({"type": "result", "encrypted_content": png(1, 1)}, 5),
        ({"type": "document", "source": {"type": "text", "data": "one two three"}}, 9),
        ({"type": "file", "file": {"file_data": png(1, 1)}}, 0),
    ],
)
def test_base64_is_never_counted_as_text(block, expected):
    assert read_messages([user([block])])[0].content_tokens == expected


def test_a_reply_and_its_resent_copy_are_the_same_message():
    function = {"name": "find", "arguments": '{"b": 1, "a": "é"}'}
    as_replied = assistant(
        "Looking.\n", tool_calls=[{"id": "1", "function": function}], refusal=None
    )
    as_resent = assistant(
        [
            {"type": "thinking", "thinking": "hmm", "signature": "x"},
            {"type": "text", "text": "Looking.", "cache_control": {"type": "ephemeral"}},
            {"type": "tool_use", "id": "1", "name": "find", "input": {"a": "é", "b": 1}},
        ]
    )
    first, second, other = read_messages([as_replied, as_resent, assistant("Looking.")])
    assert first.fingerprint == second.fingerprint != other.fingerprint


def test_a_tool_result_is_named_after_the_latest_call_with_its_id():
    anthropic_result = user([{"type": "tool_result", "tool_use_id": "x", "content": "ok"}])
    messages = read_messages(
        [calls_tool("x", name="a"), result("x"), calls_tool("x", name="b"), anthropic_result]
    )
    assert [(m.kind, m.tool_names) for m in messages[1::2]] == [
        (Kind.TOOL, ["a"]),
        (Kind.TOOL, ["b"]),
    ]

import pytest

from ctxdash.formats.overflow import Overflow, read_overflow


@pytest.mark.parametrize(
    ("error", "numbers"),
    [
        ("maximum context length is 8192 tokens. However, your messages resulted in 9000 tokens", (8192, 9000, 0)),
        ("Input tokens exceed the configured limit of 272,000 tokens. Your messages resulted in 300,120", (272000, 300120, 0)),
        ("prompt is too long: 210000 tokens > 200000 maximum", (200000, 210000, 0)),
        ("input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000", (200000, 190000, 32000)),
        ([{"error": {"message": "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."}}], (1048576, 1200000, 0)),
        ("maximum context length is 65536 tokens. However, you requested 70000 tokens (62000 in the messages, 8000 in the completion)", (65536, 62000, 8000)),
        ("maximum context length is 32768 tokens. However, you requested about 40000 tokens", (32768, 40000, 0)),
        ("exceeded model token limit: 262144 (requested: 270000)", (262144, 270000, 0)),
        ("Range of input length should be [1, 30720]", (30720, None, 0)),
        ("maximum context length is 4096 tokens. However, you requested 512 output tokens and your prompt contains at least 3585 input tokens", (4096, None, 0)),
        ({"type": "exceed_context_size_error", "n_prompt_tokens": 5000, "n_ctx": 4096}, (4096, 5000, 0)),
        ("Input is too long for requested model.", (None, None, 0)),
        ({"code": "context_length_exceeded"}, (None, None, 0)),
    ],
)  # fmt: skip
def test_each_providers_numbers(error, numbers):
    assert read_overflow(error) == Overflow(*numbers)


def test_a_rate_limit_is_no_overflow():
    assert read_overflow("Limit 30000 tokens per min, requested 41000") is None


def test_advice_depends_on_how_far_over():
    assert "shorten the last long replies" in Overflow(1000, 1050).advice
    assert "compress" in Overflow(1000, 2000).advice
    assert "Reserve fewer" in Overflow(1000, 900, 500).advice
    assert (
        Overflow(1000)
        .completed(5000, 2000)
        .advice.startswith("~2,000 tokens against a limit of 1,000")
    )

import json

import pytest

from ctxdash.prompts.chunks import chunks_in

PASSAGE = "The handbook says that leave carries over until March. " * 6


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("".join(f"[{n}] {PASSAGE}\n\n" for n in (1, 2, 3)) + "Question: when?", 3),
        ("".join(f"文档{n}：{PASSAGE}\n" for n in (1, 2)), 2),
        (
            "".join(
                f'<document index="{n}"><source>a</source>{PASSAGE}</document>' for n in range(4)
            ),
            4,
        ),
        (json.dumps({"results": [{"text": PASSAGE, "score": 0.5}] * 5}), 5),
        (f"{PASSAGE}\n[1] Smith 2020\n[2] Li 2021", 0),
        ("".join(f"{n}. {PASSAGE}\n" for n in (1, 2, 3)), 0),
    ],
    ids=range(6),
)
def test_how_chunks_are_recognised(text, count):
    assert len(chunks_in(text)) == count
    assert "Question" not in "".join(chunks_in(text))

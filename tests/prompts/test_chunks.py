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


@pytest.mark.parametrize(
    "heading",
    [
        "Source: kb/returns{}.md\n",
        "SOURCE: https://example.com/help/{}\r\n",
        "[Source: Returns policy, page {}]\n",
        "[Source: kb/{}.md] ",
        "**Source:** handbook-{}.pdf\n\n",
        "### Document: Leave and holidays {}\n",
        "--- Source: faq{}.txt ---\n",
        "Source: kb/{}.md\nScore: 0.82\nContent: ",
        "来源：退货政策{}.docx\n",
        "【来源：员工手册第{}章】",
    ],
)
@pytest.mark.parametrize("gap", ["\n\n", "\n", "\n---\n"])
def test_passages_headed_by_their_source(heading, gap):
    if heading.endswith("\n\n"):
        gap = f"\n{gap}"  # Or else the line would hang under the passage before it.
    passages = [heading.format(number) + PASSAGE for number in (7, 3, 3)]
    chunks = chunks_in("Use this context:\n" + gap.join(passages) + "\n\nQuestion: when?")
    assert [chunk.count(PASSAGE) for chunk in chunks] == [1, 1, 1]
    assert "Question" not in "".join(chunks)


@pytest.mark.parametrize(
    "text",
    [
        f"Source: kb/returns.md\n{PASSAGE}",
        f"{PASSAGE} Source: Reuters\n{PASSAGE} Source: AP\n{PASSAGE}",
        f"{PASSAGE}\nSource: Reuters\n\n{PASSAGE}\nSource: AP\n\n{PASSAGE}",
        f"{PASSAGE}\n\nSource: Reuters\n\n{PASSAGE}\n\nSource: AP",
        f"{PASSAGE}\n\nSource: Reuters\n\n{PASSAGE}\n\nSource: AP\n\n{PASSAGE}",
        f"{PASSAGE}\n(Source: Reuters)\n\n{PASSAGE}\n(Source: AP)\n\n{PASSAGE}",
        f"Source: we asked around, and nobody knew.\n{PASSAGE}\n" * 2,
        f"Document: {PASSAGE}\n{PASSAGE}\n" * 2,
        f"来源：据他本人说，这是听来的。\n{PASSAGE}\n" * 2,
        f"Sources of error\n{PASSAGE}\nSource code: see below\n{PASSAGE}\n" * 2,
        "Source: glibc\nVersion: 2.36-9\nArchitecture: amd64\nPriority: optional\nSection: libs\n\n"
        * 4,
        "Source: Guten Morgen\nTarget: Good morning\n" * 8,
        f"class Edge:\n    source: Node\n    # {PASSAGE}\n" * 2,
        f"volumes:\n  - source: ./data\n    # {PASSAGE}\n" * 2,
    ],
    ids=range(14),
)
def test_a_source_in_prose_or_in_a_record_heads_no_passage(text):
    assert chunks_in(text) == []

import io
import json

import pytest

from ctxdash.formats import Problem, json_stream

RECORDS = [
    {"n": n, "text": '中文 "quoted" \\ \u2028 😀', "more": [1.5, None, True]} for n in range(3)
]
LINES = "\n".join(json.dumps(record, ensure_ascii=False) for record in RECORDS)


@pytest.fixture(autouse=True, params=[5, 64, 100_000])
def chunk_size(request, monkeypatch):
    monkeypatch.setattr(json_stream, "_CHUNK", request.param)


def read(data):
    items = list(
        json_stream.read_values(io.BytesIO(data.encode() if isinstance(data, str) else data))
    )
    problems = {item.line: item.cause for item in items if isinstance(item, Problem)}
    return [item[1] for item in items if not isinstance(item, Problem)], problems


@pytest.mark.parametrize(
    "data",
    [
        LINES,
        "\ufeff" + LINES,
        LINES.replace("\n", "\r\n\r\n  \r\n"),
        LINES.replace("\n", "\r"),
        LINES.replace("\n", ",\n"),
        LINES.encode("utf-16"),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        "\n".join(json.dumps(record, indent=4) for record in RECORDS),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(data):
    assert read(data) == (RECORDS, {})


@pytest.mark.parametrize(
    "bad",
    [
        "not json",
        '{"n":',
        '{"n": "cut',
        "[2026-03-01 10:00] started",
        "a,b,c",
        '{"n": ' + "[" * 5000,
        "{'n': 1}",
        "[" * 5000,
    ],
    ids=len,
)
def test_a_bad_line_costs_only_itself(bad):
    values, problems = read(f'{{"n": 1}}\n{bad}\n{{"n": 3}}\nnor this\n{{"n": 5}}')
    assert values == [{"n": 1}, {"n": 3}, {"n": 5}]
    assert list(problems) == [2, 4]


def test_a_bad_element_of_an_array_costs_only_itself():
    values, problems = read(json.dumps(RECORDS, indent=2).replace('"n": 1', '"n": oops'))
    assert values == [RECORDS[0], RECORDS[2]]
    assert problems == {
        11: "not valid JSON: expecting value at line 12, column 10; skipped to line 20"
    }


@pytest.mark.parametrize(
    "data", ['[{\n  "n": oops\n}, {\n  "n": 2\n}, {\n  "n": 3\n}]', 'bad\n {"n": 2}\n {"n": 3}']
)
def test_reading_resumes_whatever_the_layout(data):
    values, problems = read(data)
    assert (values, list(problems)) == ([{"n": 2}, {"n": 3}], [1])


def test_an_array_that_is_cut_short_says_so():
    values, problems = read('[\n{"n": 1},\n')
    assert values == [{"n": 1}]
    assert "never closed" in problems[3]


def test_a_line_in_another_encoding_is_named_and_not_guessed():
    values, problems = read(b'{"n": 1}\n' + '{"t": "你好"}\n'.encode("gbk") + b'{"n": 3}')
    assert values == [{"n": 1}, {"n": 3}]
    assert "UTF-8" in problems[2]


def test_a_record_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(json_stream, "MAX_RECORD_CHARACTERS", 200)
    values, problems = read(json.dumps({"t": "x" * 5000}) + '\n{"n": 2}')
    assert values == [{"n": 2}]
    assert "over the limit" in problems[1]

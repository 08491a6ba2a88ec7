import gzip
from decimal import Decimal

import pytest
from django.core.management import CommandError

from ctxdash.store.models import Call

CLEAN = (
    "timestamp,model,input_tokens,output_tokens,cached_tokens,cost,user\n"
    "2026-03-02 15:30:00,gpt-4o,12000,100,600,0.0305,李\n"
    "2026-03-14 09:00:00,gpt-4o,500,20,0,,\n"
)
SEMICOLONS = CLEAN.replace(",", ";").replace("0.0305", "0,0305")
WANTED = [
    ("2026-03-02 15:30", 12000, 600, Decimal("0.0305"), "李"),
    ("2026-03-14 09:00", 500, 0, Decimal("0.00145"), ""),
]


@pytest.fixture
def load(command, tmp_path):
    def run(content, *flags):
        path = tmp_path / "usage.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        command("import", path, *flags)
        return [
            (f"{c.timestamp:%F %H:%M}", c.input_tokens, c.cache_read_tokens, c.cost_usd, c.user)
            for c in Call.objects.all()
        ]

    return run


SAVED = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons": "sep=;\n" + SEMICOLONS.replace("12000", "12.000").replace("2026-03-02", "02.03.2026").replace("2026-03-14", "14.03.2026"),
    "excel's unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "title, blanks and total": "Usage, March\n\n" + CLEAN.replace("\n", "\n,,,,,,\n") + "Total,,12500,120,600,0.03,\n",
    "other case": CLEAN.replace("input_tokens", " Prompt Tokens").replace("cost", "Cost (USD)"),
    "american": CLEAN.replace("12000", '"12,000"').replace("0.0305", "$0.0305").replace("2026-03-02 15:30:00", "3/2/26 3:30 PM").replace("2026-03-14", "3/14/2026"),
    "chinese dates": CLEAN.replace("2026-03-02", "2026年3月2日"),
    "named zone": CLEAN.replace("15:30:00", "23:30:00 GMT+8"),
    "zone in the header": CLEAN.replace("timestamp", "Date (UTC+8)").replace("15:30", "23:30").replace("09:00", "17:00"),
    "gzip": gzip.compress(CLEAN.encode()),
}  # fmt: skip


@pytest.mark.parametrize("name", SAVED)
def test_a_table_as_people_save_it(load, name):
    assert load(SAVED[name]) == WANTED
    assert load(CLEAN) == WANTED


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            CLEAN.replace("2026-03-02", "02/03/2026"),
            "2: timestamp: '02/03/2026 15:30:00' may have the day or the month first",
        ),
        (
            CLEAN.replace("12000", "12.000"),
            "2: input_tokens: '12.000' may be thousands or a decimal",
        ),
        (CLEAN.replace("12000", "1.2E+04"), "not a whole number written in full"),
        (CLEAN.replace("12000", "12,000"), "2: 8 cell(s), where the header has 7"),
        (CLEAN.replace("0.0305", "¥0.2"), "not in US dollars"),
        (CLEAN.replace("cached_tokens", "requests"), "adds up 600 requests"),
        (CLEAN.replace("cached_tokens", "Input Tokens"), "two columns are named"),
        (CLEAN.replace("input_tokens", "size"), "no column for input_tokens among 'timestamp'"),
        (CLEAN.replace("cached_tokens", "From cache"), "'From cache' may hold cache_read_tokens"),
        (CLEAN.replace("李", '"李'), "is a quotation mark left open?"),
        (CLEAN + ",,12500,120,600,,\n", "is this row a total?"),
        (CLEAN.encode("gbk"), "2: not UTF-8"),
        (b"PK\x03\x04", "a workbook"),
    ],
)
def test_what_could_be_misread_is_refused_with_its_cause(load, capsys, content, cause):
    with pytest.raises(CommandError):
        load(content)
    assert cause in capsys.readouterr().err


def test_columns_and_the_date_order_can_be_given(load):
    table = CLEAN.replace("input_tokens", "Size").replace("2026-03-02", "02/03/2026")
    assert load(table, "--column", "input_tokens=size", "--date-order", "day-first") == WANTED


def test_openrouters_activity(load):
    header = "generation_id,created_at,cost_total,cost_cache,byok_usage_inference,tokens_prompt,tokens_completion,tokens_reasoning,tokens_cached,model_permaslug,provider_name,cancelled,generation_time_ms"
    load(
        f"{header}\ngen-1,2026-03-02 15:30:00.120,0.0001,-0.0002,0.0035,1000,100,40,600,openai/gpt-4o,Azure,true,812\n"
    )
    columns = (
        "external_id",
        "cost_usd",
        "output_tokens",
        "reasoning_tokens",
        "status",
        "latency_ms",
    )
    assert Call.objects.values_list(*columns).get() == (
        "gen-1",
        Decimal("0.0036"),
        100,
        40,
        "aborted",
        812,
    )


def test_anthropics_column_names_leave_the_cache_out_of_input(load):
    assert load(CLEAN.replace("cached_tokens", "cache_read_input_tokens"))[0][1] == 12600


def test_a_failure_is_kept_beside_its_retry_and_row_numbers_start_anew(load):
    header = "id,created_at,time,model,input_tokens,output_tokens,status\n"
    load(f"{header}1,2026-03-01 10:00,0.8,gpt-4o,,,error\n1,2026-03-01 10:00,1.2,gpt-4o,50,1,ok")
    assert [row[1] for row in load(f"{header}1,2026-04-01 10:00,0.9,gpt-4o,70,1,ok")] == [0, 50, 70]


def test_a_short_year_that_may_come_first_is_refused(load, capsys):
    with pytest.raises(CommandError):
        load("date,model,input_tokens,output_tokens\n26/03/01,gpt-4o,5,1")
    assert "the day or the year first" in capsys.readouterr().err

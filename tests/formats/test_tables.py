import gzip
from decimal import Decimal

import pytest
from django.core.management import CommandError

from ctxdash.store.models import Call, Import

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
    "compact dates": CLEAN.replace("2026-03-02 15:30:00", "20260302153000"),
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


def causes(load, capsys, content, *flags):
    with pytest.raises(CommandError):
        load(content, *flags)
    return capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["gbk", "big5", "shift_jis", "utf-8-sig", "utf-16"])
def test_another_encoding_is_read_once_it_is_named(load, encoding):
    assert load(CLEAN.encode(encoding), "--encoding", encoding) == WANTED


def test_a_header_in_another_encoding_asks_for_it_once(load, capsys):
    table = "时间,模型,输入tokens,输出tokens\n" + "2026/03/02 10:00,gpt-4o,5,1\n" * 3
    [message, _headline] = causes(load, capsys, table.encode("gbk")).splitlines()
    assert message.endswith("name the file's encoding, or save it as UTF-8 (--encoding)")
    assert len(load(table.encode("gbk"), "--encoding", "gbk")) == 3


def test_json_takes_the_encoding_too(load):
    record = '{"user": "José", "messages": [{"role": "assistant", "content": "Sí"}]}'
    assert load(record.encode("cp1252"), "--encoding", "cp1252")[0][-1] == "José"


@pytest.mark.parametrize(
    "flag", ["--encoding=klingon", "--encoding=base64", "--time-zone=Mars", "--time-zone=../x"]
)
def test_an_unknown_encoding_or_zone_is_refused(load, flag):
    with pytest.raises(CommandError, match="is no "):
        load(CLEAN, flag)


def test_the_time_zone_is_that_of_times_which_name_none(load):
    times = ["2026-01-15 12:00", "2026-07-15 12:00", "2026-08-01T12:00:00Z", "1788264000"]
    table = "time,input_tokens,output_tokens\n" + "".join(f"{time},5,1\n" for time in times)
    assert [row[0] for row in load(table, "--time-zone", "Europe/Berlin")] == [
        "2026-01-15 11:00",
        "2026-07-15 10:00",
        "2026-08-01 12:00",
        "2026-09-01 12:00",
    ]


@pytest.mark.parametrize(
    "table",
    [
        "date,input_tokens,output_tokens\n46083.6458333333,5,1",
        "date;input_tokens;output_tokens\n46083,6458333333;5;1",
        "date,time,input_tokens,output_tokens\n46083,0.6458333333,5,1",
        "date,time,input_tokens,output_tokens\n46083,15:30,5,1",
    ],
)
def test_a_spreadsheets_serial_dates(load, table):
    assert load(table)[0][0] == "2026-03-02 15:30"


def under_the_header(row):
    return CLEAN.replace("user\n", f"user\n{row}\n")


@pytest.mark.parametrize(
    "units",
    [
        "UTC,,tokens,tokens,tokens,USD,",
        ",,(count),(count),,[$],",
        "-,-,个,个,个,美元,-",
        ",,-,-,-,$,",
    ],
)
def test_a_row_of_units_is_passed_over(load, units):
    assert load(under_the_header(units)) == WANTED


def test_a_row_of_units_gives_the_time_zone(load):
    assert load(under_the_header("UTC+8,,tokens,tokens,,,"))[0][0] == "2026-03-02 07:30"


@pytest.mark.parametrize(
    ("units", "cause"),
    [
        (",,k tokens,k tokens,,,", "'input_tokens' is counted in 'k tokens'"),
        (",,thousands,thousands,,,", "is counted in 'thousands'"),
        (",,,,,€,", "'cost' is in '€', not US dollars"),
        (",,tokens,tokens,,元,", "'cost' is in '元', not US dollars"),
    ],
)
def test_units_that_would_change_the_bill_stop_the_import(load, capsys, units, cause):
    assert cause in causes(load, capsys, under_the_header(units))
    assert not Call.objects.exists()


@pytest.mark.parametrize(
    ("total", "input_tokens", "output_tokens"),
    [
        (1100, 1000, 100),
        (1700, 1600, 100),
        (1790, 1690, 100),
        (1140, 1000, 140),
        (1830, 1690, 140),
        (1234, 1000, 100),
        ("$0.03", 1000, 100),
    ],
)
def test_the_rows_total_shows_which_counts_stand_apart(load, total, input_tokens, output_tokens):
    header = "input_tokens,output_tokens,cache_read,cache_write,reasoning_tokens,total"
    load(f"{header}\n1000,100,600,90,40,{total}")
    stored = Call.objects.values_list("input_tokens", "output_tokens", "cache_read_tokens").get()
    assert stored == (input_tokens, output_tokens, 600)


def test_only_a_row_that_is_no_call_is_taken_for_a_total(load):
    rows = [
        "feature,time,model,input_tokens,output_tokens",
        "Cart total,2026-03-02 10:00,gpt-4o,1,1",
        "Sum,2026-03-02 10:01,gpt-4o,2,1",
        "Subtotal,,gpt-4o,3,2",
        "Daily total,2026-03-02,,3,2",
        ",,gpt-4o total,3,2",
        "Grand total,,,3,2",
    ]
    assert [row[1] for row in load("\n".join(rows))] == [1, 2]


def test_a_header_is_found_though_its_first_name_is_empty(load, capsys):
    table = "Calls, by size\n,Engine,Asked,Answered\n0,gpt-4o,11,1\n1,gpt-4o,12,2\n"
    assert "among 'Engine', 'Asked', 'Answered'" in causes(load, capsys, table)


@pytest.mark.parametrize(
    ("header", "flag"),
    [
        ("When,model", "timestamp=When"),
        (",model", "timestamp=#1"),
        ("timestamp,Engine", "model=Engine"),
    ],
)
def test_a_column_whose_cells_look_like_times_or_models_is_asked_about(load, capsys, header, flag):
    table = CLEAN.replace("timestamp,model", header)
    assert flag in causes(load, capsys, table)
    assert not Call.objects.exists()
    assert load(table, "--column", flag) == WANTED


@pytest.mark.parametrize("flags", [["--column", "model="], ["--model", "gpt-4o-mini"]])
def test_the_question_can_be_answered_with_none(load, flags):
    assert len(load(CLEAN.replace("model", "Engine"), *flags)) == 2


def test_every_column_in_doubt_is_offered_at_once(load, capsys):
    table = "Day,Engine,input_tokens,output_tokens\n20260302,gpt-4o,500,20\n"
    flags = ["--column", "timestamp=Day", "--column", "model=Engine"]
    assert " ".join(flags) in causes(load, capsys, table)
    assert not Import.objects.exists()
    assert load(table, *flags) == [("2026-03-02 00:00", 500, 0, Decimal("0.00145"), "")]


def test_dates_in_doubt_are_asked_about_once_before_any_is_stored(load, capsys):
    rows = "".join(f"{day:02}/03/2026,gpt-4o,500,20\n" for day in range(1, 13))
    table = f"date,model,input_tokens,output_tokens\n{rows}"
    [line] = [line for line in causes(load, capsys, table).splitlines() if "date order" in line]
    assert ":2: '01/03/2026' may have the day or the month first" in line
    assert line.endswith("(--date-order)")
    assert not Call.objects.exists()
    assert len(load(table, "--date-order", "day-first")) == 12


def test_a_table_read_anew_is_said_to_count_twice(command, tmp_path, admin_client):
    path = tmp_path / "usage.csv"
    path.write_text(CLEAN)
    command("import", path)
    first = Import.objects.get()
    printed = command("import", path, "--time-zone", "Asia/Shanghai")
    assert f"ctxdash imports undo {first.pk}" in printed.err
    page = admin_client.get(Import.objects.first().get_absolute_url())
    assert "they now count twice" in page.text
    path.write_text(CLEAN.replace("2026-03", "2026-04").replace(",100,", ",101,"))
    assert "imports undo" not in command("import", path).err

import gzip
import io
import json
import sys

import duckdb
import numpy as np
import polars as pl
import pytest

from streamts.tables.cells import MAX_COLUMNS, open_cells
from tests.cli.tables import DAYS, MONTHS, VALUES, assert_holds, table

CLEAN = table()
NAIVE = "--model", "naive", "--levels", "none", "--horizon", 1


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        table("", "{t:%Y-%m-%d};{y}").replace(".", ","),
        table("date;mass, kg", "{t:%Y-%m-%d};{y}").replace(".", ","),
        table("Sales, by day, final\nds;y", "{t:%Y-%m-%d};{y}") + "Source: us, and them\n",
        table("a;b;c;d\nds,y"),
        table('"ds","y"', '"{t:%Y-%m-%d}","{y}"'),
        table("ds,y,remark", '{t:%Y-%m-%d},{y},"one, two;\nthree {i}"'),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n", 9),
        CLEAN.rstrip(),
    ],
    ids=lambda text: ascii(text[:40]),
)
def test_any_dialect_gives_the_same_table(read, text):
    assert_holds(read(text))


def test_flags_for_the_dialect(read, refusal):
    assert "--separator space" in refusal(table("", "{i}  {y}"))
    assert_holds(read(CLEAN.replace(",", "    "), "--separator", "space"))
    assert_holds(read(CLEAN.replace(",", "~"), "--separator", "~"))
    assert_holds(read('"An open quote\n' + CLEAN, "--skip", "1"))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_needs_its_flag(read, refusal, encoding):
    data = table("ds,°C").encode(encoding)
    assert "--encoding" in refusal(data)
    assert read(data, "--encoding", encoding).past.name == "°C"


def test_a_name_is_never_a_pattern(command, saved):
    saved(table(values=[1.0] * 9), "a1.csv")
    for name in ["a[1].csv", "a*.csv", "a?.csv", "it's.csv"]:
        path = saved(table(values=[2.0] * 9), name)
        assert command("forecast", path, *NAIVE).column("forecast", float) == [2.0]
    assert "No file or dataset" in command("forecast", path.with_name("*.csv")).error


def test_duckdb_can_reach_nothing_but_its_copy(saved):
    path = saved(CLEAN)
    with open_cells(str(path), "utf-8", None, 0) as cells:
        for setting in ["autoinstall_known_extensions", "autoload_known_extensions"]:
            assert cells.rows(f"SELECT current_setting('{setting}')") == [(False,)]
        with pytest.raises(duckdb.PermissionException):
            cells.rows(f"FROM read_csv('{path}')")


def parquet(**columns):
    data = io.BytesIO()
    pl.DataFrame(columns).write_parquet(data)
    return data.getvalue()


@pytest.mark.parametrize(
    "times", [DAYS, [day.date() for day in DAYS], [f"{day:%d/%m/%Y}" for day in DAYS]]
)
def test_parquet(read, times):
    assert_holds(read(parquet(when=times, sales=np.float32(VALUES[:40]))))


def test_parquet_with_keys_nulls_and_a_zone(read):
    times = pl.Series(DAYS[:4] * 2).dt.replace_time_zone("Asia/Tokyo")
    past = read(parquet(store=[7] * 4 + [10] * 4, ds=times, y=[1, None, 3, 4] * 2)).past
    assert past.keys == ["7", "10"]
    np.testing.assert_array_equal(past.y, [1, np.nan, 3, 4] * 2)


@pytest.mark.parametrize("data", [CLEAN.encode(), parquet(ds=DAYS, y=VALUES[:40])], ids=len)
def test_standard_input(command, monkeypatch, data):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(data))))
    assert command("forecast", "-", *NAIVE).column("forecast", float) == [VALUES[39]]


def test_parquet_from_polars_keeps_each_columns_zone(read):
    times = pl.Series(MONTHS).dt.replace_time_zone("Europe/Paris")
    data = parquet(seen=times.dt.convert_time_zone("Asia/Tokyo"), ds=times, y=VALUES[:40])
    series = read(data, "--time", "ds")
    assert (series.past.freq, series.past.zone) == ("MS", "Europe/Paris")
    assert_holds(series, MONTHS)


RECORDS = [{"ds": f"{t:%F}", "y": y, "tags": [1]} for t, y in zip(DAYS, VALUES, strict=False)]


@pytest.mark.parametrize(
    "text", [json.dumps(RECORDS, indent=2), "\n".join(map(json.dumps, RECORDS))], ids=len
)
def test_json_records(read, text):
    assert_holds(read(text))


def test_the_answer_to_a_prometheus_query(read):
    result = [
        {
            "metric": {"job": job, "__name__": "up"},
            "values": [[1_740_000_000 + 60 * i, y if i != 3 else "NaN"] for i in range(9)],
        }
        for job, y in [("a", "11"), ("b", "51.125")]
    ]
    past = read(json.dumps({"data": {"resultType": "matrix", "result": result}})).past
    assert (past.freq, past.keys) == ("min", ['up{job="a"}', 'up{job="b"}'])
    assert [np.nansum(series.y) for series in past.series()] == [88, 409]


@pytest.mark.parametrize("form", ["csv", "jsonl", "table"])
def test_a_key_cannot_steer_the_terminal(command, saved, monkeypatch, form):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    path = saved(table("unique_id,ds,y", "\x1b[2J\x9bA,{t:%F},{y}"))
    out = command("forecast", path, *NAIVE, "--format", form).out
    assert "[2J" in out and out.replace("\n", "").isprintable()


def test_gzip(command, saved):
    data = gzip.compress(CLEAN.encode())
    assert command("forecast", saved(data, "a.csv.gz"), *NAIVE).rows[0]["ds"] == "2024-02-10"
    assert "gzip" in command("forecast", saved(data[:-20], "a.csv.gz")).error


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ('"ds;\n', "opens on line 1"),
        ('{"ds": 1, "y": 2}\n{"ds": ', "JSON on line 2"),
        ('{"rows": {"a": [1]}}', "not a table"),
        ('{"status": "error", "errorType": "bad_data", "error": "parse error"}', "parse error"),
        ('{"data": {"resultType": "matrix", "result": []}}', "no rows"),
        ("ds,y\n", "no rows"),
        (parquet(ds=DAYS, y=VALUES[:40])[:-30], "Parquet"),
        (CLEAN.replace("937.75", '"937.75'), "opens on line 3"),
        ("1," * MAX_COLUMNS + "1\n", "limit"),
        (CLEAN + "9" * 3_000_000 + "\n", "line"),
    ],
    ids=lambda item: len(item),
)
def test_what_is_no_table_is_refused(refusal, text, cause):
    assert cause in refusal(text)

import datetime as dt
import io

import numpy as np
import pandas as pd
import pytest

from tests.cli.tables import DAYS, HOURS, MONTHS, VALUES, assert_holds, table

YEARS = [dt.datetime(2010 + i, 1, 1) for i in range(10)]
NAMES = [f"{month:%b}" for month in MONTHS[:12]]


def lines(*rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("times", "form"),
    [
        *((YEARS, form) for form in ["%Y", "%Y [YR%Y]", "X%Y"]),
        (YEARS[::-1], "%Y"),
        *((DAYS, form) for form in ["%F", "%m/%d/%y", "%Y%m%d"]),
        *((MONTHS, form) for form in ["%Y-%m", "%b-%y"]),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
@pytest.mark.parametrize("labels", [["East", "North", "West"], [7, 12, 40]])
def test_times_across_the_top(read, times, form, labels):
    text = "Source,Example,\n\nUpdated,2024-01-31,\n\n" + lines(
        ["Name", "Opened", *(f"{t:{form}}" for t in times), "Total", ""],
        *(
            [label, f"2001-05-0{k + 1}", *(k + t.toordinal() for t in times), 9, ""]
            for k, label in enumerate(labels)
        ),
        ["Source: us"],
    )
    past = read(text).past
    assert past.keys == list(map(str, labels))
    for k, series in enumerate(past.series()):
        assert series.times.view("M8[us]").tolist() == sorted(times)
        assert series.y.tolist() == [k + t.toordinal() for t in sorted(times)]


def test_empty_cells_and_errors_in_a_wide_table(read, capsys):
    text = lines(["id", *range(2010, 2014)], ["a", "", "", 1, 2], ["b", 3, "oops", 5, 6])
    np.testing.assert_array_equal(read(text).past.y, [np.nan, np.nan, 1, 2, 3, np.nan, 5, 6])
    assert "'oops' on line 3" in capsys.readouterr().err


def test_a_spreadsheets_days_across_the_top(read):
    assert_holds(read(lines(["item\0", *range(45_292, 45_332)], ["a", *VALUES[:40]])))


def test_a_wide_parquet_file(read):
    frame = pd.DataFrame([VALUES[:40]], columns=[f"{day:%F}" for day in DAYS]).assign(item="a")
    assert_holds(read(frame.to_parquet()))


@pytest.mark.parametrize("corner", ["Year", ""])
def test_a_year_by_twelve_months(read, corner):
    values = VALUES[:40] + [""] * 8
    rows = [[2019 + i, *values[12 * i : 12 * i + 12], 99.5 + i] for i in range(4)]
    text = lines([corner, *NAMES, "Annual"], *rows, ["Average", *[5] * 13])
    series = read(text)
    assert_holds(series, MONTHS)
    assert series.past.keys is None and not series.past.features


def test_one_month_can_still_be_chosen(read):
    text = lines(["Year", *NAMES], *([t.year, *range(i, i + 12)] for i, t in enumerate(YEARS)))
    assert_holds(read(text, "--value", "feb"), YEARS, range(1, 11))


def test_months_by_years_and_days_by_hours(read):
    rows = [[name, *VALUES[i:36:12]] for i, name in enumerate(NAMES)]
    assert_holds(read(lines(["Month", 2019, 2020, 2021], *rows)), MONTHS[:36])
    rows = [[f"{day:%F}", *VALUES[24 * i : 24 * i + 24]] for i, day in enumerate(DAYS[:5])]
    assert_holds(read(lines(["date", *(f"{t:%H:%M}" for t in HOURS[:24])], *rows)), HOURS[:120])


def test_months_across_need_their_year(refusal):
    assert "year" in refusal(lines(["item", *NAMES], ["a", *range(12)], ["b", *range(12)]))


def test_numbers_that_only_look_like_years_stay_where_they_are(read):
    text = table("date,2001,2002,2003", "{t:%F},{i},{y},{i}")
    assert_holds(read(text, "--value", "2002"))
    text = table("name,a,b,c", lambda t, y, i: f"x,{2000 + i},{2001 + i},{2002 + i}")
    assert read(text, "--value", "b").past.y.tolist() == list(range(2001, 2041))


@pytest.mark.parametrize(
    ("header", "month", "others"),
    [
        ("when", "{t:%Y %b}", ["2019", "2020", *(f"2019 Q{q}" for q in range(1, 5))]),
        ("when", "{t:%Y-%m}", ["2019", "2020-Q1"]),
        ("year,period", "{t:%Y,M%m}", ["2019,M13", "2020,M13"]),
        ("year,month", "{t:%Y,%B}", ["2019,Total", "2020,Total"]),
    ],
)
def test_mixed_periods(read, capsys, header, month, others):
    text = lines([header, "y"], *([label, 5] for label in others))
    assert_holds(read(text + table("", month + ",{y}", MONTHS)), MONTHS)
    assert f"40 monthly rows, and left out {len(others)} rows" in capsys.readouterr().err


@pytest.mark.parametrize("times", [DAYS, HOURS[:50], MONTHS], ids=len)
def test_a_workbook(read, refusal, capsys, times):
    data = io.BytesIO()
    with pd.ExcelWriter(data) as book:
        pd.DataFrame({"y": [1, 2, 3]}).to_excel(book, sheet_name="Cover", index=False)
        frame = pd.DataFrame({"when": times, "store": 7, "sales": VALUES[: len(times)]})
        frame.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    assert_holds(read(data.getvalue()), times)
    assert "'Cover', pass --sheet" in capsys.readouterr().err
    assert read(data.getvalue(), "--sheet", "Cover").past.y.tolist() == [1, 2, 3]
    assert "'Cover', 'Data'" in refusal(data.getvalue(), "--sheet", "x")
    assert "workbook" in refusal(data.getvalue()[:-99])


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("freq", ["Y", "Q", "M", "W", "W-TUE", "W-SAT", "D", "B", "h", "15min"])
def test_parquet_with_periods(read, freq):
    periods = pd.period_range("1969-12-20", periods=20, freq=freq)
    data = pd.DataFrame({"sales": VALUES[:20]}, periods).to_parquet()
    assert_holds(read(data), periods.start_time.to_pydatetime().tolist())


@pytest.mark.parametrize("freq", ["h", "D"])
def test_parquet_with_a_fixed_offset(read, freq):
    times = pd.date_range("2024-01-01T00:00+05:30", periods=20, freq=freq)
    frame = pd.DataFrame({"ds": times, "y": VALUES[:20]})
    ours, theirs = read(frame.to_parquet()).past, read(frame.to_csv(index=False)).past
    assert ours.labels(ours.times) == theirs.labels(theirs.times)

import datetime as dt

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


@pytest.mark.parametrize("label", ["{}", "FY{}", "{}-{}", "{}/20{}"])
@pytest.mark.parametrize("layout", ["across", "down", "long"])
def test_years_that_run_from_april(read, label, layout):
    names, years = NAMES[3:] + NAMES[:3], [label.format(2019 + i, 20 + i) for i in range(3)]
    values = np.reshape(VALUES[3:39], (3, 12))
    if layout == "down":
        text = lines(["", 2019, 2020, 2021], *([n, *values[:, i]] for i, n in enumerate(names)))
    elif layout == "across":
        text = lines(["Year", *names], *([year, *values[i]] for i, year in enumerate(years)))
    else:
        rows = ([years[i], names[j], y] for (i, j), y in np.ndenumerate(values))
        text = lines(["Fiscal year", "Month", "y"], *rows)
    assert_holds(read(text), MONTHS[3:39], VALUES[3:39])


def test_a_series_that_begins_in_april_has_calendar_years(read):
    rows = [["a", t.year, t.month, 1] for t in MONTHS[3:]]
    rows += [["b", t.year, t.month, 2] for t in MONTHS]
    a, b = read(lines(["id", "year", "month", "y"], *rows)).past.series()
    assert a.times.view("M8[us]").tolist() == MONTHS[3:]
    assert b.times.view("M8[us]").tolist() == MONTHS


def test_fiscal_years_whose_start_does_not_show(refusal):
    rows = ([f"{2019 + i}-{20 + i}", *range(12)] for i in range(3))
    assert "'2019-20' begins" in refusal(lines(["Year", *NAMES], *rows))


@pytest.mark.parametrize("form", ["%G%V", "%G%V.0", "%G-%V"])
def test_a_year_and_its_week_in_one_cell(read, form):
    weeks = [dt.datetime(2020, 9, 7) + dt.timedelta(weeks=i) for i in range(40)]
    assert_holds(read(table("week,y", f"{{t:{form}}},{{y}}", weeks)), weeks)


def test_a_year_and_its_quarter_in_one_cell(read):
    text = table("quarter,y", lambda t, y, i: f"{2019 + i // 4}-{1 + i % 4},{y}", MONTHS[::3])
    assert_holds(read(text), MONTHS[::3])


def test_names_make_better_keys_than_numbers_and_a_year_may_have_a_footnote(read):
    header = ["state", "country", "lat", 2020, 2021, "2022*"]
    rows = [[a, b, 1.5 + i, 1, 2, 3] for i, (a, b) in enumerate(["xA", "xB", "yB"])]
    past = read(lines(header, *rows)).past
    assert (past.keys, past.y.tolist()) == (["x/A", "x/B", "y/B"], [1, 2, 3] * 3)


@pytest.mark.parametrize("total", ["2024-01", "2024"])
def test_a_total_among_days_is_not_a_day(refusal, total):
    rows = [[f"{day:%F}", 1] for day in DAYS[1:]]
    text = lines(["date", "y"], *rows[:30], [total, 30], *rows[30:])
    assert f"'{total}' on line 32" in refusal(text)


def test_two_tables_are_not_read_as_one(refusal):
    first, second = ([[f"{day:%F}", 1] for day in days] for days in (DAYS[:20], DAYS[20:]))
    assert "line 22" in refusal(lines(["date", "sales"], *first, ["date", "returns"], *second))
    rows = (a + b for a, b in zip(first, second, strict=True))
    assert "--time" in refusal(lines(["date", "a", "date.1", "b"], *rows), "--value", "b")


def test_numbered_columns_may_be_times(refusal):
    text = lines(["Year", *range(1, 13)], *([2010 + i, *range(i, i + 12)] for i in range(9)))
    assert "If each is a time" in refusal(text)


def test_seasons_that_run_from_week_40(read):
    weeks = [dt.datetime(2017, 10, 2) + dt.timedelta(weeks=i) for i in range(110)]
    rows = ([f"{2017 + i // 52}-{18 + i // 52}", f"{t:%V}", i] for i, t in enumerate(weeks))
    assert_holds(read(lines(["year", "week", "y"], *rows)), weeks, range(110))


def test_a_week_that_its_year_lacks(refusal):
    rows = [[2014, 52, 1], [2014, 53, 2], [2015, 1, 3], [2015, 2, 4]]
    assert "'2014 W53' on line 3" in refusal(lines(["year", "week", "y"], *rows))


def test_keys_that_look_like_periods_are_kept(read):
    keys = ["M01", "M02", "M13", "Total"]
    rows = ([f"{day:%F}", key, 1] for day in DAYS for key in keys)
    assert read(lines(["date", "machine", "y"], *rows)).past.keys == keys


def test_hours_by_days(read):
    rows = [[f"{t:%H:%M}", *VALUES[i:120:24]] for i, t in enumerate(HOURS[:24])]
    assert_holds(read(lines(["time", *(f"{day:%F}" for day in DAYS[:5])], *rows)), HOURS[:120])


@pytest.mark.parametrize("dash", ["-", " - "])
def test_a_span_of_hours_is_its_start(read, dash):
    text = table(
        "date,slot,y", lambda t, y, i: f"{t:%F,%H:%M}{dash}{t.hour + 1:02}:00,{y}", HOURS[:120]
    )
    assert_holds(read(text), HOURS[:120])


def test_spans_of_hours_across_the_top(read):
    rows = [[f"{day:%F}", *VALUES[24 * i : 24 * i + 24]] for i, day in enumerate(DAYS[:5])]
    spans = (f"{hour:02}:00-{(hour + 1) % 24:02}:00" for hour in range(24))
    assert_holds(read(lines(["Giorno", *spans], *rows)), HOURS[:120])


def test_the_sunrise_is_not_the_time(read):
    assert_holds(read(table("date,sunrise,y", lambda t, y, i: f"{t:%F},08:{59 - i},{y}")))

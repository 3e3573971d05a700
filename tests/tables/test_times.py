import datetime as dt
import zoneinfo

import pytest

from tests.cli.tables import DAYS, HOURS, MONTHS, START, assert_holds, table

QUARTERS = MONTHS[::3]
YEARS = [dt.datetime(1990 + i, 1, 1) for i in range(30)]
WEEKS = [START + dt.timedelta(weeks=i) for i in range(60)]
SPELLINGS = [
    *((DAYS, form) for form in ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%Y%m%d"]),
    *((DAYS, form) for form in ["%d/%m/%y", "%m-%d-%y", "%d-%b-%y", "%d%b%Y", "%B %d, %Y"]),
    *((DAYS, form) for form in ["%A, %d %B %Y", "%Y.%m.%d", "%Y-%m-%d 00:00:00.000"]),
    *((HOURS, form) for form in ["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H.%M"]),
    *((HOURS, form) for form in ["%m/%d/%Y %I:%M %p", "%Y%m%d%H", "%Y%m%dT%H%M%S", "%Y%m%d:%H%M"]),
    *((HOURS, form) for form in ["%a, %d %b %Y %H:%M:%S GMT", "%Y-%m-%d %I:%M:%S %p", "%FT%H"]),
    *((MONTHS, form) for form in ["%Y-%m", "%m/%Y", "%b %Y", "%b-%y", "%Y %b", "%YM%m", "%Y%m"]),
    (MONTHS, "%d/%m/%Y"),
    (MONTHS, "%m/%d/%Y"),
    (WEEKS, "%G-W%V"),
    (YEARS, "%Y"),
]


@pytest.mark.parametrize(("times", "form"), SPELLINGS, ids=[form for _, form in SPELLINGS])
def test_spellings(read, times, form):
    assert_holds(read(table("date,y", f'"{{t:{form}}}",{{y}}', times)), times)


@pytest.mark.parametrize(
    ("times", "header", "spell"),
    [
        (DAYS, "date", lambda t: f"{t.month}/{t.day}/{t.year}"),
        (DAYS, "date", lambda t: (t - dt.datetime(1899, 12, 30)).days),
        (HOURS, "date", lambda t: f"{(t - dt.datetime(1899, 12, 30)) / dt.timedelta(1):.6f}"),
        (HOURS, "timestamp", lambda t: int(t.replace(tzinfo=dt.UTC).timestamp())),
        (HOURS, "timestamp", lambda t: int(t.replace(tzinfo=dt.UTC).timestamp()) * 1000),
        (HOURS, "when", lambda t: f"{t:%d.%m.%Y %H:%M}".removesuffix(" 00:00")),
        (QUARTERS, "quarter", lambda t: f"{t.year}Q{t.month // 3 + 1}"),
        (QUARTERS, "quarter", lambda t: f"Q{t.month // 3 + 1} {t.year}"),
        (QUARTERS, "year,quarter", lambda t: f"{t.year},Q{t.month // 3 + 1}"),
        (MONTHS, "time", lambda t: f"{t.year + (t.month - 1) / 12:.3f}"),
        (MONTHS, "Month,Year", lambda t: f"{t:%B,%Y}"),
        (MONTHS, "year,month", lambda t: f"{t.year},{t.month}"),
        (MONTHS, "Year,Period", lambda t: f"{t:%Y,M%m}"),
        (HOURS, "station,measured", lambda t: f"44,{t:%Y%m%d%H}"),
        (HOURS, "when", lambda t: int(t.replace(tzinfo=dt.UTC).timestamp())),
        (WEEKS, "year,week", lambda t: f"{t:%G,%V}"),
        (DAYS, "YEAR,DOY", lambda t: f"{t:%Y,%j}"),
        (HOURS, "year,month,day,hour", lambda t: f"{t.year},{t.month},{t.day},{t.hour}"),
        (HOURS, "Date,Time", lambda t: f"{t:%d/%m/%Y,%H.%M}"),
        (HOURS, "Date,Time", lambda t: f"{t:%Y%m%d,%H:%M:%S}"),
        (HOURS, "Date,Hour", lambda t: f"{t - dt.timedelta(hours=1):%F},{t.hour or 24}"),
        (HOURS, "date,stamp,hour", lambda t: f"{t:%F,%F %T,%H}"),
    ],
)
def test_numbers_and_parts(read, times, header, spell):
    assert_holds(read(table(f"{header},sales", lambda t, y, i: f"{spell(t)},{y}", times)), times)


def test_parts_without_a_header(read):
    text = table("", "{t:%Y;%m};{i}.5;{y:8}", MONTHS)
    assert_holds(read(text, "--value", "#3"), MONTHS)
    assert_holds(read(text, "--time", "#0+#1", "--value", "3"), MONTHS)


def test_short_years_of_the_last_century(read):
    months = [dt.datetime(1960 + i // 12, i % 12 + 1, 1) for i in range(200)]
    assert_holds(read(table("month,y", "{t:%b-%y},{y}", months)), months)


def test_day_or_month_first_needs_the_flag(read, refusal):
    text = table(row="{t:%d/%m/%Y},{y}", times=DAYS[:12])
    assert "--time-format day-first or --time-format month-first" in refusal(text)
    assert_holds(read(text, "--time-format", "day-first"), DAYS[:12])
    assert_holds(read(text, "--time-format", "%d/%m/%Y"), DAYS[:12])
    assert read(text, "--time-format", "month-first").past.freq == "MS"


def test_both_orders_in_one_column_are_refused(refusal):
    text = table(row="{t:%d/%m/%Y},{y}").replace("20/01", "01/20")
    assert "'01/20/2024' on line 21" in refusal(text)


def test_offsets_across_a_change_of_clocks(read):
    paris, start = zoneinfo.ZoneInfo("Europe/Paris"), dt.datetime(2024, 10, 20)
    hours = [start + dt.timedelta(hours=i) for i in range(300)]
    local = [hour.replace(tzinfo=dt.UTC).astimezone(paris) for hour in hours]
    for form in ["{t},{y}", "{t:%d/%m/%Y %H:%M %z},{y}"]:
        series = read(table(row=form, times=local))
        assert_holds(series, hours)
        assert series.past.labels(series.past.times[-1:]) == [local[-1].isoformat()]

    days = [start + dt.timedelta(days=i) for i in range(20)]
    assert_holds(read(table(row="{t},{y}", times=[d.replace(tzinfo=paris) for d in days])), days)


@pytest.mark.parametrize("zone", ["+01:00", " EST"])
def test_a_zone_is_never_ignored(refusal, zone):
    text = table(row="{t},{y}", times=HOURS).replace("05:00:00", "05:00:00" + zone)
    assert "Cannot read the time" in refusal(text)


def test_step_numbers(read):
    past = read(table("t,y", "{i}0,{y}")).past
    assert (past.freq, past.times.tolist()) == (10, list(range(0, 400, 10)))
    assert not read(table(row="{t:%Y},{y}", times=YEARS), "--time-format", "steps").past.dated


def test_a_wrong_format_names_the_flag(refusal):
    assert "--time-format" in refusal(table(), "--time-format", "%d/%m/%Y")
    assert "--time-format" in refusal(table(), "--time-format", "%Q")
    assert "--time-format" in refusal(table(), "--time-format", "ms")


@pytest.mark.parametrize("form", ["%B %d", "%d-%b", "%a %d %b", "%b %d %H:%M:%S", "%d/%m %H:%M"])
def test_dates_with_no_year_are_refused(refusal, form):
    assert "no year" in refusal(table(row=f"{{t:{form}}},{{y}}"))


def test_a_year_can_be_given(read, refusal):
    assert "no year" in refusal(table("day,month,y", "{t.day},{t.month},{y}"))
    assert_holds(read(table("year,day,y", "{t:%Y,%B %d},{y}"), "--time", "year,day"))
    ends = [dt.datetime(2001 + i, 3, 1) for i in range(20)]
    text = table(row="{t:%b-%y},{y}", times=ends)
    assert "--time-format '%b-%y'" in refusal(text)
    assert_holds(read(text, "--time-format", "%b-%y"), ends)


@pytest.mark.parametrize("form", ["{0}-{2:02}", "{0}/{2:02}", "{0}\u2013{1}", "{0}-{1}", "FY{0}"])
@pytest.mark.parametrize("years", [YEARS, YEARS[10:22]], ids=len)
def test_fiscal_years(read, form, years):
    def row(t, y, i):
        return f"{form.format(t.year, t.year + 1, (t.year + 1) % 100)},{y}"

    assert_holds(read(table("year,sales", row, years)), years)


def test_years_beside_values_that_are_all_named(read):
    past = read(table("Year,a,b", "{t:%Y},{y},{i}", YEARS), "--value", "a,b").past
    assert past.times.view("M8[us]").tolist() == YEARS * 2


@pytest.mark.parametrize(
    ("times", "start", "between", "end"),
    [
        (HOURS, "%d.%m.%Y %H:%M", " - ", "%d.%m.%Y %H:%M"),
        (HOURS, "%d/%m/%Y %T (CET)", " - ", "%d/%m/%Y %T (CET)"),
        (HOURS, "%Y-%m-%dT%H:%MZ", "/", "%Y-%m-%dT%H:%MZ"),
        (HOURS, "%d %b %Y %H:%M", " to ", "%H:%M"),
        (WEEKS, "%Y-%m-%d", "/", "%Y-%m-%d"),
        (WEEKS, "%m/%d/%Y", " \u2013 ", "%m/%d/%Y"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_a_span_of_time_is_its_start(read, times, start, between, end):
    step = times[1] - times[0]
    text = table(row=lambda t, y, i: f"{t:{start}}{between}{t + step:{end}},{y}", times=times)
    assert_holds(read(text), times)
    if start == end and "(" not in start:
        assert_holds(read(text, "--time-format", start + between + end), times)


def test_a_day_may_end_at_24_hours(read):
    def row(t, y, i):
        return f"{t - dt.timedelta(hours=1):%d/%m/%Y},{t.hour or 24}:00,{y}"

    assert_holds(read(table("date,time,y", row, HOURS[1:])), HOURS[1:])

import datetime as dt

import pandas as pd
import pytest

from tests.cli.tables import HOURS, MONTHS, START, VALUES, assert_holds, table
from tests.tables.test_roles import registers

ROW = "{t},{y}"


@pytest.mark.parametrize("freq", ["h", "15min"])
def test_an_empty_row_in_the_hour_that_the_clocks_skip(read, freq):
    times = pd.date_range("2025-03-29", "2025-03-31 23:59", freq=freq)
    values = ["" if (t.day, t.hour) == (30, 2) else 5 for t in times]
    past = read(table(row=ROW, times=times, values=values), "--tz", "Europe/Berlin").past
    assert past.y.tolist() == [5] * (len(times) // 72 * 71) and past.lengths() == len(past.y)


def test_events_between_a_loggers_readings(read):
    events = [START + dt.timedelta(minutes=m) for m in (-20, 4, 600, 47 * 60 + 12)]
    text = table(row=ROW, times=HOURS[:48]) + table("", "{t},", events)
    series = read(text)
    assert_holds(series, HOURS[:48])
    assert not len(series.future.y)


@pytest.mark.parametrize(
    ("steps", "finer", "freq"),
    [(HOURS, "15min", "h"), (HOURS[:60], "min", "h"), (MONTHS, "D", "MS")],
)
def test_a_column_that_is_filled_less_often(read, steps, finer, freq):
    values = dict(zip(steps[:-2], VALUES, strict=False)) | dict.fromkeys(steps[9:11], "")
    times = pd.date_range(steps[0], steps[-1], freq=finer)
    series = read(table(row=ROW, times=times, values=[values.get(t, "") for t in times]))
    assert series.past.freq == freq
    assert_holds(series, steps[:-2], [float("nan") if y == "" else y for y in values.values()])
    assert series.future.times.view("M8[us]").tolist() == steps[-2:]


def test_no_series_is_forecast_for_hours_that_it_never_has(command, saved):
    flags = "--time=0+1", "--key=Register", "--model=naive", "--levels=none", "--horizon=24"
    rows = command("forecast", saved(registers()), *flags).rows
    hours = {int(row["ds"][11:13]): row["unique_id"] for row in rows}
    assert len(rows) == 24
    assert hours == {hour: "Day" if 7 <= hour < 22 else "Night" for hour in range(24)}


@pytest.mark.parametrize(("level", "flags"), [(5_000, []), (1, ["--repeats=last"])])
def test_readings_get_no_advice_to_fill_in_zeros(read, capsys, level, flags):
    times = [t for t in HOURS if t.timestamp() // 3_600 % 11 in (0, 1, 5)]
    read(table(row=ROW, times=times, values=range(level, level + 400)), "--freq=h", *flags)
    err = capsys.readouterr().err
    assert "Most steps have no row" in err and "--absent zero" not in err

import datetime as dt

import numpy as np
import pandas as pd
import pytest

from tests.cli.tables import DAYS, HOURS, START, assert_holds, table

ROW = "{t},{y}"


@pytest.mark.parametrize(
    ("freq", "n", "periods"),
    [
        ("10s", 800, [360]),
        ("15min", 400, [96]),
        ("90min", 100, [16]),
        ("h", 400, [24, 168]),
        ("h", 100, [24]),
        ("h", 30, [24]),
        ("h", 20, [1]),
        ("D", 100, [7]),
        ("D", 800, [7, 365]),
        ("B", 100, [5]),
        ("W", 120, [52]),
        ("4W", 40, [13]),
        *((freq, 40, [12]) for freq in ["MS", "ME", "BMS", "BME"]),
        ("QS", 40, [4]),
        ("QE", 40, [4]),
        ("2QS", 40, [2]),
        ("YE", 40, [1]),
    ],
)
def test_frequency_and_periods(read, freq, n, periods):
    steps = [i for i in range(n) if i % 11 != 5]
    times = pd.date_range("2001-01-01", periods=n, freq=freq)[steps].to_pydatetime().tolist()
    series = read(table(row=ROW, times=times, values=steps))
    assert (series.past.freq, series.periods) == (freq, periods)
    assert (series.past.steps - series.past.steps[0]).tolist() == steps
    assert_holds(series, times, steps)


def test_the_season_of_undated_steps(read):
    rng, t = np.random.default_rng(0), np.arange(400)
    noise = rng.normal(size=400)
    for y, period in [(0.1 * t + 3 * np.sin(2 * np.pi * t / 17) + noise, 17), (noise, 1), (t, 1)]:
        assert read(table("y", "{y}", HOURS, y)).periods == [period]


def test_jitter_is_taken_out_and_reported(read, capsys):
    jitter = np.random.default_rng(0).integers(-20, 20, len(HOURS)).tolist()
    times = [t + dt.timedelta(seconds=s) for t, s in zip(HOURS, jitter, strict=True)]
    assert_holds(read(table(row=ROW, times=times)), HOURS)
    assert "to the nearest step" in capsys.readouterr().err


@pytest.mark.parametrize(("rule", "y"), [("first", 2), ("last", 4), ("mean", 3), ("sum", 12)])
def test_repeats_need_a_rule(read, refusal, rule, y):
    text = table(times=[DAYS[0], *[DAYS[1]] * 4, DAYS[2]], values=[1, "", 2, 4, "", 9])
    assert "2024-01-02 is repeated" in refusal(text) and "--repeats" in refusal(text)
    assert read(text, "--repeats", rule, "--empty=missing").past.y.tolist() == [1, y, 9]


@pytest.mark.parametrize("freq", ["D", "W", "MS", "ME", "QS", "QE"])
def test_a_coarser_frequency_is_resampling(read, refusal, freq):
    times = pd.date_range("2024-02-14 20:00", "2025-02-13 07:00", freq="4h")
    text = table(row=ROW, times=times, values=range(len(times)))
    assert "--repeats" in refusal(text, "--freq", freq)
    sums = pd.Series(range(len(times)), times).resample(freq).sum()[:-1]
    series = read(text, "--freq", freq, "--repeats", "sum")
    assert_holds(series, sums.index.to_pydatetime().tolist(), [np.nan, *sums[1:]])


def test_resampling_needs_a_whole_step(refusal):
    assert "finer --freq" in refusal(table(), "--freq", "YS", "--repeats", "sum")


def test_events_can_be_counted(read):
    minutes = np.sort(np.random.default_rng(0).integers(0, 20 * 1_440, 60))
    times = pd.Timestamp(START) + pd.to_timedelta(minutes, "min")
    past = read(table("when", "{t}", times), "--freq", "D", "--repeats", "count").past.dense()
    counts = pd.Series(1, times).resample("D").count()
    assert past.y[1:].tolist() == counts[1 : len(past.y)].tolist() and 0 in past.y


def test_rare_sales_are_daily(read):
    days = np.cumsum(np.random.default_rng(0).integers(2, 30, 40)).tolist()
    assert read(table(times=[START + dt.timedelta(day) for day in days])).past.freq == "D"


def test_a_weekend_among_business_days_is_reported(read, capsys):
    days = pd.bdate_range("2024-01-01", periods=200).to_pydatetime().tolist()
    text = table(times=[*days, days[-1] + dt.timedelta(days=1)])
    assert_holds(read(text), days)
    assert "--freq D" in capsys.readouterr().err
    assert len(read(text, "--freq", "D").past.y) == 201


def test_a_frequency_that_cannot_be_had(refusal):
    assert "--freq" in refusal(table(times=DAYS[:1]))
    assert "step numbers" in refusal(table(), "--freq", "2")
    assert "fortnight" in refusal(table(), "--freq", "fortnight")


def is_shop_open(t):
    return (t.weekday() < 5 and (9 <= t.hour < 12 or 13 <= t.hour < 17)) or (
        t.weekday() == 5 and 9 <= t.hour < 12
    )


@pytest.mark.parametrize(
    ("step", "n_days", "is_open", "freq", "periods"),
    [
        (
            "30min",
            40,
            lambda t: t.weekday() < 5 and 9 <= t.hour < 16,
            "Mon-Fri 09:00-16:00",
            [14, 70],
        ),
        ("h", 12, lambda t: t.weekday() < 5 and 9 <= t.hour < 16, "Mon-Fri 09:00-16:00", [7, 35]),
        ("h", 5, lambda t: t.hour < 2 or t.hour > 19, "Mon-Sun 00:00-02:00,20:00-24:00", [6]),
        ("h", 41, is_shop_open, "Mon-Fri 09:00-12:00,13:00-17:00; Sat 09:00-12:00", [38]),
        ("D", 90, lambda t: t.weekday() > 0, "Tue-Sun", [6]),
        ("D", 90, lambda t: t.weekday() in (0, 2, 4), "Mon,Wed,Fri", [3]),
    ],
)
@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_opening_hours(read, command, saved, step, n_days, is_open, freq, periods, zone):
    times = [t for t in pd.date_range("2024-03-04", "2024-07-01", freq=step, tz=zone) if is_open(t)]
    times = [t for t in times if t.dayofyear != 91]  # the clocks change
    n = sum((t - times[0]).days < n_days for t in times)
    text = table(row=ROW, times=times[:n], values=range(n))
    series = read(text)
    assert (series.past.freq, series.periods) == (f"{step} {freq}", periods)
    result = command(
        "forecast", saved(text), "--model", "naive", "--levels", "none", "--horizon", 9
    )
    spell = pd.Timestamp.isoformat if step != "D" else "{:%F}".format
    assert result.column("ds") == [spell(t) for t in times[n : n + 9]]


def test_chance_gaps_are_no_opening_hours(read):
    rng = np.random.default_rng(0)
    for step, n, share in [("h", 100, 0.5), ("h", 700, 0.3), ("D", 30, 0.6), ("D", 400, 0.2)]:
        times = pd.date_range("2024-01-01", periods=n, freq=step)[rng.random(n) < share]
        assert read(table(row=ROW, times=times)).past.freq == step


def test_rows_outside_opening_hours_are_reported(read, refusal, capsys):
    assert len(read(table(), "--freq", "D Mon-Sat").past.y) == 35
    assert "5 rows at other times, from 2024-01-07" in capsys.readouterr().err
    assert "whole number of steps" in refusal(table(), "--freq", "h Mon 09:00-09:30")


def test_advice_on_repeats_fits_their_cause(refusal):
    assert "copies, pass --repeats first" in refusal(table() + table(""))
    hours = refusal(table("hour,load", "{t.hour},{y}", HOURS))
    assert "--time none" in hours and "--repeats" not in hours
    areas = table("ds,area,y", "{t:%F},1,{y}") + table("", "{t:%F},2,{i}")
    assert "--key are 'area'" in refusal(areas)
    minutes = np.random.default_rng(0).integers(0, 50_000, 400).tolist()
    events = table(row=ROW, times=[START + dt.timedelta(minutes=m) for m in minutes])
    assert "Pass --freq" in refusal(events) and "Pass --freq" in refusal(events, "--repeats", "sum")


def test_late_events_that_thin_out_are_no_strays(read):
    days = [0, 1, 21, 24, 2, 1, 105, 3, 2, 231, 1, 0, 574, 2, 3, 4]
    text = table(times=[START + dt.timedelta(days=day) for day in days], values=[1] * len(days))
    assert read(text, "--freq=D", "--repeats=sum").past.y.sum() == len(days)

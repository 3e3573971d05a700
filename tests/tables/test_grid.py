import datetime as dt

import numpy as np
import pandas as pd
import pytest

from tests.cli.tables import DAYS, HOURS, START, VALUES, assert_holds, table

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


@pytest.mark.parametrize(("rule", "y"), [("first", 2), ("last", 4), ("mean", 3), ("sum", 6)])
def test_repeats_need_a_rule(read, refusal, rule, y):
    text = table(times=[DAYS[0], *[DAYS[1]] * 4, DAYS[2]], values=[1, "", 2, 4, "", 9])
    assert "2024-01-02 is repeated" in refusal(text) and "--repeats" in refusal(text)
    assert read(text, "--repeats", rule).past.y.tolist() == [1, y, 9]


@pytest.mark.parametrize("freq", ["D", "MS", "ME", "QS", "QE"])
def test_a_coarser_frequency_is_resampling(read, refusal, freq):
    times = [START + dt.timedelta(hours=7 * i + 20) for i in range(400)]
    text = table(row=ROW, times=times)
    assert "--repeats" in refusal(text, "--freq", freq)
    sums = pd.Series(VALUES, times).resample(freq).sum()
    series = read(text, "--freq", freq, "--repeats", "sum")
    assert_holds(series, sums.index.to_pydatetime().tolist(), sums.tolist())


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

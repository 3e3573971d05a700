import datetime as dt
import json
import zoneinfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as hs
from river import linear_model, preprocessing, time_series

import streamts as st
from tests.keyed.events import event, feed, hour, messy_events, statuses
from tests.series import CYCLE

SEASONAL = {
    "compiled": st.SNARIMAX(0, 0, 0, m=4, sd=1),
    "pipeline": preprocessing.StandardScaler() | st.SNARIMAX(0, 0, 0, m=4, sd=1),
    "river": time_series.SNARIMAX(
        0, 0, 0, m=4, sd=1, regressor=linear_model.LinearRegression(intercept_lr=0)
    ),
}
each_kind = pytest.mark.parametrize("model", SEASONAL.values(), ids=SEASONAL)


def last_value(freq, **settings):
    return st.Panel(st.SeasonalNaive(), freq, **settings)


@each_kind
def test_an_absent_event_is_a_missing_step(model):
    steps = [t for t in range(200) if t != 193]
    result = feed(st.Panel(model, "h", 4), [*map(hour, steps)], [CYCLE[t] for t in steps])[-1]
    assert result["forecast"] == pytest.approx([0, 10, 20, 30], abs=1)
    assert result["forecast_ds"] == [hour(t).isoformat() for t in range(200, 204)]


@each_kind
def test_duplicates_and_late_events_teach_nothing(model):
    panel = st.Panel(model, "h", 2, history=8)
    last = feed(panel, [*map(hour, range(20))], CYCLE[:20])[-1]
    again = feed(panel, [hour(19), hour(3), hour(-100_000)], [CYCLE[19], 99, 99])
    assert statuses(again) == ["duplicate", "late", "late"]
    assert again[1]["ds"] == hour(3).isoformat()
    for result in again:
        assert (result["forecast"], result["forecast_ds"]) == (
            last["forecast"],
            last["forecast_ds"],
        )


@settings(deadline=None, max_examples=60)
@given(hs.integers(0, 20), hs.integers(0, 300), hs.integers(0, 300))
def test_a_replay_leaves_the_models_as_if_sent_once(seed, a, b):
    events, (restart, crash) = messy_events(seed=seed), sorted((a, b))
    once, twice = (st.Panel(st.SNARIMAX(1, 1, 1), "h") for _ in range(2))
    for item in events:
        once.process(item)
    for item in events[:crash] + events[restart:]:
        twice.process(item)
    assert twice.forecast_many().equals(once.forecast_many())
    assert [st.dumps(twice[key]) for key in twice] == [st.dumps(once[key]) for key in once]


@each_kind
def test_interleaved_keys_learn_alone(model):
    panel = st.Panel(model, "h")
    for t in range(30):
        a, b = panel.process(event(hour(t), 10, "A")), panel.process(event(hour(t), 1000, "B"))
    assert a["forecast"] + b["forecast"] == pytest.approx([10, 1000])


@pytest.mark.parametrize("freq", ["min", "15min", "h", "D", "B", "W-TUE", "MS", "ME", "QS", "YE"])
@pytest.mark.parametrize("first", [-7, 0, 7])
def test_times_a_few_seconds_off_go_to_the_nearest_step(freq, first):
    grid = pd.date_range("2024-01-01", periods=30, freq=freq)
    jitter = [first, *np.random.default_rng(0).uniform(-20, 20, 29)]
    results = feed(last_value(freq), grid + pd.to_timedelta(jitter, "s"))
    assert set(statuses(results)) == {"ok"}
    assert [pd.Timestamp(result["ds"]) for result in results] == list(grid)


@pytest.mark.parametrize("tz", [None, "Europe/Berlin", "America/New_York", "Asia/Kathmandu"])
@pytest.mark.parametrize(
    "freq",
    [
        *("250ms", "30s", "7min", "1h30min", "h", "6h", "24h", "D", "2D", "B", "3B", "W", "W-MON"),
        *("2W", "MS", "ME", "2MS", "BMS", "BME", "QS", "QE-NOV", "BQE", "YS", "YE"),
    ],
)
def test_steps_are_those_of_pandas(freq, tz):
    grid = pd.date_range("2024-03-30 00:00", periods=43, freq=freq, tz=tz)
    panel = st.Panel(st.SeasonalNaive(40), freq, 3)
    results = feed(panel, grid[:40])
    assert set(statuses(results)) == {"ok"}
    assert results[-1]["forecast"] == [0, 1, 2]  # so no step was skipped
    for t, result in enumerate(results):
        ahead = [*map(pd.Timestamp, result["forecast_ds"])]
        assert ahead == list(grid[t + 1 : t + 4])
        assert ahead[0].utcoffset() == grid[t + 1].utcoffset()
    assert panel.forecast_many()["ds"].tolist() == list(grid[40:])

    bulk = panel.clone()
    bulk.learn_many(pd.DataFrame({"unique_id": "A", "ds": grid[:40], "y": range(40)}))
    assert st.dumps(bulk) == st.dumps(panel)


@pytest.mark.parametrize("start", ["2024-03-28", "2024-10-24"])
@pytest.mark.parametrize(("freq", "n"), [("15min", 500), ("h", 150), ("D", 10), ("B", 10)])
@pytest.mark.parametrize(
    "write",
    [
        lambda time: time.isoformat(),
        lambda time: time.tz_convert("UTC").isoformat().replace("+00:00", "Z"),
        lambda time: time.to_pydatetime().astimezone(zoneinfo.ZoneInfo("Europe/Berlin")),
    ],
    ids=["offset", "utc", "zoneinfo"],
)
def test_daylight_saving_makes_no_gap_or_duplicate(start, freq, n, write):
    grid = pd.date_range(start, periods=n, freq=freq, tz="Europe/Berlin")
    results = feed(st.Panel(st.SeasonalNaive(n), freq, n), [*map(write, grid)])
    assert set(statuses(results)) == {"ok"}
    assert results[-1]["forecast"] == list(range(n))


def test_tz_places_times_without_a_zone_and_converts_the_rest():
    panel = last_value("h", tz="Europe/Berlin")
    results = feed(panel, ["2024-03-31T01:00", "2024-03-31T03:00", "2024-03-31T02:00Z"])
    assert [result["ds"][11:] for result in results] == [
        "01:00:00+01:00",
        "03:00:00+02:00",
        "04:00:00+02:00",
    ]


@pytest.mark.parametrize(
    ("freq", "times", "ahead"),
    [
        ("h", ["2025-01-01T00:29:58", "2025-01-01T01:30:03"], "2025-01-01T02:30:00"),
        ("h", ["2025-01-01T00:28:00", "2025-01-01T01:33:00"], "2025-01-01T02:30:00"),
        ("h", ["2025-01-01T00:10:00", "2025-01-01T00:40:00"], "2025-01-01T02:00:00"),
        ("D", ["2025-01-01T11:50:00", "2025-01-02T12:10:00"], "2025-01-03T12:00:00"),
        ("W", ["2025-01-01", "2025-01-08"], "2025-01-15"),
        ("MS", ["2025-01-20", "2025-02-20"], "2025-03-20"),
        ("MS", ["2025-01-31", "2025-02-28"], "2025-03-31"),
        ("ME", ["2025-01", "2025-02"], "2025-03-01"),
        ("B", [dt.date(2025, 1, 2), np.datetime64("2025-01-03")], "2025-01-06"),
        (dt.timedelta(days=7), [" 2025-01-01 ", "2025-01-08"], "2025-01-15"),
        (pd.offsets.Hour(2), ["2025-01-01 01:00", "2025-01-01 03:00"], "2025-01-01T05:00:00"),
        (np.timedelta64(5, "m"), ["2025-01-01", "2025-01-01T00:05"], "2025-01-01T00:10:00"),
        ("h", [np.int32(-1), 0.0], 1),
        (5, [2001, 2006], 2011),
    ],
)
def test_a_key_keeps_the_phase_and_the_style_of_its_events(freq, times, ahead):
    results = feed(last_value(freq), times)
    assert statuses(results) == ["ok", "ok"]
    assert results[-1]["forecast_ds"] == [ahead]


@pytest.mark.parametrize("freq", ["ME", "BME", "QE", "QS-FEB", "YE", "4W"])
def test_a_first_event_in_1970_does_not_set_the_phase_of_long_steps(freq):
    *days, ahead = pd.date_range("2024-01-01", periods=6, freq=freq).strftime("%F")
    results = feed(last_value(freq), ["1970-01-01", *days])
    assert [result["ds"] for result in results[1:]] == days
    assert results[-1]["forecast_ds"] == [ahead]


@pytest.mark.parametrize(("unit", "per_second"), [("s", 1), ("ms", 10**3), ("ns", 10**9)])
def test_times_that_count_from_1970(unit, per_second):
    result = last_value("h", time_unit=unit).process(event(1_735_689_600 * per_second))
    assert result["ds"] == "2025-01-01T00:00:00+00:00"


def test_seconds_from_1970_taken_as_steps_bring_a_warning():
    with pytest.warns(UserWarning, match="time unit"):
        last_value("h").process(event(1_735_689_600))


@each_kind
@pytest.mark.parametrize("wrong", ["9999-12-31T23:00:00", "1970-01-01T00:00:00", "0001-01-01", 0])
@pytest.mark.parametrize("place", [0, 1, 2, 20])
def test_one_wrong_clock_costs_nothing(model, wrong, place):
    events = [event(hour(t), CYCLE[t] + t) for t in range(30)]
    clean, panel = st.Panel(model, "h", 4), st.Panel(model, "h", 4)
    expected = [*map(clean.process, events)][-1]
    results = [*map(panel.process, [*events[:place], event(wrong, 1e6), *events[place:]])]
    assert results[-1] == expected
    json.dumps(results, allow_nan=False)


@each_kind
@pytest.mark.parametrize("silence", [999, 1_000, 1_001, 8_761, 60_000_003])
def test_a_source_returns_after_a_silence_in_phase(model, silence):
    panel, back = st.Panel(model, "h", 4), 200 + silence
    feed(panel, [*map(hour, range(200))], CYCLE)
    results = feed(panel, [hour(back), hour(back + 1)], [CYCLE[(back + i) % 4] for i in range(2)])
    assert statuses(results) == ["ok" if silence <= 1_000 else "held", "ok"]
    assert results[-1]["forecast"] == pytest.approx(
        [CYCLE[(back + i) % 4] for i in range(2, 6)], abs=1
    )
    assert results[-1]["forecast_ds"][0] == hour(back + 2).isoformat()


@pytest.mark.parametrize("model", [st.SeasonalNaive(2), st.Ensemble([st.SeasonalNaive(2)])])
def test_a_held_event_is_learned_once_it_is_confirmed(model):
    results = feed(st.Panel(model, 1, 2), [0, 1, 10**15, 10**15, 10**15 + 1], [1, 2, 3, 3, 4])
    assert statuses(results) == ["ok", "ok", "held", "duplicate", "ok"]
    assert results[-1]["forecast"] == pytest.approx([3, 4])


def test_two_wrong_clocks_do_not_confirm_each_other_across_other_events():
    times = [0, 1, 10**6, 2, 10**6 + 1, 3]
    panel = last_value(1)
    assert statuses(feed(panel, times)) == ["ok", "ok", "held", "ok", "held", "ok"]
    assert statuses(feed(panel, times)) == ["duplicate"] * 6


@pytest.mark.parametrize(
    "freq", ["", "fortnight", "0h", "-1h", "1ns", "SMS", "999YS", 0, 1.5, None]
)
def test_an_unknown_frequency_is_refused(freq):
    with pytest.raises(ValueError, match="freq"):
        last_value(freq)


@pytest.mark.parametrize(
    "model",
    [
        st.Ensemble([st.SeasonalNaive(7), st.SeasonalNaive(7)], horizon=3),
        st.Conformal(st.Ensemble([st.SeasonalNaive(7)], horizon=3), horizon=3),
    ],
    ids=["ensemble", "conformal"],
)
def test_a_long_silence_keeps_the_phase_of_a_wrapped_model(model):
    steps = [*range(70), 7_000, 7_001]
    results = feed(st.Panel(model, 1, 3), steps, [step % 7 for step in steps])
    assert results[-1]["forecast"] == pytest.approx([2, 3, 4])

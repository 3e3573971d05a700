import numpy as np
import pandas as pd
import pytest

import streamts as st
from tests.keyed.events import feed, hour, learned, recorder, statuses

SIZES = [2, 3, 7, 40, 365, 999, 1_500, 10**6]


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("place", [0, 1, 2, 10])
@pytest.mark.parametrize("size", [*SIZES, *(-size for size in SIZES)])
def test_a_mistyped_time_of_any_size_costs_only_the_steps_that_it_names(compiled, place, size):
    times = [t + size * (t == place) for t in range(20)]
    panel = st.Panel(recorder(compiled), 1)
    assert feed(panel, times, np.arange(20.0))[-1]["forecast_ds"] == [20]
    first, spoilt = int(place == 0), {place, min(place + size, place)}  # it passes for a correction
    assert all(y == t or t in spoilt for t, y in enumerate(learned(panel, "A", 20 - first), first))


def test_a_wrong_year_in_a_frame_is_overruled_by_the_next():
    days = pd.date_range("2025-01-01", periods=90).tolist()
    days[40] = days[40].replace(year=2026)
    frame = pd.DataFrame({"unique_id": "A", "ds": days, "y": np.arange(90.0)})
    panel = st.Panel(st.SeasonalNaive(), "D")
    panel.learn_many(frame[:41])
    panel.learn_many(frame[41:60])
    assert panel.learn_many(frame[60:])["ok"] == 30
    assert panel.forecast_many()["ds"].tolist() == [pd.Timestamp("2025-04-01")]


@pytest.mark.parametrize("compiled", [True, False])
def test_a_time_one_step_ahead_gives_way_on_a_regular_key(compiled):
    panel = st.Panel(recorder(compiled), 1)
    feed(panel, [t + (t == 30) for t in range(40)], np.arange(40.0))
    assert learned(panel, "A", 40) == [t - (t == 30) for t in range(40)]


@pytest.mark.parametrize("lateness", [0, 2])
@pytest.mark.parametrize("ahead", [30, 60])
def test_a_time_a_little_ahead_closes_no_step_of_a_busy_key(ahead, lateness):
    times = np.arange(0, 600, 2) + ahead * (np.arange(300) == 170)
    panel = st.Panel(recorder(True), 60, aggregate="count", lateness=lateness)
    assert set(statuses(feed(panel, times.tolist()))) == {"ok"}
    panel.advance(600)
    assert learned(panel, "A", 10) == np.bincount(times // 60).tolist()


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("aggregate", [None, "max"])
@pytest.mark.parametrize("place", [1, 30])
@pytest.mark.parametrize("sizes", [(365, 365), (900, 400), (10**6,) * 3, (100,) * 10, (99, 500)])
def test_a_key_comes_back_from_wrong_times_in_a_row(compiled, aggregate, place, sizes):
    times = np.arange(60)
    times[place : place + len(sizes)] += sizes
    panel = st.Panel(recorder(compiled, 7), 1, 7, aggregate=aggregate)
    ys = np.arange(67.0) * (-1) ** np.arange(67)  # an ensemble keeps a rising series from falling
    feed(panel, times.tolist(), ys[:60])
    assert panel.forecast_many()["ds"][0] == 60 - bool(aggregate)
    feed(panel, [*times.tolist(), *range(60, 67)], ys)  # a replay, and more
    (result,) = panel.advance(68)
    assert result["forecast"][:6] == [-61, 62, -63, 64, -65, 66]
    assert result["forecast_ds"] == [*range(68, 75)]


def test_seasons_are_in_phase_after_coming_back():
    panel = st.Panel(st.SeasonalNaive(7), 1, 7)
    feed(panel, [*range(30), 400, 401, 32, 33], [*range(30), None, None, 32, 33])
    assert panel.forecast_many()["forecast"].tolist() == [27, 28, 29, 23, 24, 32, 33]


def test_stragglers_from_a_real_gap_are_learned():
    times = [*range(5), *range(100, 103), 98, 99, *range(103, 120), 5, 6, 120]
    panel = st.Panel(recorder(True), 1)
    assert set(statuses(feed(panel, times, times))) == {"ok"}
    assert learned(panel, "A", 121) == [t if t in times else 6 for t in range(121)]


@pytest.mark.parametrize("expire_after", [None, 1_000])
def test_sorting_a_frame_gives_its_wrong_times_no_say(expire_after):
    times, wrong = np.arange(100), {20: 365, 25: 365, 45: 1, 50: 30, 70: -5_000}
    times[[*wrong]] += [*wrong.values()]
    panel = st.Panel(recorder(True), 1, expire_after=expire_after)
    panel.learn_many({"unique_id": ["A"] * 100, "ds": times, "y": np.arange(100.0)})
    assert learned(panel, "A", 100) == [t - (t in wrong) for t in range(100)]


def test_the_newest_rows_after_a_gap_count_however_the_frame_is_ordered():
    times, rng = np.r_[:100, 200:204], np.random.default_rng(0)
    shuffled = [*rng.permutation(np.delete(times, 99)), 99]
    for order in shuffled, np.roll(times, 4), times[::-1]:
        panel = st.Panel(st.SeasonalNaive(), 1)
        panel.learn_many({"unique_id": ["A"] * len(order), "ds": order, "y": order})
        assert panel.forecast_many()["forecast"].tolist() == [203]


def test_true_rows_out_of_place_are_sorted():
    times = [-900, -5_000, *range(0, 2_000, 20), 2_100, *range(2_000, 2_100, 20), 9_000, 3_000]
    rows = {"unique_id": ["A"] * len(times), "ds": times, "y": times}
    assert st.Panel(st.SeasonalNaive(), 1, max_gap=10**4).learn_many(rows)["ok"] == len(times)


def test_two_events_that_swapped_places_are_both_learned():
    results = feed(st.Panel(recorder(True, 5), 1, 5), [0, 1, 3, 2, 4], [0, 1, 3, 2, 4])
    assert set(statuses(results)) == {"ok"}
    assert results[-1]["forecast"] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("compiled", [True, False])
def test_a_value_replaces_a_null_of_its_step(compiled):
    times, ys = [0, 0, 1, 1, 1, 3, 3, 3], [None, 5, None, 6, 9, None, 7, None]
    results = feed(st.Panel(recorder(compiled, 1), 1), times, ys)
    assert statuses(results) == ["ok"] * 4 + ["revised", "ok", "ok", "duplicate"]
    assert [result["forecast"][0] for result in results[1:]] == [5, 5, 6, 9, 9, 7, 7]


def test_events_that_are_always_far_apart_are_learned():
    results = feed(st.Panel(st.SeasonalNaive(), "s"), [hour(t / 3) for t in range(8)])
    assert statuses(results) == ["ok", "held"] + ["ok"] * 6
    assert results[-1]["forecast"] == [7]


def test_jitter_at_any_phase_loses_next_to_nothing():
    rng = np.random.default_rng(0)
    hours = np.arange(200) + rng.random((100, 1)) + rng.normal(0, 0.1, (100, 200))
    times = np.datetime64("2025-01-01") + (hours.ravel() * 3.6e9).astype("m8[us]")
    rows = {"unique_id": np.repeat(np.arange(100), 200), "ds": times, "y": hours.ravel()}
    status = st.Panel(st.SeasonalNaive(), "h").process_many(rows, sort=False)["status"]
    assert (status != "ok").reshape(100, 200).mean(axis=1).max() <= 0.01


@pytest.mark.parametrize("phase", ["20:00", "53:00", "20:07"])
def test_a_phase_that_is_kept_exactly_is_in_the_labels(phase):
    results = feed(
        st.Panel(st.SeasonalNaive(), "h"), [f"2025-01-01T0{h}:{phase}" for h in range(3)]
    )
    assert results[-1]["forecast_ds"] == [f"2025-01-01T03:{phase}"]

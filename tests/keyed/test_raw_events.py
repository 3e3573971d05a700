import datetime as dt
import json

import numpy as np
import pandas as pd
import pytest
from river import preprocessing

import streamts as st
from tests.keyed.events import START, event, feed, hour, learned, recorder, statuses

each_kind = pytest.mark.parametrize("compiled", [True, False], ids=["compiled", "python"])


def requests(n, step, lateness, seed=0):
    """Two keys' events over 60 steps with quiet spells, which come up to `lateness` steps late."""
    rng = np.random.default_rng(seed)
    at = rng.choice(rng.choice(60, 40), n) + rng.random(n)
    frame = pd.DataFrame({"unique_id": rng.choice(["A", "B"], n), "y": rng.normal(10, 3, n)})
    frame["ds"] = (START + pd.to_timedelta(at * step, "s")).as_unit("us")
    return frame.iloc[np.argsort(at + lateness * rng.random(n))]


@each_kind
@pytest.mark.parametrize("rule", ["sum", "mean", "count", "min", "max", "first", "last"])
@pytest.mark.parametrize(("n", "lateness"), [(500, 0), (500, 1), (60, 3)])
def test_events_shuffled_within_lateness_equal_a_group_by(compiled, rule, n, lateness):
    frame = requests(n, 10, lateness)
    loop = st.Panel(recorder(compiled), "10s", aggregate=rule, lateness=lateness)
    bulk, end = loop.clone(), START + dt.timedelta(seconds=600)
    assert {loop.process(item)["status"] for item in frame.to_dict("records")} == {"ok"}
    assert bulk.learn_many(frame, sort=False)["ok"] == n
    assert bulk.advance(end) == loop.advance(end)
    for key, rows in frame.sort_values("ds").groupby("unique_id"):
        steps = rows.resample("10s", on="ds")["y"].agg(rule)
        grid = pd.date_range(steps.index[0], end, freq="10s", inclusive="left")
        steps = steps.reindex(grid, fill_value=0 if rule in ("sum", "count") else np.nan)
        assert learned(loop, key, len(steps)) == pytest.approx(steps.ffill().tolist())


@pytest.mark.parametrize(
    "model", [st.SNARIMAX(1, 0, 0), preprocessing.StandardScaler() | st.SNARIMAX(1, 0, 0)]
)
def test_the_model_learns_what_it_would_from_the_group_by(model):
    frame = requests(600, 60, 1).assign(temp=lambda frame: frame["y"] ** 2)
    raw = st.Panel(model, "min", features="temp", aggregate="max", lateness=1)
    raw.learn_many(frame, sort=False)
    groups = frame.groupby(["unique_id", frame["ds"].dt.floor("min")])
    grouped = st.Panel(model, "min", features="temp")
    grouped.learn_many(groups.agg({"y": "max", "temp": "mean"}).reset_index())
    for panel in raw, grouped:
        panel.advance(hour(1))
    for key in "AB":
        xs = [{"temp": 100.0}] * 2
        assert raw[key].forecast(2, xs) == pytest.approx(grouped[key].forecast(2, xs))


@each_kind
def test_forecasts_follow_the_closed_steps(compiled):
    panel = st.Panel(recorder(compiled, 1), "h", aggregate="count")
    times = ["00:10", "00:50", "01:05", "00:55", "01:06", "04:00"]
    results = [panel.process({"unique_id": "A", "ds": f"2025-01-01T{time}"}) for time in times]
    assert statuses(results) == ["ok", "ok", "ok", "late", "ok", "ok"]
    assert [result["ds"][11:13] for result in results] == ["00", "00", "01", "00", "01", "04"]
    assert [r["forecast_ds"][0][11:13] for r in results] == ["00", "00", "01", "01", "01", "04"]
    assert [result["forecast"] for result in results] == [[None], [None], [2], [2], [2], [0]]
    json.dumps(results, allow_nan=False)


@pytest.mark.parametrize(
    ("freq", "tz"), [("h", "Asia/Kathmandu"), ("D", "Europe/Paris"), ("W", None), ("QE", None)]
)
def test_steps_lie_on_the_grid_of_resample(freq, tz):
    times = pd.date_range("2025-03-20 07:13", periods=150, freq="5h" if tz else "61h", tz=tz)
    panel = st.Panel(recorder(True), freq, aggregate="count")
    labels = pd.Series(1, times).resample(freq).sum()
    expected = labels.index.repeat(labels).tolist()
    assert [pd.Timestamp(result["ds"]) for result in feed(panel, times)] == expected
    columns = panel.clone().process_many(pd.DataFrame({"unique_id": "A", "ds": times}))
    assert columns["ds"].tolist() == [time.tz_convert(None) if tz else time for time in expected]


@pytest.mark.parametrize("seed", range(5))
def test_a_counter_that_resets_gives_its_increases(seed):
    rng = np.random.default_rng(seed)
    rises, readings = rng.integers(1, 9, 240), [0]
    for t in range(1, 240):
        readings.append(rises[t] + (t % 47 > 0) * readings[-1])
    order = np.argsort(np.arange(240) + 6 * rng.random(240))
    panel = st.Panel(recorder(True), 6, aggregate="rate", lateness=1)
    feed(panel, order, np.array(readings, float)[order])
    panel.advance(240)
    assert learned(panel, "A", 39) == rises.reshape(-1, 6).sum(axis=1)[1:].tolist()


def test_a_counters_rise_over_a_gap_is_not_a_spike():
    panel = st.Panel(st.SeasonalNaive(), 1, aggregate="rate")
    feed(panel, [0, 1, 5], [100, 110, 150])
    assert panel.advance(6)[0]["forecast"] == [10]


@each_kind
def test_absent_steps_can_be_zero_and_a_null_stays_missing(compiled):
    panel = st.Panel(recorder(compiled, 6), 1, 6, absent="zero")
    feed(panel, range(6), [9] * 6)
    assert feed(panel, [6, 9, 10, 11], [1, 2, None, 3])[-1]["forecast"] == [1, 0, 0, 2, 9, 3]


def test_lateness_alone_puts_events_in_order():
    panel = st.Panel(recorder(True), 1, lateness=2)
    results = feed(panel, [0, 2, 1, 3, 3, 5, 4, 0], [0, 2, 1, 3, 9, 5, 4, 9])
    assert statuses(results) == ["ok"] * 4 + ["revised", "ok", "ok", "revised"]
    assert results[-1]["forecast_ds"] == [3]
    panel.advance(6)
    assert learned(panel, "A", 6) == [9, 1, 2, 9, 4, 5]


@each_kind
def test_advance_answers_for_the_keys_that_it_moves(compiled):
    panel = st.Panel(recorder(compiled, 1), "h", aggregate="sum")
    feed(panel, [hour(0), hour(0.5)], [1, 2], "quiet")
    feed(panel, [hour(0), hour(1)], [5, 6], "busy")
    twin = panel.clone(include_attributes=True)
    label, ahead = hour(0).isoformat(), [hour(1).isoformat()]
    assert panel.advance(hour(1.5)) == [
        {"unique_id": "quiet", "ds": label, "status": "ok", "forecast_ds": ahead, "forecast": [3]}
    ]
    assert twin.advance_many(hour(1.5))["forecast"].tolist() == [[3]]
    assert panel.advance(hour(1.5)) == []
    assert statuses(feed(panel, [hour(0.9), hour(1.6)], key="quiet")) == ["late", "ok"]


@each_kind
def test_every_key_can_start_at_one_time_and_nothing_changes(compiled):
    panel = st.Panel(recorder(compiled, 3), 1)
    feed(panel, range(6), [0, 1, 2] * 2, "early")
    feed(panel, range(10), [0, 10, 20] * 3 + [0], "last")
    before = panel.forecast_many(2)
    forecasts = panel.forecast_many(2, start=10)
    assert forecasts["ds"].tolist() == [10, 11, 10, 11]
    assert forecasts["forecast"].tolist() == [1, 2, 10, 20]
    assert panel.forecast_many(2).equals(before)


@each_kind
def test_open_steps_are_stored(compiled):
    events = requests(200, 10, 2).to_dict("records")
    panel = st.Panel(recorder(compiled, 5), "10s", 5, aggregate="mean", lateness=2)
    worker, store = panel.clone(), {}
    for item in events[:: 1 if compiled else 5]:
        if (key := item["unique_id"]) in store:
            worker.load_key(key, store[key], allow_pickle=True)
        assert worker.process(item) == panel.process(item)
        store[key] = worker.dump_key(key, allow_pickle=True)
        worker.forget(key)
    with pytest.raises(st.StateError, match="aggregate='mean', not 'sum'"):
        panel.clone({"aggregate": "sum"}).load_key(key, store[key], allow_pickle=True)


@pytest.mark.parametrize(("skip_seen", "total"), [(False, 11), (True, 7)])
def test_a_replay_adds_to_the_open_sum_unless_it_is_skipped(skip_seen, total):
    panel = st.Panel(recorder(True, 2), 10, 2, aggregate="sum")
    rows = pd.DataFrame({"unique_id": "A", "ds": [1, 5, 11, 14, 17], "y": [8, 1, 1, 3, 3]})
    panel.learn_many(rows[:4])
    panel.learn_many(rows[2:], skip_seen=skip_seen, sort=False)
    assert panel.advance(20)[0]["forecast"] == [9, total]


@pytest.mark.parametrize(
    "inner", [st.SNARIMAX(2, 1, 1), preprocessing.StandardScaler() | st.SNARIMAX(2, 1, 1)]
)
def test_quantiles_are_the_models_own(inner):
    panel = st.Panel(st.Conformal(inner, 2), 1, 2, quantiles=(0.95, 0.25))
    result = feed(panel, range(80), np.random.default_rng(0).normal(size=80))[-1]
    expected = np.array(panel["A"].forecast_quantiles(2, (0.95, 0.25))).T.tolist()
    assert [result["q_95"], result["q_25"]] == expected
    assert panel.forecast_many()["q_25"].tolist() == result["q_25"]
    assert result["hi_90"] == result["q_95"]


@pytest.mark.parametrize(
    "settings",
    [
        {"aggregate": "median"},
        {"lateness": -1},
        {"absent": 0},
        {"quantiles": [0.5]},
        {"holidays": "US"},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        st.Panel(st.SeasonalNaive(), "h", **settings)


def test_a_key_with_a_recent_open_step_does_not_expire():
    panel = st.Panel(st.SeasonalNaive(), 1, aggregate="sum", lateness=5)
    for key, times in {"old": [0, 1], "open": [2, 3], "after a gap": [0, 3]}.items():
        feed(panel, times, key=key)
    assert panel.expire(before=3) == ["old"]


def test_chosen_fields_pass_through():
    panel = st.Panel(st.SeasonalNaive(), 1, keep=["host"])
    assert panel.process(event(0, host="db-1"))["host"] == "db-1"
    assert panel.process(event("?", host="db-1"))["host"] == "db-1"
    assert panel.process_many(pd.DataFrame([event(1, host="db-2")]))["host"].tolist() == ["db-2"]


@each_kind
@pytest.mark.parametrize("settings", [{"absent": "zero"}, {"aggregate": "sum"}])
def test_a_key_that_fell_silent_is_forecast_from_the_panels_time(compiled, settings):
    panel = st.Panel(recorder(compiled, 1), 1, **settings)
    assert panel.forecast_many().empty
    feed(panel, range(30), [5] * 30, "gone")
    feed(panel, [*range(86), 89], [5] * 87, "sold")
    before, present = st.dumps(panel), 89 + ("absent" in settings)  # a sum's last step is open
    forecasts = panel.forecast_many()
    assert forecasts["ds"].tolist() == [present, present]
    assert forecasts["forecast"].tolist() == [0, 5 * ("absent" in settings)]
    assert st.dumps(panel) == before
    assert panel.forecast_many(start=0)["ds"].tolist() == [present - 60, present]


@pytest.mark.parametrize("times", [[900], [*range(50), 900]], ids=["new", "known"])
def test_one_wrong_time_moves_no_other_keys_forecast(times):
    panel = st.Panel(st.SeasonalNaive(), 1, absent="zero")
    for key, own in {"gone": range(30), "sold": range(90), "wrong": times}.items():
        feed(panel, own, [5] * len(own), key)
    forecasts = panel.forecast_many()
    assert forecasts["ds"].tolist() == [90, 90, 901]
    assert forecasts["forecast"].tolist() == [0, 5, 5]


def test_a_stored_key_with_too_long_a_journal_is_refused():
    panel = st.Panel(st.SeasonalNaive(), "h", aggregate="sum", lateness=1)
    panel.process({"unique_id": "a", "ds": START, "y": 1.0})
    panel.load_key("a", panel.dump_key("a"))
    panel._table.column("length")[0] = 99
    with pytest.raises(st.StateError, match="length is out of range"):
        panel.load_key("b", panel.dump_key("a"))


@pytest.mark.parametrize("order", ["in time", "shuffled"])
@pytest.mark.parametrize("scrapes", ["one fails", "every 45 s", "jitter at the minute"])
def test_a_steady_counter_has_a_steady_rate(scrapes, order):
    rng = np.random.default_rng(0)
    seconds = {
        "one fails": np.delete(np.arange(0, 1_800, 15.0), 43),
        "every 45 s": np.arange(0, 1_800, 45.0),
        "jitter at the minute": np.arange(60, 1_860, 60) + rng.uniform(-0.05, 0.05, 30),
    }[scrapes]
    if order == "shuffled":
        seconds = seconds[np.argsort(seconds + rng.uniform(0, 200, len(seconds)))]
    panel = st.Panel(recorder(True), "min", aggregate="rate", time_unit="s")
    feed(panel, seconds.tolist(), 100 * seconds)
    panel.advance(1_800)
    assert learned(panel, "A", 27) == pytest.approx([6_000] * 27)


@each_kind
@pytest.mark.parametrize("rule", ["p0", "p50", "p99", "p99.9"])
@pytest.mark.parametrize(("per_step", "error"), [(1, 1e-12), (200, 1e-12), (3_000, 0.035)])
def test_a_percentile_is_numpys(compiled, rule, per_step, error):
    rng, n = np.random.default_rng(0), 8 if compiled else 4
    ys = rng.lognormal(4, 1, (n, per_step)) * np.array([1, -1] * (n // 2))[:, None]
    order = np.argsort(np.arange(ys.size) + per_step * rng.random(ys.size))
    rows = {"unique_id": 0 * order, "ds": order, "y": ys.ravel()[order]}
    panel = st.Panel(recorder(compiled), per_step, aggregate=rule, lateness=1)
    assert panel.learn_many(rows, sort=False)["ok"] == ys.size
    panel = st.loads(st.dumps(panel))
    assert panel.learn_many(rows)["duplicate"] == ys.size
    panel.advance(ys.size)
    expected = np.percentile(ys, float(rule[1:]), axis=1)
    assert learned(panel, 0, n) == pytest.approx(expected, rel=error)

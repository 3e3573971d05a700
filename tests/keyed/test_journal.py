"""A key is what a fresh run over its events, sorted, would be."""

import numpy as np
import pandas as pd
import pytest
from river import preprocessing, time_series

import streamts as st
from tests.keyed.events import event, feed, hour, learned, recorder, statuses

each_kind = pytest.mark.parametrize("compiled", [True, False], ids=["compiled", "python"])
pytestmark = pytest.mark.filterwarnings("ignore:xs lacks")
ARIMA = st.SNARIMAX(2, 1, 1)


def troubled(rng, n):
    """Steps and values with gaps, disorder, corrections, times that are ahead, and replays."""
    steps = np.cumsum(rng.choice([1, 1, 1, 1, 1, 2, 5], n))
    order = np.argsort(np.arange(n) + rng.integers(0, 12, n) * (rng.random(n) < 0.2), kind="stable")
    events = []
    for step in steps[order].tolist():
        events.append((step, float(rng.integers(100))))
        luck = rng.random()
        if luck < 0.1:
            events.append((events[-rng.integers(1, min(len(events), 6) + 1)][0], -5.0 - luck))
        elif luck < 0.13:
            events.append((step + int(rng.choice([2, 3, 7, 40, 365, 1_500, 10**6])), 1e3))
        elif luck < 0.15:
            events += events[rng.integers(len(events)) :][-150:]
    return events + [(int(steps[-1]) + i, 1.0) for i in (1, 2, 3)]


def through_every_door(panel, events, rng):
    """Give the events one at a time or in frames, and store the panel or its key between."""
    for part in np.array_split(np.arange(len(events)), 6):
        items = [events[i] for i in part]
        if rng.random() < 0.6:
            for item in items:
                panel.process(item)
        else:
            panel.learn_many(pd.DataFrame(items), sort=False)
        if rng.random() < 0.5:
            panel = st.loads(st.dumps(panel, allow_pickle=True), allow_pickle=True)
        else:
            panel.load_key("A", panel.dump_key("A", allow_pickle=True), allow_pickle=True)
    return panel


@pytest.mark.parametrize("seed", range(36))
def test_a_troubled_stream_ends_as_a_fresh_run_over_its_sorted_events(seed):
    rng, absent = np.random.default_rng(seed), [None, "zero"][seed % 2]
    model = preprocessing.StandardScaler() | ARIMA if seed % 9 == 0 else ARIMA
    pairs = troubled(rng, 120)
    panel = st.Panel(model, 1, features="temp", absent=absent, history=[40, 80][seed % 4 // 2])
    panel = through_every_door(panel, [event(t, y, temp=y % 7) for t, y in pairs], rng)

    values, fresh = dict(pairs), model.clone()
    last = panel.forecast_many()["ds"][0] - 1
    assert 0 <= last - pairs[-1][0] <= 7  # a time that is a little ahead passes for a true one
    for t in range(min(values), last + 1):
        if t in values:
            fresh.learn_one(y=values[t], x={"temp": values[t] % 7})
        else:
            getattr(fresh, "_last_step", fresh).learn_one(y=0.0 if absent else None)
    xs = [{"temp": 1.0}] * 3
    assert panel["A"].forecast(3, xs) == fresh.forecast(3, xs)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("rule", ["max", "last"])
def test_so_does_one_of_raw_events(seed, rule):
    rng = np.random.default_rng(seed)
    pairs = [(t, float(t * 7 % 11)) for t, _ in troubled(rng, 200)]
    panel = st.Panel(recorder(True), 3, aggregate=rule)
    panel = through_every_door(panel, [event(t, y) for t, y in pairs], rng)
    end = pairs[-1][0] // 3 + 1
    panel.advance(3 * end)
    steps = pd.Series(dict(sorted(pairs))).groupby(lambda t: t // 3).agg(rule)
    expected = steps.reindex(range(steps.index[0], end)).ffill().tolist()
    assert learned(panel, "A", len(expected)) == expected


@each_kind
@pytest.mark.parametrize("door", ["process", "learn_many", "revise"])
def test_a_value_that_came_at_sixty_percent_is_revised(compiled, door):
    panel = st.Panel(recorder(compiled), 1)
    feed(panel, range(50), [*range(48), 28.8, 49])
    if door == "process":
        assert panel.process(event(48, 48))["status"] == "revised"
    else:
        counts = getattr(panel, door)(pd.DataFrame([event(t, t) for t in (47, 48)]))
        assert (counts["duplicate"], counts["revised"]) == (1, 1)
    assert learned(panel, "A", 50) == list(range(50))


@each_kind
def test_only_the_latest_steps_can_change(compiled):
    panel = st.Panel(recorder(compiled), 1, history=5)
    feed(panel, range(20))
    assert statuses(feed(panel, [14, 15], [-1, -1])) == ["late", "revised"]


@each_kind
def test_a_null_leaves_a_value_alone_unless_it_is_a_revision(compiled):
    panel = st.Panel(recorder(compiled), 1)
    feed(panel, range(4))
    assert panel.process(event(2, None))["status"] == "duplicate"
    assert panel.revise(pd.DataFrame([event(2, np.nan)]))["revised"] == 1
    assert learned(panel, "A", 4) == [0, 1, 1, 3]


@pytest.mark.parametrize("model", [ARIMA, preprocessing.StandardScaler() | ARIMA], ids=str)
def test_a_feature_can_be_corrected(model):
    events = [event(t, np.sin(t), temp=np.cos(t)) for t in range(40)]
    panel, clean = (st.Panel(model, 1, features="temp") for _ in range(2))
    clean.learn_many(pd.DataFrame(events))
    panel.learn_many(pd.DataFrame([*events[:30], events[30] | {"temp": 9.0}, *events[31:]]))
    again = [panel.process(events[30]), panel.process(event(30, np.sin(30)))]
    assert statuses(again) == ["revised", "duplicate"]
    assert panel.forecast_many().equals(clean.forecast_many())


@each_kind
def test_ten_values_come_twenty_steps_late(compiled):
    times = [*range(100), *range(110, 130), *range(100, 110)]
    panel = st.Panel(recorder(compiled), 1)
    results = feed(panel, times, times)
    assert {(r["status"], *r["forecast_ds"]) for r in results[-10:]} == {("ok", 130)}
    assert learned(panel, "A", 130) == list(range(130))


def test_four_partitions_one_after_another():
    times = [t for first in range(4) for t in range(first, 400, 4)]
    panel = st.Panel(recorder(True), 1, history=400)
    feed(panel, times, times)
    assert learned(panel, "A", 400) == list(range(400))


@pytest.mark.parametrize("share", [0.001, 0.01, 0.1])
def test_events_from_a_fast_clock_count_in_the_minute_that_they_name(share):
    tenths = np.arange(600 * 200)
    tenths += 3_000 * (np.random.default_rng(0).random(len(tenths)) < share)
    panel = st.Panel(st.SeasonalNaive(), 600, aggregate="count", alerts=True)
    rows = {"unique_id": 0 * tenths, "ds": tenths}
    results = panel.process_many(rows, sort=False)
    assert set(results["status"]) == {"ok"} and not results["alert"].any()
    counter = st.Panel(recorder(True), 600, aggregate="count")
    counter.learn_many(rows, sort=False)
    counter.advance(600 * 200)
    assert learned(counter, 0, 200) == np.bincount(tenths // 600)[:200].tolist()


@pytest.mark.parametrize("aggregate", [None, "sum"])
@pytest.mark.parametrize("year", [365, 8_760])
@pytest.mark.parametrize("history", [None, 1_024])
def test_twenty_events_a_year_ahead_cost_only_themselves(aggregate, year, history):
    times = [t + year * (50 <= t < 70) for t in range(400)]
    panel = st.Panel(recorder(True), 1, aggregate=aggregate, absent="missing", history=history)
    results = feed(panel, times, np.arange(400.0))
    assert set(statuses(results[70:])) == {"ok"}
    assert [r["forecast_ds"][0] + bool(aggregate) for r in results[71:]] == [*range(72, 401)]
    panel.advance(400)
    assert learned(panel, "A", 400) == [49 if 50 <= t < 70 else t for t in range(400)]


def test_true_events_take_back_the_steps_that_a_wrong_clock_had_claimed():
    times = [*range(50), *range(150, 170), *range(50, 200)]
    results = feed(st.Panel(st.SeasonalNaive(), 1, history=500), times, np.arange(220.0))
    assert [result["forecast_ds"] for result in results[-50:]] == [[t] for t in range(151, 201)]


@each_kind
@pytest.mark.parametrize("aggregate", [None, "sum"])
def test_an_advance_to_2052_is_undone(compiled, aggregate):
    panel = st.Panel(recorder(compiled), "h", aggregate=aggregate, max_gap=20)
    feed(panel, [*map(hour, range(50))])
    panel.advance("2052-01-01")
    assert set(statuses(feed(panel, [*map(hour, range(50, 60))], range(50, 60)))) == {"ok"}
    panel.advance(hour(60))
    assert learned(panel, "A", 60) == list(range(60))


def test_a_key_that_stays_silent_keeps_no_other_in_2052():
    panel = st.Panel(st.SeasonalNaive(), "h", absent="zero")
    for key in "ABC":
        feed(panel, [*map(hour, range(5))], key=key)
    panel.advance("2052-01-01")
    assert feed(panel, [hour(5)])[0]["status"] == "ok"
    assert panel.forecast_many()["ds"][0] == hour(6)
    assert len(panel.advance(hour(7))) == 3
    assert panel.forecast_many()["ds"].tolist() == [hour(7)] * 3


def test_a_lone_event_between_two_long_gaps_is_learned():
    panel = st.Panel(recorder(True), 1, aggregate="sum", absent="missing")
    feed(panel, [*range(20), 1_200, *range(30_000, 30_003)], [1.0] * 20 + [77.0, 1.0, 1.0, 1.0])
    assert panel.summary()["count"].tolist() == [24]
    assert panel["A"].forecast(1_000)[30_200 - 30_002] == 77  # whole seasons later


def receipts(start, stop, keys="AB"):
    return pd.DataFrame([event(hour(t), 1.0, key) for t in range(start, stop) for key in keys])


@each_kind
@pytest.mark.parametrize(
    "frames",
    [
        [(0, 240), (0, 240)],
        [(0, 230), (0, 240)],
        [(0, 230), (100, 240)],
        [(0, 240), (0, 100)],
        [(0, 216), (216, 240), (216, 240)],
        [(0, 220), (220, 230), (230, 240)],
    ],
    ids=str,
)
def test_frames_of_receipts_that_overlap_count_each_once(compiled, frames):
    panel = st.Panel(recorder(compiled), "D", aggregate="sum")
    for span in frames:
        panel.learn_many(receipts(*span))
    panel.advance(hour(240))
    assert learned(panel, "A", 10) == learned(panel, "B", 10) == [24] * 10


def test_like_batches_with_dates_only_add_up_and_stragglers_restate_nothing():
    panel = st.Panel(recorder(True), 1, aggregate="count")
    for days in [[0] * 50 + [1] * 10, [1] * 10, [0] * 16 + [1] * 30]:
        panel.learn_many({"unique_id": [0] * len(days), "ds": days})
    panel.advance(2)
    assert learned(panel, 0, 2) == [50, 50]


@pytest.mark.parametrize("within", [0, 1], ids=["dates", "times"])
def test_a_straggler_that_equals_its_step_makes_no_other_key_lose_events(within):
    panel = st.Panel(recorder(True), 10, aggregate="count")
    first = [(key, 10 * step + within) for step in range(3) for key in "ABC"]
    second = [("A", 10 + 2 * within), *[(key, 20 + n * within) for key in "BC" for n in (2, 3)]]
    for rows in first, second:
        counts = panel.learn_many(pd.DataFrame(rows, columns=["unique_id", "ds"]))
    assert (counts["ok"], counts["late"]) == (4, 1)
    panel.advance(30)
    assert learned(panel, "B", 3) == [1, 1, 3]


def test_new_rows_add_to_their_step_beside_a_key_that_is_restated():
    panel = st.Panel(recorder(True), "D", aggregate="sum")
    panel.learn_many(receipts(0, 50))
    panel.learn_many(pd.concat([receipts(0, 72, "A"), receipts(50, 72, "B")]))
    panel.advance(hour(72))
    assert learned(panel, "A", 3) == learned(panel, "B", 3) == [24] * 3


@pytest.mark.parametrize("a_step", [1, 2, 3])
def test_a_quiet_key_loses_few_events_to_fast_clocks(a_step):
    times = np.arange(0, 6_000, 6 // a_step)
    times += 30 * (np.random.default_rng(1).random(len(times)) < 0.1)
    panel = st.Panel(recorder(True), 6, aggregate="count")
    counts = panel.learn_many({"unique_id": 0 * times, "ds": times}, sort=False)
    assert counts["late"] < 0.01 * len(times)


class Falling(time_series.base.Forecaster):
    """It refuses negative values, and forecasts one."""

    def __init__(self):
        self.seen = []

    def learn_one(self, y, x=None):
        if y == 99:
            raise KeyboardInterrupt
        if y < 0:
            raise ValueError("negative")
        self.seen.append(y)

    def forecast(self, horizon, xs=None):
        return [-1.0] * horizon


def test_a_model_that_fails_twice_or_is_interrupted_keeps_its_key():
    panel = st.Panel(Falling(), 1, history=4)
    feed(panel, range(6))
    assert statuses(feed(panel, [4, 6], [-5, 6])) == ["invalid", "ok"]
    with pytest.raises(KeyboardInterrupt):
        panel.process(event(7, 99))
    assert set(statuses(feed(panel, range(7, 20), range(7, 20)))) == {"ok"}
    assert panel["A"].seen == list(range(20))


@each_kind
def test_revise_replaces_closed_sums(compiled):
    panel = st.Panel(recorder(compiled), "D", aggregate="sum", history=4)
    panel.learn_many(receipts(0, 240, "A"))
    rows = pd.concat([receipts(0, 3, "A"), receipts(168, 175, "A"), receipts(192, 216, "A")])
    counts = panel.revise(rows)
    assert (counts["late"], counts["revised"], counts["duplicate"]) == (3, 7, 24)
    panel.advance(hour(240))
    assert learned(panel, "A", 10) == [24] * 7 + [7, 24, 24]


@pytest.mark.parametrize(("after", "n_late"), [([500, 501, 502], 12), ([13, 14], 10)])
def test_a_replay_of_sums_across_a_gap_is_late(after, n_late):
    times = [*range(10), *after]
    panel = st.Panel(recorder(True), 1, aggregate="count")
    feed(panel, times)
    assert set(statuses(feed(panel, times[:n_late]))) == {"late"}


@each_kind
def test_a_correction_raises_no_second_alert_but_can_raise_a_first(compiled):
    ys = (6 + np.random.default_rng(0).normal(0, 0.3, 302)).tolist()
    panel = st.Panel(recorder(compiled, 1), 1, alerts=True)
    feed(panel, range(302), ys)
    results = feed(panel, [301, 301, 295, 302], [500, 600, 6, 600])
    assert [result["alert"] for result in results] == [True, False, False, False]


@pytest.mark.parametrize("history", [1, 4, 32, 100])
def test_a_frame_in_order_leaves_the_state_that_single_events_do(history):
    rng = np.random.default_rng(history)
    steps = np.cumsum(np.where(rng.random(600) < 0.01, 3, 1)).tolist()
    events = [event(hour(t + 0.1), rng.normal(), temp=rng.normal()) for t in steps]
    loop = st.Panel(ARIMA, "h", features="temp", history=history)
    bulk = loop.clone()
    for part in np.split(np.arange(600), [7, 8, 30, 60, 400]):
        assert bulk.learn_many(pd.DataFrame(events[i] for i in part))["ok"] == len(part)
        for i in part:
            loop.process(events[i])
        assert st.dumps(bulk) == st.dumps(loop)
        assert bulk["A"].forecast(2) == loop["A"].forecast(2)


def test_a_key_moves_to_a_panel_with_a_longer_history():
    short = st.Panel(recorder(True), 1, history=4)
    feed(short, range(10))
    long = short.clone({"history": 50})
    long.load_key("A", short.dump_key("A"))
    feed(long, [*range(10, 40), 6], [*range(10, 40), -1])
    assert learned(long, "A", 40) == [-1 if t == 6 else t for t in range(40)]
    with pytest.raises(st.StateError, match="history=34"):
        short.load_key("A", long.dump_key("A"))

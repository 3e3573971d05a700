import copy
import json
import math
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from river import compose, linear_model, preprocessing, time_series

import streamts as st
from streamts.time_series import members
from tests.keyed.events import event, feed, hour, messy_events, statuses
from tests.series import load

MODELS = {
    "snarimax": st.SNARIMAX(2, 1, 1),
    "anfis": st.SNARIMAX(1, 1, 0, regressor=st.ANFISRegressor(max_rules=4, window=32)),
    "holt_winters": st.HoltWinters(0.3, 0.1, 0.2, seasonality=4),
    "auto": st.AutoForecaster(m=4, horizon=3),
    "conformal": st.Conformal(st.SNARIMAX(2, 1, 1), 3, levels=(50, 80)),
    "ensemble": st.Ensemble([st.SeasonalNaive(4), st.SNARIMAX(2, 1, 1)], 3),
    "pipeline": preprocessing.StandardScaler() | st.SNARIMAX(2, 1, 1),
    "conformal_pipeline": st.Conformal(preprocessing.StandardScaler() | st.SNARIMAX(2, 1, 1), 3),
    "river_regressor": st.SNARIMAX(
        1, 0, 0, regressor=preprocessing.StandardScaler() | linear_model.LinearRegression()
    ),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
both_kinds = pytest.mark.parametrize("model", [MODELS["snarimax"], MODELS["pipeline"]], ids=str)
XS = [{"temp": 1.0}, {"temp": -1.0}, {"temp": 0.5}]


@each_model
def test_each_key_forecasts_as_a_model_fed_that_key_alone(model):
    panel, rng = st.Panel(model, "h", 3, features=["temp"]), np.random.default_rng(0)
    alone = {key: model.clone() for key in ("A", "B", 7)}
    for t in range(40):
        for key, own in alone.items():
            x, y = {"temp": rng.normal()}, rng.normal()
            if t in (20, 21) and key == "B":
                getattr(own, "_last_step", own).learn_one(y=None)
                continue
            own.learn_one(y=y, x=x)
            result = panel.process(event(hour(t), y, key, **x, note="ignored"), XS)
            assert result["forecast"] == pytest.approx(own.forecast(3, XS), rel=1e-12)
    assert panel[7].forecast(3, XS) == result["forecast"]
    for step, expected in enumerate(
        own.forecast_interval(3, XS) if "Conformal" in str(own) else []
    ):
        del expected["step"]
        assert {name: result[name][step] for name in expected} == pytest.approx(expected)


def test_rivers_own_forecaster_runs_unchanged():
    own = time_series.SNARIMAX(2, 1, 1)
    panel = st.Panel(own, 1, 3)
    ys = load(50).tolist()
    results = feed(panel, range(50), ys)
    for y in ys:
        own.learn_one(y)
    assert results[-1]["forecast"] == own.forecast(3)


def test_the_last_value_stands_in_while_a_model_cannot_forecast():
    own = time_series.HoltWinters(0.3, 0.1, 0.1, seasonality=4)
    results = feed(st.Panel(own, 1, 2), [0, 2, 3, 4], [5, 7, 8, 6])
    assert results[0]["forecast"] == [5, 5]
    for y in [5, 5, 7, 8, 6]:
        own.learn_one(y)
    assert results[-1]["forecast"] == own.forecast(2)


def test_the_model_that_was_given_is_neither_changed_nor_remembered():
    model = st.SeasonalNaive(2)
    model.learn_many([5, 6])
    assert st.Panel(model, 1, 2).process(event(0, 1))["forecast"] == [1, 1]
    assert model.forecast(2) == [5, 6]


def test_results_are_ready_for_json_and_independent():
    panel = st.Panel(st.Conformal(st.SeasonalNaive(), 1), "D", key="id", time="day", target="sold")
    given = {"id": np.int64(3), "day": np.datetime64("2025-01-01"), "sold": np.float32(2)}
    result = panel.process(given)
    assert json.loads(json.dumps(result)) == {
        "id": 3,
        "day": "2025-01-01",
        "status": "ok",
        "forecast_day": ["2025-01-02"],
        "forecast": [2.0],
        "lo_90": [None],
        "hi_90": [None],
    }
    result["forecast_day"].clear()
    assert panel.process(given | {"id": 3.0})["forecast_day"] == ["2025-01-02"]
    assert list(panel) == [3]


@both_kinds
@pytest.mark.parametrize("key", ["A", "new"])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"y": "12"}, "y must be a number"),
        ({"y": math.inf}, "infinite"),
        ({"y": 10**400}, "too large|beyond"),
        ({"y": [1]}, "y must be a number"),
        *(({"ds": ds}, "ds must be") for ds in ["soon", "", None, True, 2.5, math.nan, 10**30]),
        *(({"ds": ds}, "ds must be") for ds in [pd.NaT, np.datetime64("NaT"), [], "2025-13-01"]),
        *(({"unique_id": key}, "unique_id") for key in [None, True, 1.5, [], 2**64, "\ud800"]),
        ({"unique_id": "k" * 1_025}, "limit is 1,024"),
        ({"temp": "warm"}, "temp|refused"),
        ({"temp": math.inf}, "temp"),
    ],
)
def test_an_invalid_event_is_reported_and_changes_nothing(model, key, change, cause):
    panel, clean = (st.Panel(model, "h", 3, features=["temp"]) for _ in range(2))
    for t in range(12):
        if t == 8:
            result = panel.process(event(hour(t), 1.0, key, temp=1.0) | change, XS)
        good = event(hour(t), t % 3, temp=float(t % 2))
        assert panel.process(good, XS) == clean.process(good, XS)
    assert (result["status"], result["forecast"]) == ("invalid", [])
    assert pd.Series([result["error"]]).str.contains(cause).all()
    assert list(panel) == ["A"]
    json.dumps(result, allow_nan=False)


@pytest.mark.parametrize(
    ("given", "xs", "cause"),
    [
        (None, None, "must be a dict"),
        ([1, 2], None, "must be a dict"),
        ({"unique_id": "A", "ds": 1, "value": 3}, None, "no field 'y'"),
        (event(1), [{}] * 5, "xs has length 5"),
        (event("2025-01-01"), None, "a number in all"),
    ],
)
def test_other_faults_are_named(given, xs, cause):
    panel = st.Panel(st.SeasonalNaive(), "h")
    feed(panel, [-1, 0])
    assert cause in panel.process(given, xs)["error"]


def test_an_event_that_a_model_refuses_leaves_its_step_open():
    panel = st.Panel(
        compose.FuncTransformer(lambda x: {"r": 1 / x["a"]}) | st.SeasonalNaive(), 1, features="a"
    )
    results = [panel.process(event(t, t, a=a), [{"a": 1}]) for t, a in [(0, 1), (2, 0), (2, 1)]]
    assert statuses(results) == ["ok", "invalid", "ok"]
    assert "ZeroDivisionError" in results[1]["error"]


def test_absent_future_features_warn_once():
    panel = st.Panel(st.SNARIMAX(1, 0, 0), 1, features=["temp"])
    with pytest.warns(UserWarning, match="temp") as caught:
        feed(panel, range(5))
    assert [warning.category for warning in caught].count(UserWarning) == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"model": st.RLSRegressor()},
        {"model": st.Conformal(st.SeasonalNaive(), 2), "horizon": 3},
        {"horizon": -1},
        {"features": ["y"]},
        {"features": ["y-1"]},
        {"key": "ds"},
        {"key": "status"},
        {"tz": "Mars/Olympus"},
        {"time_unit": "h"},
        {"max_gap": 10**9},
        {"expire_after": 0},
    ],
    ids=str,
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError):
        st.Panel(**{"model": st.SNARIMAX(1, 0, 0), "freq": "h"} | settings)


@both_kinds
def test_keys_past_the_limit_are_refused_until_there_is_room(model):
    panel = st.Panel(model, 1, max_keys=2)
    results = [panel.process(event(0, 5, key)) for key in "ABC"]
    assert statuses(results) == ["ok", "ok", "invalid"]
    assert "max_keys" in results[-1]["error"]
    panel.forget("A")
    assert panel.process(event(0, 9, "C"))["forecast"] == [9]
    assert list(panel) == ["B", "C"]


@both_kinds
def test_idle_keys_expire_and_start_afresh(model):
    panel = st.Panel(model, 1, expire_after=10)
    feed(panel, range(5), key="idle")
    feed(panel, [10**9], key="wrong clock")
    feed(panel, range(15), key="busy")
    assert len(panel) == 3
    feed(panel, [15], key="busy")
    assert list(panel) == ["busy"]
    assert feed(panel, [2], [50], key="idle")[0]["forecast"] == [50]


def test_a_runaway_clock_and_a_backfill_expire_nobody():
    panel = st.Panel(st.SeasonalNaive(), 1, expire_after=10)
    feed(panel, range(100), key="first")
    feed(panel, range(100), key="backfilled")
    feed(panel, [98, 99, 10**9, 10**9 + 1], key="runaway")
    assert len(panel) == 3


@both_kinds
def test_one_wrong_time_within_the_gap_limit_expires_nobody(model):
    panel = st.Panel(model, 1, expire_after=10)
    feed(panel, range(20), key="sound")
    assert statuses(feed(panel, [18, 19, 900], key="wrong")) == ["ok"] * 3
    assert len(panel) == 2
    feed(panel, range(20, 31), key="sound")
    assert list(panel) == ["sound"]


def test_expiry_bounds_the_memory_of_a_stream_of_passing_keys():
    panel = st.Panel(st.SeasonalNaive(), 1, expire_after=5, max_keys=10)
    results = [panel.process(event(t, 1, key)) for t in range(500) for key in (t, t + 1)]
    assert set(statuses(results)) == {"ok"}


def test_expire_drops_the_keys_that_stopped_before_a_time():
    panel = st.Panel(st.SeasonalNaive(), "D")
    for day, key in enumerate("ABC", 1):
        panel.process(event(f"2025-01-0{day}", key=key))
    assert panel.expire(before="2025-01-02") == ["A"]
    assert ("A" in panel, "B" in panel) == (False, True)


def test_a_key_takes_under_two_and_a_half_kilobytes():
    panel = st.Panel(st.SNARIMAX(2, 1, 1), "h", 12)
    panel.process(event(0))
    tracemalloc.start()
    for i in range(20_000):
        panel.process(event(0, key=f"sensor-{i}"))
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert size / len(panel) < 2_500


COPIES = {
    "loads": lambda panel: st.loads(st.dumps(panel, allow_pickle=True), allow_pickle=True),
    "pickle": lambda panel: pickle.loads(pickle.dumps(panel)),
    "copy": copy.copy,
    "clone": lambda panel: panel.clone({"max_keys": 99}, include_attributes=True),
}


@each_model
@pytest.mark.parametrize("duplicate", COPIES.values(), ids=COPIES)
def test_a_copy_carries_on_identically(model, duplicate):
    events, panel = messy_events(3, 30), st.Panel(model, "h", 3, features=["temp"], max_gap=20)
    cut = next(
        i for i, e in enumerate(events, 1) if panel.process(e, XS)["status"] == "held" and i > 40
    )
    twin = duplicate(panel)
    assert [twin.process(e, XS) for e in events[cut:]] == [
        panel.process(e, XS) for e in events[cut:]
    ]


@both_kinds
def test_keys_can_be_stored_apart(model):
    events = messy_events()
    for item in events:
        item["ds"] = f"{item['ds']}+0{item['unique_id'][1]}:00"
    panel, store = st.Panel(model, "h", 3, max_gap=20), {}
    workers = [panel.clone(), panel.clone()]
    for i, item in enumerate(events):
        worker, key = workers[i % 7 % 2], item["unique_id"]
        if key in store:
            worker.load_key(key, store[key], allow_pickle=True)
        assert worker.process(item) == panel.process(item)
        store[key] = worker.dump_key(key, allow_pickle=True)
        worker.forget(key)


def test_a_key_is_refused_if_it_is_damaged_or_from_another_model():
    panel = st.Panel(st.SNARIMAX(1, 0, 0), "h")
    panel.process(event(0))
    data = panel.dump_key("A")
    panel.load_key("B", data)
    with pytest.raises(st.StateError, match="checksum"):
        panel.load_key("B", data[:-9] + b"\x01" + data[-8:])
    with pytest.raises(st.StateError, match="freq='h', not 'D'"):
        panel.clone({"freq": "D"}).load_key("A", data)
    with pytest.raises(st.StateError, match="guard=True"):
        panel.clone({"model": st.SNARIMAX(1, 0, 0, guard=False)}).load_key("A", data)
    with pytest.raises(st.StateError, match="not that of one key"):
        panel.load_key("A", st.dumps(panel))


def test_a_key_is_refused_if_an_inner_model_differs():
    old, new = (st.Panel(st.Conformal(st.HoltWinters(alpha), 1), 1) for alpha in (0.1, 0.9))
    old.process(event(0))
    with pytest.raises(st.StateError, match=r"alpha=0\.1, not 0\.9"):
        new.load_key("A", old.dump_key("A"))


def test_a_key_keeps_the_members_that_its_pool_was_stored_with(monkeypatch):
    old = st.Panel(st.AutoForecaster(m=4, horizon=3), 1)
    feed(old, range(30), load(30))
    data, fewer = old.dump_key("A"), members.chosen((4,))[1:]
    monkeypatch.setattr(members, "chosen", lambda periods: fewer)
    empty, busy = (st.Panel(st.AutoForecaster(m=4, horizon=3), 1) for _ in range(2))
    empty.load_key("A", data)
    assert empty.process(event(30)) == old.process(event(30))
    busy.process(event(0, key="B"))
    with pytest.raises(st.StateError, match="other members"):
        busy.load_key("A", data)


def test_no_data_frame_library_is_needed():
    script = """
import sys
sys.modules.update(pandas=None, polars=None, pyarrow=None)
import streamts as st
panel = st.Panel(st.SeasonalNaive(), "MS")
panel.process({"unique_id": "A", "ds": "2025-01-01", "y": 1})
panel.learn_many({"unique_id": ["A"], "ds": ["2025-02-01"], "y": [2]})
print(st.loads(st.dumps(panel)).forecast_many()["ds"])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "['2025-03-01']\n", done.stderr

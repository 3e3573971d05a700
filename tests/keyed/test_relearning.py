"""What can be had from the journals alone: another model, and a summary."""

import numpy as np
import pandas as pd
import pytest
from river import preprocessing

import streamts as st
from tests.keyed.events import event, feed, hour, recorder

pytestmark = pytest.mark.filterwarnings("ignore:xs lacks")
ARIMA = st.SNARIMAX(2, 1, 1)
MODELS = {"compiled": ARIMA, "python": preprocessing.StandardScaler() | ARIMA}


def rows(n=90):
    rng = np.random.default_rng(0)
    times = [f"{hour(t / 3).isoformat()}+02:00" for t in range(n) if t // 3 != 7]
    events = [
        event(t, rng.normal(), k, a=rng.normal(), b=rng.normal()) for t in times for k in "AB"
    ]
    return pd.DataFrame(events)


@pytest.mark.parametrize("old", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("new", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize(
    ("freq", "aggregate"), [("20min", None), ("h", "mean"), ("h", "p90")], ids=str
)
def test_a_relearned_panel_is_one_that_had_the_source(old, new, freq, aggregate):
    frame, settings = rows(), {"features": ["b"], "absent": "zero"}
    panel = st.Panel(old, freq, features=["a", "b"], aggregate=aggregate, history=99)
    panel.learn_many(frame[:-8])
    before = panel.forecast_many()
    relearned, fresh = panel.relearn(new, **settings), panel.clone(settings | {"model": new})
    relearned.learn_many(frame[-8:])
    fresh.learn_many(frame)
    assert relearned.forecast_many(3).equals(fresh.forecast_many(3))
    assert panel.forecast_many().equals(before)


def test_what_the_journals_lack_is_reported():
    panel = st.Panel(ARIMA, 1, history=5)
    feed(panel, range(20))
    with pytest.warns(UserWarning, match="1 of 1 keys have steps that are older"):
        assert panel.relearn(st.SeasonalNaive(5)).forecast_many()["forecast"][0] == 15
    panel.forget("A")
    feed(panel, range(4))
    with pytest.warns(UserWarning, match="do not hold 'temp'"):
        assert panel.relearn(features="temp").forecast_many().equals(panel.forecast_many())
    for name, value in {"freq": 2, "aggregate": "sum", "history": 2}.items():
        with pytest.raises(ValueError, match=name):
            panel.relearn(**{name: value})


def test_alerts_can_be_turned_on_and_old_incidents_raise_none():
    ys = 6 + np.random.default_rng(0).normal(0, 0.3, 400)
    ys[300] = 500
    panel = st.Panel(st.SeasonalNaive(), 1, history=400)
    feed(panel, range(400), ys)
    watched = panel.relearn(alerts=True)
    assert [result["alert"] for result in feed(watched, [400, 401], [6, 900])] == [False, True]
    assert st.loads(st.dumps(watched)).summary()["incident"].tolist() == [True]


@pytest.mark.parametrize("compiled", [True, False])
def test_a_summary_has_each_keys_last_step_count_and_recent_error(compiled):
    panel, ys = st.Panel(recorder(compiled, 1), "h"), np.random.default_rng(0).normal(size=60)
    assert panel.summary().empty
    feed(panel, [*map(hour, [*range(10), *range(15, 65), 10**5])], [*ys, 0])
    feed(panel, [hour(3)], key="new")
    before, summary = st.dumps(panel), panel.summary()
    assert list(summary) == ["unique_id", "ds", "count", "mae"]
    assert summary["ds"].tolist() == [hour(64), hour(3)]
    assert summary["count"].tolist() == [60, 1]
    errors = [np.abs(np.diff(ys))[-16:].mean(), np.nan]
    assert summary["mae"].tolist() == pytest.approx(errors, nan_ok=True)
    assert panel.forecast_many()["forecast"].tolist() == [ys[-1], 0]
    assert st.dumps(panel) == before

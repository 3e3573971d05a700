import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import time_series

import streamts as st
from tests.series import load

HOURS = pd.date_range("2025-03-28", periods=80, freq="h", tz="Europe/Paris")


def long_frame():
    parts = [
        pd.DataFrame({"unique_id": key, "ds": HOURS, "y": load(80, i), "temp": load(80, 9 + i)})
        for i, key in enumerate("AB")
    ]
    return pd.concat(parts, ignore_index=True)


@pytest.mark.parametrize("kind", [st.SNARIMAX, time_series.SNARIMAX])
def test_each_key_is_backtested_and_scored_as_alone(kind):
    frame, model = long_frame(), st.Conformal(kind(1, 0, 0), 3)
    panel = st.Panel(model, "h", 3, features=["temp"], quantiles=[0.5])
    forecasts, scores = panel.backtest(frame.sample(frac=1, random_state=0), warmup=20)
    assert not len(panel)
    assert list(forecasts)[:6] == ["unique_id", "cutoff", "ds", "step", "y", "forecast"]
    assert (forecasts["ds"] - forecasts["cutoff"] == pd.to_timedelta(forecasts["step"], "h")).all()
    joined = forecasts.merge(frame, on=["unique_id", "ds"], how="left")
    assert (joined["y_x"] == joined["y_y"]).all()

    for key, rows in frame.groupby("unique_id"):
        alone = st.evaluate.backtest(model.clone(), rows["y"], 3, rows[["temp"]])[19:-3]
        assert forecasts["forecast"][forecasts["unique_id"] == key].tolist() == [*alone.flat]
        pairs = zip(rows[["temp"]].to_dict("records"), rows["y"], strict=True)
        expected = st.evaluate.report(pairs, model.clone(), 3, warmup=20, quantiles=[0.5]).overall
        ours = scores.set_index("unique_id").loc[key].to_dict()
        assert ours == pytest.approx(expected)


@pytest.mark.parametrize("rule", ["sum", "count", "max", "rate"])
def test_raw_events_are_scored_against_the_steps_that_the_panel_learns(rule):
    rng = np.random.default_rng(0)
    times = np.sort(rng.choice(4000, 90, replace=False)).astype("M8[m]")
    frame = {"unique_id": np.full(90, 7), "ds": times, "y": rng.integers(1, 9, 90).cumsum() % 50}
    panel = st.Panel(st.SeasonalNaive(), "h", aggregate=rule)
    forecasts = panel.backtest(frame, warmup=2).forecasts
    assert forecasts["ds"].max() == times[-1].astype("M8[h]") - 1 or rule in ("max", "rate")
    assert (forecasts["y"] == 0).any() == (rule in ("sum", "count"))
    for time, y in zip(forecasts["ds"], forecasts["y"], strict=True):
        live, after = panel.clone(), time + np.timedelta64(1, "h")
        live.learn_many({name: column[times < after] for name, column in frame.items()})
        live.advance(after)
        assert np.isnan(y) or live[7].forecast(1) == pytest.approx([y])


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_frames_come_back_in_kind_and_bad_rows_are_counted(convert):
    frame = long_frame().iloc[[0, *range(82)]].reset_index(drop=True)
    with pytest.warns(UserWarning, match="1 of 83 rows"):
        forecasts, scores = st.Panel(st.SeasonalNaive(), "h", 2).backtest(given := convert(frame))
    assert type(forecasts) is type(scores) is type(given)
    assert np.array(scores["n"]).tolist() == [2 * 77, 0]


def test_too_few_steps_are_refused():
    with pytest.raises(ValueError, match="the 100 steps"):
        st.Panel(st.SeasonalNaive(), "h", 50).backtest(long_frame())

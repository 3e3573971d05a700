"""A Panel's sums are those of each key's own model."""

import numpy as np
import pandas as pd
import pytest
from river import compose

import streamts as st
from streamts.keyed import joint


@pytest.mark.parametrize("inner", [st.SNARIMAX(2, 1, 1), compose.Discard() | st.SNARIMAX(2, 1, 1)])
def test_sums_are_those_of_each_keys_model(inner, monkeypatch):
    monkeypatch.setattr(joint, "CELLS_AT_ONCE", 65 * 4)  # two keys at a time
    ys = 100 + np.random.default_rng(0).normal(size=(3, 120)).cumsum(axis=1)
    frame = {"unique_id": np.repeat([0, 1, 2], 120), "ds": np.tile(np.arange(120), 3)}
    panel = st.Panel(st.Conformal(inner, 4), 1, 4, quantiles=[0.1, 0.9])
    panel.learn_many(pd.DataFrame(frame | {"y": ys.ravel()}))
    runner, rows = panel._runner, panel._table.used()
    out = runner.new_results(3, 4)
    joint.sums(runner, rows, runner.starts(rows, panel._clock, None)[0], None, out)
    shares = runner.job.columns.shares
    for key in range(3):
        assert out.forecasts[key] == pytest.approx(np.cumsum(panel[key].forecast(4)))
        assert out.tables[key].tolist() == panel[key].forecast_quantiles(4, shares, cumulative=True)

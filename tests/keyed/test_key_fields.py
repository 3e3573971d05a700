"""Keys of several fields, against the same series under one joined field."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamts as st

KEY = ["store", "dept"]
ROWS = [
    {"store": store, "dept": dept, "ds": step, "y": 10.0 * store + len(dept) + step % 2}
    for step in range(6)
    for store, dept in [(2, "toys"), (1, "toys"), (1, "garden")]
]


def make_panel(**settings):
    return st.Panel(st.SeasonalNaive(2), 1, 2, **{"key": KEY} | settings)


def test_results_keep_the_fields_apart():
    panel, joined = make_panel(), make_panel(key="name")
    for row in ROWS:
        expected = joined.process(row | {"name": f"{row['store']}/{row['dept']}"})
        del expected["name"]
        assert list(panel.process(row).items()) == [*list(row.items())[:2], *expected.items()]
    assert list(panel) == [(2, "toys"), (1, "toys"), (1, "garden")]
    assert panel[1, "garden"].forecast(2) == [16, 17]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_frames_have_a_column_for_each_field(make):
    panel = make_panel()
    assert panel.learn_many(make(ROWS))["ok"] == len(ROWS)
    future = make([{"store": 3, "dept": "toys", "ds": 6}])
    assert pa.table(panel.forecast_many(1, future)).to_pydict() == {
        "store": [2, 1, 1, 3],
        "dept": ["toys", "toys", "garden", "toys"],
        "ds": [6] * 4,
        "forecast": [24, 14, 16, None],
    }
    forecasts, scores = map(pa.table, panel.backtest(make(ROWS)))
    assert forecasts.column_names[:4] == [*KEY, "cutoff", "ds"]
    assert scores.select([*KEY, "mae"]).to_pylist()[2] == {"store": 1, "dept": "garden", "mae": 0}


def test_advance_names_each_field():
    panel = make_panel(aggregate="count")
    panel.process({"store": 1, "dept": "toys", "ds": 0})
    assert list(panel.advance(1)[0].items())[:3] == [("store", 1), ("dept", "toys"), ("ds", 0)]
    assert [panel.advance_many(2 + i)[name].tolist() for i, name in enumerate(KEY)] == [
        [1],
        ["toys"],
    ]


def test_a_bad_field_is_named_and_makes_no_key():
    panel = make_panel()
    result = panel.process(ROWS[0] | {"dept": None})
    assert (result["store"], result["dept"], result["status"]) == (2, None, "invalid")
    assert result["error"].startswith("dept must be text")
    assert "no field 'store'" in panel.process({"dept": "toys", "ds": 0, "y": 1})["error"]
    frame = pd.DataFrame(ROWS).assign(store=lambda f: np.where(f["store"] == 2, np.nan, 1))
    with pytest.warns(UserWarning, match="6 of 18 rows are invalid.*store must be"):
        panel.learn_many(frame)
    assert list(panel) == [(1, "toys"), (1, "garden")]


def test_keys_are_stored_as_tuples():
    panel, other = make_panel(), make_panel()
    panel.learn_many(pd.DataFrame(ROWS))
    assert st.loads(st.dumps(panel)).forecast_many(backend="pandas").equals(panel.forecast_many())
    other.load_key((9, "new"), panel.dump_key((1, "toys")))
    assert other[9, "new"].forecast(1) == [14]
    with pytest.raises(ValueError, match="tuple of store, dept"):
        other.load_key("new", panel.dump_key((1, "toys")))
    with pytest.raises(st.StateError, match="fields of key='store'"):
        panel.clone({"key": "store"}, include_attributes=True)


@pytest.mark.parametrize("key", [[], ["a", "a"], ["a", "ds"], ["a", 1], ["a", "status"], 3])
def test_unsound_names_are_refused(key):
    with pytest.raises(ValueError, match=r"key|'status'"):
        make_panel(key=key)

import collections
import datetime as dt

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamts as st
from streamts.keyed import compiled
from tests.keyed.events import event, hour, messy_events
from tests.keyed.test_panel import XS, both_kinds, each_model

BACKENDS = {
    "pandas": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow_backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "categories": lambda frame: frame.astype({"unique_id": "category"}),
    "polars": pl.from_pandas,
    "polars_categories": lambda frame: pl.from_pandas(frame.astype({"unique_id": "category"})),
    "pyarrow": lambda frame: pa.concat_tables(
        map(pa.table, (frame[:1], frame[1:])), promote_options="default"
    ),
    "numpy": lambda frame: {name: frame[name].to_numpy() for name in frame},
    "lists": lambda frame: frame.to_dict("list"),
}
each_backend = pytest.mark.parametrize("convert", BACKENDS.values(), ids=BACKENDS)
pytestmark = pytest.mark.filterwarnings("ignore:xs lacks")


def looped(panel, events):
    results = [panel.process(item) for item in events]
    return results, collections.Counter(result["status"] for result in results)


@each_backend
@pytest.mark.parametrize("expire_after", [None, 2])
def test_learn_many_equals_the_loop(convert, expire_after):
    events = messy_events()
    loop = st.Panel(st.SNARIMAX(2, 1, 1), "h", features=["temp"], expire_after=expire_after)
    bulk, (_, tally) = loop.clone(), looped(loop, events)
    counts = bulk.learn_many(convert(pd.DataFrame(events)), sort=False)
    assert +collections.Counter(counts) == tally
    assert {key: st.dumps(bulk[key]) for key in bulk} == {key: st.dumps(loop[key]) for key in loop}


@each_model
def test_process_many_gives_each_result_of_the_loop(model):
    events = messy_events(3, 40)
    events[30]["y"] = np.inf
    loop = st.Panel(model, "h", 3, features=["temp"], max_gap=20)
    columns = loop.clone().process_many(pd.DataFrame(events), [XS] * len(events), sort=False)
    for i, item in enumerate(events):
        result = loop.process(item, XS)
        assert (columns["status"][i], columns["error"][i]) == (
            result["status"],
            result.get("error"),
        )
        if result["status"] == "invalid":
            assert np.isnan(columns["forecast"][i]).all()
            continue
        for name in result.keys() - {"unique_id", "status"}:
            np.testing.assert_array_equal(
                columns[name][i], np.array(result[name], columns[name].dtype)
            )


@pytest.mark.parametrize("n_cores", [1, 2, 7])
@pytest.mark.parametrize("shared_times", [True, False])
def test_any_order_of_rows_and_any_number_of_threads_give_the_same(
    monkeypatch, n_cores, shared_times
):
    rng = np.random.default_rng(0)
    keys = np.repeat(np.arange(40), rng.integers(1, 2_000, 40))
    times = np.arange(len(keys)) - np.searchsorted(keys, keys) * shared_times
    frame = pd.DataFrame({"unique_id": keys, "ds": times, "y": rng.normal(size=len(keys))})
    monkeypatch.setattr(compiled, "_cores", lambda: n_cores)
    monkeypatch.setattr(compiled, "WORDS_PER_THREAD", 1)
    panel = st.Panel(st.SNARIMAX(2, 1, 1), 1)
    assert panel.learn_many(frame.sample(frac=1, random_state=0))["ok"] == len(frame)
    forecasts = panel.forecast_many(2)
    for key, rows in frame.groupby("unique_id"):
        model = st.SNARIMAX(2, 1, 1)
        model.learn_many(rows["y"])
        assert forecasts["forecast"][forecasts["unique_id"] == key].tolist() == model.forecast(2)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("keys", [["b", "a"], [2, 1]])
@pytest.mark.parametrize(
    ("time", "ahead"),
    [
        (dt.datetime(2025, 1, 31), [dt.datetime(2025, 2, 28), dt.datetime(2025, 3, 31)]),
        (4, [5, 6]),
    ],
)
def test_forecasts_come_as_a_frame_like_the_input(library, keys, time, ahead):
    frame = library({"unique_id": keys, "ds": [time] * 2, "y": [1.0, 2.0]})
    panel = st.Panel(st.Conformal(st.SeasonalNaive(), 2), "ME")
    panel.learn_many(frame)
    forecasts = panel.forecast_many(2)
    assert type(forecasts) is type(frame)
    table = nw.from_native(forecasts)
    assert table.columns == ["unique_id", "ds", "forecast", "lo_90", "hi_90"]
    assert table.schema["ds"] == nw.from_native(frame).schema["ds"]
    expected = [(key, ds, y) for key, y in zip(keys, [1, 2], strict=True) for ds in ahead]
    assert table.select("unique_id", "ds", "forecast").rows() == expected
    assert table["lo_90"].is_null().all()


@pytest.mark.parametrize("freq", ["h", "D"])
def test_polars_keeps_zones_and_dates(freq):
    times = pd.date_range("2025-03-29", periods=60, freq=freq, tz="Europe/Paris")
    frame = pl.from_pandas(pd.DataFrame({"unique_id": "A", "ds": times, "y": 1.0}))
    for rows in [frame, frame.with_columns(pl.col("ds").dt.date())][: 1 + (freq == "D")]:
        panel = st.Panel(st.SeasonalNaive(), freq)
        panel.learn_many(rows[:5])
        assert panel.forecast_many(55)["ds"].equals(rows["ds"][5:], check_dtypes=True)


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize(
    ("offsets", "ahead"),
    [(["+02:00"], "2025-01-02T00:00:00+02:00"), (["+02:00", "Z"], "2025-01-01T22:00:00+00:00")],
)
def test_a_shared_offset_is_kept_and_mixed_ones_become_utc(backend, offsets, ahead):
    panel = st.Panel(st.SeasonalNaive(), "D")
    for key, offset in zip(["A", 1], offsets, strict=False):
        panel.process(event("2025-01-01T00:00" + offset, key=key))
    assert (
        nw.from_native(panel.forecast_many(backend=backend))["ds"].to_list()[0].isoformat() == ahead
    )


@both_kinds
def test_future_features_are_matched_by_key_and_time(model):
    rng = np.random.default_rng(0)
    rows = [event(hour(t), 0, key, temp=rng.normal()) for t in range(305) for key in "AB"]
    frame = pd.DataFrame(rows).assign(y=lambda frame: 10 * frame["temp"])
    panel = st.Panel(model, "h", features=["temp"])
    panel.learn_many(frame[:599])  # A is a step ahead of B
    future = pd.concat([frame[590:], frame[-2:].assign(unique_id="unknown")]).sample(
        frac=1, random_state=0
    )
    forecasts = panel.forecast_many(3, future.drop(columns="y"))
    assert forecasts[forecasts["forecast"].isna()]["unique_id"].tolist() == ["unknown"] * 3
    both = forecasts.merge(frame, on=["unique_id", "ds"])
    assert len(both) == 6
    for key, steps in both.groupby("unique_id"):
        xs = steps[["temp"]].to_dict("records")
        assert steps["forecast"].tolist() == pytest.approx(panel[key].forecast(3, xs), abs=1e-9)
    assert both["forecast"].corr(both["y"]) > 0.999
    with pytest.warns(UserWarning, match="future lacks 3 of the 6 steps"):
        panel.forecast_many(3, future[future["unique_id"] == "A"])
    with pytest.raises(ValueError, match="no column 'temp'"):
        panel.forecast_many(3, future.drop(columns="temp"))


@each_backend
@pytest.mark.parametrize("column", ["unique_id", "ds"])
def test_a_row_without_a_key_or_a_time_is_skipped_with_a_warning(convert, column):
    frame = pd.DataFrame([event(hour(t), float(t), key) for t, key in enumerate("ABA")])
    frame.loc[1, column] = None
    panel = st.Panel(st.SeasonalNaive(), "h")
    with pytest.warns(UserWarning, match=f"1 of 3 rows are invalid.*{column}"):
        assert panel.learn_many(convert(frame))["ok"] == 2
    assert list(panel) == ["A"]


def test_columns_of_mixed_objects_are_read_as_events_are():
    events = [
        event(0, 1, 1),
        event(1, "x", 1),
        event(2, 3, True),
        event(3, 4, [1]),
        event([], 5, 1),
    ]
    events += [event("2025-01-01", 6, "1"), event(4, None, 1.0)]
    loop = st.Panel(st.SeasonalNaive(), "D")
    bulk, (results, _) = loop.clone(), looped(loop, events)
    columns = bulk.process_many(pd.DataFrame(events), sort=False)
    assert columns["error"].tolist() == [result.get("error") for result in results]
    assert st.dumps(bulk) == st.dumps(loop)
    assert bulk.forecast_many()["ds"].tolist() == [5, dt.datetime(2025, 1, 2)]


def test_whole_numbers_in_an_arrow_dictionary_stay_numbers():
    panel, keys = st.Panel(st.SeasonalNaive(), 1), pa.array([7, 3]).dictionary_encode()
    panel.learn_many(pa.table({"unique_id": keys, "ds": [0, 0], "y": [1, 2]}))
    assert list(panel) == [7, 3]


def test_keys_past_the_limit_are_skipped():
    panel = st.Panel(st.SeasonalNaive(), 1, max_keys=2)
    with pytest.warns(UserWarning, match="max_keys"):
        counts = panel.learn_many({"unique_id": list("ABCA"), "ds": [0, 0, 0, 1], "y": [1] * 4})
    assert (counts["ok"], counts["invalid"], list(panel)) == (3, 1, ["A", "B"])


@each_backend
@both_kinds
def test_empty_frames_and_panels(convert, model):
    panel, frame = st.Panel(model, "h"), convert(pd.DataFrame([event(hour(0))])[:0])
    assert sum(panel.learn_many(frame).values()) == 0
    assert panel.process_many(frame)["forecast"].shape == (0, 1)
    for backend in ("pandas", "polars", "pyarrow"):
        assert len(panel.forecast_many(backend=backend)) == 0


def test_a_frame_that_cannot_be_read_is_refused_whole():
    panel = st.Panel(st.SeasonalNaive(), 1)
    with pytest.raises(ValueError, match=r"no column 'y'\. Its columns are 'unique_id', 'ds', 'Y'"):
        panel.learn_many({"unique_id": ["A"], "ds": [0], "Y": [1]})
    with pytest.raises(ValueError, match="differ in length"):
        panel.learn_many({"unique_id": ["A"], "ds": [0], "y": [1, 2]})
    with pytest.raises(TypeError, match="data frame"):
        panel.learn_many([event(0)])
    assert len(panel) == 0

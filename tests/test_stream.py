import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamts import datasets
from streamts.stream import lagged, lagged_arrays, temporal_split


@pytest.mark.parametrize("wrap", [np.asarray, list, iter, pd.Series, pl.Series, pd.DataFrame])
def test_windows_equal_numpys(wrap):
    series = np.random.default_rng(0).normal(size=40)
    windows = np.lib.stride_tricks.sliding_window_view(series, 6)
    assert [[*x.values(), y] for x, y in lagged(wrap(series), 5)] == windows.tolist()
    np.testing.assert_array_equal(np.column_stack(lagged_arrays(wrap(series), 5)), windows)


def test_chosen_lags_of_an_endless_series():
    assert next(lagged(itertools.count(), (1, 24))) == ({"y-1": 23, "y-24": 0}, 24)
    assert lagged_arrays(range(25), (1, 24))[0].tolist() == [[23, 0]]


def test_a_missing_value_keeps_its_place():
    rows = [[*x.values(), y] for x, y in lagged([1, None, 3, 4], 1)]
    np.testing.assert_array_equal(rows, [[1, np.nan], [np.nan, 3], [3, 4]])


def test_a_datasets_features_join_the_lags():
    x, y = next(lagged(datasets.USConsumption(), 1))
    assert (x, y) == ({"y-1": 1707.4, "income": 1919.7, "unemployment": 5.1}, 1733.7)
    with pytest.raises(ValueError, match="'y-1'"):
        list(lagged([({"y-1": 0}, 1)] * 2, 1))


def test_a_series_shorter_than_its_window_has_no_rows():
    assert list(lagged([1, 2], 3)) == []
    assert lagged_arrays([1, 2], 3)[0].shape == (0, 3)


@pytest.mark.parametrize("lags", [0, -1, 2.5, None, [], [1, 1], [0, 1], 10**9, range(1, 10**9)])
def test_bad_lags_are_refused_before_any_row(lags):
    with pytest.raises(ValueError, match="lags"):
        lagged([1, 2, 3], lags)


def test_the_default_split_of_lag_windows():
    rows = list(lagged(datasets.Sinusoid(), 5))
    assert temporal_split(iter(rows)) == (rows[:346], rows[346:420], rows[420:])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_and_arrays_are_cut_alike(frame):
    X, y = frame({"a": list(range(8))}), pd.Series(range(8), index=np.arange(8.0)[::-1])
    _, (X_test, y_test) = temporal_split((X, y), (0.75, 0.25))
    assert type(X_test) is type(X)
    assert np.asarray(X_test["a"]).tolist() == y_test.tolist() == [6, 7]


@pytest.mark.parametrize(
    ("data", "fractions", "cause"),
    [
        ([1, 2, 3], (0.7, 0.2), "add up to 0.9"),
        ([1, 2, 3], (1.5, -0.5), "fractions"),
        ((np.zeros(3), np.zeros(4)), (0.5, 0.5), "different lengths"),
        (datasets.Sinusoid(n_samples=None), (0.5, 0.5), "never ends"),
    ],
)
def test_a_bad_split_names_its_cause(data, fractions, cause):
    with pytest.raises(ValueError, match=cause):
        temporal_split(data, fractions)

import datetime as dt
import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import streamts as st
from streamts import plot
from streamts.time_series.explanation import Explanation

matplotlib.use("Agg")

AWKWARD = r"_cost in $ \frac per $"  # neither a hidden label nor valid maths
INTERVALS = [
    {"step": 1, "forecast": 4.0, "lo_80": 3.0, "hi_80": 5.0, "lo_97.5": None, "hi_97.5": None},
    {"step": 2, "forecast": 5.0, "lo_80": 2.0, "hi_80": 8.0, "lo_97.5": None, "hi_97.5": None},
]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return figure.axes


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_forecast_follows_the_series():
    (ax,) = drawn(plot.forecast([1, None, 3], [4, 5], title=AWKWARD, label=AWKWARD))
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), [[0, 1], [1, np.nan], [2, 3]])
    assert ax.lines[0].get_markevery() == [0, 2]
    assert ax.lines[1].get_xydata().tolist() == [[3, 4], [4, 5]]
    assert ax.get_title() == ax.get_ylabel() == AWKWARD


@pytest.mark.parametrize(("horizon", "bounds"), [(1, {3, 5}), (2, {2, 3, 5, 8})])
def test_a_band_is_drawn_for_each_level_that_has_bounds(horizon, bounds):
    (ax,) = drawn(plot.forecast([1, 2, 3], INTERVALS[:horizon]))
    (band,) = ax.collections
    assert set(band.get_paths()[0].vertices[:, 1]) == bounds
    assert legend(ax) == ["Observed", "Forecast", "80% interval"]


@pytest.mark.parametrize(
    "times",
    [
        [dt.date(2024, 1, day) for day in (1, 2, 3)],
        np.arange("2024-01-01", "2024-01-04", dtype="M8[D]"),
        pd.date_range("2024-01-01", periods=3, tz="Europe/Rome"),
    ],
)
def test_times_go_on_at_their_spacing(times):
    (ax,) = drawn(plot.forecast([1, 2, 3], [4, 5], times=times))
    days = np.concatenate([line.get_xydata()[:, 0] for line in ax.lines[:2]])
    np.testing.assert_allclose(np.diff(days), 1)


def test_errors_by_step_keeps_names_as_text_and_draws_on_given_axes():
    figure, ax = pyplot.subplots()
    assert plot.errors_by_step({AWKWARD: [5, 6], 7: [6, np.inf]}, ax=ax) is figure
    drawn(figure)
    assert ax.lines[0].get_xydata().tolist() == [[1, 5], [2, 6]]
    assert legend(ax) == [AWKWARD, "7"]
    assert ax.get_ylim()[0] <= 0


def test_an_anfis_models_sets_and_history():
    X = pd.DataFrame(np.random.default_rng(0).random((80, 2)), columns=[AWKWARD, "load"])
    y = X[AWKWARD] * X["load"]
    model = st.ANFISRegressor(init="grid", epochs=3)
    model.fit(X[:60], y[:60], validation_data=(X[60:], y[60:]))

    panels = drawn(plot.memberships(model))
    assert [ax.get_xlabel() for ax in panels] == [AWKWARD, "load"]
    curves = model.membership_curves("load")[1]
    assert legend(panels[1]) == list(curves)
    np.testing.assert_array_equal(
        [line.get_ydata() for line in panels[1].lines], [*curves.values()]
    )

    (ax,) = drawn(plot.training_history(model))
    history = model.training_history_
    assert [list(line.get_ydata()) for line in ax.lines] == [history["train"], history["val"]]


def test_predictions_has_two_panels():
    in_time, against = drawn(plot.predictions([1, 2, 3], [1, 2, 9]))
    assert [line.get_ydata().tolist() for line in in_time.lines] == [[1, 2, 3], [1, 2, 9]]
    assert against.lines[0].get_xydata().tolist() == [[1, 1], [2, 2], [3, 9]]
    assert against.get_xlim() == against.get_ylim()


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda: plot.forecast([1, 2], [3], times=[0]), "times must hold 2"),
        (lambda: plot.forecast([1, 2], [3], times=["a", "b"]), "text"),
        (lambda: plot.predictions([1, 2], [3]), "y_pred has 1"),
        (lambda: plot.memberships(st.ANFISRegressor()), "has learned"),
        (lambda: plot.training_history(st.ANFISRegressor()), "fit first"),
    ],
)
def test_bad_input_is_named_and_leaves_no_figure(draw, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        draw()
    assert not pyplot.get_fignums()


def test_an_explanation_has_a_panel_for_each_part_that_adds_something():
    parts = Explanation([6, 4], [4, 4], {7: [1, -1]}, {AWKWARD: [1, 1], "idle": [0, 0]}, [0, 0])
    top, *below = drawn(plot.explanation(parts, times=pd.date_range("2025-01-01", periods=2)))
    assert legend(top) == ["Forecast", "Level"]
    assert [ax.get_ylabel() for ax in below] == ["Season of 7", AWKWARD]
    assert below[0].get_ylim() == below[1].get_ylim()


def test_an_explanation_draws_its_smallest_parts_as_one():
    parts = Explanation([210], [0], {}, {i: [i] for i in range(1, 21)}, [0])
    last = drawn(plot.explanation(parts))[-1]
    assert (last.get_ylabel(), last.lines[1].get_ydata()) == ("12 others", [78])

import math

import numpy as np
import pytest
from river import utils
from sklearn.metrics import mean_pinball_loss

from streamts.evaluate import MASE, RMSSE, Bias, Pinball
from tests.series import load


def score(metric, truths, forecasts):
    for truth, forecast in zip(truths, forecasts, strict=True):
        metric.update(truth, forecast)
    return metric.get()


def test_mase_equals_its_formula_across_gaps():
    truths, forecasts = load(200), load(200, seed=1)
    truths[[30, 31, 90]] = np.nan
    error = np.nanmean(np.abs(truths - forecasts))
    scale = np.nanmean(np.abs(truths[24:] - truths[:-24]))
    assert score(MASE(24), truths, forecasts) == pytest.approx(error / scale)
    assert score(MASE(scale=4), truths, forecasts) == pytest.approx(error / 4)


def test_mase_over_a_rolling_window():
    truths, forecasts = load(200), load(200, seed=1)
    error = np.abs(truths - forecasts)[-50:].mean()
    scale = np.abs(truths[3:] - truths[:-3])[-50:].mean()
    rolling = utils.Rolling(MASE, window_size=50, m=3)
    assert score(rolling, truths, forecasts) == pytest.approx(error / scale)


def test_mase_without_a_scale():
    assert math.isnan(score(MASE(3), [1, 2, 3], [1, 2, 4]))
    assert score(MASE(), [5, 5], [5, 5]) == 0
    assert score(MASE(), [5, 5], [5, 6]) == math.inf


def test_rmsse_bias_and_pinball_equal_their_definitions():
    truths = load(200)
    forecasts = truths + np.random.default_rng(0).normal(1, 2, 200)
    ratio = np.mean((truths - forecasts) ** 2) / np.mean((truths[24:] - truths[:-24]) ** 2)
    assert score(RMSSE(24), truths, forecasts) == pytest.approx(math.sqrt(ratio))
    assert score(Bias(), truths, forecasts) == pytest.approx(np.mean(forecasts - truths))
    expected = mean_pinball_loss(truths, forecasts, alpha=0.9)
    assert score(Pinball(0.9), truths, forecasts) == pytest.approx(expected)

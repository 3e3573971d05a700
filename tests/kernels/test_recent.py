"""The combiner's distribution of the latest values, against NumPy's weighted quantiles."""

from __future__ import annotations

import numpy as np
import pytest

from streamts.kernels.combine import recent
from streamts.kernels.runtime.compiler import entry
from streamts.kernels.runtime.layout import Plan, Vector
from streamts.kernels.runtime.structs import view


@entry
def summarise(plan: Plan, state: Vector, ys: Vector, out: Vector) -> float:
    latest = view(plan, state)
    for y in ys:
        recent.observe(latest, y)
    return recent.summarise(latest, out)


@pytest.mark.parametrize("n", [1, 5, 64, 65, 500])
@pytest.mark.parametrize("whole", [False, True])
def test_it_is_that_of_the_last_values_by_age(n, whole):
    ys = np.random.default_rng(n).normal(1, 2, n)
    ys = ys.round() if whole else ys
    layout, quantiles = recent.layout(), np.empty(len(recent.SHARES))
    mean = summarise(layout.new_plan(), layout.new_state(), ys, quantiles)
    kept = ys[-recent.SIZE :]
    weights = recent.DECAY ** np.arange(len(kept))[::-1]
    assert mean == pytest.approx(np.average(kept, weights=weights))
    expected = np.quantile(kept, recent.SHARES, weights=weights, method="inverted_cdf")
    assert quantiles == pytest.approx(expected)

"""A backtest that keeps intervals too."""

from __future__ import annotations

from streamts.kernels import verbs
from streamts.kernels.compiler import bulk_entry
from streamts.kernels.layout import Cube, Matrix, Plan, Vector
from streamts.kernels.structs import view


@bulk_entry
def backtest_bands(
    plan: Plan, state: Vector, ys: Vector, xs: Matrix, out: Matrix, bands: Cube
) -> None:
    """As `drivers.backtest`, and write to `bands[t]` the bounds around `out[t]`."""
    model = view(plan, state)
    for t in range(len(ys)):
        verbs.learn(model, ys[t], xs[t])
        verbs.forecast(model, xs[t + 1 : t + 1 + out.shape[1]], out[t])
        verbs.bands(model, out[t], bands[t])

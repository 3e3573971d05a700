"""Entries that run any compiled forecaster."""

from __future__ import annotations

from streamts.kernels.running import LARGEST
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import bulk_entry, entry
from streamts.kernels.runtime.layout import Matrix, Plan, Vector
from streamts.kernels.runtime.structs import view


@entry
def learn_one(plan: Plan, state: Vector, y: float, x: Vector) -> bool:
    """Return False, and change nothing, if `y` is out of range."""
    if abs(y) > LARGEST:
        return False
    verbs.learn(view(plan, state), y, x)
    return True


@entry
def forecast(plan: Plan, state: Vector, xs: Matrix, out: Vector) -> None:
    verbs.forecast(view(plan, state), xs, out)


@bulk_entry
def learn_many(plan: Plan, state: Vector, ys: Vector, xs: Matrix) -> None:
    model = view(plan, state)
    for t in range(len(ys)):
        verbs.learn(model, ys[t], xs[t])


@bulk_entry
def backtest(plan: Plan, state: Vector, ys: Vector, xs: Matrix, out: Matrix) -> None:
    """Write to `out[t]` the forecast after `ys[t]`. `xs` runs a horizon past the end of `ys`."""
    model = view(plan, state)
    for t in range(len(ys)):
        verbs.learn(model, ys[t], xs[t])
        verbs.forecast(model, xs[t + 1 : t + 1 + out.shape[1]], out[t])

"""Entries that run any compiled forecaster that has a distribution."""

from __future__ import annotations

from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import bulk_entry, entry, kernel
from streamts.kernels.runtime.layout import Cube, Matrix, Plan, Vector
from streamts.kernels.runtime.structs import view


@kernel
def all_known(table: Matrix) -> bool:
    known = True
    for step in range(table.shape[0]):
        for i in range(table.shape[1]):
            known &= table[step, i] == table[step, i]
    return known


@entry
def quantiles(
    plan: Plan, state: Vector, xs: Matrix, shares: Vector, out: Vector, table: Matrix
) -> bool:
    """Return whether every quantile is known."""
    verbs.quantiles(view(plan, state), xs, shares, out, table)
    return all_known(table)


@bulk_entry
def backtest(
    plan: Plan, state: Vector, ys: Vector, xs: Matrix, shares: Vector, out: Matrix, tables: Cube
) -> None:
    """Write to `out[t]` and `tables[t]` the forecast and the quantiles after `ys[t]`."""
    model = view(plan, state)
    for t in range(len(ys)):
        verbs.learn(model, ys[t], xs[t])
        verbs.quantiles(model, xs[t + 1 : t + 1 + out.shape[1]], shares, out[t], tables[t])

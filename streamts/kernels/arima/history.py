"""What an ARIMA model remembers: recent levels, their differences ("changes") and its errors.

Lookups work `step` steps ahead too. There, `ahead` holds the forecasts of the steps before, and
errors are zero.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from streamts.kernels import ring
from streamts.kernels.runtime.compiler import entry, kernel
from streamts.kernels.runtime.layout import Fixed, Layout, Plan, Struct, Vector
from streamts.kernels.runtime.structs import view


def layout(
    coeffs: Mapping[int, int], ar_lags: Sequence[int], ma_lags: Sequence[int], keep: int = 0
) -> Layout:
    """`coeffs` is the differencing polynomial by lag. At least `keep` levels are remembered."""
    lags = [lag for lag in coeffs if lag]
    return Layout(
        "history",
        count=int,
        needed=Fixed(max(coeffs)),  # levels that come before the first change
        diff_lags=Fixed(np.array(lags, np.int64)),
        diff_coeffs=Fixed(np.array([coeffs[lag] for lag in lags], np.float64)),
        ar_lags=Fixed(np.array(ar_lags, np.int64)),
        ma_lags=Fixed(np.array(ma_lags, np.int64)),
        levels=ring.layout(max(max(coeffs), keep)),
        changes=ring.layout(max(ar_lags, default=0)),
        errors=ring.layout(max(ma_lags, default=0)),
    )


@kernel
def last_level(history: Struct) -> float:
    return history.levels.values[history.levels.newest]


@kernel
def difference(history: Struct, values: Vector, newest: int, y: float) -> float:
    """The change that `y` makes after a ring of `values`."""
    lags, coeffs = history.diff_lags, history.diff_coeffs
    for i in range(len(lags)):
        y += coeffs[i] * values[ring.slot(newest, len(values), lags[i])]
    return y


@kernel
def undifference(history: Struct, change: float, ahead: Vector, step: int) -> float:
    """The level that `change` leads to, after the levels in `ahead[:step]`."""
    lags, coeffs = history.diff_lags, history.diff_coeffs
    levels, newest = history.levels.values, history.levels.newest
    for i in range(len(lags)):
        back = lags[i] - step
        if back > 0:
            change -= coeffs[i] * levels[ring.slot(newest, len(levels), back)]
        else:
            change -= coeffs[i] * ahead[np.uint64(-back)]
    return change


@kernel
def integrate(history: Struct, ahead: Vector) -> None:
    """Overwrite forecast changes with forecast levels."""
    for step in range(len(ahead)):
        ahead[step] = undifference(history, ahead[step], ahead, step)


@kernel
def look_up(history: Struct, ahead: Vector, step: int, centre: float, row: Vector) -> None:
    """Write the lagged changes less `centre`, then the lagged errors. Unseen ones are zero."""
    seen = history.count - history.needed
    lags, changes, newest = history.ar_lags, history.changes.values, history.changes.newest
    for i in range(len(lags)):
        back = lags[i] - step
        if back <= 0:
            row[i] = ahead[np.uint64(-back)] - centre
        elif back <= seen:
            row[i] = changes[ring.slot(newest, len(changes), back)] - centre
        else:
            row[i] = 0.0

    first = len(lags)
    lags, errors, newest = history.ma_lags, history.errors.values, history.errors.newest
    for i in range(len(lags)):
        back = lags[i] - step
        row[np.uint64(first + i)] = errors[ring.slot(newest, len(errors), back)] if back > 0 else 0


@kernel
def record(history: Struct, y: float, change: float, error: float) -> None:
    if history.count >= history.needed:
        ring.push(history.changes, change)
        ring.push(history.errors, error)
    ring.push(history.levels, y)
    history.count += 1


# A regressor that is not compiled drives the history from Python, through these entries.


@entry
def read_lags(
    plan: Plan, state: Vector, row: Vector, ahead: Vector, step: int, change: float
) -> None:
    """Take a step's forecast change, and write the lags of the step after.

    The first half of `ahead` collects the changes, and the second half the levels.
    """
    history, levels = view(plan, state), ahead[len(ahead) // 2 :]
    ahead[step], levels[step] = change, undifference(history, change, levels, step)
    look_up(history, ahead, step + 1, 0.0, row)


@entry
def read_step(plan: Plan, state: Vector, row: Vector, y: float) -> tuple[int, float]:
    """Write the next step's lags. Return how many changes were seen, and the one `y` makes."""
    history = view(plan, state)
    look_up(history, row, 0, 0.0, row)
    levels = history.levels
    return history.count - history.needed, difference(history, levels.values, levels.newest, y)


@entry
def record_step(
    plan: Plan, state: Vector, row: Vector, y: float, change: float, prediction: float
) -> None:
    """Remember a step. A missing one takes its forecast, with no error."""
    history = view(plan, state)
    if y == y:
        record(history, y, change, change - prediction)
    elif history.count >= history.needed:
        record(history, undifference(history, prediction, row, 0), prediction, 0.0)
    elif history.count:
        record(history, last_level(history), 0.0, 0.0)

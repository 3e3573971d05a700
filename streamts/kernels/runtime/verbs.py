"""The verbs that compiled models share. Each kind of model registers its own rule for them.

In `x` and `xs`, NaN is an unknown feature. `xs` has one row for each step ahead.
"""

from __future__ import annotations

from streamts.kernels.runtime.compiler import generic
from streamts.kernels.runtime.layout import Matrix, Struct, Vector

# A forecaster is what users hold.


@generic
def learn(forecaster: Struct, y: float, x: Vector) -> None:
    """Take one step. NaN for `y` is a missing step."""


@generic
def forecast(forecaster: Struct, xs: Matrix, out: Vector) -> None:
    """Fill `out`, whose length is the horizon, and change no state."""


@generic
def quantiles(forecaster: Struct, xs: Matrix, shares: Vector, out: Vector, table: Matrix) -> None:
    """For a forecaster with a distribution: fill `out` as `forecast` does, and `table[step, i]`
    with the quantile at `shares[i]`. The shares ascend, and lie strictly between 0 and 1.
    """


@generic
def room(forecaster: Struct) -> float:
    """How far the known effect of features moved the last forecast. The envelope allows for it."""
    raise NotImplementedError


# A core is a bare recurrence. `guard` makes a forecaster of it.


@generic
def expect(core: Struct, x: Vector) -> float:
    """Return the next step's forecast."""
    raise NotImplementedError


@generic
def absorb(core: Struct, y: float, x: Vector, expected: float, real: bool) -> None:
    """Take the step that `expect` was just asked about. A stand-in `y` is not `real`."""


@generic
def shift(core: Struct, old: float, new: float, factor: float) -> None:
    """Move the past as if each value `y` had been `new + factor * (y - old)`."""


@generic
def restore(core: Struct, period: int, lag: int, amount: float) -> None:
    """Add to the value `lag` steps ago, and to those whole periods before it."""


@generic
def project(core: Struct, xs: Matrix, out: Vector) -> float:
    """Fill `out` with forecasts. Return the size of the features' effect on them."""
    raise NotImplementedError


# A learner is the regressor inside an ARIMA core. Its rows hold no NaN.


@generic
def predict(learner: Struct, row: Vector) -> float:
    """Predict the target, and change no state."""
    raise NotImplementedError


@generic
def bend(learner: Struct, row: Vector) -> float:
    """What a non-linear learner would add to `predict`, which is its linear part.

    Glitches are judged by that part alone: beside a sharper guess, real turns would seem glitches.
    """
    raise NotImplementedError


@generic
def update(
    learner: Struct, row: Vector, target: float, prediction: float, extra_noise: float
) -> float:
    """Learn a row whose `prediction` is known, and return the residual after the update.

    `extra_noise` is a variance that this row's target has beyond the usual.
    """
    raise NotImplementedError


@generic
def move_origin(learner: Struct, column: int, amount: float) -> None:
    """From now on a column is measured from `amount` higher. The target is 0; inputs follow."""


@generic
def slope(learner: Struct, i: int) -> float:
    """The typical change in the prediction for a unit of input `i`."""
    raise NotImplementedError


@generic
def release(learner: Struct, i: int) -> None:
    """Forget the weight of input `i`, a free one whose scale has changed."""

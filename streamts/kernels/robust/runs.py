"""A run of large errors that agree, and the change in the series that would explain it.

One or two such errors may be glitches. From `REAL` on, the values are real, and forecasts should
`follow` them. By `SETTLED` there are enough to measure the change, and to move the model itself. A
new trend is plain sooner. Either way,

    value = new + factor(run) * (expected - old),  where old, new = levels(run)

At each value, a model calls `add` if the error is large or `continues` the run, and else `end`.
"""

from __future__ import annotations

import math

from streamts.kernels.running import CLIP, fill
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Layout, Struct, Vector
from streamts.kernels.runtime.structs import state_of

FAR = 12.0  # in mean absolute errors, which jumps inflate less than a standard deviation
REAL, SETTLED = 3, 16
AGREEMENT = 4.0  # the largest ratio between sizes that agree

_FIT = Layout("fit", xx=float, xy=float, yy=float)  # of a line through the origin

LAYOUT = Layout(
    "run",
    length=int,
    limit=float,  # beyond which an error was large, when the run began
    value=float,  # the latest, and what was expected of it
    expected=float,
    fall=float,  # the share by which the latest error is smaller than the one before
    climb=float,  # the error's latest step, if each has agreed with the one before, or else 0
    still=int,  # steps in a row at which the series was expected to move, and did not
    mean_value=float,
    mean_expected=float,
    scaling=_FIT,  # each step that the values took, against the one that was expected
    fading=_FIT,  # each error, against the one before
)


@kernel
def agree(error: float, other: float) -> bool:
    return 1.0 / AGREEMENT < error / other < AGREEMENT if other else False


@kernel
def continues(run: Struct, error: float) -> bool:
    return abs(error) > run.limit and agree(error, run.value - run.expected)


@kernel
def end(run: Struct) -> None:
    if run.length:
        fill(state_of(run), 0.0)


@rare_kernel
def add(run: Struct, value: float, expected: float, limit: float) -> int:
    """Take a value with a large error, in a new run unless it agrees. Return the run's length."""
    if continues(run, value - expected):
        moved, awaited = abs(value - run.value), abs(expected - run.expected)
        run.still = run.still + 1 if awaited > max(AGREEMENT * moved, run.limit / FAR) else 0
        run.fall = max(1.0 - (value - expected) / (run.value - run.expected), 0.0)
        run.fall = 0.0 if run.still else run.fall
        step = (value - expected) - (run.value - run.expected)
        run.climb = step if agree(step, run.climb) else 0.0
        _fit(run.scaling, expected - run.expected, value - run.value)
        _fit(run.fading, run.value - run.expected, value - expected)
    else:
        end(run)
        run.limit, run.climb = limit, value - expected
    run.length += 1
    run.value, run.expected = value, expected
    run.mean_value += (value - run.mean_value) / run.length
    run.mean_expected += (expected - run.mean_expected) / run.length
    return run.length


@kernel
def _fit(fit: Struct, x: float, y: float) -> None:
    fit.xx += x * x
    fit.xy += x * y
    fit.yy += y * y


@kernel
def _misfit(fit: Struct, slope: float) -> float:
    return max(fit.yy - slope * (2.0 * fit.xy - slope * fit.xx), 0.0)


@rare_kernel
def _slope(run: Struct, fit: Struct) -> float:
    """1, as after a plain shift, unless another slope fits far better."""
    slope = max(fit.xy / fit.xx, 0.0) if run.length >= REAL and fit.xx else 1.0
    return slope if _misfit(fit, 1.0) > AGREEMENT * _misfit(fit, slope) else 1.0


@kernel
def _is_turn(run: Struct) -> bool:
    """Whether what looked like a jump was the first step of a new trend."""
    return run.climb != 0.0 and run.length >= 2 * REAL and run.scaling.yy > 0.0


@rare_kernel
def factor(run: Struct) -> float:
    """How many times larger the series' movements have become."""
    slope = _slope(run, run.scaling)
    if run.still >= REAL and AGREEMENT * slope >= 1.0:  # it moved at first, and has levelled off
        return 0.0
    fades = _misfit(run.scaling, slope) > _misfit(run.fading, _slope(run, run.fading))
    return 1.0 if fades or _is_turn(run) else slope


@kernel
def persistence(run: Struct) -> float:
    """The share of each error that is left a step later."""
    return _slope(run, run.fading) if factor(run) == 1.0 else 1.0


@kernel
def is_shift(run: Struct) -> bool:
    """Whether the run has settled: it neither fades, nor is stuck as a broken sensor is."""
    stuck = run.scaling.yy == 0.0 and factor(run) == 0.0
    return _is_turn(run) or (run.length >= SETTLED and persistence(run) >= 1.0 and not stuck)


@rare_kernel
def noise(run: Struct) -> float:
    """The standard deviation of what the change leaves unexplained, in a run of two or more."""
    return math.sqrt(0.5 * _misfit(run.scaling, factor(run)) / (run.length - 1))


@kernel
def levels(run: Struct) -> tuple[float, float]:
    """A level that was expected, and what came instead: the means, unless the run has left them."""
    drift = (run.value - run.mean_value) - factor(run) * (run.expected - run.mean_expected)
    if _is_turn(run) or abs(drift) > CLIP * noise(run):
        return run.expected, run.value
    return run.mean_expected, run.mean_value


@rare_kernel
def follow(run: Struct, path: Vector) -> None:
    """Overwrite what would have been expected next with what the run leads to."""
    # A slight fall in the error is noise, and a steep one is the end of a burst.
    fading = min(persistence(run), 1.0 - run.fall * run.fall)
    scaling, error = min(factor(run), 1.0), run.value - run.expected
    # Noise can look like fading, so the error falls no further than it has fallen from its mean.
    share, least = 1.0, min(error / (run.mean_value - run.mean_expected), 1.0)
    for step in range(len(path)):
        share = max(share * fading, least)
        path[step] = run.expected + share * error + scaling * (path[step] - run.expected)

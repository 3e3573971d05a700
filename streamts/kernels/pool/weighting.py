"""Weights for several forecasters at each step ahead, from their recent errors.

Steps ahead are scored in bands, and weights are interpolated between the bands' middles. A band
such as 17 to 24 is fairer than the one step 24, where repeating the last value looks seasonal.

Two rules share each weight. One is (least discounted absolute error / own) to the power 10, which
finds the best member quickly. The other is ML-Poly (Gaillard, Stoltz and van Erven, 2014) on the
gradient of the combined error, which finds members whose errors cancel.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streamts.kernels.running import fill
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Array, Fixed, Layout, Struct, Vector, scratch

DISCOUNT = 0.997
REGRET_DISCOUNT = 0.999
DOUBT = 40.0  # errors' worth of belief that all members are equal
POLY = 0.4  # ML-Poly's share of the weight, in the long run
POLY_PATIENCE = 150.0  # errors after which it has half of that
WILD = 20.0  # times the mean error, beyond which a step counts for less
SLIGHT = 0.05  # share of an even weight that counts as none
TINY = 1e-280


def doubling_bands(horizon: int) -> list[int]:
    """The last step of each band: 1, 2, 4, 8 and so on."""
    return [*(2**i for i in range(horizon.bit_length()) if 2**i * 1.4 < horizon), horizon]


def layout(n_members: int, steps: Sequence[int], pick_best: bool = False) -> Layout:
    """`steps` holds the last step of each band."""
    return Layout(
        "weighting",
        pick_best=Fixed(int(pick_best)),
        steps=Fixed(np.array(steps)),
        middles=Fixed((np.array(steps) + np.array([0, *steps[:-1]]) + 1) // 2),
        clock=int,
        # Forecasts that await their value: for each band, a ring as long as its last step.
        # A row holds each member's forecast, then 1 if it is in use.
        pending=Array(sum(steps), n_members + 1),
        counts=Array(len(steps)),
        scales=Array(len(steps)),
        losses=Array(len(steps), n_members),
        regrets=Array(len(steps), n_members),
        regret_squares=Array(len(steps), n_members),
        weights=scratch(len(steps), n_members),
        shares=scratch(n_members),
    )


_vectorised = kernel_with(fastmath={"reassoc", "nnan", "nsz"})  # every number here is finite


@_vectorised
def score(weighting: Struct, s: int, forecasts: Vector, combined: float, y: float) -> None:
    """Charge the members for their `forecasts` of `y`, and credit those that would have helped."""
    losses, regrets = weighting.losses[s], weighting.regrets[s]
    squares = weighting.regret_squares[s]
    weighting.counts[s] = DISCOUNT * weighting.counts[s] + 1.0
    # One wild value must not settle the weights for hundreds of steps.
    error, scale = abs(combined - y), weighting.scales[s]
    cap = WILD * scale / weighting.counts[s]
    shrink = cap / error if error > cap > 0.0 else 1.0
    weighting.scales[s] = DISCOUNT * scale + shrink * error
    sign = shrink if combined > y else -shrink if combined < y else 0.0
    for k in range(len(losses)):
        losses[k] = DISCOUNT * losses[k] + shrink * abs(forecasts[k] - y)
    for k in range(len(losses)):
        gain = sign * (combined - forecasts[k])
        regrets[k] = REGRET_DISCOUNT * regrets[k] + gain
        squares[k] = REGRET_DISCOUNT * squares[k] + gain * gain


@_vectorised
def weigh(weighting: Struct, s: int, active: int) -> None:
    """Write `weights[s]`, over the first `active` members."""
    weights, shares = weighting.weights[s], weighting.shares
    while s and weighting.counts[s] == 0.0:
        s -= 1
    losses, regrets = weighting.losses[s], weighting.regrets[s]
    squares, count = weighting.regret_squares[s], weighting.counts[s]
    best = losses[0]
    for k in range(active):
        best = losses[k] if losses[k] < best else best
    for k in range(len(weights)):
        weights[k] = 0.0
    if weighting.pick_best:
        for k in range(active):
            if losses[k] == best:
                weights[k] = 1.0
                return

    doubt = TINY + best * DOUBT / (count + 1.0)  # a few errors prove little
    total = poly_total = 0.0
    for k in range(active):
        ratio = (best + doubt) / (losses[k] + doubt)
        second = ratio * ratio
        fourth = second * second
        weights[k] = fourth * fourth * second
        shares[k] = fourth * (regrets[k] if regrets[k] > 0.0 else 0.0) / (squares[k] + TINY)
        total += weights[k]
        poly_total += shares[k]
    poly = POLY * count / (count + POLY_PATIENCE) if poly_total > TINY else 0.0
    plain, poly = (1.0 - poly) / total, poly / (poly_total + TINY)
    slight, total = (
        SLIGHT / active,
        0.0,
    )  # members that count for next to nothing drop out
    for k in range(active):
        weight = plain * weights[k] + poly * shares[k] - slight
        weights[k] = weight if weight > 0.0 else 0.0
        total += weights[k]
    total = 1.0 / total
    for k in range(active):
        weights[k] *= total


@kernel
def weigh_up_to(weighting: Struct, step: int, active: int) -> None:
    """Weigh the bands that bear on the steps up to `step`. The others get no weights."""
    for s in range(len(weighting.steps)):
        if s == 0 or weighting.middles[s - 1] < step:
            weigh(weighting, s, active)
        else:
            fill(weighting.weights[s], 0.0)


def weights_at(weighting: Struct, step: int, active: int) -> list[float]:
    """Each member's weight `step` steps ahead, for Python to show."""
    weigh_up_to(weighting, step, active)
    return [float(np.interp(step, weighting.middles, member)) for member in weighting.weights.T]


@_vectorised
def blend(weighting: Struct, s: int, forecasts: Vector, active: int) -> float:
    weigh(weighting, s, active)
    weights, total = weighting.weights[s], 0.0
    for k in range(active):
        total += weights[k] * forecasts[k]
    return total


@kernel_with()
def settle(weighting: Struct, y: float, active: int) -> None:
    """Move on a step, and score the forecasts that were noted for `y`, unless it is NaN."""
    weighting.clock += 1
    first = 0
    for s in range(len(weighting.steps)):
        row = weighting.pending[first + weighting.clock % weighting.steps[s]]
        if row[len(row) - 1] and y == y:
            score(weighting, s, row, blend(weighting, s, row, active), y)
        row[len(row) - 1] = 0.0
        first += weighting.steps[s]


@kernel
def discard_pending(weighting: Struct) -> None:
    for row in range(len(weighting.pending)):
        weighting.pending[row, weighting.pending.shape[1] - 1] = 0.0


@kernel
def slot(weighting: Struct, first: int, band: int, step: int) -> int:
    """The row of `pending` for `step` steps from now. The band's ring starts at `first`."""
    return first + (weighting.clock + step) % weighting.steps[band]


@kernel
def note(weighting: Struct, at: int, k: int, forecast: float) -> None:
    """Keep member `k`'s forecast in that row."""
    row = weighting.pending[at]
    row[k], row[len(row) - 1] = forecast, 1.0


@kernel
def has_weight(weighting: Struct, k: int) -> bool:
    """Whether member `k` has any weight, after `weigh_up_to`."""
    total = 0.0
    for s in range(len(weighting.steps)):
        total += weighting.weights[s, k]
    return total > 0.0


@kernel_with("optsize")
def accumulate(weighting: Struct, first: int, n: int, path: Vector, out: Vector) -> None:
    """Add `path` to `out`, times the weight of `n` members, after `weigh_up_to`."""
    middles, weights = weighting.middles, weighting.weights
    step, weight = 0, 0.0
    for s in range(len(middles) + 1):
        stop, slope = len(out), 0.0
        if s < len(middles):
            target = 0.0
            for k in range(first, first + n):
                target += weights[s, np.uint64(k)]
            stop, slope = min(middles[s], stop), (target - weight) / (middles[s] - step)
        while step < stop:
            weight += slope
            out[np.uint64(step)] += weight * path[np.uint64(step)]
            step += 1
        if step == len(out):
            return
        weight = target

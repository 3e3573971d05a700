"""Weights for several forecasters at each step ahead, from their recent errors.

Errors are scored in the bands of a ledger, and weights are interpolated between the bands' middles.
A band such as 17 to 24 is fairer than step 24 alone, where repeating the last value looks seasonal.

Two rules share each weight. One is (least discounted absolute error / own) to the power 10, which
finds the best member quickly. The other is ML-Poly (Gaillard, Stoltz and van Erven, 2014) on the
gradient of the combined error, which finds members whose errors cancel.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streamts.kernels.ledger import ledger
from streamts.kernels.running import fill
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Array, Fixed, Layout, Struct, Vector, scratch

DISCOUNT = 0.997
REGRET_DISCOUNT = 0.999
POLY = 0.4  # ML-Poly's share of the weight, in the long run
POLY_PATIENCE = 150.0  # errors after which it has half of that
PRIOR = 40.0  # errors' worth of belief that all members are equal
WILD = 20.0  # times the mean error, beyond which a step counts for less
SLIGHT = 0.05  # share of an even weight that counts as none
MOST_ROWS = 96  # that await their values, in each band
TINY = 1e-280


def layout(n_members: int, bands: Sequence[range], period: int, pick_best: bool = False) -> Layout:
    return Layout(
        "weighting",
        pick_best=Fixed(int(pick_best)),
        middles=Fixed(np.array([(band[0] + band[-1]) // 2 for band in bands])),
        counts=Array(len(bands)),
        scales=Array(len(bands)),
        losses=Array(len(bands), n_members),
        regrets=Array(len(bands), n_members),
        regret_squares=Array(len(bands), n_members),
        ledger=ledger.layout(bands, n_members, MOST_ROWS, period),  # each member's forecast
        weights=scratch(len(bands), n_members),
        shares=scratch(n_members),
    )


_vectorised = kernel_with(fastmath={"reassoc", "nnan", "nsz"})  # every number here is finite


@kernel
def _best(losses: Vector, active: int) -> int:
    best = 0
    for k in range(1, active):
        best = k if losses[k] < losses[best] else best
    return best


@_vectorised
def score(weighting: Struct, band: int, forecasts: Vector, combined: float, y: float) -> None:
    """Charge the members for their `forecasts` of `y`, and credit those that would have helped."""
    losses, regrets = weighting.losses[band], weighting.regrets[band]
    squares = weighting.regret_squares[band]
    weighting.counts[band] = DISCOUNT * weighting.counts[band] + 1.0
    # One wild value must not settle the weights for hundreds of steps.
    error, scale = abs(combined - y), weighting.scales[band]
    cap = WILD * scale / weighting.counts[band]
    shrink = cap / error if error > cap > 0.0 else 1.0
    weighting.scales[band] = DISCOUNT * scale + shrink * error
    sign = shrink if combined > y else -shrink if combined < y else 0.0
    for k in range(len(losses)):
        losses[k] = DISCOUNT * losses[k] + shrink * abs(forecasts[k] - y)
        gain = sign * (combined - forecasts[k])
        regrets[k] = REGRET_DISCOUNT * regrets[k] + gain
        squares[k] = REGRET_DISCOUNT * squares[k] + gain * gain


@_vectorised
def weigh(weighting: Struct, band: int, active: int) -> None:
    """Write `weights[band]`, over the first `active` members."""
    weights = weighting.weights[band]
    while band and weighting.counts[band] == 0.0:
        band -= 1
    losses = weighting.losses[band]
    best = _best(losses, active)
    fill(weights, 0.0)
    if weighting.pick_best:
        weights[best] = 1.0
        return
    shares, regrets, count = weighting.shares, weighting.regrets[band], weighting.counts[band]
    squares, least = weighting.regret_squares[band], losses[best]
    prior, total, poly_total, kept = TINY + least * PRIOR / (count + 1.0), 0.0, 0.0, 0.0
    for k in range(active):
        ratio = (least + prior) / (losses[k] + prior)
        second = ratio * ratio
        fourth = second * second
        weights[k] = fourth * fourth * second
        shares[k] = fourth * (regrets[k] if regrets[k] > 0.0 else 0.0) / (squares[k] + TINY)
        total += weights[k]
        poly_total += shares[k]
    poly = POLY * count / (count + POLY_PATIENCE) if poly_total > TINY else 0.0
    plain, poly = (1.0 - poly) / total, poly / (poly_total + TINY)
    for k in range(active):  # members that count for next to nothing drop out
        weights[k] = max(plain * weights[k] + poly * shares[k] - SLIGHT / active, 0.0)
        kept += weights[k]
    for k in range(active):
        weights[k] /= kept


@kernel
def weigh_up_to(weighting: Struct, step: int, active: int) -> None:
    """Weigh the bands that bear on the steps up to `step`. The others get no weights."""
    for s in range(len(weighting.middles)):
        if s == 0 or weighting.middles[s - 1] < step:
            weigh(weighting, s, active)
        else:
            fill(weighting.weights[s], 0.0)


def weights_at(weighting: Struct, step: int, active: int) -> list[float]:
    """Each member's weight `step` steps ahead, for Python to show."""
    weigh_up_to(weighting, step, active)
    return [float(np.interp(step, weighting.middles, member)) for member in weighting.weights.T]


@kernel
def average(weighting: Struct, band: int, forecasts: Vector, active: int) -> float:
    weigh(weighting, band, active)
    weights, total = weighting.weights[band], 0.0
    for k in range(active):
        total += weights[k] * forecasts[k]
    return total


@kernel_with()
def settle(weighting: Struct, y: float, active: int) -> None:
    """Move on a step, and score the forecasts that were issued for `y`, unless it is NaN."""
    ledger.tick(weighting.ledger)
    for band in range(len(weighting.middles)):
        at = ledger.settle(weighting.ledger, band)
        if at != ledger.NONE and y == y:
            row = weighting.ledger.rows[at]
            score(weighting, band, row, average(weighting, band, row, active), y)


@kernel
def has_weight(weighting: Struct, k: int) -> bool:
    """Whether member `k` has any weight, after `weigh_up_to`."""
    total = 0.0
    for s in range(len(weighting.middles)):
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

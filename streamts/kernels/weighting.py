"""Weights for several forecasters at each step ahead, from their recent errors.

Only a few steps ahead are scored (1, 2, 4, 8, ...); the weights of the rest are interpolated.
Each weight is the mean of two rules. One is (least discounted absolute error / own) to a high
power, which finds the best member quickly. The other is ML-Poly on the gradient of the combined
error, which finds members whose errors cancel.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from streamts.kernels.compiler import kernel, kernel_with
from streamts.kernels.layout import Array, Fixed, Layout, Struct, Vector, scratch

T = dict(discount=0.995, poly=0.5, regret=0.999, cap=20.0, power=10.0, prior=0.0, borrow=0.0)


def scored_steps(horizon: int) -> list[int]:
    steps = [2**i for i in range(horizon.bit_length()) if 2**i * 1.4 < horizon]
    return [*steps, horizon]


def layout(n_members: int, steps: Sequence[int], pick_best: bool = False) -> Layout:
    return Layout(
        "weighting",
        pick_best=Fixed(int(pick_best)),
        steps=Fixed(np.array(steps)),
        **{k: Fixed(v) for k, v in T.items()},
        clock=int,
        # Forecasts that await their value: a ring of `step` rows for each scored step. A row holds
        # each member's forecast, then 1 if it is in use.
        pending=Array(sum(steps), n_members + 1),
        counts=Array(len(steps)),
        scales=Array(len(steps)),
        losses=Array(len(steps), n_members),
        regrets=Array(len(steps), n_members),
        regret_squares=Array(len(steps), n_members),
        weights=scratch(len(steps), n_members),
        rows=Fixed(np.zeros(len(steps), np.int64)),  # scratch
    )


@kernel_with()
def score(weighting: Struct, s: int, forecasts: Vector, combined: float, y: float) -> None:
    """Charge the members for their `forecasts` of `y` from the `s`th scored step before it."""
    losses, regrets = weighting.losses[s], weighting.regrets[s]
    squares, discount, regret = weighting.regret_squares[s], weighting.discount, weighting.regret
    weighting.counts[s] = discount * weighting.counts[s] + 1.0
    # One wild value or forecast must not settle the weights for hundreds of steps.
    error, scale = abs(combined - y), weighting.scales[s]
    cap = weighting.cap * scale / weighting.counts[s] if scale > 0.0 else math.inf
    shrink = cap / error if error > cap else 1.0
    weighting.scales[s] = discount * scale + shrink * error
    sign = shrink if combined > y else -shrink if combined < y else 0.0
    for k in range(len(losses)):
        losses[k] = discount * losses[k] + shrink * abs(forecasts[k] - y)
        gain = sign * (combined - forecasts[k])
        regrets[k] = regret * regrets[k] + gain
        squares[k] = regret * squares[k] + gain * gain


@kernel_with()
def weigh(weighting: Struct, s: int, active: int) -> None:
    """Write `weights[s]`, over the first `active` members."""
    weights = weighting.weights[s]
    while s and weighting.counts[s] == 0.0:
        s -= 1
    losses, regrets, squares = (
        weighting.losses[s],
        weighting.regrets[s],
        weighting.regret_squares[s],
    )
    best, winner = math.inf, 0
    for k in range(active):
        if losses[k] < best:
            best, winner = losses[k], k
    for k in range(len(weights)):
        weights[k] = 0.0
    if weighting.pick_best:
        weights[winner] = 1.0
        return

    power = weighting.power * weighting.counts[s] / (weighting.counts[s] + weighting.prior + 1e-9)
    total = poly_total = 0.0
    for k in range(active):
        ratio = best / losses[k] if losses[k] > 0.0 else 1.0
        weights[k] = ratio**power
        total += weights[k]
        poly_total += regrets[k] / squares[k] if regrets[k] > 0.0 and squares[k] > 0.0 else 0.0
    share = weighting.poly if 0.0 < poly_total < math.inf else 0.0
    share *= weighting.counts[s] / (weighting.counts[s] + weighting.borrow + 1e-9)
    for k in range(active):
        weights[k] *= (1.0 - share) / total
        if share and regrets[k] > 0.0 and squares[k] > 0.0:
            weights[k] += share / poly_total * (regrets[k] / squares[k])


@kernel
def weigh_all(weighting: Struct, active: int) -> None:
    for s in range(len(weighting.steps)):
        weigh(weighting, s, active)


def weights_at(weighting: Struct, step: int, active: int) -> list[float]:
    """Each member's weight `step` steps ahead, for Python to show."""
    weigh_all(weighting, active)
    return [float(np.interp(step, weighting.steps, member)) for member in weighting.weights.T]


@kernel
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
def open_rows(weighting: Struct, start: int) -> None:
    """Prepare to `note` forecasts for the scored steps from the one at `start` on."""
    first = 0
    for s in range(len(weighting.steps)):
        row = weighting.rows[s] = first + weighting.clock % weighting.steps[s]
        weighting.pending[row, weighting.pending.shape[1] - 1] = s >= start
        first += weighting.steps[s]


@kernel
def note(weighting: Struct, s: int, k: int, forecast: float) -> None:
    """Keep member `k`'s forecast for the `s`th scored step from now."""
    weighting.pending[weighting.rows[s], k] = forecast


@kernel_with()
def accumulate(weighting: Struct, k: int, path: Vector, out: Vector) -> None:
    """Add member `k`'s share of `path` to `out`, once each step has been weighed."""
    steps, weights = weighting.steps, weighting.weights
    start, weight = 0, weights[0, k]
    for s in range(len(steps)):
        slope = (weights[s, k] - weight) / (steps[s] - start)
        for step in range(start, min(steps[s], len(out))):
            out[step] += (weight + slope * (step + 1 - start)) * path[step]
        start, weight = steps[s], weights[s, k]
    for step in range(start, len(out)):
        out[step] += weight * path[step]

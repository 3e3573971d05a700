"""Forecasts for keys that have no values yet.

Such a key gets the level that is usual in its groups, such as a store's size times a product's
appeal, and their shape. Its quantiles are as wide as other keys have strayed from that rule,
and wider where it rests on few keys.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from streamts.kernels.panel import groups
from streamts.kernels.panel.borrowing import EFFECT, LOGGED, RECENT, USUAL
from streamts.kernels.runtime.layout import Cube, Ints, Matrix, Vector
from streamts.keyed.groups.evidence import Loans, mean, rescale
from streamts.keyed.groups.outlook import Outlook

SWEEPS = 8
FEWEST = 10  # values of other keys, from which quantiles can be told
UNSEEN_SPREAD = 0.7  # of the logarithms of levels, until there are keys to show it
WIDEST = 1.5  # such spread. A wider one, with the same mean, would lower the upper quantiles
_SLICES = (np.arange(200) + 0.5) / 200
_SCORES = np.array([NormalDist().inv_cdf(share) for share in _SLICES])


def forecast(
    outlook: Outlook, keys: Sequence[Any], lasts: Ints, futures: Any, horizon: int, shares: Vector
) -> tuple[Matrix, Cube]:
    """The forecasts, and the quantiles at `shares`."""
    loans, ys, n_steps = outlook.loans(keys), outlook.latest, outlook.latest.shape[1]
    second = np.partition(np.nan_to_num(ys), max(n_steps - 2, 0))[:, max(n_steps - 2, 0), None]
    ys = np.where((ys > groups.FAR * second) & (second > 0), second, ys)  # a first value's glitch
    past = outlook.now + np.arange(1 - n_steps, 1)
    ahead = outlook.now + outlook.leads(lasts)[:, None] + np.arange(1, horizon + 1)
    shapes = _shapes(outlook, outlook.evidence.loans, past, past)
    counts = (ys == ys).any(axis=1)
    sizes = mean(np.where(ys == ys, shapes, math.nan))
    levels = mean(ys) / np.where(counts, sizes, 1)
    factors, table = _rake(outlook, levels, counts), outlook.members.table
    means = factors[loans.members].prod(axis=1, keepdims=True) * _shapes(
        outlook, loans, ahead, past
    )
    means *= _lifts(outlook, loans, futures, horizon)
    means[loans.members[:, 0] < 0] = math.nan

    fitted = (factors[table].prod(axis=1, keepdims=True) * shapes)[:, -RECENT:]
    ratios = (ys[:, -RECENT:] / np.where(fitted, fitted, math.nan)).ravel()
    ratios, spreads = ratios[ratios == ratios], np.full((len(keys), len(shares)), math.nan)
    if len(ratios) >= FEWEST and len(shares):
        variances = _variances(outlook, loans, factors, levels)
        ratios = np.quantile(ratios, _SLICES)
        for variance in np.unique(variances):
            errors = np.exp(math.sqrt(variance) * _SCORES - variance / 2)
            spreads[variances == variance] = np.quantile(np.outer(ratios, errors), shares)
    return means, np.sort(means[..., None] * spreads[:, None])


def _variances(outlook: Outlook, loans: Loans, factors: Vector, levels: Vector) -> Vector:
    """The variance of each new key's log level, beyond that by which known keys miss their fit.

    They had a say in that fit, and nothing is known of the factor of a group that is new.
    """
    table = outlook.members.table[levels > 0]
    misses = np.log(levels[levels > 0] / factors[table].prod(axis=1))
    misses = misses[np.isfinite(misses)]
    n, used = max(len(misses), 1), [np.unique(column) for column in table.T]
    fitted = min(1 + sum(len(each) - 1 for each in used), n)
    squares = (misses**2).sum()
    variance = (squares + UNSEEN_SPREAD**2) / (n - fitted + 1) * (1 + fitted / n) - squares / n
    logs = [np.log(factors[each][factors[each] > 0]) for each in used]
    sizes = np.array([max(len(x), 1) for x in logs])
    between = np.array([x @ x + UNSEEN_SPREAD**2 for x in logs]) / sizes * (1 + 2 / sizes)
    return np.minimum(variance + (loans.members[:, 1:] < 0) @ between[1:], WIDEST**2)


def _shapes(outlook: Outlook, loans: Loans, columns: Ints, past: Ints) -> Matrix:
    """The product of each key's groups' paths, over their means in the `past` columns."""
    levels = mean(outlook.paths[:, past])[:, None]
    logs = np.nan_to_num(np.log(outlook.paths / np.where(levels, levels, math.nan)))
    columns, total = columns.clip(0, logs.shape[1] - 1), 0.0
    for members, weights in zip(loans.members.T, loans.weights.T, strict=True):
        total = total + weights[:, None] * logs[members[:, None], columns]
    return np.exp(total)


def _rake(outlook: Outlook, levels: Vector, counts: Any) -> Vector:
    """A factor for each group, whose products fit the keys' levels.

    Each group has half a key more, of the level that it would have without a factor.
    """
    members = outlook.members
    factors, sizes = np.ones(len(members.groups) + 1), np.maximum(members.sums(counts), 1)
    wanted = members.sums(levels)
    for _ in range(SWEEPS):
        for k, column in enumerate(members.table.T):
            factors[column] = 1.0
            others = members.sums(factors[members.table].prod(axis=1) * counts)[column]
            extra = others / sizes[column] * (k > 0) / 2
            factors[column] = (wanted[column] + extra) / np.where(others, others + extra, 1)
            if k:
                factors[column] = np.where(others, factors[column], 1.0)
    return factors


def _lifts(outlook: Outlook, loans: Loans, futures: Any, horizon: int) -> Matrix:
    """A flag counts from its usual rate among other keys, and a price from its own mean."""
    xs, logged = outlook.features(futures, horizon), loans.features[:, LOGGED]
    xs = np.broadcast_to(xs, (len(logged), *xs.shape[1:])).copy()
    rescale(xs, logged)
    usual = np.where(logged, mean(xs), mean(outlook.evidence.loans.features[:, USUAL], 0))
    logs = np.nansum((xs - usual[:, None]) * loans.features[:, None, EFFECT], axis=2)
    return np.exp(logs.clip(-math.log(groups.STEEPEST), math.log(groups.STEEPEST)))

"""Forecasts for keys that have no values yet.

Such a key gets the level that is usual in its groups, such as a store's size times a product's
appeal, and their shape. Its quantiles are as wide as other keys have strayed from that rule.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamts.kernels.panel import groups
from streamts.kernels.runtime.layout import Cube, Ints, Matrix, Vector
from streamts.keyed.groups.evidence import Loans, mean
from streamts.keyed.groups.outlook import RECENT, Outlook

SWEEPS = 8
FEWEST = 10  # values of other keys, from which quantiles can be told


def forecast(
    outlook: Outlook, keys: Sequence[Any], lasts: Ints, futures: Any, horizon: int, shares: Vector
) -> tuple[Matrix, Cube]:
    """The forecasts, and the quantiles at `shares`."""
    loans, ys, n_steps = outlook.loans(keys), outlook.latest, outlook.latest.shape[1]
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
    ratios = ratios[ratios == ratios]
    spread = np.quantile(ratios, shares) if len(ratios) >= FEWEST else shares * math.nan
    return means, np.sort(means[..., None] * spread)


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
    xs, roots = outlook.features(loans, futures, horizon), loans.members[:, 0]
    usual = np.where(outlook.evidence.is_logged(roots), mean(xs), mean(outlook.evidence.usual, 0))
    logs = np.nansum((xs - usual[:, None]) * loans.features[:, None, 1], axis=2)
    return np.exp(logs.clip(-math.log(groups.STEEPEST), math.log(groups.STEEPEST)))

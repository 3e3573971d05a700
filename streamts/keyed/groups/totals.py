"""Each group's total: the sum of its keys' forecasts, with the spread of its own model."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamts.kernels.runtime.layout import Cube, Ints, Matrix
from streamts.keyed.groups.members import Members

NARROWEST = 0.5  # of the spread that independent keys would give


def aligned(values: Any, leads: Ints, cumulative: bool) -> Any:
    """The keys' rows at the totals' steps. A key is 0 at a step for which it has no forecast."""
    horizon = values.shape[1]
    steps = np.arange(horizon) - leads[:, None]
    within = (steps >= 0) & ((steps < horizon) | cumulative)
    taken = values[np.arange(len(values))[:, None], steps.clip(0, horizon - 1)]
    taken[~within] = 0.0
    return taken


def add_up(members: Members, forecasts: Matrix, tables: Cube, spreads: Cube) -> tuple[Matrix, Cube]:
    """The forecasts and the quantiles of the totals.

    `spreads` has each group's quantiles less its forecast, from its own model. They are kept
    between what its keys would give if they erred independently, and if they all erred alike.
    """
    totals = members.sums(np.nan_to_num(forecasts))[:-1]
    totals[members.sums(forecasts == forecasts)[:-1] == 0] = math.nan
    if not tables.size:
        return totals, spreads
    own = np.nan_to_num(tables - forecasts[..., None])
    alike, apart = members.sums(own)[:-1], np.sqrt(members.sums(own**2)[:-1])
    is_alone = members.sums(np.ones(len(own)))[:-1, None, None] == 1
    unknown = members.sums(tables != tables)[:-1] > 0
    widths = np.fmax.reduce(abs(spreads), axis=2, keepdims=True)
    independent = np.where(unknown, math.nan, np.sign(alike) * apart)
    spreads = np.where((widths > 0) & ~is_alone, spreads, independent)
    widths = np.fmax.reduce(abs(spreads), axis=2)
    widest = np.where(unknown.any(axis=2), math.inf, members.sums(abs(own).max(axis=2))[:-1])
    allowed = widths.clip(NARROWEST * apart.max(axis=2), widest)
    quantiles = totals[..., None] + spreads * (allowed / np.where(widths, widths, 1))[..., None]
    may_fall = members.sums(((tables < 0).any(axis=2) | (forecasts < 0)).any(axis=1))[:-1] > 0
    quantiles = np.where(may_fall[:, None, None], quantiles, quantiles.clip(0))
    return totals, np.where(quantiles == quantiles, np.fmax.accumulate(quantiles, axis=2), math.nan)

"""What a model has learned of each feature, in the user's own units."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from streamts.kernels.adjust import effect, terms
from streamts.kernels.adjust.regression import TARGETS
from streamts.kernels.adjust.terms import TERMS
from streamts.kernels.runtime.layout import Struct, Vector
from streamts.kernels.runtime.structs import state_of


class Effect(NamedTuple):
    """What one feature does to the series at its recent level, with the others as usual.

    An effect that comes late is counted in full, as if the feature kept its value.

    Attributes
    ----------
    per_unit
        The change in the series for each unit of the feature, on average from `low` to `high`.
    trust
        From 0, for a feature that is ignored, to 1. The other numbers already allow for it.
    usual
        The feature's mean or, if it has two values as a flag does, the commoner. It is 0 for a
        feature that is mostly absent.
    low, high
        The range that the feature has covered.
    at_low, at_high
        The change in the series as the feature goes there from `usual`. Both are positive if
        demand rises with both heat and cold.
    """

    per_unit: float
    trust: float
    usual: float
    low: float
    high: float
    at_low: float
    at_high: float


def usual_values(layer: Struct) -> Vector:
    """NaN for a sparse feature."""
    lows, means, highs = layer.usual.lows, layer.usual.means, layer.usual.highs
    is_flag = [terms.is_flag(layer.usual, k) for k in range(len(means))]
    commoner = np.where(2 * means <= lows + highs, lows, highs)
    sparse = terms.sparse(layer._layout, state_of(layer))
    return np.where(sparse, np.nan, np.where(is_flag, commoner, means))


def _hold(layer: Struct, k: int, value: float, row: Vector) -> Vector:
    """A copy of `row`, once feature `k` has kept this value for long."""
    row = row.copy()
    own = row[TARGETS:]
    for _ in range(terms.LAG_3):
        terms.advance(layer.usual, k, value, own)
    own[TERMS * k + terms.TAIL] = own[TERMS * k + terms.LAG_3]
    return row


def read(layer: Struct) -> list[Effect]:
    def series_at(row: Vector) -> float:
        slope, offset = effect.line(layer, row)
        return float(max(slope * layer.baseline.rest + offset, -math.inf if layer.negative else 0))

    usual, row, found = usual_values(layer).tolist(), layer.row, []
    for k, value in enumerate(usual):
        row = _hold(layer, k, value, row)
    base = series_at(row)
    for k, value in enumerate(usual):
        ends = [float(layer.usual.lows[k]), float(layer.usual.highs[k])]
        if math.isnan(value):  # absence stands for zero
            ends[ends[1] < 0] = value
        changes = [series_at(_hold(layer, k, end, row)) - base for end in ends]
        value, low, high = np.nan_to_num([value, *ends]).tolist()
        per_unit = (changes[1] - changes[0]) / (high - low or math.inf)
        found.append(
            Effect(per_unit, round(float(layer.fit.trusts[k]), 12), value, low, high, *changes)
        )
    return found

"""What a model has learned of each feature, in the user's own units."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from streamts.kernels.effects import layer as effects
from streamts.kernels.effects.usual import is_flag
from streamts.kernels.runtime.layout import Struct, Vector


class Effect(NamedTuple):
    """What one feature does to the series at its recent level, with the others as usual.

    Attributes
    ----------
    per_unit
        The change in the series for each unit of the feature, on average from `low` to `high`.
    trust
        From 0, for a feature that is ignored, to 1. The other numbers already allow for it.
    usual
        The feature's mean or, if it has two values as a flag does, the commoner.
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
    stats = layer.race.usual
    commoner = np.where(2 * stats.means <= stats.lows + stats.highs, stats.lows, stats.highs)
    return np.where([is_flag(stats, k) for k in range(len(commoner))], commoner, stats.means)


def series_at(layer: Struct, rest: float, values: Vector) -> float:
    """The series, given the inner forecaster's part of it and the features."""
    slope, offset = effects.line(layer, values)
    return float(max(slope * rest + offset, -math.inf if layer.negative else 0.0))


def read(layer: Struct) -> list[Effect]:
    race, usual = layer.race, usual_values(layer)
    rest = layer.rest
    base, found = series_at(layer, rest, usual), []
    for k, ends in enumerate(zip(race.usual.lows.tolist(), race.usual.highs.tolist(), strict=True)):
        values, changes = usual.copy(), []
        for values[k] in ends:
            changes.append(series_at(layer, rest, values) - base)
        per_unit = (changes[1] - changes[0]) / (ends[1] - ends[0] or math.inf)
        trust = min(float(race.trusts[k]), 1.0)
        found.append(Effect(per_unit, trust, float(usual[k]), *ends, *changes))
    return found

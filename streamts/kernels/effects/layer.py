"""A forecaster that takes the features' trusted effect out of a series, for another to forecast.

    y = factor * (scale * rest + shift) + amount

`factor` and `amount` are the effects that multiply and that add, and `rest` is what the inner
forecaster learns. When the slopes change, `scale` and `shift` make up for it at the features'
recent values, so `rest` does not jump. Until a feature is trusted, `rest` is `y` exactly.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from streamts.kernels.effects import race as races
from streamts.kernels.effects import usual
from streamts.kernels.running import CLIP, LARGEST, clip, mean_square, rate_after
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Fixed, Layout, Matrix, Struct, Vector, scratch

SPARSE = 0.05  # share of zeros from which every effect multiplies, so that zeros stay zeros
LEAST_FACTOR = 0.1  # to which an effect that adds can then bring the series down
MOST_POWER = 20.0


def layout(
    inner: Layout, n_features: int, periods: Sequence[int], horizon: int, limits: Sequence[float]
) -> Layout:
    """With features, `limits` are kept here, and `inner` must have none of its own."""
    if not n_features:
        return Layout("no_effects", inner=inner)
    return Layout(
        "effects",
        floor=Fixed(float(limits[0])),
        ceiling=Fixed(float(limits[1])),
        started=int,  # whether any feature has had a value
        negative=int,  # whether the series has ever been
        zeros=float,  # their recent share
        mean=float,
        growth=float,  # the scale, less 1
        shift=float,
        rest=float,  # its recent level
        scatter=float,  # its mean square distance from that
        race=races.layout(n_features, periods, horizon),
        inner=inner,
        x=scratch(n_features),
        values=scratch(n_features),  # with stand-ins for the unknown ones
        terms=scratch(n_features, 2),
        no_features=scratch(0, 0),
    )


@kernel
def _effect(layer: Struct, terms: Matrix) -> tuple[float, float]:
    """The factor and the amount, given each feature's value and its distance from its mean."""
    race, amount, power = layer.race, 0.0, 0.0
    adds, multiplies = race.slopes[races.ADDS], race.slopes[races.MULTIPLIES]
    for k in range(len(terms)):
        away, distance = terms[k, 0] - race.usual.means[k], terms[k, 1]
        amount += adds[2 * k] * away + adds[2 * k + 1] * distance
        power += multiplies[2 * k] * away + multiplies[2 * k + 1] * distance
    factor = 1.0
    if power:  # average the lanes' forecasts, not their logarithms
        factor += race.share * math.expm1(clip(power / race.share, -MOST_POWER, MOST_POWER))
    if layer.zeros > SPARSE and not layer.negative and layer.mean > 0.0:
        return max(factor + amount / layer.mean, LEAST_FACTOR), 0.0
    return factor, amount


@rare_kernel
def line(layer: Struct, values: Vector) -> tuple[float, float]:
    """The slope and the offset that turn the rest into the series, at these features."""
    race, terms = layer.race, layer.terms
    for k in range(len(values)):
        value = usual.believed(race.usual, k, values[k], 1.0 - race.explained)
        terms[k, 0], terms[k, 1] = value, abs(value - race.usual.means[k])
    factor, amount = _effect(layer, terms)
    return factor * (1.0 + layer.growth), factor * layer.shift + amount


@kernel
def _rest(layer: Struct, y: float) -> float:
    slope, offset = line(layer, layer.values)
    return clip((y - offset) / slope, -LARGEST, LARGEST)


@rare_kernel
def _take_out(layer: Struct, y: float, x: Vector) -> float:
    """Return the rest of `y`, and write `layer.x`, with NaN for wild values that `y` ignored."""
    features, values = layer.race.usual, layer.values
    for k in range(len(x)):
        layer.x[k] = x[k]
        values[k] = x[k] if x[k] == x[k] else usual.guess(features, k, features.lasts[k])
    rest = _rest(layer, y)
    for k in range(len(x)):
        if usual.is_wild(features, k, x[k]):
            values[k] = usual.guess(features, k, features.lasts[k])
            without = _rest(layer, y)
            if abs(without - layer.rest) < abs(rest - layer.rest):
                rest, layer.x[k] = without, math.nan
            else:
                values[k] = x[k]
    return rest


@rare_kernel
def _doubt(layer: Struct, y: float, rest: float) -> float:
    """After `_take_out`: the variance that unknown features add to the rest."""
    features, values, total = layer.race.usual, layer.values, 0.0
    for k in range(len(values)):
        if layer.x[k] != layer.x[k]:
            value = values[k]
            values[k] += math.sqrt(usual.uncertainty(features, k))
            total += (_rest(layer, y) - rest) ** 2
            values[k] = value
    return total


@rare_kernel
def _learn_effects(layer: Struct, y: float, x: Vector) -> float:
    """Return the rest of `y`, or NaN if it would be mostly the effect of unknown features."""
    rest = _take_out(layer, y, x)
    hidden = _doubt(layer, y, rest) > CLIP * CLIP * layer.scatter
    factor, amount = _effect(layer, layer.race.recent)
    races.learn(layer.race, y, layer.x)
    if y == y:
        rate = rate_after(layer.race.count, 1.0 / races.MEMORY)
        layer.zeros += rate * ((y == 0.0) - layer.zeros)
        layer.mean += rate * (y - layer.mean)
        layer.negative |= y < 0.0
        rate, away = rate_after(layer.race.count, layer.race.rate), rest - layer.rest
        layer.scatter = mean_square(layer.scatter, away * away, layer.race.rate)
        layer.rest += rate * away
    new_factor, new_amount = _effect(layer, layer.race.recent)
    layer.growth = clip((1.0 + layer.growth) * factor / new_factor, 1e-9, 1e9) - 1.0
    layer.shift = (factor * layer.shift + amount - new_amount) / new_factor
    if y == y:
        races.follow(layer.race, y)
    return math.nan if hidden else rest


@verbs.learn.register("effects")
def learn(layer: Struct, y: float, x: Vector) -> None:
    for k in range(len(x)):
        layer.started |= x[k] == x[k]
    verbs.learn(layer.inner, _learn_effects(layer, y, x) if layer.started else y, x[:0])


@kernel
def line_ahead(layer: Struct, xs: Matrix, step: int) -> tuple[float, float]:
    """As `line`, for each step ahead in turn. The step's features are left in `layer.values`."""
    features, values = layer.race.usual, layer.values
    for k in range(len(values)):
        last, value = values[k] if step else features.lasts[k], xs[step, k]
        values[k] = value if value == value else usual.guess(features, k, last)
    return line(layer, values)


@kernel
def put_back(layer: Struct, rest: float, slope: float, offset: float) -> float:
    """An effect takes no series below zero that has never been there, unless its limits allow."""
    y = slope * rest + offset
    if y < 0.0 and layer.started and not layer.negative and layer.floor == -math.inf:
        y = 0.0
    return clip(y, layer.floor, layer.ceiling)


@verbs.forecast.register("effects")
def forecast(layer: Struct, xs: Matrix, out: Vector) -> None:
    verbs.forecast(layer.inner, layer.no_features, out)
    for step in range(len(out)):
        slope, offset = line_ahead(layer, xs, step)
        out[step] = put_back(layer, out[step], slope, offset)


@verbs.quantiles.register("effects")
def quantiles(layer: Struct, xs: Matrix, shares: Vector, out: Vector, table: Matrix) -> None:
    verbs.quantiles(layer.inner, layer.no_features, shares, out, table)
    for step in range(len(out)):
        slope, offset = line_ahead(layer, xs, step)
        out[step] = put_back(layer, out[step], slope, offset)
        for i in range(len(shares)):
            table[step, i] = put_back(layer, table[step, i], slope, offset)


# With no features, the layer only keeps the inner forecaster's fields under the same names.


@verbs.learn.register("no_effects")
def learn_bare(layer: Struct, y: float, x: Vector) -> None:
    verbs.learn(layer.inner, y, x)


@verbs.forecast.register("no_effects")
def forecast_bare(layer: Struct, xs: Matrix, out: Vector) -> None:
    verbs.forecast(layer.inner, xs, out)


@verbs.quantiles.register("no_effects")
def quantiles_bare(layer: Struct, xs: Matrix, shares: Vector, out: Vector, table: Matrix) -> None:
    verbs.quantiles(layer.inner, xs, shares, out, table)

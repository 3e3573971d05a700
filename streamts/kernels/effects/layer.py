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
from streamts.kernels.robust.runs import AGREEMENT, SETTLED
from streamts.kernels.running import CLIP, LARGEST, ROUNDING, clip, mean_square, rate_after
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Layout, Matrix, Struct, Vector, scratch

LOGISTIC = math.sqrt(3.0) / math.pi  # standard deviations for each unit of log odds
SPARSE = 0.05  # share of zeros from which every effect multiplies, so that zeros stay zeros
LEAST_FACTOR = 0.1  # to which an effect that adds can then bring the series down


def layout(inner: Layout, n_features: int, periods: Sequence[int], horizon: int) -> Layout:
    if not n_features:
        return Layout("no_effects", inner=inner)
    return Layout(
        "effects",
        negative=int,  # whether any value has been
        started=int,  # whether any feature has had a value
        mean=float,
        highest=float,
        growth=float,  # the scale, less 1
        shift=float,
        rest=float,  # its recent level
        scatter=float,  # its mean square distance from that, where features were known
        hidden=int,  # steps in a row at which unknown features swamped it
        race=races.layout(n_features, periods, horizon),
        inner=inner,
        x=scratch(n_features),
        values=scratch(n_features),  # with stand-ins for the unknown ones
        doubts=scratch(n_features),  # the variance of each stand-in
        terms=scratch(n_features, 2),
        room=scratch(1),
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
        most = AGREEMENT * (layer.highest / layer.mean if layer.mean > 0.0 else 1.0)
        factor += race.share * (clip(math.exp(power / race.share), ROUNDING, most) - 1.0)
    if race.zeros > SPARSE and not layer.negative and layer.mean > 0.0:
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
            features.ignored[k] = abs(without - layer.rest) < abs(rest - layer.rest)
            if features.ignored[k]:
                rest, layer.x[k] = without, math.nan
            else:
                values[k] = x[k]
    return rest


@rare_kernel
def _doubt(layer: Struct, rest: float) -> float:
    """The variance that the stand-ins among `layer.values` add to the series."""
    values, total = layer.values, 0.0
    for k in range(len(values)):
        if layer.doubts[k]:
            value, ends = values[k], 0.0
            for side in (-1.0, 1.0):
                values[k] = value + side * math.sqrt(layer.doubts[k])
                slope, offset = line(layer, values)
                ends += side * (slope * rest + offset)
            total += 0.25 * ends * ends
            values[k] = value
    return total


@rare_kernel
def _learn_effects(layer: Struct, y: float, x: Vector) -> float:
    """Return the rest of `y`, or NaN if it would be mostly the effect of a few unknown values."""
    rest = _take_out(layer, y, x)
    for k in range(len(x)):
        layer.doubts[k] = (
            0.0 if layer.x[k] == layer.x[k] else usual.uncertainty(layer.race.usual, k)
        )
    doubt = _doubt(layer, rest)
    large = doubt > 0.0 and doubt > (CLIP * line(layer, layer.values)[0]) ** 2 * layer.scatter
    layer.hidden = layer.hidden + 1 if large else 0
    factor, amount = _effect(layer, layer.race.recent)
    races.learn(layer.race, y, layer.x)
    if y == y:
        rate = rate_after(layer.race.count, 1.0 / races.MEMORY)
        layer.mean += rate * (y - layer.mean)
        layer.highest = max(layer.highest, y)
        rate, away = rate_after(layer.race.count, layer.race.rate), rest - layer.rest
        if doubt == 0.0:
            layer.scatter = mean_square(layer.scatter, away * away, layer.race.rate)
        layer.rest += rate * away
    new_factor, new_amount = _effect(layer, layer.race.recent)
    layer.growth = clip((1.0 + layer.growth) * factor / new_factor, ROUNDING, 1.0 / ROUNDING) - 1.0
    layer.shift = (factor * layer.shift + amount - new_amount) / new_factor
    if y == y:
        races.follow(layer.race, y)
    return math.nan if 0 < layer.hidden < SETTLED else rest


@verbs.learn.register("effects")
def learn(layer: Struct, y: float, x: Vector) -> None:
    layer.negative |= y < 0.0
    for k in range(len(x)):
        layer.started |= x[k] == x[k]
    verbs.learn(layer.inner, _learn_effects(layer, y, x) if layer.started else y, x[:0])


@kernel
def line_ahead(layer: Struct, xs: Matrix, step: int) -> tuple[float, float]:
    """As `line`, for each step ahead in turn. It writes `layer.values` and `layer.doubts`."""
    features, values, doubts = layer.race.usual, layer.values, layer.doubts
    for k in range(len(values)):
        last, doubt = (values[k], doubts[k]) if step else (features.lasts[k], 0.0)
        values[k], doubts[k] = usual.ahead(features, k, xs[step, k]), 0.0
        if values[k] != values[k]:
            values[k], carried = usual.guess(features, k, last), usual.persistence(features, k) ** 2
            doubts[k] = carried * doubt + usual.uncertainty(features, k)
    return line(layer, values)


@kernel
def put_back(layer: Struct, rest: float, slope: float, offset: float) -> float:
    layer.room[0] = max(layer.room[0], abs(slope * rest + offset - rest))
    return slope * rest + offset


@verbs.room.register("effects")
def room(layer: Struct) -> float:
    return layer.room[0]


@verbs.forecast.register("effects")
def forecast(layer: Struct, xs: Matrix, out: Vector) -> None:
    verbs.forecast(layer.inner, layer.no_features, out)
    layer.room[0] = 0.0
    for step in range(len(out)):
        slope, offset = line_ahead(layer, xs, step)
        out[step] = put_back(layer, out[step], slope, offset)


@verbs.quantiles.register("effects")
def quantiles(layer: Struct, xs: Matrix, shares: Vector, out: Vector, table: Matrix) -> None:
    verbs.quantiles(layer.inner, layer.no_features, shares, out, table)
    layer.room[0] = 0.0
    for step in range(len(out)):
        slope, offset = line_ahead(layer, xs, step)
        mean, doubt = out[step], _doubt(layer, out[step])
        out[step] = put_back(layer, mean, slope, offset)
        for i, share in enumerate(shares):
            value = slope * table[step, i] + offset
            if doubt:  # the error of the stand-ins is independent of that of the rest
                own = slope * abs(table[step, i] - mean)
                added = LOGISTIC * math.log(share / (1.0 - share)) * math.sqrt(doubt)
                value += math.copysign(math.hypot(own, added) - own, added)
            table[step, i] = value


# With no features, the layer only keeps the inner forecaster's fields under the same names.


@verbs.learn.register("no_effects")
def learn_bare(layer: Struct, y: float, x: Vector) -> None:
    verbs.learn(layer.inner, y, x)


@verbs.room.register("no_effects")
def no_room(layer: Struct) -> float:
    return 0.0


@verbs.forecast.register("no_effects")
def forecast_bare(layer: Struct, xs: Matrix, out: Vector) -> None:
    verbs.forecast(layer.inner, xs, out)


@verbs.quantiles.register("no_effects")
def quantiles_bare(layer: Struct, xs: Matrix, shares: Vector, out: Vector, table: Matrix) -> None:
    verbs.quantiles(layer.inner, xs, shares, out, table)

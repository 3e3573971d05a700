"""Makes a forecaster of a core: fills gaps, holds back glitches, follows shifts, bounds forecasts.

A value is *suspect* if it is far from both its forecast and the last accepted value. A suspect
counts as missing. A run of `RUN` suspects is real: the series has shifted, or grown noisier.
"""

from __future__ import annotations

import math

from streamts.kernels import bounds, verbs
from streamts.kernels.compiler import kernel, kernel_with
from streamts.kernels.layout import Array, Fixed, Index, Layout, Matrix, Struct, Vector, scratch
from streamts.kernels.running import clip, mean_square, rate_after
from streamts.kernels.structs import state_of

FAR = 10.0  # in standard deviations of the one-step error
RUN = 10
OPENING = 8  # first steps, screened against each other since there is no scale yet
OPENING_FAR = 50.0  # times the range of the other opening values
RECURRENCES = 3  # periods in a row after which a jump belongs to the season
ERROR_RATE = 0.01
MEMORY = 0.98  # discount, per suspect, on the record of whether suspects last


def layout(
    core: Layout,
    periods: tuple[int, ...],
    screening: bool,
    n_features: int,
    limits: tuple[float, float] = (-math.inf, math.inf),
) -> Layout:
    period = min(periods)
    return Layout(
        "guarded",
        screening=Fixed(int(screening)),
        period=Fixed(period),
        floor=Fixed(limits[0]),
        ceiling=Fixed(limits[1]),
        steps=int,  # since the first value
        n_glitches=int,
        gap=int,
        run=Index(RUN),
        phase=Index(period),
        last=float,
        errors_seen=int,
        variance=float,
        lasted=float,
        ended=float,
        held=Array(RUN),  # the opening values, and later the errors of a run of suspects
        opening_xs=Array(n_features, OPENING),
        opening_known=Array(n_features, OPENING),  # zero, too, before a feature first appeared
        jumps=Array(period if period > 1 else 0),  # periods in a row with a jump at each phase
        bounds=bounds.layout(max(periods)),
        core=core,
        ordered=scratch(RUN),
        x=scratch(n_features),
    )


@verbs.learn.register("guarded")
def learn(guard: Struct, y: float, x: Vector) -> None:
    if guard.steps >= OPENING:
        _step(guard, y, x, guard.screening)
    elif guard.steps or y == y:
        _open(guard, y, x)


@kernel_with()
def _step(guard: Struct, y: float, x: Vector, screening: int) -> None:
    expected, doubt = verbs.expect(guard.core, x)
    real = y == y
    if not real:
        guard.gap += 1
    elif screening:
        error, step = y - expected, y - guard.last
        limit = FAR * FAR * (guard.variance * (1 + guard.gap) + doubt)
        if error * error > limit and step * step > limit:
            real, moved = _judge(guard, error, min(error * error, step * step) / limit)
            expected += moved
        else:
            _clear(guard)

    if real:
        error = y - expected
        if guard.bounds.count and (y != guard.last or error != 0.0):
            guard.errors_seen += 1
            rate = rate_after(guard.errors_seen, ERROR_RATE)
            guard.variance = mean_square(guard.variance, min(error * error, 1e250), rate)
        guard.gap, guard.last = 0, y
        bounds.observe(guard.bounds, y)
    else:
        y = bounds.clamp(guard.bounds, expected, guard.gap + guard.run, 0.0, guard.last)
    if not abs(expected) < math.inf:
        expected = guard.last
    verbs.absorb(guard.core, y, x, expected, doubt, real)
    guard.phase = guard.phase + 1 if guard.phase + 1 < guard.period else 0
    guard.steps += 1


@kernel
def _clear(guard: Struct) -> None:
    """Note an ordinary value."""
    if guard.period > 1:
        guard.jumps[guard.phase] = 0.0
    if guard.run:
        guard.run = 0
        guard.ended = MEMORY * guard.ended + 1.0
        guard.lasted *= MEMORY


@kernel_with()
def _judge(guard: Struct, error: float, excess: float) -> tuple[bool, float]:
    """Return whether a suspect is real, and how far the core was shifted to meet it.

    `excess` is its squared distance over the limit's.
    """
    if guard.period > 1:
        # A season is unknown at first, and each return of a jump makes it more believable.
        seen = guard.jumps[guard.phase]
        guard.jumps[guard.phase] += 1.0
        young = guard.steps < 2 * guard.period
        if seen >= RECURRENCES or excess < 25.0 ** (seen + young):
            guard.run = 0
            return True, 0.0

    run = guard.run
    guard.held[run] = error
    if run:
        guard.ended *= MEMORY
        guard.lasted = MEMORY * guard.lasted + 1.0
    elif guard.variance > 0.0:
        guard.variance *= 1.0 + 4.0 * ERROR_RATE  # so that frequent glitches get in at last
    elif guard.ended > 2.0:
        guard.variance = ERROR_RATE * error * error / (FAR * FAR)
    if run + 1 < RUN:
        guard.run = run + 1
        guard.n_glitches += 1
        return False, 0.0

    guard.run = 0
    guard.n_glitches -= min(run, guard.n_glitches)
    ordered = guard.ordered
    _sort_into(ordered, guard.held, RUN)
    middle = (ordered[RUN // 2 - 1] + ordered[RUN // 2]) / 2.0
    scatter = (ordered[RUN - 2] - ordered[1]) / 2.0
    if scatter < 0.25 * abs(middle):
        if abs(error - middle) > 0.5 * abs(middle):  # this one is a glitch on top of the shift
            guard.n_glitches += 1
        verbs.shift(guard.core, middle)
        guard.variance = max(guard.variance, scatter * scatter / 9.0)
        if abs(error - middle) > 0.5 * abs(middle):
            guard.last += middle
            bounds.observe(guard.bounds, guard.last)
            return False, middle
        return True, middle
    guard.variance = max(guard.variance, max(scatter * scatter, middle * middle) / 9.0)
    return error * error <= FAR * FAR * guard.variance, 0.0


@kernel_with()
def _sort_into(ordered: Vector, values: Vector, n: int) -> int:
    """Sort the first `n` values into `ordered`, leaving out NaN. Return how many there are."""
    count = 0
    for i in range(n):
        if values[i] == values[i]:
            j = count
            while j and ordered[j - 1] > values[i]:
                ordered[j] = ordered[j - 1]
                j -= 1
            ordered[j] = values[i]
            count += 1
    return count


@kernel_with()
def _open(guard: Struct, y: float, x: Vector) -> None:
    """Take one of the first steps. If it changes which of them are glitches, start again."""
    held, ordered, steps = guard.held, guard.ordered, guard.steps
    held[steps] = y
    for k in range(len(x)):
        if x[k] == x[k]:
            guard.opening_xs[k, steps], guard.opening_known[k, steps] = x[k], 1.0

    low, high = -math.inf, math.inf
    n = _sort_into(ordered, held, steps + 1)
    if guard.screening and n >= 5:
        reach = OPENING_FAR * (ordered[n - 2] - ordered[1])
        if reach == 0.0:  # equal values give no scale but their own size
            reach = abs(ordered[1]) if ordered[1] else math.inf
        low, high = ordered[1] - reach, ordered[n - 2] + reach
    if guard.n_glitches == 0 and low <= ordered[0] and ordered[n - 1] <= high:
        _step(guard, y, x, 0)
        return

    for learned in (state_of(guard.core), state_of(guard.bounds)):
        for i in range(len(learned)):
            learned[i] = 0.0
    guard.steps = guard.phase = guard.gap = guard.n_glitches = guard.errors_seen = 0
    guard.variance = 0.0
    for t in range(steps + 1):
        for k in range(len(x)):
            guard.x[k] = guard.opening_xs[k, t] if guard.opening_known[k, t] else math.nan
        if low <= held[t] <= high:
            _step(guard, held[t], guard.x, 0)
            continue
        guard.n_glitches += held[t] == held[t]
        if guard.bounds.count:
            _step(guard, math.nan, guard.x, 0)
        else:
            guard.steps += 1


@verbs.forecast.register("guarded")
def forecast(guard: Struct, xs: Matrix, out: Vector) -> None:
    room = verbs.project(guard.core, xs, out)
    room = room if room < math.inf else 0.0
    if guard.run and guard.lasted > guard.ended:
        _follow(guard, out)
    for step in range(len(out)):
        value = bounds.clamp(guard.bounds, out[step], guard.gap + step + 1, room, guard.last)
        out[step] = clip(value, guard.floor, guard.ceiling)


@kernel_with()
def _follow(guard: Struct, out: Vector) -> None:
    """Move forecasts with a suspect inside the bounds, while it is more likely than not to last."""
    error = guard.held[guard.run - 1]
    if bounds.clamp(guard.bounds, guard.last + error, 0, 0.0, 0.0) == guard.last + error:
        chance = 1.0
        for step in range(len(out)):
            chance *= guard.lasted / (guard.lasted + guard.ended)
            if chance > 0.5 or guard.run + step >= RUN:
                out[step] += error
            else:
                break

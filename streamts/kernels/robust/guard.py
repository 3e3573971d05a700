"""Makes a forecaster of a core: fills gaps, holds back glitches, follows shifts, bounds forecasts.

A value is *suspect* if it is far from both its forecast and the last accepted value. A suspect
counts as missing. A run of `RUN` suspects is real: the series has shifted, or grown noisier.
"""

from __future__ import annotations

import math

from streamts.kernels import ring
from streamts.kernels.robust import bounds, opening
from streamts.kernels.running import CLIP, LARGEST, ROUNDING, clip, fill, rate_after, sort_into
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import (
    Array,
    Fixed,
    Index,
    Layout,
    Matrix,
    Struct,
    Vector,
    scratch,
)
from streamts.kernels.runtime.structs import state_of

FAR = 12.0  # in mean absolute one-step errors, which jumps inflate less than a standard deviation
RUN = 10
RECURRENCES = 3  # periods in a row after which a jump belongs to the season
ERROR_RATE = 0.01
ABSURD = 20.0  # widths of the series' range, beyond which no forecast follows a suspect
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
        repeats=int,
        run=Index(RUN),
        phase=Index(period),
        last=float,
        errors_seen=int,
        scale=float,
        lasted=float,
        ended=float,
        held=Array(RUN),  # the errors of a run of suspects
        opening=opening.layout(n_features),
        jumps=Array(period if period > 1 else 0),  # periods in a row with a jump at each phase
        bounds=bounds.layout(max(periods)),
        core=core,
        ordered=scratch(RUN),
    )


@verbs.learn.register("guarded")
def learn(guard: Struct, y: float, x: Vector) -> None:
    if guard.opening.count == opening.STEPS:
        _step(guard, y, x, guard.screening)
    elif guard.opening.count or y == y:
        _open(guard, y, x)


@kernel
def _step(guard: Struct, y: float, x: Vector, screening: int) -> None:
    expected, doubt = verbs.expect(guard.core, x)
    real = y == y
    if not real:
        guard.gap += 1
    elif screening:
        error, step = y - expected, y - guard.last
        limit = FAR * FAR * (guard.scale * guard.scale * (1 + guard.gap) + doubt)
        if error * error > limit and step * step > limit:
            real, moved = _judge(guard, error, min(error * error, step * step) / limit)
            expected += moved
        else:
            _clear(guard)

    if real:
        error = y - expected
        if guard.bounds.count == 0:
            bounds.observe(guard.bounds, y)
        elif y == guard.last:  # a value that is held says nothing of the noise or the range
            guard.repeats += 1
        else:
            guard.repeats = 0
            guard.errors_seen += 1
            rate = rate_after(guard.errors_seen, ERROR_RATE)
            size = min(abs(error), LARGEST) if abs(error) > ROUNDING * abs(y) else 0.0
            size = min(size, CLIP * guard.scale) if guard.scale else size
            guard.scale += rate * (size - guard.scale)
            bounds.observe(guard.bounds, y)
        guard.gap, guard.last = 0, y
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


@rare_kernel
def _judge(guard: Struct, error: float, excess: float) -> tuple[bool, float]:
    """Return whether a suspect is real, and how far the core was shifted to meet it.

    `excess` is its squared distance over the limit's.
    """
    if guard.period > 1:
        # A season is unknown at first, and each return of a jump makes it more believable.
        seen = guard.jumps[guard.phase]
        guard.jumps[guard.phase] = 0.0 if guard.run else seen + 1.0  # a run is one jump
        young = guard.steps < 2 * guard.period
        if seen >= RECURRENCES or excess < 25.0 ** (seen + young):
            guard.run = 0
            return True, 0.0

    run = guard.run
    guard.held[run] = error
    if run:
        guard.ended *= MEMORY
        guard.lasted = MEMORY * guard.lasted + 1.0
    elif guard.scale > 0.0:
        guard.scale *= 1.0 + 2.0 * ERROR_RATE  # so that frequent glitches get in at last
    elif guard.ended > 2.0:
        guard.scale = 0.5 * min(abs(error), LARGEST) / FAR
    if run + 1 < RUN:
        guard.run = run + 1
        guard.n_glitches += 1
        return False, 0.0

    guard.run = 0
    guard.n_glitches -= min(run, guard.n_glitches)
    ordered = guard.ordered
    sort_into(ordered, guard.held, RUN)
    middle = (ordered[RUN // 2 - 1] + ordered[RUN // 2]) / 2.0
    scatter = (ordered[RUN - 2] - ordered[1]) / 2.0
    if scatter >= 0.25 * abs(middle):
        guard.scale = max(guard.scale, max(scatter, abs(middle)) / 4.0)
        middle = 0.0
    else:
        guard.scale = max(guard.scale, scatter / 4.0)
        verbs.shift(guard.core, middle)
        guard.last += middle
        bounds.observe(guard.bounds, guard.last)
    real = abs(error - middle) <= max(FAR * guard.scale, 0.5 * abs(middle))
    guard.n_glitches += not real  # the last of the run may be a glitch on top of the change
    return real, middle


@rare_kernel
def _open(guard: Struct, y: float, x: Vector) -> None:
    """Take one of the first steps, and replay them all if any holds a glitch."""
    first, last = guard.opening.count, guard.opening.count + 1
    replay = opening.add(guard.opening, y, x) and guard.screening == 1
    if replay:
        fill(state_of(guard.core), 0.0)
        fill(state_of(guard.bounds), 0.0)
        guard.steps = guard.phase = guard.gap = guard.n_glitches = 0
        guard.repeats = guard.errors_seen = first = 0
        guard.scale = 0.0
    for t in range(first, last):
        if replay:
            y, x = opening.recall(guard.opening, t), guard.opening.x
            guard.n_glitches += y != y and guard.opening.ys[t] == guard.opening.ys[t]
        if y == y or guard.steps:
            _step(guard, y, x, 0)


@verbs.forecast.register("guarded")
def forecast(guard: Struct, xs: Matrix, out: Vector) -> None:
    room = verbs.project(guard.core, xs, out)
    room = room if room < math.inf else 0.0
    if guard.run:
        room += _follow(guard, out)
    for step in range(len(out)):
        value = bounds.clamp(guard.bounds, out[step], guard.gap + step + 1, room, guard.last)
        out[step] = clip(value, guard.floor, guard.ceiling)


@rare_kernel
def _follow(guard: Struct, out: Vector) -> float:
    """Move forecasts with the latest suspect while it is likely to last. Return how far."""
    error, marks = guard.held[guard.run - 1], guard.bounds
    width = marks.high - marks.low
    if abs(error) > ABSURD * width and (width > 0.0 or guard.run == 1):
        return 0.0
    agrees = guard.run > 1 and abs(error - guard.held[guard.run - 2]) < 0.25 * abs(error)
    # With no record to go by, a series that holds its values is taken to hold this one too.
    credit = 1.5 if guard.repeats >= RUN else -0.5
    if not agrees and guard.lasted + credit <= guard.ended:
        return 0.0
    ring.add(out, error)
    return abs(error)

"""Makes a forecaster of a core: fills gaps, holds back glitches, and follows shifts.

The core takes its own forecast for a value with a large error, and the value itself is kept. What
comes next settles it:

- The series comes back: it was a glitch.
- More values agree with it: forecasts follow that run, and the core is shifted once it settles.
- The same jump comes a period later: both were real, and the core is given the first as well.
"""

from __future__ import annotations

import math

from streamts.kernels import ring
from streamts.kernels.robust import bounds, jumps, runs, warmup
from streamts.kernels.robust.runs import FAR
from streamts.kernels.running import CLIP, FAST, LARGEST, ROUNDING, fill, rate_after
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Fixed, Layout, Matrix, Struct, Vector, scratch
from streamts.kernels.runtime.structs import state_of


def layout(core: Layout, periods: tuple[int, ...], screening: bool, n_features: int) -> Layout:
    return Layout(
        "guarded",
        screening=Fixed(int(screening)),
        period=Fixed(min(periods)),
        steps=int,  # since the first value
        n_glitches=int,
        gap=int,  # steps since the core last learned a value
        held=int,  # values among them
        last=float,  # held back or not
        errors_seen=int,
        scale=float,  # the mean size of errors
        recent=float,  # that of the last few that were learned, which keeps up as they grow
        lasting=float,  # the recent size of runs, where a glitch counts as zero
        following=int,  # whether forecasts follow the run
        run=runs.LAYOUT,
        jumps=jumps.layout(periods),
        warmup=warmup.layout(n_features),
        bounds=bounds.layout(max(periods)),
        core=core,
        room=scratch(1),
    )


@verbs.learn.register("guarded")
def learn(guard: Struct, y: float, x: Vector) -> None:
    if guard.warmup.count == warmup.STEPS:
        _step(guard, y, x, guard.screening)
    elif guard.warmup.count or y == y:
        _warm_up(guard, y, x)


@kernel
def _step(guard: Struct, y: float, x: Vector, screening: int) -> None:
    expected = verbs.expect(guard.core, x)
    real = y == y
    if real and screening:
        error = y - expected
        if guard.held or error * error > _squared_limit(guard):
            real, expected = _judge(guard, y, x, expected)

    if real:
        if guard.bounds.count == 0:
            bounds.observe(guard.bounds, y)
        elif y != guard.last or guard.gap:  # a repeated value says nothing of noise or range
            guard.recent += (_track_noise(guard, y, y - expected) - guard.recent) / runs.REAL
            bounds.observe(guard.bounds, y)
        else:
            guard.bounds.count += 1
        jumps.record(guard.jumps, y - guard.last, 0.0)
        guard.gap, guard.held, guard.last = 0, 0, y
    else:
        y = _stand_in(guard, y, expected)
    if not abs(expected) < math.inf:
        expected = y
    verbs.absorb(guard.core, y, x, expected, real)
    guard.steps += 1


@kernel
def _squared_limit(guard: Struct) -> float:
    scale = max(guard.scale, guard.recent)
    return FAR * FAR * scale * scale * (1 + guard.gap)


@kernel
def _track_noise(guard: Struct, y: float, error: float) -> float:
    """Return the size of the error."""
    guard.errors_seen += 1
    size = min(abs(error), LARGEST) if abs(error) > ROUNDING * abs(y) else 0.0
    clipped = min(size, CLIP * guard.scale) if guard.scale else size
    guard.scale += rate_after(guard.errors_seen, FAST) * (clipped - guard.scale)
    return size


@rare_kernel
def _stand_in(guard: Struct, y: float, expected: float) -> float:
    """Pass a step that is missing or held back. Return the value that the core takes for it."""
    guard.gap += 1
    stand_in = bounds.clamp(guard.bounds, expected, guard.gap, 0.0, guard.last)
    if y == y:
        jumps.record(guard.jumps, y - guard.last, y - stand_in)
        if guard.gap - guard.held <= runs.REAL:
            jumps.share_with_gap(guard.jumps, guard.gap - 1)
        guard.last = y
    else:
        jumps.record(guard.jumps, 0.0, 0.0)
    return stand_in


@rare_kernel
def _judge(guard: Struct, y: float, x: Vector, expected: float) -> tuple[bool, float]:
    """Take a value that has a large error, or follows one.

    Return whether the core is to learn it, and what the core expects by now.
    """
    run, step = guard.run, y - guard.last
    stand_in = bounds.clamp(guard.bounds, expected, guard.gap + 1, 0.0, guard.last)
    error, earlier = y - stand_in, run.value - run.expected
    limit = max(math.sqrt(_squared_limit(guard)), ROUNDING * abs(y))
    period = 0
    if not runs.continues(run, error):
        guard.n_glitches += run.length if run.length >= runs.REAL else 0  # it was never learned
        _end_run(guard)
        if min(abs(error), abs(y - expected)) <= limit:
            return True, expected
        period = jumps.period_of(guard.jumps, step, error)
        if not period and not guard.held and abs(step) <= limit:  # only the forecast jumped
            return True, expected
        if guard.held:  # large errors that keep disagreeing are the new noise
            size = min(abs(error), abs(earlier)) if guard.held >= runs.SETTLED else 0.0
            guard.scale = max(2.0 * guard.scale, size / FAR)
        earlier = 0.0

    if period:
        restored = _restore(guard, period, period, stand_in, error)
        guard.n_glitches -= min(restored, guard.n_glitches)
    else:
        if step:
            _track_noise(guard, y, error - earlier)
        if _hold(guard, y, stand_in, limit):
            return False, expected
        _end_run(guard)
    return True, verbs.expect(guard.core, x)


@kernel
def _hold(guard: Struct, y: float, stand_in: float, limit: float) -> bool:
    """Add a value to the run. Return False if the core has now been changed to meet it."""
    run = guard.run
    length = runs.add(run, y, stand_in, limit)
    guard.held += 1
    if length < runs.REAL:
        guard.n_glitches += 1
    elif length == runs.REAL:
        guard.n_glitches -= min(length - 1, guard.n_glitches)

    if length == runs.REAL and guard.steps < guard.period:  # it may well be the season
        _restore(guard, guard.period, length - 1, stand_in, y - stand_in)
        return False
    if runs.is_shift(run):
        (old, new), factor = runs.levels(run), runs.factor(run)
        verbs.shift(guard.core, old, new, factor)
        ring.add(guard.jumps.withheld, old - new)
        bounds.include(guard.bounds, y)
        guard.scale = max(factor * guard.scale, runs.noise(run))
        return False

    # On real series, most runs of two go on, so forecasts follow one unless its size is absurd.
    if length >= runs.REAL or abs(y - stand_in) < FAR * limit * (length - 1) or is_usual(guard):
        guard.following = 1
    return True


@kernel
def is_usual(guard: Struct) -> bool:
    """Whether runs of this one's size have lasted more often than not."""
    return bool(abs(guard.run.value - guard.run.expected) < 2.0 * guard.lasting)


@kernel
def _end_run(guard: Struct) -> None:
    run = guard.run
    if run.length:
        size = abs(run.mean_value - run.mean_expected) if run.length >= runs.REAL else 0.0
        guard.lasting += (size - guard.lasting) / runs.REAL
        guard.following = 0
        runs.end(run)


@rare_kernel
def _restore(guard: Struct, period: int, start: int, base: float, error: float) -> int:
    """Add to the core's season the run that was held back `start` steps ago. Return its length."""
    withheld = guard.jumps.withheld
    for lag in range(start, 0, -1):
        at = jumps.slot(guard.jumps, lag)
        if not runs.agree(withheld[at], error):
            return start - lag
        error, withheld[at] = withheld[at], 0.0
        verbs.restore(guard.core, period, lag, error)
        bounds.include(guard.bounds, base + error)
    return start


@rare_kernel
def _warm_up(guard: Struct, y: float, x: Vector) -> None:
    """Take one of the first steps, and replay them all if any holds a glitch."""
    first, last = guard.warmup.count, guard.warmup.count + 1
    replay = warmup.add(guard.warmup, y, x) and guard.screening == 1
    if replay:
        fill(state_of(guard.core), 0.0)
        fill(state_of(guard.bounds), 0.0)
        guard.steps = guard.gap = guard.n_glitches = guard.errors_seen = first = 0
        guard.scale = guard.recent = 0.0
    for t in range(first, last):
        if replay:
            y, x = warmup.recall(guard.warmup, t), guard.warmup.x
        came = guard.warmup.ys[t]
        glitch = y != y and came == came
        _step(guard, warmup.middle(guard.warmup) if glitch else y, x, 0)
        if glitch:
            guard.n_glitches += 1
            jumps.amend(guard.jumps, came - guard.last)


@verbs.forecast.register("guarded")
def forecast(guard: Struct, xs: Matrix, out: Vector) -> None:
    guard.room[0] = verbs.project(guard.core, xs, out)
    for step in range(len(out) if guard.held else 0):  # go on as the stand-ins would
        steps = guard.gap + step + 1
        out[step] = bounds.clamp(guard.bounds, out[step], steps, guard.room[0], guard.last)
    if guard.following:
        runs.follow(guard.run, out)


@verbs.room.register("guarded")
def room(guard: Struct) -> float:
    return guard.room[0]

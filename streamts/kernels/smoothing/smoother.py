"""The Holt-Winters core: exponential smoothing of a level, a damped trend and a season."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streamts.kernels import ring
from streamts.kernels.robust.runs import AGREEMENT
from streamts.kernels.running import clip, fill, rate_after
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import kernel, kernel_with, rare_kernel
from streamts.kernels.runtime.layout import Array, Fixed, Index, Layout, Matrix, Struct, Vector

SMALLEST_FACTOR = 0.1  # to divide by: an error at a dead time of the season says little
SLOPE_RATE = 0.002
WORTH_MEMORY = 0.98  # per season


class Smoothing(NamedTuple):
    alpha: float
    beta: float = 0.0
    gamma: float = 0.0
    period: int = 1
    multiplicative: bool = False
    damping: float = 1.0
    carry: float = 0.0  # share of the last residual that lasts each further step
    drift: float = 0.0  # share of the long-run slope to add, as in the Theta method


def layout(settings: Smoothing) -> Layout:
    period = settings.period if settings.period > 1 else 0
    return Layout(
        "smoother",
        alpha=Fixed(float(settings.alpha)),
        beta=Fixed(float(settings.beta)),
        gamma=Fixed(float(settings.gamma)),
        multiplicative=Fixed(int(settings.multiplicative and period > 0)),
        damping=Fixed(float(settings.damping)),
        carry=Fixed(float(settings.carry)),
        drift=Fixed(float(settings.drift)),
        count=int,
        phase=Index(max(period, 1)),
        level=float,
        trend=float,
        residual=float,
        season_rate=float,
        origin=float,  # the value before this season
        moved=float,  # the sum of the squares of this season's values, from there
        swing=float,  # and that of its seasonal terms
        worth=float,  # how much of the first the terms have explained, over recent seasons
        last=float,
        mean=float,  # of the values, for the long-run slope
        age=float,  # mean age of the values
        slope=float,
        age_variance=float,
        season=Array(period),
    )


@kernel
def _seasoned(core: Struct, base: float, phase: int) -> float:
    if len(core.season) == 0:
        return base
    factor = core.season[np.uint64(phase)]
    return base * factor if core.multiplicative else base + factor


@kernel
def _next_base(core: Struct) -> float:
    return core.level + core.damping * core.trend + core.drift * core.slope


@verbs.expect.register("smoother")
def expect(core: Struct, x: Vector) -> float:
    if core.count < len(core.season):
        return core.last
    return _seasoned(core, _next_base(core), core.phase) + core.carry * core.residual


@verbs.absorb.register("smoother")
def absorb(core: Struct, y: float, x: Vector, expected: float, real: bool) -> None:
    # l <- l + d b + alpha e,  b <- d b + alpha beta e,  s <- s + gamma e,  with e the error
    season, phase, period = core.season, np.uint64(core.phase), len(core.season)
    if 0 < period <= core.count:
        away, term = y - core.origin, _seasoned(core, core.level, core.phase) - core.level
        core.moved += away * away
        core.swing += term * term
        core.worth += term * (2.0 * away - term)
    if core.count < max(period, 1):
        core.level = y
        if period:
            season[phase] = y
    elif real:
        base = _next_base(core)
        error = y - _seasoned(core, base, core.phase)
        step = error / max(season[phase], SMALLEST_FACTOR) if core.multiplicative else error
        # Until a smoother has values enough, a plain mean of them is better than its start.
        alpha = rate_after(core.count + 1, core.alpha)
        core.level = base + alpha * step
        core.trend = core.damping * core.trend + alpha * core.beta * step
        core.residual = (1.0 - alpha) * error
        if not core.multiplicative:
            if period:
                season[phase] += core.season_rate * error
        elif base != 0.0:
            season[phase] += core.season_rate * (clip(y / base, 0.0, period) - season[phase])
    else:
        core.level = _next_base(core)
        core.trend *= core.damping
        core.residual *= core.carry

    core.last = y
    core.count += 1
    if core.drift:
        _track_slope(core, y)
    if period:
        core.phase = core.phase + 1 if core.phase + 1 < period else 0
        if core.phase == 0:
            _close_season(core)


@kernel
def _track_slope(core: Struct, y: float) -> None:
    """Regress the values on time, by weighted least squares."""
    rate = rate_after(core.count, SLOPE_RATE)
    age, deviation = core.age + 1.0, y - core.mean
    core.mean += rate * deviation
    core.age = age * (1.0 - rate)
    core.age_variance = (1.0 - rate) * (core.age_variance + rate * age * age)
    if core.age_variance > 0.0:
        core.slope += rate * core.age * (deviation - core.slope * age) / core.age_variance


@kernel_with()
def _close_season(core: Struct) -> None:
    """Move the season's mean into the level. Drop a season that is absent and has done no good.

    A chance jump can pass for one, and the recurrence would take hundreds of seasons to unlearn it.
    Some settings also make it unstable: the level and a growing season cancel each other.
    """
    season, period = core.season, len(core.season)
    if core.worth < 0.0 and core.swing > AGREEMENT * core.moved:
        fill(season, float(core.multiplicative))
        core.level, core.trend, core.residual, core.worth = core.last, 0.0, 0.0, 0.0
    core.origin, core.moved, core.swing = core.last, 0.0, 0.0
    core.worth *= WORTH_MEMORY
    mean = 0.0
    for i in range(period):
        mean += season[i] / period
    first = core.count <= period  # the season then holds plain values
    if core.multiplicative:
        for i in range(period):
            season[i] = clip(season[i] / mean, 0.0, period) if mean else 1.0
        core.level = mean if first else core.level * mean
        core.trend *= mean
    else:
        for i in range(period):
            season[i] -= mean
        core.level = mean if first else core.level + mean
    core.season_rate = max(core.gamma, (1.0 - core.alpha) / (core.count // period + 1))


@verbs.shift.register("smoother")
@rare_kernel
def shift(core: Struct, old: float, new: float, factor: float) -> None:
    if core.count < len(core.season):
        ring.remap(core.season, old, new, factor)
    elif not core.multiplicative:
        ring.remap(core.season, 0.0, 0.0, factor)
    elif new * old > 0.0:  # the season scales with the level
        factor, old, new = new / old, 0.0, 0.0
    core.level = new + factor * (core.level - old)
    core.last = new + factor * (core.last - old)
    core.mean = new + factor * (core.mean - old)
    core.trend *= factor
    core.slope *= factor
    core.residual *= factor
    core.origin = new + factor * (core.origin - old)
    core.worth = core.worth * factor * factor


@verbs.restore.register("smoother")
@rare_kernel
def restore(core: Struct, period: int, lag: int, amount: float) -> None:
    season = core.season
    if len(season) % period == 0:
        if core.multiplicative and core.count >= len(season):
            amount = amount / core.level if core.level else 0.0
        for phase in range((core.phase - lag) % period, len(season), period):
            season[phase] += amount


@verbs.project.register("smoother")
def project(core: Struct, xs: Matrix, out: Vector) -> float:
    if core.count < len(core.season):
        for step in range(len(out)):
            out[step] = core.last
        return 0.0
    base, trend, residual, phase = core.level, core.trend, core.residual, core.phase
    drift = core.drift * core.slope
    for step in range(len(out)):
        trend *= core.damping
        residual *= core.carry
        base += trend + drift
        out[step] = _seasoned(core, base, phase) + residual
        phase = phase + 1 if phase + 1 < len(core.season) else 0
    return 0.0

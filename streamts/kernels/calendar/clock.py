"""Keeps a forecaster's seasons in phase with a clock that changes.

When the clock goes forward, the inner forecaster takes missing steps. When it goes back, the
repeated steps are kept from it. A year's 53rd week counts as its 52nd, repeated.
"""

from __future__ import annotations

import math

from streamts.kernels.calendar import when as whens
from streamts.kernels.calendar.dates import count_to
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import kernel, kernel_with, rare_kernel
from streamts.kernels.runtime.layout import Fixed, Index, Layout, Matrix, Struct, Vector, scratch


def layout(inner: Layout, when: Layout, cycle: int) -> Layout:
    """`inner` takes no features. `cycle` is the steps in a day, or in a year of weeks."""
    return Layout(
        "clock",
        started=Index(2),
        shift=float,  # the steps by which the inner forecaster has been moved
        has_last=Index(2),
        last=float,
        cycle=Fixed(cycle),
        when=when,
        inner=inner,
        no_table=scratch(0, 0),
    )


@kernel
def _shift_due(clock: Struct) -> int:
    return whens.shift_at(clock.when, whens.time_of(clock.when, 0)) // clock.when.width


@kernel_with()
def _learn_inner(clock: Struct, y: float, x: Vector) -> None:
    verbs.learn(clock.inner, y, x)


@kernel
def _catch_up(clock: Struct, x: Vector) -> None:
    while clock.shift < _shift_due(clock):
        _learn_inner(clock, math.nan, x)
        clock.shift += 1.0


@verbs.learn.register("clock")
def learn(clock: Struct, y: float, x: Vector) -> None:
    if not whens.is_known(clock.when):
        _learn_inner(clock, y, x)
        return
    if not clock.started:
        clock.started, clock.shift = 1, _shift_due(clock)
    _catch_up(clock, x)
    if clock.shift > _shift_due(clock):
        clock.shift -= 1.0
    else:
        _learn_inner(clock, y, x)
    clock.has_last = y == y
    clock.last = y if y == y else 0.0
    clock.when.elapsed += clock.when.width
    _catch_up(clock, x)


@kernel
def _copy(out: Vector, table: Matrix, to: int, source: int) -> None:
    out[to] = out[source]
    for i in range(table.shape[1]):
        table[to, i] = table[source, i]


@kernel
def _centre_on_last(clock: Struct, out: Vector, table: Matrix, step: int) -> None:
    for i in range(table.shape[1]):
        table[step, i] += clock.last - out[step]
    out[step] = clock.last


@rare_kernel
def _move(clock: Struct, out: Vector, table: Matrix, first: int, steps: int) -> None:
    """From step `first` on, the clock is `steps` further ahead."""
    horizon = len(out)
    if steps > 0:
        for k in range(first, horizon):  # past the end, the cycle before serves
            source = k + steps if k + steps < horizon else k - clock.cycle
            _copy(out, table, k, source if source >= first else horizon - 1)
    else:  # a repeated step is like the one before it
        for k in range(horizon - 1, first - 1, -1):
            _copy(out, table, k, max(k + steps, first - 1, 0))
            if first == 0 and k + steps < 0 and clock.has_last:
                _centre_on_last(clock, out, table, k)


@kernel_with()
def _align(clock: Struct, out: Vector, table: Matrix) -> None:
    when = clock.when
    if not clock.started or not len(out):
        return
    now, shift, first = whens.time_of(when, 0), int(clock.shift), 0
    for i in range(count_to(when.changes, now), len(when.shifts)):
        if when.shifts[i] // when.width != shift:
            _move(clock, out, table, first, when.shifts[i] // when.width - shift)
            shift = when.shifts[i] // when.width
        if i == len(when.changes) or when.changes[i] > whens.time_of(when, len(out) - 1):
            return
        first = -((now - when.changes[i]) // when.width)


@verbs.forecast.register("clock")
def forecast(clock: Struct, xs: Matrix, out: Vector) -> None:
    verbs.forecast(clock.inner, xs, out)
    _align(clock, out, clock.no_table)


@verbs.quantiles.register("clock")
def quantiles(clock: Struct, xs: Matrix, shares: Vector, out: Vector, table: Matrix) -> None:
    verbs.quantiles(clock.inner, xs, shares, out, table)
    _align(clock, out, table)

"""A core that runs many cheap cores side by side, and averages their forecasts.

The members come in two groups: one learns the values, the other their logarithms. The
second group rests while the series has recently been negative.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from streamts.kernels.arima import stability
from streamts.kernels.ledger import ledger
from streamts.kernels.pool import paths, weighting
from streamts.kernels.robust import bounds
from streamts.kernels.running import fill
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import kernel, kernel_with, rare_kernel
from streamts.kernels.runtime.layout import (
    Array,
    Fixed,
    Ints,
    Layout,
    Matrix,
    Struct,
    Vector,
    many,
    scratch,
)
from streamts.kernels.runtime.structs import item

NEGATIVE_MEMORY = 1000  # steps
OFFSET = 0.03  # share of the first positive value, added so that zero has a logarithm


def group_layout(arimas: Sequence[Layout], smoothers: Sequence[Layout], period: int) -> Layout:
    return Layout(
        "group",
        size=Fixed(len(arimas) + len(smoothers)),
        bounds=bounds.layout(period),
        excesses=Array(len(arimas)),  # see `stability`; worked out once for all of a step's paths
        arimas=many(arimas),
        smoothers=many(smoothers),
        expected=scratch(len(arimas) + len(smoothers)),
    )


def layout(plain: Layout, logged: Layout, horizon: int, period: int, lineage: Ints) -> Layout:
    """`lineage` is for migrations: see `members.lineage`."""
    n = plain.declared["size"].value + logged.declared["size"].value
    # Narrower than the usual bands, so that a short series has errors in each sooner
    bands = ledger.bands_to(horizon, (2**i for i in range(horizon.bit_length())))
    return Layout(
        "pool",
        lineage=Fixed(lineage),
        count=int,
        negative=int,  # steps until the last negative value is forgotten
        offset=float,
        last=float,
        weighting=weighting.layout(n, bands, period),
        groups=many([plain, logged]),
        first=scratch(n),
        paths=scratch(3, horizon),
        no_features=scratch(0, 0),
    )


@kernel
def _into_scale(pool: Struct, w: int, y: float) -> float:
    return math.log(max(y, 0.0) + pool.offset) if w else y


@kernel
def _from_scale(pool: Struct, w: int, value: float) -> float:
    return math.exp(min(value, 300.0)) - pool.offset if w else value


@kernel
def active(pool: Struct) -> int:
    """How many members count."""
    return len(pool.first) if pool.negative == 0 and pool.offset else item(pool.groups, 0).size


@verbs.expect.register("pool")
@kernel_with()
def expect(pool: Struct, x: Vector) -> float:
    first = 0
    for w in range(2):
        group = item(pool.groups, w)
        expected, n_arimas = group.expected, group.arimas.size
        for i in range(n_arimas):
            expected[i] = verbs.expect(item(group.arimas, i), x)
        for i in range(group.smoothers.size):
            expected[n_arimas + i] = verbs.expect(item(group.smoothers, i), x)
        for i in range(group.size):
            value = bounds.clamp(group.bounds, expected[i], 1, 0.0, group.bounds.low)
            pool.first[first + i] = _from_scale(pool, w, value)
        first += group.size
    return weighting.average(pool.weighting, 0, pool.first, active(pool))


@verbs.absorb.register("pool")
@kernel_with()
def absorb(pool: Struct, y: float, x: Vector, expected: float, real: bool) -> None:
    if real:
        pool.negative = NEGATIVE_MEMORY if y < 0.0 else max(pool.negative - 1, 0)
        if pool.count:
            weighting.score(pool.weighting, 0, pool.first, expected, y)
        if pool.offset == 0.0 and y > 0.0:
            pool.offset = OFFSET * y
    weighting.settle(pool.weighting, y if real else math.nan, active(pool))

    for w in range(2 if pool.offset else 1):
        group = item(pool.groups, w)
        value, n_arimas = _into_scale(pool, w, y), group.arimas.size
        if real or group.bounds.count == 0:
            bounds.observe(group.bounds, value)
        for i in range(n_arimas):
            verbs.absorb(item(group.arimas, i), value, x, group.expected[i], real)
            group.excesses[i] = stability.excess(item(group.arimas, i))
        for i in range(group.smoothers.size):
            verbs.absorb(item(group.smoothers, i), value, x, 0.0, real)
    pool.last = y
    pool.count += 1
    _issue_forecasts(pool)


@kernel_with()
def _member_path(group: Struct, i: int, xs: Matrix, path: Vector) -> None:
    if i < group.arimas.size:
        paths.of_arima(item(group.arimas, i), group.excesses[i], path)
    else:
        verbs.project(item(group.smoothers, i - group.arimas.size), xs, path)


@kernel_with()
def _issue_forecasts(pool: Struct) -> None:
    issued, places = pool.weighting.ledger, pool.paths[1]  # for each step, its row or `NONE`
    reach = ledger.reach(issued)
    if reach == 1:  # the first step is scored as it comes
        return
    fill(places[:reach], ledger.NONE)
    for band in range(1, len(issued.lasts)):
        if ledger.is_open(issued, band):
            for lead in range(issued.firsts[band], issued.lasts[band] + 1):
                places[lead - 1] = ledger.issue(issued, band, lead)
    path, k = pool.paths[0, :reach], 0
    for w in range(2):
        group = item(pool.groups, w)
        for i in range(group.size):
            _member_path(group, i, pool.no_features, path)
            bounds.clamp_path(group.bounds, path, w == 1)
            for step in range(reach):
                if places[step] != ledger.NONE:
                    issued.rows[int(places[step]), k] = _from_scale(pool, w, path[step])
            k += 1


@verbs.shift.register("pool")
@rare_kernel
def shift(pool: Struct, old: float, new: float, factor: float) -> None:
    pool.last = new + factor * (pool.last - old)
    for w in range(2 if pool.offset else 1):
        group = item(pool.groups, w)
        if w:  # to the logarithms, every shift is a change of scale, unless the series has stopped
            old, new = _into_scale(pool, w, old), _into_scale(pool, w, new)
            factor = 1.0 if factor else 0.0
        for i in range(group.arimas.size):
            verbs.shift(item(group.arimas, i), old, new, factor)
        for i in range(group.smoothers.size):
            verbs.shift(item(group.smoothers, i), old, new, factor)
        bounds.include(group.bounds, new)
    ledger.discard(pool.weighting.ledger)


@verbs.restore.register("pool")
@rare_kernel
def restore(pool: Struct, period: int, lag: int, amount: float) -> None:
    for w in range(2 if pool.offset else 1):
        group, value = item(pool.groups, w), _into_scale(pool, w, pool.last + amount)
        moved = value - _into_scale(pool, w, pool.last)
        for i in range(group.arimas.size):
            verbs.restore(item(group.arimas, i), period, lag, moved)
        for i in range(group.smoothers.size):
            verbs.restore(item(group.smoothers, i), period, lag, moved)
        bounds.include(group.bounds, value)


@verbs.project.register("pool")
@kernel_with()
def project(pool: Struct, xs: Matrix, out: Vector) -> float:
    if len(out) <= pool.paths.shape[1]:
        _average_paths(pool, pool.paths, out)
    else:
        _average_long_paths(pool, out)
    return 0.0


@kernel_with(_nrt=True)  # a path beyond the horizon that is scored has to be allocated
def _average_long_paths(pool: Struct, out: Vector) -> None:
    _average_paths(pool, np.empty((3, len(out))), out)


@kernel_with()
def _average_paths(pool: Struct, room: Matrix, out: Vector) -> None:
    """Logarithms are averaged first, so a step takes one exponential, not one for each member."""
    scores, n = pool.weighting, len(out)
    path, logs, log_share = room[0, :n], room[1, :n], room[2, :n]
    weighting.weigh_up_to(scores, n, active(pool))
    n_plain = item(pool.groups, 0).size
    for w in range(2):
        group, total = item(pool.groups, w), logs if w else out
        fill(total, 0.0)
        for i in range(group.size):
            if weighting.has_weight(scores, w * n_plain + i):
                _member_path(group, i, pool.no_features, path)
                bounds.clamp_path(group.bounds, path, w == 1)
                weighting.accumulate(scores, w * n_plain + i, 1, path, total)
    fill(path, 1.0)
    fill(log_share, 0.0)
    weighting.accumulate(scores, n_plain, group.size, path, log_share)
    for step in range(n):
        if log_share[step] > 1e-9:
            out[step] += log_share[step] * _from_scale(pool, 1, logs[step] / log_share[step])

"""The members of AutoForecaster's pool.

They were picked one at a time from some seventy, for what each added to the accuracy of the whole
forecaster on many real series. docs/benchmarks.md says which series had no part in that.

A member's name gives all its settings, and a stored model lists its members by name. So it carries
on with its own, whatever a later release chooses. A pool from before format version 3 is cut down
to today's members, so that its keys can share a Panel with new ones.
"""

from __future__ import annotations

import ast
import functools
import math
from typing import Any

import numpy as np

from streamts.base.checks import MAX_PERIOD, check_count
from streamts.kernels.pool import pool
from streamts.kernels.runtime.layout import Ints, Layout
from streamts.kernels.smoothing import smoother
from streamts.kernels.smoothing.smoother import Smoothing
from streamts.regression.rls import RLSRegressor
from streamts.time_series.orders import Lags

Member = Lags | Smoothing

MAX_MEMBERS = 200
LONGEST_MEMORY = 10_000  # values; beyond it, the candidates' own seasons serve at less cost
SEASONAL_FORGETTING = 0.998  # seasons change their shape sooner than short-run dynamics do


def _lags(*lags: int) -> tuple[int, ...]:
    return tuple(sorted({lag for lag in lags if lag > 0}))


def _first_of_values(periods: tuple[int, ...]) -> list[Member]:
    members: list[Member] = [
        Lags((1, 2, 3, 4, 6, 9, 14, 22)),
        Smoothing(1.0),
        Smoothing(0.5, drift=0.5),
        Smoothing(0.5, 0.1, damping=0.95),
    ]
    if not periods:
        drift = Smoothing(1.0, drift=1.0)
        return [*members, Lags((1, 2, 3), (1, 2)), Lags((1, 2, 3, 4, 5, 6), (1, 2), d=1), drift]
    m, *longer = periods
    members += [
        Lags((1, 2), _lags(1, m, m + 1), sd=1, m=m),
        Smoothing(0.01, 0, 0.05, m, carry=0.6),
        Smoothing(0.1, 0.01, 0.8, m, carry=0.5),
        Smoothing(0.01, 0.02, 1.0, m, damping=0.995, carry=0.8),
        Smoothing(0.1, 0.1, 0.3, m, damping=0.98, carry=0.3),
        Smoothing(0.3, 0, 0.3, m, drift=1.0),
    ]
    for n in longer:
        members += [
            Lags(_lags(1, 2, m, m + 1), (1, n, n + 1), sd=1, m=n),
            Smoothing(0.005, 0, 0.4, n, carry=0.98),
        ]
    return members


def _first_of_logarithms(periods: tuple[int, ...]) -> list[Member]:
    members: list[Member] = [Lags(tuple(range(1, 11)), (1, 2), d=1), Smoothing(0.1, drift=0.5)]
    if not periods:
        return [*members, Smoothing(0.5, 0.1, damping=0.95)]
    m, *longer = periods
    members += [
        Lags(_lags(1, 2, m - 1, m, m + 1, 2 * m), (1, m), d=1, m=m),
        # Lags beside the season's follow a phase that drifts.
        Lags(_lags(1, 2, 3, m - 2, m - 1, m, m + 1, m + 2), m=m),
        Lags(_lags(m - 1, m, m + 1, 2 * m - 2, 2 * m - 1, 2 * m, 2 * m + 1, 3 * m, 7 * m), m=m),
        Smoothing(0.01, 0, 0.05, m, carry=0.9),
        Smoothing(0.02, 0, 0.6, m, carry=0.9, drift=1.0),
        Smoothing(0.1, 0, 0.03, m, drift=0.5),
        Smoothing(0.2, 0, 0.1, m, carry=0.5, drift=0.5),
        Smoothing(0.3, 0, 0.3, m, drift=1.0),
    ]
    for n in longer:
        members += [
            Lags(_lags(1, 2, m, 2 * m), (1, n, n + 1), d=1, sd=1, m=n),
            Lags(_lags(m, n, n + m, 2 * n), (n,), sd=1, m=n),
            Smoothing(0.01, 0, 0.05, n, carry=0.6),
        ]
    return members


@functools.lru_cache(maxsize=256)
def first(periods: tuple[int, ...]) -> tuple[str, ...]:
    """The pool of format version 1, whose files list no members. It must not change."""
    return _names(_first_of_values(periods), _first_of_logarithms(periods))


@functools.lru_cache(maxsize=256)
def chosen(periods: tuple[int, ...]) -> tuple[str, ...]:
    """The members of a new model with these seasons, in the order of the pool's weights.

    Those of the values come before those of the logarithms, and in each, ARIMA comes first.
    """
    if not periods:
        return first(periods)
    values: list[Member] = [Lags((1, 2, 3, 4, 6, 9, 14, 22)), Smoothing(0.5, drift=0.5)]
    logarithms: list[Member] = [Lags(tuple(range(1, 11)), (1, 2), d=1), Smoothing(0.1, drift=0.5)]
    m, *longer = periods
    values += [
        Lags((1, 2), _lags(1, m, m + 1), sd=1, m=m),
        Smoothing(0.01, 0, 0.05, m, carry=0.6),
        Smoothing(0.1, 0.01, 0.8, m, carry=0.5),
        Smoothing(0.01, 0.02, 1.0, m, damping=0.995, carry=0.8),
    ]
    logarithms += [
        Lags(_lags(1, 2, m - 1, m, m + 1, 2 * m), (1, m), d=1, m=m),
        # Lags beside the season's follow a phase that drifts.
        Lags(_lags(1, 2, 3, m - 2, m - 1, m, m + 1, m + 2), m=m),
        Smoothing(0.02, 0, 0.6, m, carry=0.9, drift=1.0),
        Smoothing(0.3, 0, 0.3, m, drift=1.0),
    ]
    for n in longer:
        values += [
            Lags(_lags(1, 2, m, m + 1), (1, n, n + 1), sd=1, m=n),
            Smoothing(0.005, 0, 0.4, n, carry=0.98),
        ]
        logarithms += [
            Lags(_lags(1, 2, m, 2 * m), (1, n, n + 1), d=1, sd=1, m=n),
            Lags(_lags(m, n, n + m, 2 * n), (n,), sd=1, m=n),
        ]
    return _affordable(_names(values, logarithms))


def lineage(names: tuple[str, ...], periods: tuple[int, ...]) -> Ints:
    """For the pools of versions 1 and 2, a row: its size, then each name's place there or -1."""
    pools = first(periods), _affordable(first(periods))
    return np.array(
        [[len(old), *(old.index(n) if n in old else -1 for n in names)] for old in pools]
    )


def _affordable(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in names if _remembered(_read(name)) <= LONGEST_MEMORY)


def _names(values: list[Member], logarithms: list[Member]) -> tuple[str, ...]:
    return tuple(
        prefix + _name(member)
        for prefix, group in (("", values), ("log ", logarithms))
        for member in sorted(group, key=lambda member: isinstance(member, Smoothing))
    )


def _remembered(member: Member) -> int:
    """How many past values and errors an ARIMA member keeps."""
    if isinstance(member, Smoothing):
        return 0
    return member.sd * member.m + max(member.ar, default=0) + max(member.ma, default=0)


def layout(names: tuple[str, ...], periods: tuple[int, ...], horizon: int) -> Layout:
    check_count("The number of members", len(names), 1, MAX_MEMBERS)
    plain, seasonal = RLSRegressor(), RLSRegressor(SEASONAL_FORGETTING)
    groups = []
    for logged in False, True:
        group = [_read(name) for name in names if name.startswith("log ") == logged]
        arimas = [m.core_layout(seasonal if m.m > 1 else plain) for m in group if type(m) is Lags]
        smoothers = [smoother.layout(m) for m in group if type(m) is Smoothing]
        groups.append(pool.group_layout(arimas, smoothers, max(periods, default=1)))
    return pool.layout(groups[0], groups[1], horizon, math.lcm(*periods), lineage(names, periods))


def _read(name: str) -> Member:
    """The name may come from a file, so whatever gives a size or an index is checked."""
    call: Any = ast.parse(name.removeprefix("log "), mode="eval").body
    settings = {word.arg: ast.literal_eval(word.value) for word in call.keywords}
    for size in *settings.get("ar", ()), *settings.get("ma", ()), settings.get("m", 1):
        check_count("A member's lag", size, 1, 10 * MAX_PERIOD)
    for order in settings.get("d", 0), settings.get("sd", 0):
        check_count("A member's differences", order, 0, 2)
    return {"ARIMA": Lags, "Smoother": Smoothing}[call.func.id](**settings)


def _name(member: Member) -> str:
    settings = ", ".join(
        f"{name}={value}"
        for name, value in member._asdict().items()
        if value != member._field_defaults.get(name)
    )
    return f"{'ARIMA' if isinstance(member, Lags) else 'Smoother'}({settings})"

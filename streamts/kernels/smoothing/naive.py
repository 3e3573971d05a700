"""Repeat the last season."""

from __future__ import annotations

from streamts.kernels import ring
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.layout import Layout, Matrix, Struct, Vector


def layout(period: int) -> Layout:
    return Layout("naive", count=int, season=ring.layout(period))


@verbs.learn.register("naive")
def learn(model: Struct, y: float, x: Vector) -> None:
    values, newest = model.season.values, model.season.newest
    if y != y:
        if model.count == 0:
            return
        y = values[ring.slot(newest, len(values), len(values) if model.count >= len(values) else 1)]
    ring.push(model.season, y)
    model.count += 1


@verbs.forecast.register("naive")
def forecast(model: Struct, xs: Matrix, out: Vector) -> None:
    values, newest = model.season.values, model.season.newest
    period = len(values) if model.count >= len(values) else 1  # the last value, until a season
    lag = period
    for step in range(len(out)):
        out[step] = values[ring.slot(newest, len(values), lag)]
        lag = lag - 1 if lag > 1 else period

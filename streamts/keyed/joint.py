"""Each key's distribution over several steps at once, from which sums and paths are drawn."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from river.base import unwrap_estimator

from streamts.kernels.runtime.layout import Cube, Ints, Matrix
from streamts.keyed.runner import Results, Times
from streamts.time_series import paths
from streamts.time_series.quantiles import QuantileForecaster, columns

CELLS_AT_ONCE = 2**22


def joint(
    runner: Any, rows: Ints, starts: Times, futures: Any, horizon: int
) -> Iterator[tuple[slice, Matrix, Cube, Cube]]:
    """For some of `rows` at a time: their place, forecasts, and what `paths` needs of them.

    The arguments are those of a runner's `forecast_many`.
    """
    asked = runner.asking(columns((), paths.SHARES))
    size = CELLS_AT_ONCE // (len(paths.SHARES) * max(horizon, 1)) + 1
    for start in range(0, len(rows), size):
        some = slice(start, min(start + size, len(rows)))
        out, ahead = asked.new_results(len(rows[some]), horizon), futures
        if futures is not None and len(futures) > 1:
            ahead = futures[some]
        asked.forecast_many(rows[some], (starts[0][some], starts[1][some]), ahead, out)
        yield some, out.forecasts, out.tables, _records(runner, rows[some])


def sums(runner: Any, rows: Ints, starts: Times, futures: Any, out: Results) -> None:
    """As a runner's `forecast_many`, for the sum up to each step."""
    shares, horizon = runner.job.columns.shares, out.forecasts.shape[1]
    if not len(shares):
        runner.forecast_many(rows, starts, futures, out)
        out.forecasts.cumsum(axis=1, out=out.forecasts)
        return
    for some, forecasts, tables, records in joint(runner, rows, starts, futures, horizon):
        out.forecasts[some] = forecasts.cumsum(axis=1)
        out.tables[some] = paths.sum_quantiles(tables, records, shares)


def _records(runner: Any, rows: Ints) -> Cube:
    if not runner.keeps_objects:
        return paths.record_field(runner.table.layout).of(runner.table.states)[rows]
    records = np.zeros((len(rows), *paths.RECORD))  # a user's own model keeps none
    for record, row in zip(records, rows.tolist(), strict=True):
        if isinstance(model := unwrap_estimator(runner.model_of(row)), QuantileForecaster):
            record[:] = paths.record_field(model._plan.layout).of(model._state)
    return records

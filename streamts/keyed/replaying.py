"""A backtest one step at a time, for forecasts that look across keys or across steps."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from streamts.kernels.runtime.layout import Cube, Ints, Matrix
from streamts.keyed import forecasting
from streamts.keyed.frames import Frame
from streamts.keyed.groups.lending import by_step
from streamts.keyed.groups.members import Members
from streamts.keyed.keys import Keys
from streamts.keyed.naming import parts_of
from streamts.keyed.runner import Events


class Origins(NamedTuple):
    """A row for each series and origin."""

    owners: Ints  # places among the keys
    positions: Ints
    styles: Ints
    numbers: Ints  # from 0 at the series' first origin
    truths: Matrix
    earlier: Matrix  # what came a season before each truth
    forecasts: Matrix
    tables: Cube

    def take(self, rows: Any) -> Origins:
        return Origins(*(column[rows] for column in self))


def replay(
    panel: Keys,
    keys: list[Any],
    events: Events,
    futures: Any,
    every: Origins,
    chosen: Any,
    wanted: forecasting.Sums,
) -> tuple[list[Any], Origins]:
    """Forecast as `forecast_many` would after each step. `every` has a row for each event.

    Return the keys and the `chosen` origins, each followed by those of any totals. A total is that
    of the keys that had a row at its origin.
    """
    runner, groups, horizon = panel._runner, panel._groups or panel._whole, panel.horizon
    frame, names, totals = Frame({panel.target: events.ys}), dict[Any, int](), []
    for part in by_step(events, panel._clock.widths(events.styles), sort=True):
        runner.learn_many(events._replace(order=part), frame)
        if not chosen[part].any():
            continue
        rows, own, n = events.rows[part], [keys[i] for i in every.owners[part]], len(part)
        xs = futures[part] if isinstance(futures, np.ndarray) else [futures[i] for i in part]
        starts, lasts = runner.starts(rows, panel._clock, None)
        request = forecasting.Request(own, rows, starts, lasts, xs, horizon, wanted)
        found, times, out = forecasting.answer(panel, request)
        every.forecasts[part], every.tables[part] = out.forecasts[:n], out.tables[:n]
        if wanted.totals:
            members = Members(groups.fields, groups.groupings, own)
            places = members.numbers([*map(parts_of, found[n:])])
            owners = np.array([names.setdefault(x, len(keys) + len(names)) for x in found[n:]])
            numbers = np.full(len(owners), every.numbers[part].max())
            sums = (members.sums(x[part])[places] for x in (every.truths, every.earlier))
            row: Any = (
                owners,
                times[0][n:],
                times[1][n:],
                numbers,
                *sums,
                out.forecasts[n:],
                out.tables[n:],
            )
            totals.append(Origins(*row).take(members.sums(chosen[part])[places] > 0))
    columns: Any = map(np.concatenate, zip(every.take(chosen), *totals, strict=True))
    origins = Origins(*columns)
    return [*keys, *names], origins.take(np.argsort(origins.owners, kind="stable"))

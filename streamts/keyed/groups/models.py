"""A model of each group's index. Each is kept for as long as its index only grows."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamts.kernels.runtime.layout import Ints, Matrix
from streamts.keyed.frames import Frame
from streamts.keyed.groups.members import Group
from streamts.keyed.runner import OWN_TIME, Events
from streamts.time_series.quantiles import columns


class GroupModels:
    """`runner` takes one value a step, and no features."""

    def __init__(self, runner: Any) -> None:
        self.runner, self._taught = runner, dict[Group, tuple[tuple[int, int], bytes]]()

    def teach(self, groups: Sequence[Group], index: Matrix, positions: Ints, style: int) -> Ints:
        """Make each model one that has learned its row of `index`. Return their rows."""
        table, before = self.runner.table, self._taught
        self._taught, firsts = {}, (index == index).argmax(axis=1)  # none, if this is interrupted
        taught = {}
        for g, (group, first) in enumerate(zip(groups, firsts.tolist(), strict=True)):
            start, values = taught[group] = (
                (positions.item(first), style),
                index[g, first:].tobytes(),
            )
            old = before.get(group)
            if old and old[0] == start and values.startswith(old[1]):
                firsts[g] += len(old[1]) // index.itemsize
            else:
                table.forget(group)
        for group in table.rows.keys() - taught.keys():
            table.forget(group)
        table.admit(groups, limited=False)
        rows = table.find_many(groups)
        owners, steps = np.nonzero(np.arange(index.shape[1]) >= firsts[:, None])
        n, frame = len(steps), Frame({"y": index[owners, steps]})
        times = positions[steps], np.full(n, style)
        xs = self.runner.read_table(frame)
        self.runner.learn_many(
            Events(np.arange(n), rows[owners], *times, frame.columns["y"], xs), frame
        )
        self._taught = taught
        return rows

    def forecast(self, rows: Ints, horizon: int) -> Matrix:
        runner = self.runner
        if runner.places and horizon > getattr(runner.model, "_reach", horizon):
            runner = self._without_quantiles
        out = runner.new_results(len(rows), horizon)
        starts = np.full(len(rows), OWN_TIME[0]), np.full(len(rows), OWN_TIME[1])
        runner.forecast_many(rows, starts, None, out)
        return out.forecasts

    @functools.cached_property
    def _without_quantiles(self) -> Any:
        twin = self.runner.asking(columns((), ()))
        twin.places = {}
        return twin

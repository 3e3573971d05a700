"""A model of each group's index. A change to the index reaches it as a correction."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamts.kernels.panel.timeline import REPLACE
from streamts.kernels.runtime.layout import Ints, Matrix, Vector
from streamts.keyed.frames import Frame
from streamts.keyed.groups.members import Group
from streamts.keyed.runner import OWN_TIME, Events
from streamts.time_series.quantiles import columns


class GroupModels:
    """`runner` takes one value a step, and no features."""

    def __init__(self, runner: Any) -> None:
        self.runner, self._taught = runner, dict[Group, tuple[tuple[int, int], Vector]]()

    def teach(self, groups: Sequence[Group], index: Matrix, positions: Ints, style: int) -> Ints:
        """Make each model one that has learned its row of `index`. Return their rows."""
        runner, table, before, taught = self.runner, self.runner.table, self._taught, {}
        self._taught = {}  # none, if this is interrupted
        due = np.logical_or.accumulate(index == index, axis=1)
        for g, (group, first) in enumerate(zip(groups, due.argmax(axis=1).tolist(), strict=True)):
            start, values = taught[group] = (positions.item(first), style), index[g, first:]
            old_start, old = before.get(group, (None, values))
            if old_start == start and len(old) <= len(values):
                due[g, first:][: len(old)] = values[: len(old)].view(int) != old.view(int)
            else:
                table.forget(group)
        for group in table.rows.keys() - taught.keys():
            table.forget(group)
        table.admit(groups, limited=False)
        rows, (owners, steps) = table.find_many(groups), np.nonzero(due)
        n, frame = len(steps), Frame({"y": index[owners, steps]})
        events = np.arange(n), rows[owners], positions[steps], np.full(n, style), frame.columns["y"]
        runner.learn_many(Events(*events, runner.read_table(frame), np.full(n, REPLACE)), frame)
        if not runner.keeps_objects:  # this keeps a recent copy, so that corrections are cheap
            runner.answer(rows, runner.new_results(len(rows), 0))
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

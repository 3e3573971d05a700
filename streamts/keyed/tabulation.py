"""A frame of events as the table of steps that a Panel would learn from it."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np

from streamts.kernels.panel import buckets
from streamts.kernels.panel.timeline import OK, REVISED
from streamts.kernels.runtime.layout import Ints, Vector
from streamts.keyed.frames import Frame
from streamts.keyed.keys import Keys
from streamts.time_series import SeasonalNaive
from streamts.timegrid.clock import Clock

_PLACING = {"horizon": 0, "quantiles": (), "holidays": None, "alerts": False, "expire_after": None}


class Steps(NamedTuple):
    """A row for each step of each key, in order."""

    owners: Ints  # places among the keys
    positions: Ints
    styles: Ints
    ys: Vector
    features: dict[str, Any]

    def take(self, rows: Any) -> Steps:
        features = {name: values[rows] for name, values in self.features.items()}
        return Steps(*(column[rows] for column in self[:4]), features)  # type: ignore[call-arg]


def read_steps(panel: Keys, clock: Clock, source: Frame, limit: int) -> tuple[list[Any], Steps]:
    """The keys, and at most `limit` steps. A last step that is still open is left out."""
    placer = panel.clone(_PLACING | {"model": SeasonalNaive(), "groups": None})
    placer._clock = clock
    runner: Any = placer._runner
    source.require(panel.features)
    out = runner.new_results(source.size, 0)
    with placer._events(source, True) as events:
        runner.process_many(events, source, runner.read_futures(source, None), out)
    order = events.order[np.isin(out.outcomes[events.order, 0], [OK, REVISED])]
    if not panel.aggregate:  # a step's last value stands
        is_last = np.diff(events.rows[order], append=-1) | np.diff(out.outcomes[order, 1], append=0)
        order = order[is_last != 0]
    fault = "" if source.faults is None else f" For one: {next(filter(None, source.faults))}"
    if not len(order):
        raise ValueError(f"The frame has no row that can be learned.{fault}")
    if skipped := source.size - len(order):
        message = f"{skipped:,} of {source.size:,} rows are repeated, out of place or invalid."
        warnings.warn(f"{message} They were skipped.{fault}", stacklevel=4)

    features = {name: np.asarray(source.columns[name]) for name in panel.features}
    steps = Steps(events.rows, out.outcomes[:, 1], events.styles, events.ys, features).take(order)
    going_on = steps.positions[1:][steps.owners[1:] == steps.owners[:-1]]  # no lone wrong time
    end = going_on.max(initial=steps.positions.min())
    if panel.aggregate:
        times = events.positions[order]
        steps, end = _merge(steps, times, panel.aggregate, clock, runner.job.rules.zero), end - 1
        steps = steps.take(steps.positions <= end)
    lengths = np.ones(len(steps.ys), int)
    if runner.job.rules.zero:  # each step stands for itself and the absent ones after it
        last = np.diff(steps.owners, append=-1) != 0
        until = np.where(last, end, np.roll(steps.positions, -1) - 1)
        absent = (until - steps.positions) // clock.widths(steps.styles)
        lengths += np.where(absent <= panel.max_gap, np.maximum(absent, 0), 0)
    if lengths.sum() > limit:
        raise ValueError(
            f"The frame has {lengths.sum():,} steps, but at this horizon a backtest can hold "
            f"{limit:,}. Backtest some keys at a time."
        )
    steps = _fill(steps, lengths, clock)
    rows, owners = np.unique(steps.owners, return_inverse=True)
    key_of = {row: key for key, row in runner.table.rows.items()}
    return [key_of[row] for row in rows.tolist()], steps._replace(owners=owners)


def _merge(steps: Steps, times: Ints, rule: str, clock: Clock, zero: bool) -> Steps:
    if rule == "rate":  # the sum of a counter's increases, over the time that they took
        steps, times = steps.take(steps.ys == steps.ys), times[steps.ys == steps.ys]
        rises = np.where(np.diff(steps.owners, prepend=-1), np.nan, np.diff(steps.ys, prepend=0))
        steps = steps._replace(ys=np.where(rises < 0, steps.ys, rises))
    changed = np.diff(steps.owners, prepend=-1) | np.diff(steps.positions, prepend=0)
    starts = np.flatnonzero(changed)
    merged = steps.take(starts)
    ys = buckets.merge(steps.ys, starts, "sum" if rule == "rate" else rule)
    if rule == "rate":
        widths, is_first = clock.widths(merged.styles), np.diff(merged.owners, prepend=-1) != 0
        since = times[np.where(is_first, starts, starts - 1)]
        if zero:  # the steps between have no share of it
            since += np.where(is_first, 0, np.diff(merged.positions, prepend=0) - widths)
        took = times[np.append(starts[1:], len(times)) - 1] - since
        ys *= widths / np.where(took > 0, took, np.nan)
    features = {
        name: buckets.merge(values, starts, "mean" if rule == "rate" else rule, feature=True)
        for name, values in steps.features.items()
    }
    return merged._replace(ys=ys, features=features)


def _fill(steps: Steps, lengths: Ints, clock: Clock) -> Steps:
    """Follow each step with zeros, whose features are unknown, until it has its length."""
    filled = steps.take(np.repeat(np.arange(len(lengths)), lengths))
    offsets = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    features = {
        name: np.where(offsets, np.nan if values.dtype.kind in "fiub" else None, values)
        for name, values in filled.features.items()
    }
    positions = filled.positions + offsets * clock.widths(filled.styles)
    return Steps(filled.owners, positions, filled.styles, np.where(offsets, 0, filled.ys), features)

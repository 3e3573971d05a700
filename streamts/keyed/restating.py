"""Which rows of a frame add to their steps, and which replace them.

A sum cannot tell a row that it has had from a new one like it. But a table that comes again shows
itself: its rows add up to the very steps that the journals hold.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamts.kernels.panel import buckets
from streamts.kernels.panel.timeline import ADD, JOIN, REPLACE, REVISE
from streamts.kernels.runtime.layout import Ints
from streamts.keyed.runner import BaseRunner, Events
from streamts.timegrid.clock import Clock


class Chosen(NamedTuple):
    events: Events
    n_skipped: int = 0  # rows that are left out, as duplicates


Choice = Callable[[BaseRunner, Clock, Events], Chosen]


class _Steps:
    """Some rows of a frame, gathered by key and step, beside what the journals have for those."""

    def __init__(self, runner: BaseRunner, clock: Clock, events: Events, picked: Ints) -> None:
        rules, column = runner.job.rules, runner.table.column
        picked = picked[np.argsort(events.rows[picked], kind="stable")]
        rows, ys = events.rows[picked], events.ys[picked]
        steps, self.times = _steps_of(runner, clock, events, picked)
        is_first = np.ones(len(picked), bool)
        is_first[1:] = (rows[1:] != rows[:-1]) | (steps[1:] != steps[:-1])
        starts = np.flatnonzero(is_first)
        self.picked, self.is_first, self.of = picked, is_first, is_first.cumsum() - 1
        self.rows, self.steps = rows[starts], steps[starts]

        slots, stored = runner.read_steps(self.rows, self.steps)
        self.is_known = slots >= 0
        own = column("entries")[self.rows, slots, 1:]
        self.newest = own[:, buckets.TIME]
        self.surplus = np.add.reduceat(ys == ys, starts, dtype=int) - own[:, buckets.SIZE]
        last = np.maximum(column("head") - rules.window, column("until"))
        self.is_closed = self.steps <= last[self.rows]

        self.is_same = self.is_known & (self.surplus == 0)
        self.has_same_features = self.is_known.copy()
        if rules.rule == buckets.RATE:
            self.is_same[:] = False
        else:
            self.is_same &= _agree(buckets.merge(ys, starts, runner.job.aggregate), stored[:, 0])
            for k in range(1, stored.shape[1]):
                values = runner.numbers(events.xs, k - 1)[picked]
                merged = buckets.merge(values, starts, runner.job.aggregate, feature=True)
                self.has_same_features &= _agree(merged, stored[:, k])
        is_like_first = (ys == ys[starts][self.of]) & (self.times == self.times[starts][self.of])
        self.is_varied = ~np.logical_and.reduceat(is_like_first, starts)
        valued = np.where(ys == ys, self.times, -np.inf)
        self.ends_alike = np.maximum.reduceat(valued, starts) == self.newest
        self.ends_alike |= own[:, buckets.SIZE] == 0
        self.is_later = np.minimum.reduceat(self.times, starts) > self.newest
        self.is_later &= own[:, buckets.SIZE] > 0

    def restate(self, runner: BaseRunner) -> bool:
        """Whether the rows are ones that the journals have had.

        Stragglers for a closed step may add up to it, but do not end at the same time. An open step
        bears witness only if its rows differ, since like batches may well follow each other.
        """
        is_witness = self.is_known & (self.surplus >= 0) & (self.is_closed | self.is_varied)
        is_witness &= self.is_closed | self.is_same
        agree = is_witness & self.is_same & self.ends_alike
        n_witnesses = is_witness.sum()
        if agree.any() and not np.ptp(self.times):
            # Dates alone always end alike. But a table would go back as far for its other keys.
            since = self.steps[agree].min()
            others = np.setdiff1d(self.rows, self.rows[is_witness | (self.steps <= since)])
            n_witnesses += (runner.read_steps(others, np.full(len(others), since))[0] >= 0).sum()
        return bool(agree.any() and 2 * agree.sum() >= n_witnesses)

    def chosen(self, events: Events, replaced: np.ndarray, skipped: np.ndarray) -> Chosen:
        """Replace some steps, unless that changes nothing, and skip some of the other rows."""
        unchanged = replaced & self.is_same & self.has_same_features
        hows, is_skipped = np.full(len(events.rows), ADD), np.zeros(len(events.rows), bool)
        own = np.where(self.is_known[self.of], np.where(self.is_first, REPLACE, REVISE), JOIN)
        hows[self.picked] = np.where(replaced[self.of], own, ADD)
        is_skipped[self.picked] = np.where(replaced[self.of], unchanged[self.of], skipped)
        order = events.order[~is_skipped[events.order]]
        return Chosen(events._replace(order=order, hows=hows), int(is_skipped.sum()))


def _steps_of(runner: BaseRunner, clock: Clock, events: Events, picked: Ints) -> tuple[Ints, Ints]:
    """The step of each row, and its time from that step's position."""
    styles, offsets = events.styles[picked], runner.table.column("offset")[events.rows[picked]]
    since, widths = events.positions[picked] - offsets.astype(np.int64), clock.widths(styles)
    steps = (since + np.where(styles, runner.job.rules.lead or 0, 0)) // widths
    return steps, since - steps * widths


def _agree(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    return np.isclose(ours, theirs, rtol=1e-12, atol=0.0, equal_nan=True)  # sums vary with order


def replace_all(runner: BaseRunner, clock: Clock, events: Events) -> Chosen:
    if not (runner.job.aggregate and len(events.order)):
        return Chosen(events._replace(hows=np.full(len(events.rows), REPLACE)))
    steps = _Steps(runner, clock, events, events.order)
    return steps.chosen(events, np.ones(len(steps.rows), bool), np.zeros(len(events.order), bool))


def overlap(
    runner: BaseRunner, clock: Clock, events: Events, *, restates: bool, skip_seen: bool
) -> Chosen:
    """Keep the rows that a sum has had already from counting twice."""
    column, order = runner.table.column, events.order
    if not (runner.job.aggregate and buckets.counts_repeats(runner.job.rules.rule)):
        return Chosen(events)
    picked = order[column("length")[events.rows[order]] > 0] if restates or skip_seen else order[:0]
    if len(picked):
        rows = events.rows[picked]
        ends = (column("start")[rows] + column("length")[rows] - 1).astype(np.int64)
        newest = column("entries")[rows, ends % column("entries").shape[1], 0]
        picked = picked[_steps_of(runner, clock, events, picked)[0] <= newest]
    if not len(picked):
        return Chosen(events)

    steps = _Steps(runner, clock, events, picked)
    replaced = np.zeros(len(steps.rows), bool)
    if restates and steps.restate(runner):
        # A table may begin or end part way through a step.
        is_first = np.diff(steps.rows, prepend=-1) != 0
        is_last = np.diff(steps.rows, append=-1) != 0
        is_partial = np.where(steps.is_known, (steps.surplus < 0) | steps.is_later, is_first)
        replaced, skip_seen = ~(is_partial & (is_first | is_last)), True
    is_seen = steps.is_known[steps.of] & (steps.times <= steps.newest[steps.of])
    return steps.chosen(events, replaced, is_seen & skip_seen)

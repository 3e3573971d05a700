"""The groups as they stand at one step, and what each key takes from them."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from streamts.kernels.panel import borrowing, groups
from streamts.kernels.panel.borrowing import FLOOR, NEED, NOISE, RECENT
from streamts.kernels.runtime.layout import Cube, Ints, Matrix
from streamts.keyed.groups.evidence import Evidence, Loans, mean
from streamts.keyed.groups.members import Members
from streamts.keyed.groups.models import GroupModels
from streamts.keyed.groups.tracks import Tracker
from streamts.keyed.runner import Time
from streamts.keyed.table import Table
from streamts.timegrid.clock import Clock

SILENCE = 4  # steps without a value, after which a key no longer stands for its share


class Owner(Protocol):
    """What stays the same from one outlook to the next."""

    clock: Clock
    tracker: Tracker
    periods: list[int]
    window: int

    @property
    def runner(self) -> Any: ...

    @property
    def models(self) -> GroupModels: ...

    def members_of(self, keys: list[Any]) -> Members: ...


class Outlook:
    """It reads the steps up to `present` from a runner, and forecasts the groups from there."""

    def __init__(self, owner: Owner, source: Any, present: Time, ahead: int) -> None:
        self._runner, self.present = owner.runner, present  # that runner has the keys that borrow
        self.width, table = int(owner.clock.widths(present[1])), source.table
        keys = sorted(table.rows, key=repr)  # sums then round alike, whichever key came first
        rows = table.find_many(keys)
        self._n_features = 0 if source.keeps_objects else len(source.features)
        values = np.empty(
            (len(rows), self._n_steps(table, rows, owner.window), 1 + self._n_features)
        )
        source.on_lines(groups.read_window, rows, present[0], self.width, values)
        counted = (values[..., 0] == values[..., 0]).any(axis=1)
        counted &= (table.column("style")[rows] > 0) == (present[1] > 0)
        self.keys = list(itertools.compress(keys, counted.tolist()))
        self.members = owner.members_of(self.keys)
        if not self.keys:
            return
        values = values if counted.all() else values[counted]
        self.evidence = Evidence(self.members, values, owner.periods, owner.tracker)
        self.latest = self.evidence.latest[:, -max(RECENT, *owner.periods) :]

        index = self.evidence.index
        positions = present[0] + self.width * np.arange(1 - index.shape[1], 1)
        self.rows = owner.models.teach(self.members.groups, index, positions, present[1])
        paths = np.hstack([index, owner.models.forecast(self.rows, ahead)])
        self._means = _typical(index)[:, None]
        paths = paths.clip(0) / np.where(self._means > 0, self._means, math.nan) + FLOOR
        # Unknown steps come first, and a last row of them serves a group that has no values.
        self.paths = np.full((len(paths) + 1, RECENT + paths.shape[1]), math.nan)
        self.paths[:-1, RECENT:], self.now = paths, RECENT + index.shape[1] - 1

    def _n_steps(self, table: Table, rows: Ints, window: int) -> int:
        """The steps begin at a round number, so that the groups' models seldom start afresh."""
        column, stride, now = table.column, max(window // 4, 1), self.present[0]
        most = window - window // 16 - stride + 1 + now // self.width % stride
        oldest = column("entries")[rows, column("start")[rows].astype(int), 0]
        oldest = np.where(table.have_checkpoints(rows), -math.inf, oldest)
        steps = (now - column("offset")[rows].astype(np.int64) + self.width // 2) // self.width
        return int(np.clip((steps - oldest + 1)[column("count")[rows] > 0].max(initial=1), 1, most))

    def leads(self, lasts: Any) -> Any:
        """How many steps after the present some positions are."""
        return (lasts - self.present[0] + self.width // 2) // self.width

    def loans(self, keys: Sequence[Any]) -> Loans:
        places = self.members.places(keys)
        loans = Loans._make(column[places] for column in self.evidence.loans)
        if len(new := np.flatnonzero(places < 0)):
            table = self.members.of([keys[i] for i in new.tolist()])
            fresh = self.evidence.loans_of(table, 0.0, 0.0, np.zeros(len(new)), False)
            for column, values in zip(loans, fresh, strict=True):
                column[new] = values
        return loans

    def features(self, futures: Any, horizon: int) -> Cube:
        """A runner's features of the steps ahead, for each key or for all, if groups take them."""
        shape = -1, horizon, self._n_features
        if futures is None or not shape[2]:
            return np.full((1, *shape[1:]), math.nan)
        return np.ascontiguousarray(futures).reshape(shape)

    def borrow(
        self, keys: Sequence[Any], rows: Ints, lasts: Ints, futures: Any, forecasts: Matrix
    ) -> Matrix:
        """Move the keys' own forecasts toward their groups' shapes. Return the features' lifts."""
        loans, places = self.evidence.loans, self.members.places(keys)
        if (places < 0).any():
            loans, places = self.loans(keys), np.arange(len(keys))
        xs, lifts = self.features(futures, forecasts.shape[1]), np.empty_like(forecasts)
        terms = self._terms(loans, lifts)
        self._runner.on_lines(borrowing.borrow, rows, lasts, places, xs, forecasts, *terms)
        return lifts

    def borrow_one(self, key: Any, row: int, last: int, futures: Any, forecasts: Matrix) -> None:
        """As `borrow`, with nothing allocated for a key that the groups know."""
        if (place := self.members.place_of.get(key)) is None:
            self.borrow([key], np.array([row]), np.array([last]), futures, forecasts)
            return
        (call, rows, lasts, places, xs, terms), runner = self._for_one, self._runner
        rows[0], lasts[0], places[0] = row, last, place
        if xs.size:
            xs[0] = futures
        table = runner.table
        call(
            runner.line_plan, table.states, table.start, rows, lasts, places, xs, forecasts, *terms
        )

    @functools.cached_property
    def _for_one(self) -> tuple[Any, ...]:
        call, horizon = borrowing.borrow.unchecked(self._runner.line_plan), self._runner.horizon
        terms = self._terms(self.evidence.loans, np.empty((1, horizon)))
        return call, *np.zeros((3, 1), np.int64), self.features(None, horizon), terms

    def _terms(self, loans: Loans, lifts: Matrix) -> tuple[Any, ...]:
        """The arguments of `borrowing.borrow` that follow the forecasts."""
        recent = np.empty((RECENT, self._n_features + 1))
        work = np.empty((5, RECENT + lifts.shape[1] + self._n_features))
        flat = loans.members.ravel(), *loans[1:]
        return self.paths, self.now, *self.present, *flat, lifts, recent, work

    def reconcile(self, keys: Sequence[Any], lasts: Ints, forecasts: Matrix, lifts: Matrix) -> None:
        """Scale old keys toward the forecast of each of their groups, within their own noise.

        A sum shows a trend or a season that is lost in the noise of each of its parts.
        """
        evidence, order = self.evidence, np.full(len(self.keys) + 1, -1)
        order[self.members.places(keys)] = np.arange(len(keys))
        order, leads = order[:-1], self.leads(lasts)
        lead, horizon = np.sort(leads)[(len(leads) - 1) // 2], forecasts.shape[1]
        paths = self.paths[:-1, max(self.now + lead + 1, 0) :][:, :horizon]
        own, (table, weights, traits, _) = forecasts[order, : paths.shape[1]], evidence.loans
        old = (order >= 0) & (leads[order] == lead) & (evidence.ages > min(evidence.periods))
        old &= ~np.isnan(self.latest[:, -SILENCE:]).all(axis=1) & (own >= 0).all(axis=1)
        own = np.where(old[:, None], own, 0)
        sums = self.members.sums(own / lifts[order, : paths.shape[1]])[:-1]
        shares = np.bincount(table.ravel(), (evidence.shares * old[:, None]).ravel(), len(paths))
        wanted = (paths - FLOOR) * self._means * shares[:, None]
        ratios = np.nan_to_num(wanted / np.where(sums > 0, sums, math.nan), nan=1).clip(0.5, 2)
        noise, changes = traits[:, NOISE, None], np.zeros_like(own)
        for members, part in zip(table.T, np.sqrt(weights.T), strict=True):
            change = own * (ratios[members] - 1)
            changes += part[:, None] * change * (noise / (np.hypot(noise, change) + 1e-300)) ** 2
        changes = np.maximum(changes * traits[:, NEED, None], -own / 2)
        forecasts[order[old], : paths.shape[1]] += changes[old]


def _typical(index: Matrix) -> Any:
    """The mean of each row, with its few largest values cut down, since they may be glitches."""
    rank = max(index.shape[1] - 2 - index.shape[1] // 100, 0)
    highest = np.partition(np.nan_to_num(index), rank, axis=1)[:, rank, None]
    return mean(np.minimum(index, np.where(highest > 0, highest, math.inf)))

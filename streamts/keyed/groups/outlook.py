"""The groups as they stand at one step, and what each key takes from them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from streamts.kernels.panel import groups
from streamts.kernels.runtime.layout import Cube, Ints, Matrix
from streamts.keyed.groups.evidence import Evidence, Loans, mean
from streamts.keyed.groups.members import Members
from streamts.keyed.groups.models import GroupModels
from streamts.keyed.runner import Time, Times
from streamts.timegrid.clock import Clock

RECENT = 24  # steps from which a key's share is taken
SILENCE = 4  # steps without a value, after which a key no longer stands for its share


class Owner(Protocol):
    """What stays the same from one outlook to the next."""

    clock: Clock
    fields: tuple[str, ...]
    groupings: tuple[tuple[str, ...], ...]
    periods: list[int]
    window: int

    @property
    def runner(self) -> Any: ...

    @property
    def models(self) -> GroupModels: ...


class Outlook:
    """It reads the steps up to `present` from a runner, and forecasts the groups from there."""

    def __init__(self, owner: Owner, source: Any, present: Time, ahead: int) -> None:
        self._runner, self.present = source, present
        self.width, table = int(owner.clock.widths(present[1])), source.table
        keys = sorted(table.rows, key=repr)  # sums then round alike, whichever key came first
        rows = table.find_many(keys)
        values = self.read(rows, np.full(len(rows), present[0]), self._n_steps(rows, owner.window))
        self._runner = owner.runner  # which has the keys that borrow
        counted = (values[..., 0] == values[..., 0]).any(axis=1)
        counted &= (table.column("style")[rows] > 0) == (present[1] > 0)
        self.keys = list(itertools.compress(keys, counted.tolist()))
        self._places = {key: place for place, key in enumerate(self.keys)}
        self.members = Members(owner.fields, owner.groupings, self.keys)
        if not self.keys:
            return
        values = values if counted.all() else values[counted]
        self.evidence = Evidence(self.members, values, owner.periods)
        self.latest = values[:, -max(RECENT, *owner.periods) :, 0].copy()

        index = self.evidence.index
        positions = present[0] + self.width * np.arange(1 - index.shape[1], 1)
        self.rows = owner.models.teach(self.members.groups, index, positions, present[1])
        paths = np.hstack([index, owner.models.forecast(self.rows, ahead)])
        self._means = _typical(index)[:, None]
        paths = paths.clip(0) / np.where(self._means > 0, self._means, math.nan) + groups.FLOOR
        # Unknown steps come first, and a last row of them serves a group that has no values.
        self.paths = np.full((len(paths) + 1, RECENT + paths.shape[1]), math.nan)
        self.paths[:-1, RECENT:], self.now = paths, RECENT + index.shape[1] - 1

    def _n_steps(self, rows: Ints, window: int) -> int:
        """The steps begin at a round number, so that the groups' models seldom start afresh."""
        column, stride = self._runner.table.column, max(window // 4, 1)
        most = window - window // 16 - stride + 1 + self.present[0] // self.width % stride
        oldest = column("entries")[rows, column("start")[rows].astype(int), 0]
        oldest = np.where(self._runner.table.have_checkpoints(rows), -math.inf, oldest)
        spans = self._steps(rows, self.present[0]) - oldest + 1
        return int(np.clip(spans[column("count")[rows] > 0].max(initial=1), 1, most))

    def _steps(self, rows: Ints, positions: Any) -> Ints:
        offsets = self._runner.table.column("offset")[rows].astype(np.int64)
        return (positions - offsets + self.width // 2) // self.width

    def read(self, rows: Ints, lasts: Ints, n_steps: int) -> Cube:
        """The values and features of each key's steps, up to a position."""
        width = 1 if self._runner.keeps_objects else 1 + len(self._runner.features)
        values = np.empty((len(rows), n_steps, width))
        self._runner.on_lines(groups.read_window, rows, self._steps(rows, lasts), values)
        return values

    def leads(self, lasts: Any) -> Any:
        """How many steps after the present some positions are."""
        return (lasts - self.present[0] + self.width // 2) // self.width

    def places(self, keys: Sequence[Any]) -> Ints:
        """Of keys among `self.keys`, or -1."""
        return np.fromiter(map(self._places.get, keys, itertools.repeat(-1)), np.int64, len(keys))

    def loans(self, keys: Sequence[Any]) -> Loans:
        places = self.places(keys)
        loans = self.evidence.loans.take(places)
        if len(new := np.flatnonzero(places < 0)):
            table = self.members.of([keys[i] for i in new.tolist()])
            fresh = self.evidence.loans_of(table, 0.0, 0.0, np.zeros(len(new)), False)
            for column, values in zip(loans, fresh, strict=True):
                column[new] = values
        return loans

    def features(self, loans: Loans, futures: Any, horizon: int) -> Cube:
        """A runner's features of the steps ahead, as the evidence takes them."""
        shape = len(loans.members), horizon, loans.features.shape[2]
        if futures is None or not shape[2]:
            return np.full((1, *shape[1:]), math.nan)
        futures = np.broadcast_to(futures, shape).copy()
        self.evidence.scale_features(loans.members[:, 0], futures)
        return futures

    def borrow(
        self, keys: Sequence[Any], rows: Ints, lasts: Times, futures: Any, forecasts: Matrix
    ) -> Matrix:
        """Move the keys' own forecasts toward their groups' shapes. Return the features' lifts."""
        loans, horizon = self.loans(keys), forecasts.shape[1]
        recent, lifts = self.read(rows, lasts[0], RECENT), np.empty_like(forecasts)
        if recent.shape[2] > 1:
            self.evidence.scale_features(loans.members[:, 0], recent[..., 1:])
            usual = loans.features[:, 0]
            np.copyto(usual, recent[:, -1, 1:], where=usual != usual)
        firsts = self.now + self.leads(lasts[0]) - RECENT + 1
        astray = (firsts < 0) | (firsts + RECENT > self.paths.shape[1])
        astray |= (lasts[1] > 0) != (self.present[1] > 0)
        firsts[astray] = loans.weights[astray] = 0
        groups.borrow(
            *(recent, self.features(loans, futures, horizon), self.paths, firsts),
            *(loans.members.ravel() % len(self.paths), *loans[1:], forecasts, lifts),
            np.empty((3, RECENT + horizon)),
        )
        return lifts

    def reconcile(self, keys: Sequence[Any], lasts: Ints, forecasts: Matrix, lifts: Matrix) -> None:
        """Scale old keys toward the forecast of each of their groups, within their own noise.

        A sum shows a trend or a season that is lost in the noise of each of its parts.
        """
        evidence, order = self.evidence, np.full(len(self.keys) + 1, -1)
        order[self.places(keys)] = np.arange(len(keys))
        order, leads = order[:-1], self.leads(lasts)
        lead, horizon = np.sort(leads)[(len(leads) - 1) // 2], forecasts.shape[1]
        paths = self.paths[:-1, max(self.now + lead + 1, 0) :][:, :horizon]
        own, (table, weights, traits, _) = forecasts[order, : paths.shape[1]], evidence.loans
        old = (order >= 0) & (leads[order] == lead) & (evidence.ages > min(evidence.periods))
        old &= ~np.isnan(self.latest[:, -SILENCE:]).all(axis=1) & (own >= 0).all(axis=1)
        own = np.where(old[:, None], own, 0)
        sums = self.members.sums(own / lifts[order, : paths.shape[1]])[:-1]
        shares = np.bincount(table.ravel(), (evidence.shares * old[:, None]).ravel(), len(paths))
        wanted = (paths - groups.FLOOR) * self._means * shares[:, None]
        ratios = np.nan_to_num(wanted / np.where(sums > 0, sums, math.nan), nan=1).clip(0.5, 2)
        noise, changes = traits[:, groups.NOISE, None], np.zeros_like(own)
        for members, part in zip(table.T, np.sqrt(weights.T), strict=True):
            change = own * (ratios[members] - 1)
            changes += part[:, None] * change * (noise / (np.hypot(noise, change) + 1e-300)) ** 2
        changes = np.maximum(changes * traits[:, groups.NEED, None], -own / 2)
        forecasts[order[old], : paths.shape[1]] += changes[old]


def _typical(index: Matrix) -> Any:
    """The mean of each row, with its few largest values cut down, since they may be glitches."""
    rank = max(index.shape[1] - 2 - index.shape[1] // 100, 0)
    highest = np.partition(np.nan_to_num(index), rank, axis=1)[:, rank, None]
    return mean(np.minimum(index, np.where(highest > 0, highest, math.inf)))

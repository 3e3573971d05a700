"""What the keys' past says of how far each should borrow, and from which of its groups.

A key's moves are regressed on those of the other keys of its groups, and on its features. Its own
steps count, and so do a few steps' worth from each group. So a new key is taken to be like its
groups' keys, and keys that do not move together borrow nothing.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamts.kernels.panel import groups
from streamts.kernels.panel.borrowing import (
    EFFECT,
    LOGGED,
    NEED,
    NOISE,
    TRUST,
    UNSEEN,
    USUAL,
    YOUTH,
)
from streamts.kernels.runtime.layout import Cube, Ints, Matrix, Vector
from streamts.keyed.groups.members import Members
from streamts.keyed.groups.tracks import Tracker

PRIOR_STEPS = 6.0  # what each of a key's groups counts for, beside its own steps
PRIOR_STEPS_OF_EFFECTS = 20.0  # more, since a feature may seldom change
SHORTEST_YOUTH = 8  # steps
NOISY = 0.15  # the noise, over the level, at which an old key half needs its groups
EXPLAINED = 0.02  # the share of the variance at which pooled effects are half trusted
NOISE_STEPS = 64


class Loans(NamedTuple):
    """A row for each key, as `borrowing.borrow` takes them."""

    members: Ints
    weights: Matrix
    traits: Matrix
    features: Cube


def mean(values: Any, axis: int = 1) -> Any:
    """That of the values that are known, or 0."""
    known = values == values
    return np.where(known, values, 0).sum(axis) / np.maximum(known.sum(axis), 1)


def rescale(xs: Cube, logged: Any) -> None:
    """Replace some features of each key with their logarithms."""
    if xs.size:
        np.copyto(xs, np.log(np.where(xs > 0, xs, math.nan)), where=logged[:, None] > 0)


class Evidence:
    """`values` has each key's value and features at each step. The features are overwritten."""

    def __init__(
        self, members: Members, values: Cube, periods: Sequence[int], tracker: Tracker
    ) -> None:
        self.members, self.periods = members, periods
        # A price counts in proportion, so that keys of any price can share its effect.
        self._logged = members.sums((values[..., 1:] <= 0).any(axis=1)) == 0
        rescale(values[..., 1:], self._logged[members.table[:, 0]])
        tracks = tracker.follow(members, values)
        self.index, self.latest, shares = tracks.indexes, tracks.latest, tracks.shares
        self.shares = shares[..., 0] / np.where(shares[..., 1] > 0, shares[..., 1], math.inf)
        self._counts, self.ages = tracks.keys[:, groups.COUNT], tracks.keys[:, groups.AGE]
        self._totals = members.sums(self._counts)
        self._spans = self.index.shape[1] - (self.index == self.index).argmax(axis=1)
        moves, self._moves = self._pool(tracks.moves, PRIOR_STEPS, 0.0)
        effects, self._effects = self._pool(tracks.effects, PRIOR_STEPS_OF_EFFECTS, -math.inf)

        unfit, self._unfit = self._find_unfit(tracks.keys.T)
        self.loans = self.loans_of(members.table, moves, effects, self.ages, unfit)
        self._note_noise(self.latest)
        self.loans.features[:, USUAL] = tracks.means[:, 0]
        self.loans.features[:, UNSEEN] *= np.diagonal(effects, 0, 1, 2)[:, :-1] == 0

    def _pool(self, products: Cube, steps: float, lowest: float) -> tuple[Cube, Cube]:
        """Each key's sums of products over the variance of its errors, and each group's mean."""
        table, counts = self.members.table, self._counts
        terms = np.zeros(products.shape[:2])
        terms[:, -1] = 1.0
        for is_first in True, False:
            errors = np.einsum("ni,nij,nj->n", terms, products, terms).clip(0)
            logs = self.members.sums(counts * np.log(errors / np.maximum(counts, 1) + 1e-4))
            typical = np.exp(logs / np.maximum(self._totals, 1))[table[:, 0]]
            own = products / ((errors + 2 * typical) / (counts + 2) + 1e-4)[:, None, None]
            pooled = steps * self.members.sums(own) / (self._totals + steps)[:, None, None]
            if is_first:
                terms[:, :-1] = -_regress(own + pooled[table].sum(axis=1), lowest)
        return own, pooled

    def _find_unfit(self, figures: Matrix) -> tuple[Any, Any]:
        """The keys and the groups that shares do not suit: running totals, and signed values."""
        signed = figures[groups.LOWEST] < -0.25 * figures[groups.HIGHEST]
        rising = (figures[groups.FALLS] == 0) & (figures[groups.RISES] > 0)
        is_old = self.ages > SHORTEST_YOUTH
        unfit = signed | (rising & is_old)
        return unfit, 2 * self.members.sums(unfit) > self.members.sums(is_old | signed)

    def loans_of(self, table: Ints, moves: Any, effects: Any, ages: Any, unfit: Any) -> Loans:
        """For keys with these groups and sums of products, which are 0 for a new key."""
        n, roots = len(table), table[:, 0]
        fit = ~(unfit | self._unfit[roots])[:, None]
        weights = _regress(moves + self._moves[table].sum(axis=1), 0.0) * fit
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1)

        prior = self._effects[table].sum(axis=1)
        explained = (_regress(prior, -math.inf) * prior[:, -1, :-1]).sum(axis=1)
        by_chance = 4 * (prior.shape[1] - 1) / np.maximum(self._totals[roots], 1)
        explained = (explained / (prior[:, -1, -1] + 1e-12) - by_chance).clip(0) * fit[:, 0]
        traits, features = np.zeros((n, 4)), np.full((n, 4, prior.shape[1] - 1), math.nan)
        traits[:, TRUST] = trust = explained / (explained + EXPLAINED)
        features[:, EFFECT] = _regress(effects + prior, -math.inf) * trust[:, None]
        features[:, UNSEEN], features[:, LOGGED] = features[:, EFFECT], self._logged[roots]

        # A key is young until it has seen each season twice, if its group has seen more.
        spans = self._spans[roots, None]
        seasons = np.maximum(self.periods, SHORTEST_YOUTH)
        youths = (2 - np.reshape(ages, (-1, 1)) / seasons).clip(0, 1)
        known = (np.array(self.periods) <= spans) | (seasons == seasons.min())
        traits[:, YOUTH] = (youths * known).sum(axis=1) / known.sum(axis=1)
        traits[:, YOUTH] *= 1 - (ages / spans[:, 0].clip(ages).clip(1)) ** 2
        return Loans(table, weights, traits, features)

    def _note_noise(self, ys: Matrix) -> None:
        """The usual change from the step or the season before, whichever is least."""
        noise, traits = np.full(len(ys), math.nan), self.loans.traits
        for lag in {1, *self.periods}:
            latest = ys[:, -NOISE_STEPS - lag :]
            changes = abs(latest[:, lag:] - latest[:, :-lag])
            noise = np.fmin(noise, np.where((changes == changes).any(1), mean(changes), math.nan))
        traits[:, NOISE] = noise = np.nan_to_num(noise)
        sizes = np.hypot(noise, NOISY * mean(ys[:, -NOISE_STEPS:]))
        traits[:, NEED] = (noise / np.where(sizes, sizes, 1)) ** 2
        traits[:, NEED] *= 1 - traits[:, TRUST]


def _regress(products: Cube, lowest: float) -> Matrix:
    slopes: Vector = np.zeros((len(products), products.shape[1] - 1))
    groups.regress(products, lowest, slopes)
    return slopes

"""What the keys and their groups have done, step by step. It goes on from where it last stopped."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from streamts.kernels.panel import groups
from streamts.kernels.runtime.layout import Cube, Matrix
from streamts.keyed.groups.members import Members

UNSETTLED = 4  # the latest steps are followed afresh each time, since late values often change them


class Tracks(NamedTuple):
    """What `groups.follow` fills, with a row for each key, and then with one for each group."""

    latest: Matrix  # values, without glitches
    shares: Cube
    moves: Cube
    effects: Cube
    means: Cube
    keys: Matrix
    indexes: Matrix
    groups: Matrix
    pooled: Cube
    slopes: Matrix


class Tracker:
    """Its results are the same to the bit, whatever it has followed before."""

    def __init__(self, n_latest: int) -> None:
        self._n_latest = n_latest
        self._kept: tuple[Members, Cube, Tracks] | None = None

    def follow(self, members: Members, values: Cube) -> Tracks:
        """`values` has each key's value and features at each step, and must not change later."""
        tracks = self._resume(members, values)
        settled = values[:, : max(values.shape[1] - UNSETTLED, tracks.indexes.shape[1])]
        self._kept = members, settled, (tracks := self._advance(tracks, members, settled))
        return self._advance(Tracks(*map(np.copy, tracks)), members, values)

    def _advance(self, tracks: Tracks, members: Members, values: Cube) -> Tracks:
        steps = values[:, tracks.indexes.shape[1] :].copy()
        index = np.empty((len(members.groups), steps.shape[1]))
        terms = np.zeros(members.table.shape[1] + values.shape[2])
        groups.follow(steps, members.table.ravel(), index, *tracks[1:6], *tracks[7:], terms)
        latest = np.hstack([tracks.latest, steps[:, -self._n_latest :, 0]])[:, -self._n_latest :]
        return tracks._replace(latest=latest, indexes=np.hstack([tracks.indexes, index]))

    def _resume(self, members: Members, values: Cube) -> Tracks:
        """The kept tracks, if their steps are as they were. Keys may have joined since."""
        kept, self._kept = self._kept, None
        if kept and kept[1].shape[1] <= values.shape[1]:
            old, followed, tracks = kept
            now = values[:, : followed.shape[1]]
            if old is members:
                return tracks if _same(now, followed) else _blank(members, values, 0, 0)
            keys = members.places(old.keys)
            others_are_new = keys.min() >= 0 and np.isnan(np.delete(now[..., 0], keys, 0)).all()
            if others_are_new and _same(now[keys], followed):
                wider = _blank(members, values, tracks.latest.shape[1], followed.shape[1])
                rows = [keys] * 6 + [members.numbers(old.groups)] * 4
                for new, some, known in zip(wider, rows, tracks, strict=True):
                    new[some] = known
                return wider
        return _blank(members, values, 0, 0)


def _same(a: Any, b: Any) -> bool:
    return np.array_equal(a.view(np.int64), b.view(np.int64))  # NaN is the same as itself


def _blank(members: Members, values: Cube, n_latest: int, n_steps: int) -> Tracks:
    """The tracks of keys that have had no value yet."""
    (n, n_groupings), n_groups, width = members.table.shape, len(members.groups), values.shape[2]
    return Tracks(
        latest=np.full((n, n_latest), math.nan),
        shares=np.zeros((n, n_groupings, 2)),
        moves=np.zeros((n, n_groupings + 1, n_groupings + 1)),
        effects=np.zeros((n, width, width)),
        means=np.full((n, 2, width - 1), math.nan),
        keys=np.zeros((n, groups.FALLS + 1)),
        indexes=np.full((n_groups, n_steps), math.nan),
        groups=np.zeros((n_groups, groups.CROWD + 1)),
        pooled=np.zeros((n_groups, width, width)),
        slopes=np.zeros((n_groups, width - 1)),
    )

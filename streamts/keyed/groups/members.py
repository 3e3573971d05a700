"""The `groups` setting, and the groups that each key is in."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamts.kernels.runtime.layout import Ints
from streamts.keyed.naming import parts_of

MAX_GROUPINGS = 16

Groupings = tuple[tuple[str, ...], ...]
Group = tuple[Any, ...]  # like a key, with None for the fields that it spans


def check_groups(groups: Any, fields: Sequence[str]) -> Groupings | None:
    """
    >>> check_groups(["dept", ["dept", "state"]], ["state", "store", "dept"])
    (('dept',), ('state', 'dept'))
    """
    if groups is None:
        return None
    found = []
    for item in groups if isinstance(groups, list | tuple) else [groups]:
        names = item if isinstance(item, list | tuple) else [item]
        if strange := [name for name in names if name not in fields]:
            raise ValueError(
                f"groups names {strange[0]!r}, which is not a field of the key {list(fields)}. "
                "Add it to key."
            )
        found.append(tuple(name for name in fields if name in names))
        if len(found[-1]) == len(fields):
            raise ValueError(
                f"groups has {item!r}, which puts each key in a group of its own. Name fewer "
                "fields, or pass groups=[] for the whole panel."
            )
    if len(found) > MAX_GROUPINGS:
        raise ValueError(f"groups has {len(found)} items; the limit is {MAX_GROUPINGS}.")
    return tuple(dict.fromkeys(filter(None, found)))


class Members:
    """Numbers the groups of some keys, one grouping after another."""

    def __init__(self, fields: Sequence[str], groupings: Groupings, keys: Sequence[Any]) -> None:
        self._fields, self._groupings = fields, groupings
        self.keys, named = keys, self._name(keys)
        self.place_of = {key: place for place, key in enumerate(keys)}
        self.groups: list[Group] = [group for each in named for group in dict.fromkeys(each)]
        self._numbers = {group: number for number, group in enumerate(self.groups)}
        self.table = self._number(named)

    def of(self, keys: Sequence[Any]) -> Ints:
        """A row for each key, as in `table`, with -1 for a group that has no number."""
        return self._number(self._name(keys))

    def places(self, keys: Sequence[Any]) -> Ints:
        """Of keys among `self.keys`, or -1."""
        return np.fromiter(map(self.place_of.get, keys, itertools.repeat(-1)), np.int64, len(keys))

    def numbers(self, groups: Sequence[Group]) -> Ints:
        return np.array([self._numbers.get(group, -1) for group in groups], np.int64)

    def sums(self, values: Any) -> Any:
        """Each group's sum of the keys' `values`. A last row of zeros serves the number -1."""
        sums = np.zeros((len(self.groups) + 1, *values.shape[1:]))
        flat, size = sums.reshape(-1), sums[0].size
        for column in self.table.T:
            cells = (column[:, None] * size + np.arange(size)).ravel()
            flat += np.bincount(cells, values.ravel(), len(flat))
        return sums

    def _name(self, keys: Sequence[Any]) -> list[list[Group]]:
        padded = [(*parts_of(key), None) for key in keys]
        named = []
        for grouping in self._groupings:
            places = [i if name in grouping else -1 for i, name in enumerate(self._fields)]
            named.append([*map(parts_of, map(operator.itemgetter(*places), padded))])
        return named

    def _number(self, named: list[list[Group]]) -> Ints:
        return np.column_stack([*map(self.numbers, named)])

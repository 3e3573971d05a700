"""Which holiday has which cell. A cell knows its holiday by the days on which it was seen.

So it stays the same when the `holidays` package renames it, or corrects one of those days.
"""

from __future__ import annotations

import numpy as np

from streamts.kernels.calendar.dates import IDS, NAMES, count_to
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Array, Fixed, Ints, Layout, Struct


def layout(place: str) -> Layout:
    return Layout(
        "names",
        place=Fixed(np.array([*place.encode()], np.int64)),  # for migrations
        used=Array(NAMES),
        first=Array(NAMES),
        latest=Array(NAMES),
    )


@kernel
def _falls_on(holidays: Ints, holiday: int, day: float) -> bool:
    at = count_to(holidays, IDS * int(day) + holiday)
    return at > 0 and holidays[at - 1] == IDS * int(day) + holiday


@kernel_with()
def cell_of(names: Struct, holidays: Ints, holiday: int) -> int:
    """The cell of the holiday with this id, or -1 if it has none yet."""
    for cell in range(NAMES if holiday >= 0 else 0):
        if names.used[cell] and (
            _falls_on(holidays, holiday, names.latest[cell])
            or _falls_on(holidays, holiday, names.first[cell])
        ):
            return cell
    return -1


@kernel
def claim(names: Struct, day: int) -> int:
    """Give a new holiday a free cell, or else the one that has gone unseen for longest."""
    cell = 0
    for other in range(NAMES):
        if names.used[cell] and (not names.used[other] or names.latest[other] < names.latest[cell]):
            cell = other
    names.used[cell], names.first[cell] = 1.0, day
    return cell

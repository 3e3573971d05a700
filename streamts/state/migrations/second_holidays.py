"""Format version 2 kept a holiday's effect in the cell that its name hashed to."""

from __future__ import annotations

import itertools
import zlib

import numpy as np

from streamts.kernels.calendar import dates, days, peaks
from streamts.kernels.runtime.layout import Layout
from streamts.state.migrations.steps import Stored
from streamts.timegrid import calendar


def _hashed(named: list[str]) -> dict[str, int]:
    cells: dict[str, int] = {}
    for name in sorted(set(named), key=lambda name: (-named.count(name), name)):
        probes = (i % dates.NAMES for i in itertools.count(zlib.crc32(name.encode())))
        cells[name] = next(
            i for i in probes if i not in cells.values() or len(cells) >= dates.NAMES
        )
    return cells


def date_the_cells(stored: Stored, layout: Layout) -> None:
    """Give each cell that has learned the last day of its holiday.

    If a cell has no name now, a holiday has been renamed, which may have moved others too. Each
    then takes the cell whose effect is nearest to that of its last day, and its own in a near tie.
    """
    place = bytes(layout.declared["days"].declared["names"].declared["place"].value.tolist())
    if not place or "days.peaks.cells" not in stored:
        return
    labelled = calendar.labelled_holidays(place.decode())
    hashed, starts = _hashed([*labelled.values()]), np.cumsum((0, *dates.SIZES))
    used, latest = np.zeros((2, len(stored["day"]), dates.NAMES))
    for row, cells in enumerate(stored["days.peaks.cells"][:, :, 0]):
        own, end = cells[starts[dates.NAME] :][: dates.NAMES], stored["day"][row] - days.DELAY
        start = end - stored["days.judged"][row] - days.WINDOW
        seen = {name: day for day, name in labelled.items() if day < end}
        free = set(np.flatnonzero(own[:, peaks.ODDS]).tolist())
        found = {hashed[name]: day for name, day in seen.items() if hashed[name] in free}
        if free != {*found}:
            misfits, found = [], {}
            for name, day in seen.items():
                of_year = dates.cells_of(day, np.zeros(0, np.int64), dates.WEEKEND)[dates.YEAR_DAY]
                effect = cells[starts[dates.YEAR_DAY] + of_year, peaks.SIZE]
                for cell in free if day > start else ():
                    tie = days.TRIM * stored["days.noise"][row] * (cell == hashed[name])
                    misfits.append((abs(own[cell, peaks.SIZE] - effect) - tie, cell, day))
            for _, cell, day in sorted(misfits):
                if cell not in found and day not in found.values():
                    found[cell] = day
        used[row, [*found]], latest[row, [*found]] = 1.0, [*found.values()]
    stored |= {"days.names.used": used, "days.names.first": latest, "days.names.latest": latest}

"""Steps as text."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamts.timegrid.frequency import DAY, EARLIEST, LATEST, SECOND, Ints
from streamts.timegrid.zones import Zone, offset_text, offsets_at, wall_offsets


def write_labels(times: Ints, zone: Zone, *, local: bool, dates: bool) -> list[Any]:
    """ISO 8601 text, or None outside the years 1 to 9999.

    `times` are walls if they are `local`, and otherwise instants. With `dates`, times that are all
    midnights are written as days.

    >>> skipped = np.array(["2025-03-30T02:00"], "M8[us]").view(np.int64)
    >>> write_labels(skipped, "Europe/Paris", local=True, dates=False)
    ['2025-03-30T03:00:00+02:00']
    """
    if dates and not (times % DAY).any():
        labels = _text(times, "D")
    elif zone is None:
        labels = _text(times, "us" if (times % SECOND).any() else "s")
    else:
        instants = times - wall_offsets(times, zone) if local else times
        offsets = offsets_at(instants, zone)
        walls = write_labels(instants + offsets, None, local=True, dates=False)
        suffixes = map(offset_text, (offsets // SECOND).tolist())
        return [wall and wall + suffix for wall, suffix in zip(walls, suffixes, strict=True)]
    for i in np.flatnonzero((times < EARLIEST) | (times > LATEST)):
        labels[i] = None
    return labels


def _text(times: Ints, unit: str) -> list[Any]:
    return [*map(bytes.decode, times.astype("M8[us]").astype(f"M8[{unit}]").astype("S").tolist())]

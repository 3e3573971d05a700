"""Steps as text."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamts.timegrid.frequency import DAY, EARLIEST, LATEST, SECOND, Ints
from streamts.timegrid.zones import Zone, offset_text, offsets_at, wall_offsets

_LENGTHS = {"D": 10, "s": 19, "us": 26}


def write_labels(times: Ints, zone: Zone, *, local: bool, dates: bool) -> list[Any]:
    """ISO 8601 text, or None outside the years 1 to 9999.

    `times` are walls if they are `local`, and otherwise instants. With `dates`, times that are all
    midnights are written as days.

    >>> skipped = np.array(["2025-03-30T02:00"], "M8[us]").view(np.int64)
    >>> write_labels(skipped, "Europe/Paris", local=True, dates=False)
    ['2025-03-30T03:00:00+02:00']
    """
    if dates and not (times % DAY).any():
        return _text(times, "D", "")
    if zone is None:
        return _text(times, _unit(times), "")
    instants = times - wall_offsets(times, zone) if local else times
    offsets = offsets_at(instants, zone)
    walls, unit = instants + offsets, _unit(instants)
    usual = int(offsets[0]) if len(offsets) else 0
    labels = _text(walls, unit, offset_text(usual // SECOND))
    for offset in set(offsets[offsets != usual].tolist()):
        rows = np.flatnonzero(offsets == offset)
        others = _text(walls[rows], unit, offset_text(offset // SECOND))
        for row, label in zip(rows.tolist(), others, strict=True):
            labels[row] = label
    return labels


def _unit(times: Ints) -> str:
    return "us" if (times % SECOND).any() else "s"


def _text(times: Ints, unit: str, suffix: str) -> list[Any]:
    """Each item has room for one zero byte, which becomes its suffix and its end."""
    shown = times.clip(EARLIEST, LATEST)
    items = shown.view("M8[us]").astype(f"M8[{unit}]").astype(f"S{_LENGTHS[unit] + 1}")
    labels: list[Any] = items.tobytes().decode().replace("\0", suffix + " ").split()
    for i in np.flatnonzero(shown != times):
        labels[i] = None
    return labels

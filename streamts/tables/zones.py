"""Puts times in a named zone, whose days are then the steps of daily and longer data."""

from __future__ import annotations

import datetime as dt
import zoneinfo

import numpy as np

from streamts.tables.keys import Keys
from streamts.tables.spacing import SECOND, Ints
from streamts.tables.times import Times

_QUARTER_HOUR = 900 * SECOND  # clocks change on one of these
_EPOCH, _MICROSECOND = dt.datetime(1970, 1, 1), dt.timedelta(microseconds=1)
_LAST = (dt.datetime(9999, 12, 30) - _EPOCH) // _MICROSECOND  # any zone can show this


def find_zone(name: str | None) -> zoneinfo.ZoneInfo | None:
    try:
        return zoneinfo.ZoneInfo(name or "")
    except (KeyError, ValueError, OSError):
        return None


def in_zone(times: Times, keys: Keys, zone: zoneinfo.ZoneInfo) -> Times:
    """Times without an offset are taken to be on the zone's clocks, and the others are moved."""
    if times.offsets is not None:
        instants = times.values - times.offsets
        quarters, which = _quarters(instants)
        offsets = _offsets([time.replace(tzinfo=dt.UTC).astimezone(zone) for time in quarters])
        return Times(instants + offsets[which], True, offsets[which])
    quarters, which = _quarters(times.values)
    first, second = (
        _offsets([time.replace(tzinfo=zone, fold=fold) for time in quarters])[which]
        for fold in (0, 1)
    )
    # The hour that repeats in autumn is told apart by the order of the rows.
    rows = np.flatnonzero(first > second)
    if times.values[0] > times.values[-1]:
        rows = rows[::-1]
    pairs = np.column_stack([keys.codes[rows], times.values[rows]])
    again = np.delete(rows, np.unique(pairs, axis=0, return_index=True)[1])
    first[again] = second[again]
    return times._replace(offsets=first)


def _quarters(times: Ints) -> tuple[list[dt.datetime], Ints]:
    quarters, which = np.unique(np.minimum(times, _LAST) // _QUARTER_HOUR, return_inverse=True)
    return (quarters * _QUARTER_HOUR).astype("M8[us]").tolist(), which


def _offsets(times: list[dt.datetime]) -> Ints:
    return np.array([time.utcoffset() for time in times], "m8[us]").astype(np.int64)

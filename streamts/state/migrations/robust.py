"""Migrations of the guard and the last check, from format version 2 on."""

from __future__ import annotations

import numpy as np

from streamts.kernels.adjust.layer import SPARSE
from streamts.kernels.calendar import peaks
from streamts.kernels.robust.runs import SETTLED
from streamts.kernels.runtime.layout import Layout
from streamts.state.migrations import second_holidays
from streamts.state.migrations.steps import Migration, Stored, drop, put, rename, take

BELOW_ZERO = -1e-300


def _wrap_in_envelope(stored: Stored, layout: Layout) -> None:
    """The range is all that the guard and the raw history remember."""
    guard = min((name for name in stored if name.endswith("bounds.low")), key=len)
    guard = guard.removesuffix("bounds.low")
    low, high = stored[f"{guard}bounds.low"], stored[f"{guard}bounds.high"]
    last, count = stored[f"{guard}last"], stored[f"{guard}steps"]
    fractional = last != np.rint(last)
    for name, values in stored.items():
        if name.endswith("history.values.values"):
            filled = np.where(values == 0, low[:, None], values)
            low, high = np.minimum(low, filled.min(1)), np.maximum(high, filled.max(1))
        elif name.endswith("highest") and values.ndim == 1:
            high = np.maximum(high, values)
    low, high = np.minimum(low, last), np.maximum(high, last)
    for name in sorted(stored, key=len, reverse=True):  # the outermost saw the series as it came
        fractional = stored[name] if name.endswith("fractional") else fractional
    outermost = min((name for name in stored if name.endswith("negative")), key=len, default="")
    if outermost and "core." not in outermost:
        low = np.where(stored[outermost], np.minimum(low, BELOW_ZERO), np.maximum(low, 0.0))
    marks = {"count": count, "last": last, "low": low, "high": high, "gap": stored[f"{guard}gap"]}
    marks |= {"total.fallen": 1.0 * (count > 1), "total.value": last, "record_at": count}
    if f"{guard}bounds.records" in stored:  # running means, which tell of a streak if near 1
        streak = -SETTLED * np.log(np.maximum(1 - stored[f"{guard}bounds.records"], 1e-9))
        share = np.minimum(stored[f"{guard}bounds.growth"], 0.5)
        growth = share / (1 - share)
        marks |= {"streak": np.floor(streak), "growth": growth, "widening": growth}
    marks |= {name: stored[f"{guard}bounds.{name}"] for name in ("fall", "rise")}
    rename("", "inner")(stored, layout)
    put(stored, "marks", marks | {"fractional": 1.0 * fractional})


def _mark_support(stored: Stored, layout: Layout) -> None:
    negative = stored.pop("negative")
    marks = {"count": np.ones(len(negative)), "low": BELOW_ZERO * negative}
    marks["total.fallen"] = 1.0 * (stored["spread.clock"] > 1)
    marks["fractional"] = take(stored, "fractional").get("", marks["total.fallen"])
    put(stored, "marks", marks)


def _forget_false_peaks(stored: Stored, layout: Layout) -> None:
    """The calendar had taken rare sales and glitches for huge effects of their dates."""
    if "days.peaks.cells" not in stored:
        return
    cells, sparse = stored["days.peaks.cells"], stored["zeros"] > 1 / 3
    unproven = (cells[..., peaks.ODDS] < peaks.SUREST) | (stored["zeros"] > SPARSE)[:, None, None]
    false = unproven & (np.abs(cells[..., peaks.SIZE]) > peaks.LARGE)
    stored["days.peaks.cells"] = np.where(false[..., None], 0.0, cells)
    for name in [name for name in stored if name.startswith("days.") and name.count(".") > 1]:
        if name.split(".")[1] in ("peaks", "month_days", "year_days", "year_weeks", "slopes"):
            stored[name] = np.where(sparse, 0.0, stored[name].T).T


MIGRATIONS: list[Migration] = [
    (3, "envelope", _wrap_in_envelope),
    (3, "bounds", drop("records", "growth")),
    (3, "clock", drop("negative", "whole", "fractional")),
    (3, "calendar", drop("whole", "fractional"), second_holidays.date_the_cells),
    (3, "calendar", _forget_false_peaks),
    (3, "intervals", _mark_support, drop("whole")),
]

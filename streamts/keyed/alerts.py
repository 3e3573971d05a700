"""A Panel's alerts: its detector, and the figures as fields of a result."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamts.anomaly import IncidentDetector
from streamts.anomaly.periods import check_periods, day_and_week
from streamts.kernels.incidents.detector import CAUSES, HEADINGS
from streamts.kernels.panel.watch import FIGURES
from streamts.kernels.runtime.layout import Field, Matrix, Vector
from streamts.timegrid.frequency import Frequency

KINDS = {
    **dict.fromkeys(["observed", "expected", "lower", "upper", "score"], float),
    **dict.fromkeys(["heading", "cause"], str),
    **dict.fromkeys(["incident", "alert"], bool),
}


def detector_of(alerts: bool | IncidentDetector, grid: Frequency) -> IncidentDetector | None:
    """What a Panel's `alerts` stands for, with the periods of its steps unless it has others."""
    if isinstance(alerts, bool):
        return IncidentDetector(m=day_and_week(grid)) if alerts else None
    return alerts.clone({"m": day_and_week(grid)}) if alerts.m is None else alerts


def refit(
    stored: dict[str, Any], old: IncidentDetector | None, new: IncidentDetector | None, blank: Any
) -> None:
    """Make the keys that were exported under one detector fit another.

    `blank` is an export under the new one. What only that has starts afresh.
    """
    periods = [check_periods(each.m) if each else None for each in (old, new)]
    if periods[0] == periods[1]:
        return
    for kind, arrays in [("fields", ["values"]), ("model_fields", ["checkpoints", "live"])]:
        theirs, ours = _places(stored[kind]), _places(blank[kind])
        for array in arrays:
            words = np.zeros((len(stored[array]), blank[array].shape[1]))
            for name, field in ours.items():
                is_kept = name in theirs and theirs[name].shape == field.shape
                if is_kept and ".profile." not in name:
                    field.of(words)[...] = theirs[name].of(stored[array])
            stored[array] = words
        stored[kind] = blank[kind]


def _places(shapes: dict[str, list[int]]) -> dict[str, Field]:
    starts = np.cumsum([0, *map(math.prod, shapes.values())]).tolist()
    return {name: Field(at, tuple(shapes[name])) for name, at in zip(shapes, starts, strict=False)}


def fields(figures: Vector) -> dict[str, Any]:
    observed, expected, score, heading, cause, incident, lower, upper, alert = figures.tolist()
    return {
        "observed": observed if observed == observed else None,
        "expected": expected if expected == expected else None,
        "lower": lower if lower == lower else None,
        "upper": upper if upper == upper else None,
        "score": score,
        "heading": HEADINGS[int(heading)],
        "cause": CAUSES[int(cause)],
        "incident": incident > 0,
        "alert": alert > 0,
    }


def columns(figures: Matrix) -> dict[str, Any]:
    """As `fields`, for many results. A row of NaN is that of an invalid event."""
    named = {name: figures[:, FIGURES.index(name)] for name in KINDS}
    for name, words in [("heading", HEADINGS), ("cause", CAUSES)]:
        named[name] = np.array(words, object)[np.nan_to_num(named[name]).astype(int)]
    return named | {name: named[name] > 0 for name in ("incident", "alert")}

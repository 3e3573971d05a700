"""The figures of a watch, as the fields of a result."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamts.kernels.incidents.detector import CAUSES, HEADINGS
from streamts.kernels.runtime.layout import Matrix, Vector

KINDS = {
    **dict.fromkeys(["observed", "expected", "score"], float),
    **dict.fromkeys(["heading", "cause"], str),
    **dict.fromkeys(["incident", "alert"], bool),
}


def fields(figures: Vector) -> dict[str, Any]:
    observed, expected, score, heading, cause, incident, alert = figures.tolist()
    return {
        "observed": observed if observed == observed else None,
        "expected": expected if expected == expected else None,
        "score": score,
        "heading": HEADINGS[int(heading)],
        "cause": CAUSES[int(cause)],
        "incident": incident > 0,
        "alert": alert > 0,
    }


def columns(figures: Matrix) -> dict[str, Any]:
    """As `fields`, for many results. A row of NaN is that of an invalid event."""
    named = dict(zip(KINDS, figures.T, strict=True))
    for name, words in [("heading", HEADINGS), ("cause", CAUSES)]:
        named[name] = np.array(words, object)[np.nan_to_num(named[name]).astype(int)]
    return named | {name: named[name] > 0 for name in ("incident", "alert")}

"""An incident, as `streamts detect` lists it and draws it."""

from __future__ import annotations

from typing import Any, NamedTuple


class Incident(NamedTuple):
    unique_id: str | None
    start: Any
    end: Any  # its last abnormal step
    state: str  # "open" if the series has not been calm for long since
    cause: str
    heading: str
    peak: Any  # the step that went furthest that way
    y: float
    expected: float
    score: float

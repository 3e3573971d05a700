"""The weighting, for members that run in Python. `forecasts` has a row for each member."""

from __future__ import annotations

import math

from streamts.kernels.ledger import ledger
from streamts.kernels.pool import weighting
from streamts.kernels.robust import bounds, envelope
from streamts.kernels.running import LARGEST, clip
from streamts.kernels.runtime.compiler import entry, kernel_with
from streamts.kernels.runtime.layout import Layout, Matrix, Plan, Struct, Vector
from streamts.kernels.runtime.structs import view

WILD = 3.0  # widths of the series' range, beyond its bounds


def layout(n_members: int, horizon: int, pick_best: bool) -> Layout:
    bands = ledger.single_leads(range(1, horizon + 1))
    return Layout(
        "ensemble",
        last=float,
        bounds=bounds.layout(1),
        # For the support alone: a member may know of features that take it out of the range.
        marks=envelope.marks_layout((1,), 0.0, envelope.NO_LIMITS, crosses_zero=True),
        weighting=weighting.layout(n_members, bands, 1, pick_best),
    )


@kernel_with()
def _tame(ensemble: Struct, forecasts: Matrix) -> None:
    """Replace NaN by the last value, and rein in members that diverge while others do not."""
    marks = ensemble.bounds
    room = WILD * (marks.high - marks.low)
    for step in range(forecasts.shape[1]):
        any_sane = False
        for k in range(len(forecasts)):
            value = forecasts[k, step]
            value = forecasts[k, step] = value if abs(value) < math.inf else ensemble.last
            any_sane |= marks.count > 0 and bounds.clamp(marks, value, step + 1, room, 0.0) == value
        for k in range(len(forecasts)):
            value = clip(forecasts[k, step], -1e120, 1e120)
            forecasts[k, step] = (
                bounds.clamp(marks, value, step + 1, room, 0.0) if any_sane else value
            )


@entry
def note(plan: Plan, state: Vector, y: float, forecasts: Matrix) -> None:
    """Score the forecasts that were made for `y`, and keep those made after learning it."""
    ensemble = view(plan, state)
    weighting.settle(ensemble.weighting, y, len(forecasts))
    envelope.observe(ensemble.marks, y)
    if y == y:
        ensemble.last = y
        bounds.observe(ensemble.bounds, y)
    _tame(ensemble, forecasts)
    issued = ensemble.weighting.ledger
    for step in range(forecasts.shape[1]):
        at = ledger.issue(issued, step, step + 1)
        for k in range(0 if at == ledger.NONE else len(forecasts)):
            issued.rows[at, k] = forecasts[k, step]


@entry
def combine(plan: Plan, state: Vector, forecasts: Matrix, out: Vector) -> None:
    """Add the weighted forecasts to `out`."""
    ensemble = view(plan, state)
    _tame(ensemble, forecasts)
    weighting.weigh_up_to(ensemble.weighting, len(out), len(forecasts))
    for k in range(len(forecasts)):
        weighting.accumulate(ensemble.weighting, k, 1, forecasts[k], out)
    envelope.confine(ensemble.marks, LARGEST, out)

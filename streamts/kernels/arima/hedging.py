"""Counts a curved learner's forecast, at each step ahead, as far as it has beaten its linear one.

Errors feed back through the lags, so a curve that wins the first step can lose the tenth. A few
trial forecasts of different lengths therefore run beside the series, a step for each event, both
with the curve and without it. Their errors set a weight for each band of steps: 1, 2, 3 to 4, 5 to
8, and so on."""

from __future__ import annotations

import math

import numpy as np

from streamts.kernels.arima import arima
from streamts.kernels.running import fill
from streamts.kernels.runtime import verbs
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Array, Fixed, Layout, Matrix, Struct, Vector, scratch

LENGTHS = (5, 13, 31, 61, 127, 251)  # primes, so that trials start at every phase of a season
REACH = max(LENGTHS)
BANDS = (REACH - 1).bit_length() + 1
MEMORY = 8_000.0  # steps
LINEAR, CURVED = 0, 1


def layout(n_inputs: int) -> Layout:
    return Layout(
        "record",
        lengths=Fixed(np.array(LENGTHS)),
        next=int,  # the step of the series that the trials expect
        clock=int,  # steps since they all began
        changes=Array(2, sum(LENGTHS)),  # that the trials have forecast, end to end
        errors=Array(2, sum(LENGTHS)),  # of the levels that those lead to
        open=Array(len(LENGTHS), 2),  # a and b over a trial's current band; the weight is a / b
        sums=Array(BANDS, 5),  # of a, b, a², ab and b² over trials
        row=scratch(n_inputs),
        path=scratch(REACH),
    )


@kernel
def _band(step: int) -> int:
    band = 0
    while step >> band and band < BANDS - 1:
        band += 1
    return band


@arima.review.register("anfis_learner")
@kernel_with()
def review(learner: Struct, core: Struct, change: float) -> None:
    record, row, start = learner.record, learner.record.row, 0
    if record.next != core.history.count:  # a gap ends the trials
        record.clock = 0
        for trial in range(len(record.lengths)):
            fill(record.open[trial], 0.0)
    for trial in range(len(record.lengths)):
        length = record.lengths[trial]
        step, end = record.clock % length, start + length
        for path in (LINEAR, CURVED):
            changes, errors = record.changes[path, start:end], record.errors[path, start:end]
            _write_row(core, changes, step, row)
            changes[step] = core.centre + verbs.predict(learner, row)
            changes[step] += verbs.bend(learner, row) if path == CURVED else 0.0
            errors[step] = _carry(core.history, change - changes[step], errors, step)
        linear, curved = record.errors[LINEAR, start + step], record.errors[CURVED, start + step]
        size, gap = abs(linear) + abs(curved), linear - curved
        if 0.0 < size < 1e150:  # dividing by it makes least squares act as absolute error does
            record.open[trial, 0] += gap / size * linear
            record.open[trial, 1] += gap / size * gap
        if step == length - 1 or _band(step + 1) != _band(step):
            _close(record.open[trial], record.sums[_band(step)], length)
        start = end
    record.next, record.clock = core.history.count + 1, record.clock + 1


@kernel
def _write_row(core: Struct, changes: Vector, step: int, row: Vector) -> None:
    """This step's row, as a forecast that began `step` steps ago would see it."""
    ar_lags, ma_lags = core.history.ar_lags, core.history.ma_lags
    for i in range(len(row)):
        row[i] = core.row[i]
    for i in range(len(ar_lags)):
        if ar_lags[i] <= step:
            row[i] = changes[step - ar_lags[i]] - core.centre
    for i in range(len(ma_lags)):
        if ma_lags[i] <= step:
            row[len(ar_lags) + i] = 0.0


@kernel
def _carry(history: Struct, error: float, errors: Vector, step: int) -> float:
    """The error in a level, from that in its change and those in the levels before it."""
    for i in range(len(history.diff_lags)):
        if history.diff_lags[i] <= step:
            error -= history.diff_coeffs[i] * errors[step - history.diff_lags[i]]
    return error


@kernel
def _close(terms: Vector, sums: Vector, length: int) -> None:
    a, b, keep = terms[0], terms[1], 1.0 - length / MEMORY
    if b > 0.0:
        sums[0], sums[1] = keep * sums[0] + a, keep * sums[1] + b
        keep *= keep
        sums[2], sums[3] = keep * sums[2] + a * a, keep * sums[3] + a * b
        sums[4] = keep * sums[4] + b * b
    fill(terms, 0.0)


@kernel_with()
def _weight(record: Struct, band: int) -> float:
    """The best weight less its standard error. A band with no record takes the one before."""
    while band and not record.sums[band, 1] > 0.0:
        band -= 1
    sums = record.sums[band]
    if not sums[1] > 0.0:
        return 1.0
    best, few = sums[0] / sums[1], sums[4] / sums[1] / sums[1]  # one over the number of trials
    scatter = max(sums[2] - 2.0 * best * sums[3] + best * best * sums[4], 0.0)
    weight = (best - math.sqrt(scatter) / sums[1]) * (1.0 - few) ** 2
    return min(weight, 1.0) if weight > 0.0 else 0.0


@arima.project_with.register("anfis_learner")
def project(learner: Struct, core: Struct, xs: Matrix, out: Vector) -> float:
    """Past the longest trial, the path that had the greater weight goes on alone."""
    record = learner.record
    other, curved = record.path[: len(out)], _weight(record, _band(len(out) - 1)) > 0.5
    unusual = 0.0
    for bent in (False, True):
        unusual = max(unusual, arima.follow(core, xs, out if bent == curved else other, bent))
    for step in range(len(other)):
        weight = _weight(record, _band(step))
        share = 1.0 - weight if curved else weight
        out[step] += share * (other[step] - out[step]) if share else 0.0
    return unusual

"""Migrations of regressors and the classifier, from format version 2 on.

`classification/earlier.py` merges the regressors that a classifier had for its classes.
"""

from __future__ import annotations

import numpy as np

from streamts.kernels.learners.absence import NUMBER
from streamts.kernels.runtime.layout import Layout
from streamts.state.migrations.steps import Migration, Stored, rename

DEVIATIONS = 5.0  # on each side of a column's mean, that stand for its range


def _estimate_ranges(stored: Stored, layout: Layout) -> None:
    """What a regressor now keeps beside its model, as far as the linear model's moments tell."""
    counts, means = stored["baseline.moments.counts"], stored["baseline.moments.means"]
    spans = DEVIATIONS * np.sqrt(stored["baseline.moments.variances"])
    stored["ranges.lows"], stored["ranges.highs"] = means - spans, means + spans
    stored["ranges.values"] = np.where(spans > 0, 3.0, counts > 0)
    stored["absence.rows"], stored["absence.counts"] = counts[:, 0], counts[:, 1:]
    stored["absence.kinds"] = NUMBER * (counts[:, 1:] > 0)
    stored["weights.count"], stored["weights.mean"] = counts[:, 0], 1.0 * (counts[:, 0] > 0)
    noise = stored["baseline.learner.noise.fast"]
    if "fuzzy.noise.fast" in stored:
        fuzzy = stored["fuzzy.noise.fast"] * stored["fuzzy.rules.scales"][:, 0] ** 2
        noise = np.where(fuzzy > 0, fuzzy, noise)
    stored["ranges.recent"] = np.sqrt(noise * 2 / np.pi)
    stored["scatter.count"] = 1.0 * (noise > 0)
    stored["scatter.level"] = np.log(np.where(noise > 0, stored["ranges.recent"], 1.0))


MIGRATIONS: list[Migration] = [
    (3, "linear_regressor", rename("", "baseline"), _estimate_ranges),
    (3, "anfis", _estimate_ranges),
    (3, "classifier", rename("", "softmax")),
]

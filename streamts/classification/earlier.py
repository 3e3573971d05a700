"""Takes over a classifier of release 0.2.0, which had a regressor for each class.

Such a change needs rules to be placed, which a step in `state/migrations` cannot do.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from streamts.kernels.learners.anfis import survey, training
from streamts.kernels.learners.anfis.rules import n_consequents, standardise
from streamts.regression.anfis import ANFISRegressor, reading

RIDGE = 1e-4


def take_over(model: Any, members: dict[Any, ANFISRegressor]) -> None:
    """Place shared rules on the members' last rows, and fit them to the members' scores there."""
    blank, own = members[None], {c: member for c, member in members.items() if c is not None}
    gained, curvature = model._fields.softmax.gained, model._fields.softmax.curvature
    model._start(blank._features.names)
    if not own:
        return
    model._labels, table = (*own,), reading.recent_rows(blank._fields.fuzzy)
    windows = [member._fields.fuzzy.window for member in own.values()]
    table = table[-max(window.count for window in windows) :]
    places = np.arange(-len(table), 0)
    targets = [w.rows[(w.next + places) % len(w.rows), survey.TARGET] for w in windows]
    words = next(iter(own.values()))._fields.fuzzy.draft.vocabulary
    vocabulary = model._fields.fuzzy.draft.vocabulary
    vocabulary.centres[:], vocabulary.widths[:] = words.centres, words.widths
    model._place_rules(table, np.argmax(targets, axis=0).astype(float)).finish()
    model._fields.softmax.gained, model._fields.softmax.curvature = gained, curvature

    rules = model._fields.fuzzy.rules
    if not rules.n_rules:
        return
    n, rows = n_consequents(rules), np.ones((len(table), survey.INPUTS + table.shape[1]))
    for x, row in zip(table, rows, strict=True):
        standardise(rules, x, row[survey.INPUTS :])
    basis = np.empty((len(table), n))
    training.linearise(model._plan, model._state, rows, basis, np.empty(len(table)))
    gram = basis.T @ basis + RIDGE * np.eye(n)
    for c, member in enumerate(own.values()):
        weights, scores = rules.heads[c * n :][:n], member._predict_table(table) / rules.scales[0]
        weights += np.linalg.solve(gram, basis.T @ (scores - basis @ weights))

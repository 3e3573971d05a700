"""The steps of a fit in epochs. They work on the draft, with a table of any length."""

from __future__ import annotations

import math

from streamts.kernels.learners.anfis import algebra, blend, building, rebuilding, solver, survey
from streamts.kernels.learners.anfis import window as windows
from streamts.kernels.learners.anfis.rules import move_sets
from streamts.kernels.runtime.compiler import bulk_entry
from streamts.kernels.runtime.layout import Matrix, Plan, Vector
from streamts.kernels.runtime.structs import state_of, view


@bulk_entry
def begin(plan: Plan, state: Vector, table: Matrix) -> None:
    """Fill the window, and start a draft."""
    model = view(plan, state).fuzzy
    for t in range(len(table)):
        windows.push(
            model.window, table[t, survey.INPUTS :], table[t, survey.TARGET], 1.0, 1.0, 0.0
        )
    rebuilding.schedule(model, len(table))
    blend.favour_rules(model.blend)
    building.begin(model.draft, len(table), math.inf)


@bulk_entry
def build(plan: Plan, state: Vector, table: Matrix, spare: Vector, first: int, stop: int) -> None:
    """Run the draft's stages from `first` up to `stop`, and let its rules answer."""
    model = view(plan, state).fuzzy
    draft = model.draft
    draft.stage = first
    move_sets(draft.rules)
    while draft.stage < stop:
        building.step(draft, table, spare)
    if stop == building.READY:
        rebuilding.adopt(model)
    algebra.copy(state_of(draft.rules), state_of(model.rules))
    draft.stage = building.IDLE


@bulk_entry
def squared_error(plan: Plan, state: Vector, table: Matrix) -> float:
    return solver.squared_error(view(plan, state).fuzzy.draft.rules, table)


@bulk_entry
def linearise(plan: Plan, state: Vector, table: Matrix, gradients: Matrix, errors: Vector) -> None:
    """Write each row's error, and the gradient of its output by all weights."""
    rules = view(plan, state).fuzzy.draft.rules
    move_sets(rules)
    for t in range(len(table)):
        errors[t] = solver.linearise(rules, table[t], gradients[t])

"""The steps of a fit in epochs. They work on a table of any length."""

from __future__ import annotations

import math

from streamts.kernels.learners.anfis import algebra, blend, placement, rebuilding, solver, survey
from streamts.kernels.learners.anfis import window as windows
from streamts.kernels.learners.anfis.rules import move_sets, n_weights
from streamts.kernels.runtime.compiler import bulk_entry
from streamts.kernels.runtime.layout import Matrix, Plan, Vector
from streamts.kernels.runtime.structs import view


@bulk_entry
def begin(plan: Plan, state: Vector, table: Matrix, spare: Vector) -> int:
    """Fill the window, standardise `table` and place the rules. Return how many rows count."""
    model = view(plan, state).fuzzy
    for t in range(len(table)):
        windows.push(model.window, table[t, survey.INPUTS :], table[t, survey.TARGET], 1.0, 0.0)
    rebuilding.schedule(model, len(table))
    blend.favour_rules(model.blend)
    survey.measure(model.rules, table, spare)
    return placement.place(model.rules, table, spare, math.inf)


@bulk_entry
def solve_consequents(plan: Plan, state: Vector, table: Matrix, choose_prior: bool) -> None:
    model = view(plan, state).fuzzy
    move_sets(model.rules)
    if choose_prior:
        solver.choose_prior(model.rules, table, model.work)
    else:
        solver.gather(model.rules, table, model.work, n_weights(model.rules, False))
        solver.solve(model.rules, model.work, n_weights(model.rules, False))


@bulk_entry
def squared_error(plan: Plan, state: Vector, table: Matrix) -> float:
    return solver.squared_error(view(plan, state).fuzzy.rules, table)


@bulk_entry
def linearise(plan: Plan, state: Vector, table: Matrix, gradients: Matrix, errors: Vector) -> None:
    """Write each row's error, and the gradient of its output by all weights."""
    rules = view(plan, state).fuzzy.rules
    move_sets(rules)
    for t in range(len(table)):
        errors[t] = solver.linearise(rules, table[t], gradients[t])


@bulk_entry
def finish(plan: Plan, state: Vector, table: Matrix) -> None:
    """Hand the fitted rules to the filter."""
    model = view(plan, state).fuzzy
    algebra.fill(model.window.errors, math.sqrt(model.rules.noise) * model.rules.scales[0])
    rebuilding.start_filter(model, table, True)

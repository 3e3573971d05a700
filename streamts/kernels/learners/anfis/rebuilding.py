"""Decides when to build the rules afresh from the window, and whether to keep the result.

- Builds are due after 16, 32, 64, ... rows, and then once a window. A new input starts that again.
- One that is due is skipped while the rules do as well as they promised. It is kept if the data
  have moved, or if it would have done better.
- A long run of large errors prompts a trial on those rows alone. If that does far better, the
  world has changed, and the older rows are dropped.
"""

from __future__ import annotations

import math

from streamts.kernels.learners.anfis import algebra, blend, placement, solver, survey
from streamts.kernels.learners.anfis import window as windows
from streamts.kernels.learners.anfis.rules import n_weights
from streamts.kernels.running import clip
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Layout, Matrix, Struct
from streamts.kernels.runtime.structs import state_of

FIRST_BUILD = 16
SURPRISE = 2.0  # in standard deviations of the error
SHORTEST_TRIAL = 32
FAR_BETTER = 0.5  # as a ratio of mean squared errors

CLOCK = Layout(
    "clock",
    age=int,  # rows since the schedule began
    due=int,  # the age at the next build
    run=int,  # rows since errors became large
    alarm=float,
    usual=float,  # the variance of errors before then
)


@kernel
def watch(model: Struct, error: float) -> None:
    """Count the rows of a run in which more than a third of the errors are surprising."""
    clock = model.clock
    if clock.run == 0:
        clock.usual = model.noise.slow
    surprising = error * error > SURPRISE * SURPRISE * clock.usual
    clock.alarm = clip(clock.alarm + (1.0 if surprising else -0.5), 0.0, SHORTEST_TRIAL)
    clock.run = clock.run + 1 if clock.alarm > 0.0 else 0


@kernel
def hasten(clock: Struct) -> None:
    """Begin the schedule again, unless it has only just begun."""
    if clock.age > 8 * FIRST_BUILD:
        clock.age = clock.due = 0


@kernel
def schedule(model: Struct, age: int) -> None:
    model.clock.age, model.clock.due = age, age + min(age, len(model.window.rows))


@kernel
def maintain(model: Struct) -> None:
    """Count the row that has just joined the window, and rebuild if it is time."""
    clock, run = model.clock, model.clock.run
    clock.age += 1
    alarmed = clock.alarm >= SHORTEST_TRIAL / 4 and SHORTEST_TRIAL <= run <= model.window.count // 2
    if alarmed and run & (run - 1) == 0 and _rebuild(model, run):
        model.window.count, clock.run, clock.alarm = run, 0, 0.0
        schedule(model, run)
    elif clock.age >= max(clock.due, FIRST_BUILD):
        _rebuild(model, model.window.count)
        schedule(model, clock.age)


@rare_kernel
def _rebuild(model: Struct, count: int) -> bool:
    """Build rules from the last `count` rows. Return whether they have replaced the old."""
    rules, table = model.rules, model.window.table[:count]
    algebra.copy(state_of(rules), model.backup)
    windows.latest(model.window, table)
    noise = model.noise.fast * rules.scales[0] ** 2 if rules.n_rules else math.inf
    if count < model.window.count:
        kept, count = _try_newest(model, table, noise)
    else:
        kept, count = _try_window(model, table, noise)
    if not kept:
        algebra.copy(model.backup, state_of(rules))
    elif rules.n_rules:
        blend.reconsider(model.blend)
        start_filter(model, table[:count], rules.n_mfs > 0)
    return kept


@kernel
def _try_window(model: Struct, table: Matrix, noise: float) -> tuple[bool, int]:
    """Return whether rules from the whole window should take over, and how many rows count."""
    rules, first = model.rules, model.rules.n_rules == 0
    promised = rules.noise * rules.scales[0] ** 2 if rules.n_rows >= len(table) else -1.0
    needed = survey.measure(rules, table, model.window.spare) or first
    past = windows.past_error(model.window, table, 0)
    if not needed and past <= promised:
        return False, 0
    count = placement.place(rules, table, model.window.spare, noise)
    if count:
        solver.choose_prior(rules, table[:count], model.work)
    return needed or rules.noise * rules.scales[0] ** 2 < past, count


@kernel
def _try_newest(model: Struct, table: Matrix, noise: float) -> tuple[bool, int]:
    """The same for the newest rows. Neighbours give each other away, so later ones are the test."""
    rules = model.rules
    for t in range(len(table)):
        table[t, survey.WEIGHT] = 1.0  # their errors are what set them apart
    survey.measure(rules, table, model.window.spare)
    past = windows.past_error(model.window, table, len(table) - len(table) // 4)
    count = placement.place(rules, table, model.window.spare, noise)
    cut = count - count // 4
    if cut == count:
        return False, 0
    solver.choose_prior(rules, table[:cut], model.work)
    error = solver.squared_error(rules, table[cut:count]) / (count - cut)
    if not error * rules.scales[0] ** 2 < FAR_BETTER * past:
        return False, 0
    solver.choose_prior(rules, table[:count], model.work)
    return True, count


@rare_kernel
def start_filter(model: Struct, table: Matrix, gather: bool) -> None:
    """Start from the rules' posterior. With `gather`, its equations are not yet in `model.work`."""
    n = n_weights(model.rules, model.rules.n_mfs > 0)
    if gather:
        solver.gather(model.rules, table, model.work, n)
    solver.write_covariance(model.rules, model.work, model.covariance[: n * n].reshape(n, n))
    model.noise.fast = model.noise.slow = model.clock.usual = model.rules.noise
    model.noise.count = FIRST_BUILD  # an estimate from rows held out is hopeful, so it soon fades

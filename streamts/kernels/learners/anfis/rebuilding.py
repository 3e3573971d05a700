"""Decides when to build the rules afresh from the window, and whether to keep the result.

- Builds are due after 16, 32, 64, ... rows, and then once a window. A new input starts that again.
- Each event pays for a few steps of the build, while the old rules go on answering.
- The draft then filters the rows that came meanwhile. Those are new to it, so they are a fair race.
  It takes over if it wins, or if the old rules stood on fewer rows, or on data that have moved.
- A long run of large errors prompts a trial on those rows alone. If the run lasts as long again,
  and the trial does far better, the world has changed, and the older rows are dropped.
"""

from __future__ import annotations

import math

from streamts.kernels.learners import kalman
from streamts.kernels.learners.anfis import (
    algebra,
    blend,
    building,
    filtering,
    solver,
    survey,
    vocabulary,
)
from streamts.kernels.learners.anfis import window as windows
from streamts.kernels.learners.anfis.building import IDLE, READY
from streamts.kernels.learners.anfis.rules import n_outputs, standardise
from streamts.kernels.robust import runs
from streamts.kernels.running import fill
from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Layout, Struct
from streamts.kernels.runtime.structs import state_of

FIRST_BUILD = 16
USUAL, SURPRISE = 1.1, 1.5  # in standard deviations of the error, and as a multiple of that
SMOOTHING = 0.125
SHORTEST_TRIAL = 32
FAR_BETTER = 0.5  # as a ratio of mean squared errors
EFFORT, USUAL_SIZE = 12, 320  # an event pays for EFFORT * size² multiplications

CLOCK = Layout(
    "rebuild_clock",
    age=int,  # rows since the schedule began
    due=int,  # the age at the next build
    size=float,  # the smoothed size of recent errors
    run=runs.LAYOUT,  # of rows at which that was surprising
)
RACE = Layout(
    "rebuild_race",
    trial=int,  # whether the draft stands on the newest rows alone
    needed=int,  # whether it takes over without a race
    length=int,  # rows since the build began
    behind=int,  # those of them that the draft has yet to see
    debt=int,  # work done beyond what the events so far have paid for
    old=float,  # sums of squared errors
    new=float,
)


@kernel
def watch(model: Struct, error: float) -> None:
    """Look for a run in which errors, of either sign, are on the whole far larger than usual."""
    clock, run = model.clock, model.clock.run
    usual = run.limit if run.length else USUAL * math.sqrt(model.noise.slow)
    clock.size += SMOOTHING * (min(abs(error), runs.AGREEMENT * usual) - clock.size)
    if clock.size > SURPRISE * usual or runs.continues(run, clock.size - usual):
        runs.add(run, clock.size, usual, usual)
    else:
        runs.end(run)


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
    """Count the row that has just joined the window, and do this event's share of building."""
    clock, race, run = model.clock, model.race, model.clock.run.length
    clock.age += 1
    busy = model.draft.stage != IDLE
    if busy:
        race.length += 1
        race.behind += 1
    alarmed = SHORTEST_TRIAL <= run <= model.window.count // 2
    if alarmed and run & (run - 1) == 0 and not (busy and race.trial):
        if busy:
            clock.due = clock.age  # the build that gives way is due again
        _begin(model, run, True)
    elif not busy and clock.age >= max(clock.due, FIRST_BUILD):
        schedule(model, clock.age)
        _begin(model, model.window.count, False)
    if model.draft.stage != IDLE:
        _work(model)


@rare_kernel
def _begin(model: Struct, count: int, trial: bool) -> None:
    """Start a draft on the last `count` rows."""
    rules, draft, race, table = model.rules, model.draft, model.race, model.window.table[:count]
    for t in range(len(table)):
        error = windows.recall(model.window, len(table) - t, table[t])
        # A trial's errors are what set its rows apart, and an error that has recurred is no glitch.
        if trial or abs(error) < kalman.RECURRING * model.recurring:
            table[t, survey.WEIGHT] = windows.given_weight(model.window, len(table) - t)
    vocabulary.take_back(draft.vocabulary, rules)
    algebra.copy(state_of(rules), state_of(draft.rules))
    building.begin(
        draft, count, model.noise.fast * rules.scales[0] ** 2 if rules.n_rules else math.inf
    )
    draft.pace.level = model.pace.level
    fill(state_of(race), 0.0)
    race.trial, race.needed = trial, rules.n_rows < count


@rare_kernel
def _work(model: Struct) -> None:
    draft, race, window = model.draft, model.race, model.window
    n = draft.rules.n_inputs
    size = max((1 + n) * draft.rules.limits[n], USUAL_SIZE)
    left = EFFORT * n_outputs(model.rules) * size * size - race.debt
    while left > 0 and draft.stage < READY:
        left -= building.step(draft, window.table, window.spare)
    while left > 0 and race.behind and draft.rules.n_rules:
        left -= _catch_up(model)
    race.debt = max(-left, 0)
    if race.trial and model.clock.run.length < race.length:  # the old rules have recovered
        draft.stage = IDLE
        return
    if draft.stage < READY or (race.behind and draft.rules.n_rules):
        return

    n_rows = draft.rules.n_rows
    needed = model.rules.n_rules == 0 or (not race.trial and (race.needed or draft.moved > 0))
    if (
        draft.rules.n_rules
        and not needed
        and race.length < (n_rows if race.trial else min(n_rows, model.clock.age) // 4)
    ):
        return
    draft.stage = IDLE
    if needed or race.new < (FAR_BETTER if race.trial else 1.0) * race.old:
        adopt(model)
        if race.trial:
            window.count = min(n_rows + race.length, window.count)
            runs.end(model.clock.run)
            model.clock.size = 0.0
            schedule(model, n_rows)
            model.clock.age = window.count


@kernel
def _catch_up(model: Struct) -> int:
    """Show the draft the oldest row that it has not seen, and return the cost."""
    draft, race, window, row = model.draft, model.race, model.window, model.window.row
    rules, age = draft.rules, min(race.behind, len(window.rows))
    race.behind = age - 1
    past = windows.recall(window, age, row)
    x, y = row[survey.INPUTS :], row[survey.TARGET]
    rules.n_classes = model.rules.n_classes
    if rules.n_classes or not (survey.check_features(rules, x)[0] or survey.is_beyond(rules, 0, y)):
        unknown = standardise(rules, x, rules.z)
        error, weight = filtering.miss(draft, y), windows.given_weight(window, age)
        race.old += row[survey.WEIGHT] * past * past
        race.new += row[survey.WEIGHT] * error * error
        filtering.correct(draft, error, unknown, weight, model.recurring, model.growth)
    n = filtering.size(rules, draft.pace)
    return n * (3 * n // 2 + solver.INFER)


@rare_kernel
def adopt(model: Struct) -> None:
    """Let the draft's rules answer from now on."""
    model.draft.rules.n_classes = model.rules.n_classes
    filtering.take_over(model, model.draft)
    blend.reconsider(model.blend)

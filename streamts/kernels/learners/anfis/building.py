"""Builds a draft of a rule base from a table of rows, a small step at a time.

A build passes through the stages below. A stage is a function that takes step number `draft.at`,
and returns whether that was its last, and its cost in multiplications of a long loop. All that a
build needs between steps is in the state, so it can stop after any of them.

Off a grid, two small rule bases come first, as scouts. Each tells the next which inputs matter.
"""

from __future__ import annotations

from streamts.kernels.learners import kalman
from streamts.kernels.learners.anfis import (
    filtering,
    placement,
    relevance,
    solver,
    survey,
    vocabulary,
)
from streamts.kernels.learners.anfis import rules as rule_base
from streamts.kernels.learners.anfis.rules import LEAST_NOISE, Design, n_consequents
from streamts.kernels.running import clip, fill
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Array, Layout, Matrix, Struct, Vector

SCOUTS = 2
IDLE, FENCE, VOUCH, EXCLUDE, MEASURE, PREPARE = range(6)
FRAME, SCATTER, RECENTRE, WIDEN = range(6, 10)
GATHER, START, SEARCH, FACTOR, SUBSTITUTE, PROBE = range(10, 16)
REGATHER, REFACTOR, INVERT, READY = range(16, 20)  # for the filter, which learns premises too


def layout(design: Design, pace: Layout, alone: bool) -> Layout:
    n_features, n = len(design.limits) - 1, design.capacity(own_sets=False)
    return Layout(
        "draft",
        stage=int,
        at=int,
        scouts=int,  # that are still to be built
        count=int,  # rows of the table that count
        moved=int,  # whether the data have moved since `rules` were last measured
        plausible=Array(2),  # a range of targets that are known to be no glitches
        rules=rule_base.layout(design),
        vocabulary=vocabulary.layout(n_features, max(design.named, default=0)),
        relevance=relevance.layout(n_features, flips=alone),
        equations=solver.layout(n, max(design.classes, 1)),
        noise=kalman.NOISE,
        pace=pace,
        covariance=Array(n * n),
    )


@kernel
def begin(draft: Struct, n_rows: int, noise: float) -> None:
    """Start on a table. `noise` is a first guess, in the target's unit."""
    draft.stage, draft.at, draft.count, draft.moved = FENCE, 0, n_rows, 0
    draft.rules.n_rules, draft.rules.n_rows, draft.rules.noise = 0, n_rows, noise


@kernel_with()
def step(draft: Struct, table: Matrix, spare: Vector) -> int:
    """Take the next step, and return its cost. If nothing varies, the draft is ready with no rules.

    `table` is overwritten, and `spare` has a value for each of its rows.
    """
    rules, stage, table = draft.rules, draft.stage, table[: max(draft.count, 1)]
    following, n = stage + 1, n_consequents(rules)
    if stage >= REGATHER:
        n = filtering.size(rules, draft.pace)

    if stage == FENCE:
        done, cost = survey.fence(rules, table, spare, draft.at)
    elif stage == VOUCH:
        done, cost = survey.vouch(rules, table, spare, draft.at)
    elif stage == EXCLUDE:
        done, cost = survey.exclude(rules, table, spare, draft.plausible)
    elif stage == MEASURE:
        done, cost = survey.measure(draft, table)
    elif stage == PREPARE:
        done, cost = True, 30 * len(table) * (1 + rules.n_inputs)
        if rules.n_inputs == 0 or rules.scales[0] == 0.0:
            following, draft.count = READY, 0
        else:
            rules.noise = clip(rules.noise / rules.scales[0] ** 2, LEAST_NOISE, 1.0)
            draft.count = survey.prepare(rules, table)
            draft.scouts = SCOUTS if rules.n_inputs > 1 and not rules.n_mfs else 0
            fill(draft.relevance.of[: rules.n_inputs], 1.0)
    elif stage == FRAME:
        done, cost = placement.frame(draft, table)
        following = WIDEN if rules.n_mfs else SCATTER
    elif stage == SCATTER:
        done, cost = placement.scatter(draft, table, spare, draft.scouts > 0)
    elif stage == RECENTRE:
        done, cost = placement.recentre(draft, table)
    elif stage == WIDEN:
        done, cost = (True, 0) if rules.n_mfs else placement.set_widths(draft)
        placement.settle(rules)
    elif stage in (GATHER, REGATHER):
        done, cost = solver.gather(draft, table, n)
    elif stage == START:
        solver.begin_search(draft, n, len(table))
        done, cost = True, 0
    elif stage == SEARCH:
        done, cost = solver.factor(draft, n)
        if done and not solver.judge_ridge(draft, n, len(table)):
            following = SEARCH
    elif stage in (FACTOR, REFACTOR):
        done, cost = solver.factor(draft, n)
    elif stage == SUBSTITUTE:
        done, cost = solver.substitute(draft, n)
        if done:
            rules.noise = solver.noise(draft, n, len(table))
            if not draft.scouts:
                following = REFACTOR if filtering.size(rules, draft.pace) == n else REGATHER
    elif stage == PROBE:
        done, cost = relevance.probe(draft, table)
        following = FRAME
        if done:
            draft.scouts = max(draft.scouts - 1, 0)
    else:
        done, cost = solver.invert(draft, n)
        following = READY
        if done:
            filtering.start(draft)
    draft.stage, draft.at = (following, 0) if done else (stage, draft.at + 1)
    return cost

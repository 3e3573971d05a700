"""Ways to tune the premises in `fit`. Each solves the consequents exactly, by least squares."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from streamts.kernels.learners.absence import SPARSE
from streamts.kernels.learners.anfis import building, solver, survey, training
from streamts.kernels.learners.anfis.rules import n_consequents, n_outputs, n_weights, show
from streamts.kernels.runtime.layout import Matrix, Plan, Struct, Vector

MOST_JOINT_WEIGHTS = 3_000  # a joint step takes time cubic in their number
TRIES = 6  # steps that Levenberg-Marquardt may reject in succession
BLOCK = 1_024  # rows whose gradients are held at once
DECAY, SQUARE_DECAY = 0.9, 0.999  # Adam's


def with_flags(table: Matrix, absence: Struct) -> Matrix:
    """A copy of `table` with 0 for each sparse flag that is absent."""
    return np.where(np.isnan(table) & (absence.kinds == SPARSE), 0.0, table)


class Fit:
    """A fresh model's rules, placed and solved on all rows, while their premises are tuned."""

    def __init__(self, plan: Plan, state: Vector, xs: Matrix, ys: Vector) -> None:
        self._model = plan, state
        draft = plan.layout.view(plan, state).fuzzy.draft
        table = np.empty((len(ys), survey.INPUTS + xs.shape[1]))
        table[:, survey.WEIGHT], table[:, survey.TARGET], table[:, survey.INPUTS :] = 1.0, ys, xs
        self._rules, self._table, self._spare = draft.rules, table, np.empty(len(ys))
        training.begin(plan, state, table)
        self._build(building.FENCE, building.REGATHER)
        self._table = table[: draft.count]
        self._premises = slice(n_consequents(self._rules), n_weights(self._rules, True))

    def epochs(self, optimizer: str, rate: float, batch_size: int) -> Iterator[None]:
        """Run one more epoch each time, without end."""
        if len(self._table) and self._premises.stop > self._premises.start:
            yield from OPTIMIZERS[optimizer](self, rate, batch_size)
        yield from itertools.repeat(None)  # there is nothing more to gain

    def finish(self) -> None:
        if len(self._table):
            self._build(building.REGATHER, building.READY)

    def _build(self, first: int, stop: int) -> None:
        training.build(*self._model, self._table, self._spare, first, stop)

    def _solve(self, choose_prior: bool) -> None:
        noise = self._rules.noise
        self._build(building.GATHER, building.START)
        self._build(building.START if choose_prior else building.FACTOR, building.PROBE)
        if not choose_prior:  # the penalties rest on it
            self._rules.noise = noise

    def _levenberg_marquardt(self, rate: float, batch_size: int) -> Iterator[None]:
        """Damped Gauss-Newton steps on premises and consequents together."""
        if self._premises.stop > MOST_JOINT_WEIGHTS:
            yield from self._adam(rate, batch_size)
            return
        damping = 1.0
        for epoch in itertools.count(1):
            damping = self._step_jointly(damping)
            if damping == 0.0 or epoch.bit_count() == 1:  # a better fit may bear a looser prior
                noise = self._rules.noise
                self._solve(choose_prior=True)
                if damping == 0.0 and self._rules.noise > 0.95 * noise:
                    return
                damping = damping or 1.0
            yield

    def _step_jointly(self, damping: float) -> float:
        """Return the damping for the next step, or 0 if this one gained next to nothing."""
        first, weights = self._premises.start, self._rules.weights[: self._premises.stop]
        ridges, premises = np.empty(len(weights)), weights[first:]
        solver.write_ridges(self._rules, ridges, solver.FREEDOM)
        brake = np.diag(ridges[first:])
        curvature, descent = brake.copy(), -ridges[first:] * premises
        for _ in self._outputs():  # each has its own consequents, which are eliminated
            joint, pull = np.zeros((len(weights), len(weights))), np.zeros(len(weights))
            for gradients, errors in self._linearise(self._table):
                joint += gradients.T @ gradients
                pull += errors @ gradients
            own = joint[:first, :first] + np.diag(ridges[:first])
            follow = np.linalg.solve(own, joint[:first, first:]).T
            curvature += joint[first:, first:] - follow @ joint[:first, first:]
            descent += pull[first:] - follow @ (pull - ridges * weights)[:first]

        def objective() -> float:
            return ridges[first:] @ premises**2 + sum(
                training.squared_error(*self._model, self._table)
                + ridges[:first] @ weights[:first] ** 2
                for _ in self._outputs()
            )

        start, least = premises.copy(), objective()
        for _ in range(TRIES):
            premises[:] = start + np.linalg.solve(curvature + damping * brake, descent)
            self._solve(choose_prior=False)  # exact consequents allow far longer steps
            if (reached := objective()) < least:
                return damping / 4 if reached < (1 - 1e-4) * least else 0.0
            damping = max(8 * damping, 1.0)
        premises[:] = start
        self._solve(choose_prior=False)
        return 0.0

    def _outputs(self) -> Iterator[None]:
        """Let the rules compute each class's score in turn, or else the one target."""
        for c in range(n_outputs(self._rules)):
            show(self._rules, c)
            yield

    def _linearise(self, table: Matrix) -> Iterator[tuple[Matrix, Vector]]:
        for start in range(0, len(table), BLOCK):
            rows = table[start : start + BLOCK]
            gradients, errors = np.empty((len(rows), self._premises.stop)), np.empty(len(rows))
            training.linearise(*self._model, rows, gradients, errors)
            yield gradients, errors

    def _adam(self, rate: float, batch_size: int) -> Iterator[None]:
        mean, square = np.zeros((2, self._premises.stop - self._premises.start))
        counts = itertools.count(1)

        def step(descent: Vector) -> Vector:
            count = next(counts)
            mean[:] += (1 - DECAY) * (descent - mean)
            square[:] += (1 - SQUARE_DECAY) * (descent**2 - square)
            spread = np.sqrt(square / (1 - SQUARE_DECAY**count))
            return rate * mean / (1 - DECAY**count) / (spread + 1e-12)

        return self._descend(step, batch_size)

    def _steepest(self, rate: float, batch_size: int) -> Iterator[None]:
        """Jang's hybrid rule: a step of fixed length down the gradient over all rows."""
        return self._descend(lambda d: rate * d / (np.linalg.norm(d) + 1e-12), len(self._table))

    def _descend(self, step: Callable[[Vector], Vector], batch_size: int) -> Iterator[None]:
        # Each batch samples the whole table evenly, which needs no random numbers.
        n_batches = math.ceil(len(self._table) / batch_size)
        batches = [np.ascontiguousarray(self._table[i::n_batches]) for i in range(n_batches)]
        while True:
            for batch in batches:
                descent = np.zeros(self._premises.stop - self._premises.start)
                for _ in self._outputs():
                    for gradients, errors in self._linearise(batch):
                        descent += errors @ gradients[:, self._premises]
                self._rules.weights[self._premises] += step(descent / len(batch))
            self._solve(choose_prior=False)
            yield


OPTIMIZERS = {"lm": Fit._levenberg_marquardt, "hybrid_adam": Fit._adam, "hybrid": Fit._steepest}

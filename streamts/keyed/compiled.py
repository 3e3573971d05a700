"""Compiled models, as rows of one matrix.

A model's zone is in its plan and not in its state. So keys in different zones share the matrix, and
each is run with the plan for the zone of its first event.
"""

from __future__ import annotations

import bisect
import functools
import itertools
import math
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Self

import numpy as np

from streamts.base.checks import check_horizon
from streamts.base.features import Features
from streamts.base.forecaster import Forecaster
from streamts.kernels.adjust import terms
from streamts.kernels.panel import keyed, timeline, watch
from streamts.kernels.panel.journal import STALE
from streamts.kernels.panel.timeline import STATUSES
from streamts.kernels.runtime.layout import Cube, Ints, Layout, Matrix, Plan, Vector
from streamts.keyed.frames import REFUSALS, Frame
from streamts.keyed.runner import OWN_TIME, BaseRunner, Events, Job, Results, Time, Times
from streamts.time_series.quantiles import Columns

WORDS_PER_THREAD = 500_000  # events times words of state; less is not worth starting a thread for
WORDS_PER_CALL = 10_000_000  # Ctrl-C waits for the calls that are under way
LONG_HISTORY = 64  # steps, beyond which a recent copy is worth its memory


class _Zone(NamedTuple):
    model: Forecaster
    plan: Plan
    spaces: tuple[Any, ...]  # in the plan, for one event's input and output


class CompiledRunner(BaseRunner):
    def __init__(self, job: Job) -> None:
        job = job if job.model._reads_features else job._replace(features=())
        job.model._check_names(job.features)
        super().__init__(job, _layout(job, job.model), 1 + (job.rules.history > LONG_HISTORY))
        self._features = Features(job.features)
        self._zone_at = self.table.layout.fields["line.zone"].start
        self._may_lack = job.rules.window > 0 < job.horizon  # a forecast, until a step closes
        self._zones: dict[int, _Zone] = {}
        self._use(0)

    def asking(self, columns: Columns) -> Self:
        twin = super().asking(columns)
        twin._zones = {}
        twin._use(0)
        return twin

    def _in_zone(self, style: int) -> _Zone:
        if style not in self._zones:
            model = self.job.in_zone(style) if self.job.in_zone and style else self.model
            plan = _layout(self.job, model).new_plan()
            one = plan.layout.view(plan, plan.layout.new_state())
            spaces = one.x, one.xs, one.figures, one.forecasts, one.table.T
            self._zones[style] = _Zone(model, plan, spaces)
        return self._zones[style]

    def _use(self, style: int) -> None:
        """Make `process` use a zone's plan."""
        self._zone, (_, self.plan, spaces) = style, self._in_zone(style)
        self._x, self._xs, self.figures, self._forecasts, self._quantiles = spaces

    def _follow_zone(self, row: int, style: int) -> None:
        states = self.table.states
        if not (zone := int(states.item(row, self._zone_at))):
            states[row, self._zone_at] = zone = style
        if zone != self._zone:
            staged = self._x, self._xs
            self._use(zone)
            self._x[:], self._xs[:] = staged

    @functools.cached_property
    def _process(self) -> Callable[..., tuple[int, int, int, int]]:
        return keyed.process_one.unchecked(self.plan)

    def stage(self, event: Any, xs: Sequence[Any] | None) -> None:
        """Read the features for the next `process`, or refuse them."""
        if xs is not None:
            check_horizon(self.horizon, xs)
        if self.features:
            self._x[:] = self._features.read_known({k: event.get(k) for k in self.features})
            self._xs[:] = self._read_future(xs, None)

    def _read_future(self, xs: Sequence[Any] | None, frame: Frame | None) -> Matrix:
        if isinstance(xs, list) and xs and type(xs[0]) is dict and len(xs[0]) > len(self.features):
            xs = [x and {k: x[k] for k in self.features if k in x} for x in xs]  # whole events
        if xs is None and frame is None:  # one event without a feature may have misnamed it
            return self._features.read_future(None, self.horizon, self._sparse)
        return self._features.read_future(xs, self.horizon, lambda: self._sparse_in(frame))

    def _sparse(self) -> Any:
        """For each feature, whether a key has learned the meaning of its absence."""
        return terms.sparse(self.table.layout, self.table.states)

    def _sparse_in(self, frame: Frame | None) -> Any:
        """A new Panel has only the frame to go by, or the event that is staged."""
        rows = self._x[None] if frame is None else self.read_table(frame)
        return self._sparse() | (2 * np.isnan(rows).sum(axis=0) > len(rows))

    def process(
        self, row: int, position: int, style: int, y: float, result: dict[str, Any]
    ) -> tuple[int, int, int, int]:
        """Take an event, put the forecast in `result`, and return the four outcomes."""
        table = self.table
        if self.job.in_zone:
            self._follow_zone(row, style)
        outcome = self._process(
            self.plan, table.states, table.backups, table.progress, row, position, style, y
        )
        result["forecast"] = forecasts = self._forecasts.tolist()
        if self._may_lack and forecasts[0] != forecasts[0]:
            result["forecast"] = [None] * self.horizon
        if self.places:
            quantiles = self._quantiles.tolist()
            for name, place in self.places.items():
                result[name] = [q if q == q else None for q in quantiles[place]]
        return outcome

    def read_table(self, frame: Frame) -> Matrix:
        table = np.empty((frame.size, len(self.features)))
        for i, name in enumerate(self.features):
            table[:, i] = frame.numbers(name, f"Feature {name!r}", ignore_times=True)
        return table

    def read_futures(self, frame: Frame, xs: Sequence[Any] | None) -> Cube:
        if xs is None:
            return self._read_future(None, frame)[None]
        futures = np.empty((frame.size, self.horizon, len(self.features)))
        for i, future in enumerate(xs):
            try:
                check_horizon(self.horizon, future)
                if self.features:
                    futures[i] = self._read_future(future, frame)
            except REFUSALS as error:
                frame.refuse(i, str(error))
        return futures

    def spread(self, table: Matrix, places: Ints) -> Cube:
        """Futures that take each step's features from a row of `table`, or none for -1."""
        return np.vstack([table, np.full(table.shape[1], math.nan)])[places]

    def learn_many(self, events: Events, frame: Frame) -> Ints:
        unused = self.new_results(0, 0)

        def work(plan: Plan, order: Ints) -> Ints:
            out = unused._replace(outcomes=np.zeros(len(STATUSES), np.int64))
            self._run(plan, keyed.LEARN, events._replace(order=order), unused.tables, out)
            return out.outcomes

        return sum(self._share(work, events), np.zeros(len(STATUSES), np.int64))

    def process_many(self, events: Events, frame: Frame, futures: Cube, out: Results) -> None:
        self._answer(keyed.PROCESS, events, futures, out)

    def answer(self, rows: Ints, out: Results) -> None:
        self._answer(keyed.ANSWER, _all_at(rows, OWN_TIME), None, out)

    def catch_up(self, rows: Ints, *, hush: bool = False) -> None:
        """Bring the live copies up to date. With `hush`, their incidents so far raise no alert."""
        mode, out = keyed.HUSH if hush else keyed.FORECAST, self.new_results(len(rows), 0)
        self._answer(mode, _all_at(rows, OWN_TIME), None, out)

    def recent_errors(self, rows: Ints) -> Vector:
        out, futures = self.new_results(len(rows), 1), np.empty((len(rows), 1, len(self.features)))
        self._answer(keyed.SCORE, _all_at(rows, OWN_TIME), futures, out)
        return out.forecasts[:, 0]

    def forecast_many(self, rows: Ints, starts: Times, futures: Cube | None, out: Results) -> None:
        self._answer(keyed.FORECAST, _all_at(rows, starts), futures, out)

    def _answer(self, mode: int, events: Events, futures: Cube | None, out: Results) -> None:
        if futures is None:
            futures = self._features.read_future(None, out.forecasts.shape[1], self._sparse)[None]
        self._share(
            lambda plan, order: self._run(plan, mode, events._replace(order=order), futures, out),
            events,
        )

    def _run(self, plan: Plan, mode: int, events: Events, futures: Cube, out: Results) -> None:
        outputs = out.outcomes.reshape(-1), *out[1:]
        table = self.table.states, self.table.backups, self.table.progress
        keyed.run_many(plan, *table, mode, *events, futures, *outputs)

    def _share(self, work: Callable[[Plan, Ints], Any], events: Events) -> list[Any]:
        """Do the events of each zone in turn."""
        order, rows, cost = events.order, events.rows, self.table.start
        if not len(events.ys) and len(order):  # a stale copy learns its whole journal
            stale = self.table.column("learned")[rows] == STALE
            cost *= 1 + int(np.mean(self.table.column("length")[rows] * stale))
        if not (self.job.in_zone and len(order)):
            return self._in_threads(work, self.plan, order, rows, cost)
        column = self.table.column("zone")
        if len(events.ys):
            new = order[column[rows[order]] == 0][::-1]
            column[rows[new]] = events.styles[new]
        if not self.table.patience:
            order = order[np.argsort(column[rows[order]], kind="stable")]
        parts = np.split(order, 1 + np.flatnonzero(np.diff(column[rows[order]])))
        plans = [self._in_zone(int(column[rows[part[0]]])).plan for part in parts]
        runs = zip(plans, parts, strict=True)
        return [x for plan, part in runs for x in self._in_threads(work, plan, part, rows, cost)]

    def _in_threads(
        self, work: Callable[[Plan, Ints], Any], plan: Plan, order: Ints, rows: Ints, cost: int
    ) -> list[Any]:
        """Split events, which are grouped by row, among threads. Each has a plan of its own."""
        layout, stop = plan.layout, threading.Event()
        size = WORDS_PER_CALL // cost + 1

        def run(plan: Plan, part: Ints) -> list[Any]:
            starts = itertools.takewhile(lambda _: not stop.is_set(), range(0, len(part), size))
            return [work(plan, part[start : start + size]) for start in starts]

        n_threads = min(_cores(), len(order) * cost // WORDS_PER_THREAD)
        if n_threads < 2 or self.table.patience:  # expiry makes each key depend on all the others
            return run(plan, order)
        keyed.run_many.unchecked(plan)  # compiles once, here
        cuts = [0]
        for middle in (part * len(order) // n_threads for part in range(1, n_threads)):
            cuts.append(_first_of(rows[order[middle]], order, rows, cuts[-1], middle))
        parts = np.split(order, cuts[1:])
        with ThreadPoolExecutor(n_threads) as pool:
            try:
                return [*itertools.chain(*pool.map(run, [layout.new_plan() for _ in parts], parts))]
            finally:
                stop.set()

    def model_of(self, row: int) -> Forecaster:
        model, plan, _ = self._in_zone(int(self.table.states[row, self._zone_at]))
        self.catch_up(np.array([row]))
        series = plan.layout.view(plan, self.table.states[row])
        return model._twin(self.features, series.model._state.copy())


def _layout(job: Job, model: Forecaster) -> Layout:
    n, shares = len(job.features), tuple(job.columns.shares.tolist())
    line, watcher = timeline.layout(job.rules, n), watch.layout(job.judge, n)
    return keyed.layout(line, watcher, model._layout(n), n, job.horizon, shares)


def _all_at(rows: Ints, time: Time | Times) -> Events:
    positions, styles = np.full(len(rows), time[0]), np.full(len(rows), time[1])
    return Events(np.arange(len(rows)), rows, positions, styles, np.empty(0), np.empty((0, 0)))


def _first_of(row: int, order: Ints, rows: Ints, low: int, high: int) -> int:
    """Where the run of events for `row`, which includes `order[high]`, begins."""
    return bisect.bisect_left(order, True, low, high, key=lambda i: rows[i] == row)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

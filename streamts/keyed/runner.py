"""What a Panel's models share, whether they are rows of a matrix or Python objects."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from streamts.kernels.panel import drivers, phase, timeline, watch
from streamts.kernels.panel.clock import NO_STYLE
from streamts.kernels.runtime.layout import Cube, Ints, Layout, Matrix, Struct, Vector
from streamts.keyed.table import Table
from streamts.time_series.quantiles import Columns
from streamts.timegrid.clock import Clock

Time = tuple[int, int]  # a position and a style
Times = tuple[Ints, Ints]  # one of each for every row
OWN_TIME = 0, NO_STYLE  # the step after each key's last
AS_THEY_COME = np.empty(0, np.int64)


class Job(NamedTuple):
    """What a runner is to do."""

    model: Any
    rules: timeline.Rules
    aggregate: str
    features: tuple[Any, ...]
    horizon: int
    columns: Columns  # bounds and quantiles
    judge: Layout | None  # of an incident detector
    max_keys: int
    in_zone: Callable[[int], Any] | None  # the model for times of a style, if their zone matters


class Events(NamedTuple):
    """Many events. `order` lists those to take, in turn; the rest have an item for every event."""

    order: Ints
    rows: Ints
    positions: Ints
    styles: Ints
    ys: Vector
    xs: Any  # as the runner's `read_table` gave them
    hows: Ints = AS_THEY_COME  # see `timeline.ADD`


class Results(NamedTuple):
    outcomes: Ints  # each event's status and position, and its key's last position and style
    forecasts: Matrix
    tables: Cube  # of quantiles, at the shares of the job's columns
    figures: Matrix  # of alerts


class BaseRunner:
    """Keeps the models, and the table whose rows hold their timelines."""

    keeps_objects = False

    def __init__(self, job: Job, layout: Layout, n_backups: int) -> None:
        self.job, self.model, self.features, self.horizon = (
            job,
            job.model,
            job.features,
            job.horizon,
        )
        self.table = Table(layout, job.max_keys, n_backups)
        self.line_plan = layout.declared["line"].new_plan()
        self.places = dict(zip(job.columns.names, job.columns.places.tolist(), strict=True))
        self.figures = np.zeros(len(watch.FIGURES) if job.judge else 0)  # of the last `process`

    def asking(self, columns: Columns) -> Self:
        """A runner of the same keys, whose `forecast_many` gives other quantiles."""
        twin = copy.copy(self)
        twin.job = self.job._replace(columns=columns)
        return twin

    def line(self, row: int) -> Struct:
        return self.line_plan.layout.view(
            self.line_plan, self.table.states[row, self.table.start :]
        )

    def on_lines(self, entry: Callable[..., None], rows: Ints, *args: Any) -> None:
        """Call one of the timeline's entries for many rows."""
        entry(self.line_plan, self.table.states, self.table.start, rows, *args)

    def last_steps(self, rows: Ints, start: Time = OWN_TIME) -> Times:
        """The position and the style of the step that each row's forecast from `start` follows."""
        positions = np.empty(len(rows), np.int64)
        self.on_lines(drivers.last_positions, rows, *start, positions)
        return positions, self.table.column("style")[rows].astype(np.int64)

    def starts(self, rows: Ints, clock: Clock, start: Time | None) -> tuple[Times, Times]:
        """The time that each row forecasts from, and its `last_steps` from there.

        Where silent steps are zeros, they are known as far as the panel has come.
        """
        own = self.last_steps(rows)
        time = start or (self.present(rows, clock) if self.job.rules.zero else OWN_TIME)
        lasts = own[0] if time == OWN_TIME else self.last_steps(rows, time)[0]
        moves = lasts > own[0]
        starts = np.where(moves, time[0], OWN_TIME[0]), np.where(moves, time[1], OWN_TIME[1])
        return starts, (np.where(moves, lasts, own[0]), own[1])

    def present(self, rows: Ints, clock: Clock) -> Time:
        """The step after the latest that a second event bears out, as one time may be wrong."""
        column, window = self.table.column, self.job.rules.window
        lasts = self.positions(rows, column("head")[rows] - window, clock)
        closed = self.positions(rows, column("clock")[rows] - window, clock)
        styles, known = column("style")[rows].astype(np.int64), column("count")[rows] > 1
        places, styles = np.append(lasts, closed[known]), np.append(styles, styles[known])
        order, widths = np.argsort(places), clock.widths(styles)
        borne_out = order[1:][np.diff(places[order]) <= phase.MEMORY * widths[order[1:]]]
        if not len(borne_out):
            return OWN_TIME
        latest = borne_out[-1]
        return int(places[latest] + widths[latest]), int(styles[latest])

    def positions(self, rows: Ints, steps: Any, clock: Clock) -> Ints:
        """Where a step of each row lies."""
        offsets, styles = (self.table.column(name)[rows] for name in ("offset", "style"))
        return offsets.astype(np.int64) + steps.astype(np.int64) * clock.widths(styles)

    def close(self, rows: Ints, time: Time) -> Any:
        """Close the steps before a time. Return a mask of the rows that have news."""
        moved = np.zeros(len(rows), np.int64)
        self.on_lines(drivers.advance, rows, *time, moved)
        return moved > 0

    def read_steps(self, rows: Ints, steps: Any) -> tuple[Ints, Matrix]:
        """For a step of each row: its slot in the journal or -1, and its value and features.

        A step that has settled, or had no event, has NaN for each.
        """
        width = len(self.line_plan.layout.declared["values"].value)
        found, values = np.empty(len(rows), np.int64), np.empty((len(rows), width))
        self.on_lines(drivers.read_steps, rows, np.ascontiguousarray(steps, float), found, values)
        starts, n_slots = self.table.column("start")[rows], self.table.column("entries").shape[1]
        return np.where(found < 0, -1, (found + starts.astype(np.int64)) % n_slots), values

    def numbers(self, xs: Any, k: int) -> Vector:
        """The values of a feature in a table that `read_table` gave."""
        if isinstance(xs, np.ndarray):
            return xs[:, k]
        return np.array([(x or {}).get(self.features[k]) for x in xs], float)

    def new_results(self, n: int, horizon: int) -> Results:
        shapes = (n, horizon), (n, horizon, len(self.job.columns.shares)), (n, len(self.figures))
        return Results(np.full((n, 4), timeline.INVALID), *(np.full(s, np.nan) for s in shapes))

"""Models that run in Python, one object for each key: River's forecasters, and pipelines."""

from __future__ import annotations

import contextlib
import copy
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from river.base import unwrap_estimator

from streamts.anomaly.incidents import ask
from streamts.base import wrapped
from streamts.base.checks import check_horizon
from streamts.base.features import Features, rows_as_dicts
from streamts.base.forecaster import Forecaster
from streamts.kernels.panel import steps, timeline, watch
from streamts.kernels.panel.timeline import INVALID, STATUSES
from streamts.kernels.panel.waiting import DOUBTED
from streamts.kernels.runtime.layout import Ints, Layout, Vector
from streamts.keyed.frames import REFUSALS, Frame
from streamts.keyed.runner import OWN_TIME, BaseRunner, Events, Job, Results, Time, Times

MODEL, LAST = range(2)
PLACES = {steps.HELD: 2, steps.PENDING: 3}


class ObjectRunner(BaseRunner):
    """A row's objects are its model, its last value, and the `y` and `x` of the events put by.

    Features may be of any kind, and stay in Python. Those of open steps have to be numbers.
    """

    keeps_objects = True

    def __init__(self, job: Job) -> None:
        self._gathered = Features(job.features if job.rules.window else ())
        line = timeline.layout(job.rules, len(self._gathered.names))
        watcher = watch.layout(job.judge, len(job.features), job.rules.zero)
        super().__init__(job, _layout(line, watcher))
        self._foreign = not isinstance(unwrap_estimator(job.model), Forecaster)
        self._watch_plan = watcher.new_plan()
        self._watch = slice(line.size, None)  # its words in a row
        view = line.view(self.line_plan, line.new_state())
        self._event, self._due, self._notes = view.event, view.due, view.notes
        self._at = {name: field.start for name, field in line.fields.items()}
        self._x: Any = None
        self._xs: Any = None

    @functools.cached_property
    def _offered(self) -> Vector:
        layout = self._watch_plan.layout
        return layout.view(self._watch_plan, layout.new_state()).judge.course.offered

    @functools.cached_property
    def _admit(self) -> Callable[..., tuple[int, int, int, int]]:
        return timeline.admit_one.unchecked(self.line_plan)

    def stage(self, event: Any, xs: Sequence[Any] | None) -> None:
        self._x, self._xs = self._select(event), self._read_future(xs)

    def _select(self, event: Any) -> dict[Any, Any] | None:
        """The features that have a value. River's models know a missing one by its absence."""
        values = ((name, event.get(name)) for name in self.features)
        x = {name: value for name, value in values if not _is_missing(value)}
        for name, value in x.items():
            if isinstance(value, float) and math.isinf(value):
                raise ValueError(f"Feature {name!r} is infinite.")
        return x or None

    def _read_future(self, xs: Sequence[Any] | None) -> list[Any] | None:
        check_horizon(self.horizon, xs)
        if xs is None or not self.features:
            return None
        return [self._select(x or {}) or {} for x in rows_as_dicts(xs, self.features)]

    def process(
        self, row: int, position: int, style: int, y: float, result: dict[str, Any]
    ) -> tuple[int, int, int, int]:
        outcome = self._take(row, position, style, float(y), self._x)
        try:
            forecasts, *quantiles = self._answer(row, self._xs, self.figures)
        except Exception as error:  # the event is learned, whatever became of its forecast
            forecasts, *quantiles = self._unknown(self.horizon)
            result["error"] = f"The model could not forecast: {error!r}"
        result["forecast"] = forecasts
        for name, place in self.places.items():
            result[name] = list(quantiles[place])
        return outcome

    def _take(
        self, row: int, position: int, style: int, y: float, x: Any
    ) -> tuple[int, int, int, int]:
        words, kept = self.table.states[row], list(self.table.objects.get(row) or [None] * 4)
        model, before = kept[MODEL], words.copy()
        self._event[0] = y
        if self._gathered.names:
            self._event[1 : steps.WITHIN] = self._gathered.read_known(x or {})
        outcome = self._admit(self.line_plan, words, self.table.progress, position, style)
        put_by = PLACES.get(self._notes.item(steps.KEPT))
        if model is not None and x and (put_by or not all(map(_is_number, x.values()))):
            try:  # a transformer that fails while it learns may be left half updated
                wrapped.check_features(model, x)
            except Exception as error:
                words[:] = before
                raise _refused(error) from error
        try:
            self._catch_up(words, kept, (y, x))
            if put_by:
                kept[put_by] = y, x
        finally:
            self._keep(row, kept)
        return outcome

    def _keep(self, row: int, kept: list[Any]) -> None:
        word = self.table.states[row].item
        model, last, held, pending = kept
        held, pending = word(self._at["holding"]) and held, word(self._at["pending"]) and pending
        self.table.objects[row] = model, last, held or None, pending or None

    def _catch_up(self, words: Vector, kept: list[Any], current: Any = None) -> None:
        """Learn the steps that the timeline has made due."""
        if self._notes[steps.AFRESH]:
            kept[MODEL], kept[LAST], words[self._watch] = copy.deepcopy(self.model), None, 0.0
        for times, _, source, y, *numbers in self._due[: int(self._notes[steps.N_DUE])].tolist():
            x = self._select(dict(zip(self.features, numbers, strict=True))) if numbers else None
            if source >= steps.CURRENT:
                y, x = current if source == steps.CURRENT else kept[PLACES[source]]
            for _ in range(int(times)):
                try:
                    self._step(words, kept, y, x, source == steps.SILENCE)
                except Exception as error:
                    if source == steps.CURRENT:  # the step stays open for a corrected event
                        words[[self._at["step"], self._at["count"]]] -= 1.0
                        raise _refused(error) from error
                    self._step(words, kept, math.nan, None, False)  # too late to report

    def _step(self, words: Vector, kept: list[Any], y: float, x: Any, silent: bool) -> None:
        model, last = kept[:2]
        watched = self.job.judge is not None
        expected = ask(model, x, self._offered) if watched and last is not None else math.nan
        kept[LAST] = self._learn(model, last, y, x)
        if watched:
            watch.judge_one(self._watch_plan, words[self._watch], y, expected, silent)

    def _shown(self, row: int, start: Time = OWN_TIME) -> tuple[Vector, Sequence[Any]]:
        """A row's words and objects as forecasts see them: copies, if they have to go further."""
        words, kept = self.table.states[row], self.table.objects[row]
        if start != OWN_TIME or words[self._at["pending"]] > DOUBTED:
            words, kept = words.copy(), [copy.deepcopy(kept[MODEL]), *kept[1:]]
            timeline.bring_one(self.line_plan, words, *start)
            self._catch_up(words, kept)
        return words, kept

    def _learn(self, model: Any, last: float | None, y: float, x: Any) -> float | None:
        """Take a step, and return the last value that was not missing."""
        if y != y and last is not None and self._foreign and wrapped.forecast(model, 1) is None:
            y = last  # the model has no forecast to stand in yet, and must not lose its phase
        wrapped.learn(model, y, x)
        return y if y == y else last

    def _answer(self, row: int, xs: Any, figures: Vector) -> list[Any]:
        words, kept = self._shown(row)
        self._report(row, words, figures)
        return self._forecast(words, kept, self.horizon, xs)

    def _report(self, row: int, shown: Vector, figures: Vector) -> None:
        if self.job.judge:
            ours = self.table.states[row, self._watch]
            watch.report_one(self._watch_plan, ours, shown[self._watch], figures)

    def _forecast(self, words: Vector, kept: Sequence[Any], horizon: int, xs: Any) -> list[Any]:
        """A list of forecasts, and then one for each share."""
        model, last = kept[:2]
        if self.job.rules.window and not words[self._at["marks"] + steps.STARTED]:
            return self._unknown(horizon)
        forecasts = wrapped.forecast(model, horizon, xs)
        lists = [[last] * horizon if forecasts is None else [*map(_finite, forecasts)]]
        if shares := self.job.columns.shares.tolist():
            table = model.forecast_quantiles(horizon, shares, xs)
            lists += [[_finite(step[i]) for step in table] for i in range(len(shares))]
        return lists

    def _unknown(self, horizon: int) -> list[Any]:
        return [[None] * horizon for _ in range(1 + len(self.job.columns.shares))]

    def read_table(self, frame: Frame) -> list[Any]:
        return self._read_each(frame, frame.dicts(self.features), self._select)

    def read_futures(self, frame: Frame, xs: Sequence[Any] | None) -> list[Any]:
        return [None] * frame.size if xs is None else self._read_each(frame, xs, self._read_future)

    def _read_each(self, frame: Frame, items: Sequence[Any], read: Callable[..., Any]) -> list[Any]:
        results = [None] * len(items)
        for i, item in enumerate(items):
            try:
                results[i] = read(item)
            except REFUSALS as error:
                frame.refuse(i, str(error))
        return results

    def spread(self, table: list[Any], places: Ints) -> list[Any]:
        return [[(i >= 0 and table[i]) or {} for i in steps] for steps in places.tolist()]

    def _take_nth(self, events: Events, frame: Frame, i: int) -> tuple[int, int, int, int]:
        row, position, style, y = (column[i].item() for column in events[1:5])
        try:
            return self._take(row, position, style, y, events.xs[i])
        except REFUSALS as error:
            frame.refuse(i, str(error))
            return INVALID, position, 0, 0

    def learn_many(self, events: Events, frame: Frame) -> Ints:
        counts = np.zeros(len(STATUSES), np.int64)
        for i in events.order.tolist():
            counts[status := self._take_nth(events, frame, i)[0]] += 1
            if self.job.judge and status != INVALID:
                self._report(events.rows[i], self._shown(events.rows[i])[0], self.figures)
        return counts

    def process_many(self, events: Events, frame: Frame, futures: Any, out: Results) -> None:
        for i in events.order.tolist():
            out.outcomes[i] = self._take_nth(events, frame, i)
            try:
                if out.outcomes[i, 0] != INVALID:
                    _write(out, i, self._answer(events.rows[i], futures[i], out.figures[i]))
            except Exception as error:
                frame.refuse(i, f"The model could not forecast: {error!r}")

    def advance(self, rows: Ints, time: Time, out: Results) -> None:
        lasts, styles = self.last_steps(rows, time)
        out.outcomes[:] = np.column_stack([np.full(len(rows), timeline.OK), lasts, lasts, styles])
        for i, row in enumerate(rows.tolist()):
            kept = list(self.table.objects[row])
            timeline.bring_one(self.line_plan, self.table.states[row], *time)
            self._catch_up(self.table.states[row], kept)
            self._keep(row, kept)
            with contextlib.suppress(Exception):  # one key's model must not stop the others
                _write(out, i, self._answer(row, None, out.figures[i]))

    def forecast_many(self, rows: Ints, starts: Times, futures: Any, out: Results) -> None:
        for i, row in enumerate(rows.tolist()):
            start = starts[0].item(i), starts[1].item(i)
            xs = None if futures is None else futures[i]
            _write(out, i, self._forecast(*self._shown(row, start), out.forecasts.shape[1], xs))

    def model_of(self, row: int) -> Any:
        return copy.deepcopy(self._shown(row)[1][MODEL])


def _write(out: Results, i: int, lists: list[Any]) -> None:
    columns = np.array(lists, np.float64)
    out.forecasts[i], out.tables[i] = columns[0], columns[1:].T


@functools.lru_cache(maxsize=64)
def _layout(line: Layout, watcher: Layout) -> Layout:
    return Layout("objects", line=line, watch=watcher)


def _refused(error: Exception) -> ValueError:
    return ValueError(f"The model refused the event: {error!r}")


def _is_number(value: Any) -> bool:
    return isinstance(value, float | int)


def _is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _finite(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None

"""Models that run in Python, one object for each key: River's forecasters, and pipelines."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from river.base import unwrap_estimator

from streamts.base import wrapped
from streamts.base.checks import check_horizon
from streamts.base.features import rows_as_dicts
from streamts.base.forecaster import Forecaster
from streamts.kernels.panel import timeline
from streamts.kernels.panel.timeline import HELD, INVALID, OK, STATUSES
from streamts.kernels.runtime.layout import Cube, Ints, Layout, Matrix
from streamts.keyed.frames import REFUSALS, Frame
from streamts.keyed.runner import BaseRunner, Events, Results
from streamts.keyed.table import Table


class ObjectRunner(BaseRunner):
    """A row's objects are its model, its last value, and the `y` and `x` that it holds, if any."""

    keeps_objects = True

    def __init__(
        self, model: Any, line: Layout, features: tuple[Any, ...], horizon: int, max_keys: int
    ) -> None:
        super().__init__(model, Table(_layout(line), max_keys), features, horizon)
        self._objects = self.table.objects
        self._foreign = not isinstance(unwrap_estimator(model), Forecaster)
        self._x: Any = None
        self._xs: Any = None

    @functools.cached_property
    def _admit(self) -> Callable[..., tuple[int, int, bool, int, int]]:
        return timeline.admit_one.unchecked(self.plan)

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
    ) -> tuple[int, int]:
        outcome = self._take(row, position, style, float(y), self._x)
        try:
            result |= self._forecast(row, self.horizon, self._xs)
        except Exception as error:  # the event is learned, whatever became of its forecast
            result |= {name: [None] * self.horizon for name in ["forecast", *self.bound_names]}
            result["error"] = f"The model could not forecast: {error!r}"
        return outcome

    def _take(self, row: int, position: int, style: int, y: float, x: Any) -> tuple[int, int]:
        model, last, held = self._objects.get(row) or (None, None, None)
        if model is not None and x and not all(isinstance(v, float | int) for v in x.values()):
            try:  # a transformer that fails while it learns may be left half updated
                wrapped.check_features(model, x)
            except Exception as error:
                raise _refused(error) from error
        status, at, afresh, before_held, gap = self._admit(
            self.plan, self.table.states, self.table.progress, row, position, style
        )
        if afresh:
            model, last = copy.deepcopy(self.model), None
        if held and before_held >= 0:
            self._fill(model, last, before_held)
            try:
                last = self._learn(model, last, *held)
            except Exception:  # too late to report, so its step is missing
                gap += 1
        if status == HELD:
            held = y, x
        elif held and not self.line(row).holding:
            held = None
        try:
            if status == OK:
                self._fill(model, last, gap)
                last = self._learn(model, last, y, x)
        except Exception as error:
            line = self.line(row)  # the step stays open for a corrected event
            line.step, line.count = line.step - 1, line.count - 1
            raise _refused(error) from error
        finally:
            self._objects[row] = model, last, held
        return status, at

    def _fill(self, model: Any, last: float | None, gap: int) -> None:
        for _ in range(gap):
            self._learn(model, last, math.nan, None)

    def _learn(self, model: Any, last: float | None, y: float, x: Any) -> float | None:
        """Take a step, and return the last value that was not missing."""
        if y != y and last is not None and self._foreign and wrapped.forecast(model, 1) is None:
            y = last  # the model has no forecast to stand in yet, and must not lose its phase
        wrapped.learn(model, y, x)
        return y if y == y else last

    def _forecast(self, row: int, horizon: int, xs: Any) -> dict[str, list[float | None]]:
        model, last, _ = self._objects[row]
        if self.bound_names:
            steps = model.forecast_interval(horizon, xs)
            return {
                name: [_finite(s[name]) for s in steps] for name in ["forecast", *self.bound_names]
            }
        forecasts = wrapped.forecast(model, horizon, xs)
        return {"forecast": [last] * horizon if forecasts is None else [*map(_finite, forecasts)]}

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

    def _take_nth(self, events: Events, frame: Frame, i: int) -> tuple[int, int]:
        row, position, style, y = (column[i].item() for column in events[1:5])
        try:
            return self._take(row, position, style, y, events.xs[i])
        except ValueError as error:
            frame.refuse(i, str(error))
            return INVALID, position

    def learn_many(self, events: Events, frame: Frame) -> Ints:
        statuses = [self._take_nth(events, frame, i)[0] for i in events.order.tolist()]
        return np.bincount(np.array(statuses, np.int64), minlength=len(STATUSES))

    def process_many(self, events: Events, frame: Frame, futures: Any, out: Results) -> None:
        for i in events.order.tolist():
            status, at = self._take_nth(events, frame, i)
            out.outcomes[i] = status, at, *self.last_step(events.rows[i])
            try:
                self._write(events.rows[i], futures[i], out.forecasts[i], out.bounds[i])
            except Exception as error:
                if status != INVALID:
                    frame.refuse(i, f"The model could not forecast: {error!r}")

    def forecast_many(self, rows: Ints, horizon: int, futures: Any) -> tuple[Matrix, Cube]:
        forecasts, bounds = self.new_forecasts(len(rows), horizon)
        for i, row in enumerate(rows.tolist()):
            self._write(row, None if futures is None else futures[i], forecasts[i], bounds[i])
        return forecasts, bounds

    def _write(self, row: int, xs: Any, forecasts: Any, bounds: Any) -> None:
        columns = np.array(list(self._forecast(row, len(forecasts), xs).values()), np.float64)
        forecasts[:], bounds[:] = columns[0], columns[1:].T

    def model_of(self, row: int) -> Any:
        return copy.deepcopy(self._objects[row][0])


@functools.lru_cache(maxsize=64)
def _layout(line: Layout) -> Layout:
    return Layout("objects", line=line)


def _refused(error: Exception) -> ValueError:
    return ValueError(f"The model refused the event: {error!r}")


def _is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _finite(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None

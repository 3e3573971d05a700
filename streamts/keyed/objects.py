"""Models that run in Python, one object for each key: River's forecasters, and pipelines."""

from __future__ import annotations

import contextlib
import copy
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from river.base import unwrap_estimator

from streamts.anomaly.incidents import ask
from streamts.base import wrapped
from streamts.base.checks import check_horizon
from streamts.base.features import Features, rows_as_dicts
from streamts.base.forecaster import Forecaster
from streamts.kernels.panel import drivers, timeline, watch
from streamts.kernels.panel.journal import NEVER, STALE, STEP
from streamts.kernels.panel.keyed import CHECKPOINT
from streamts.kernels.panel.phase import MEMORY
from streamts.kernels.panel.timeline import ADD, DUPLICATE, INVALID, LATE, REVISED, STATUSES
from streamts.kernels.runtime.layout import Ints, Layout, Vector
from streamts.keyed.frames import REFUSALS, Frame
from streamts.keyed.runner import OWN_TIME, BaseRunner, Events, Job, Results, Times

Outcome = tuple[int, int, int, int]  # as `keyed.process_one` gives it


class Copy(NamedTuple):
    """A copy of a key's model."""

    held: list[Any]  # the model, and its last value that was not missing
    watch: Vector


class ObjectRunner(BaseRunner):
    """A row's objects are its checkpoint, its live copy, and the features of its steps by number.

    Features may be of any kind, and stay in Python. Those to be aggregated have to be numbers.
    """

    keeps_objects = True

    def __init__(self, job: Job) -> None:
        self._gathered = Features(() if job.rules.lead is None else job.features)
        line = timeline.layout(job.rules, len(self._gathered.names))
        watcher = watch.layout(job.judge, len(job.features))
        super().__init__(job, _layout(line, watcher), 1)
        self._foreign = not isinstance(unwrap_estimator(job.model), Forecaster)
        self._watch_plan = watcher.new_plan()
        view = line.view(self.line_plan, line.new_state())
        self._event, self._values = view.event, view.values
        self._at = {name: field.start for name, field in line.fields.items()}
        self._x: Any = None
        self._xs: Any = None
        self._refusals: dict[tuple[int, float], Exception] = {}  # by row and step

    @functools.cached_property
    def _offered(self) -> Vector:
        layout = self._watch_plan.layout
        return layout.view(self._watch_plan, layout.new_state()).judge.course.offered

    @functools.cached_property
    def _entries(self) -> list[Callable[..., Any]]:
        plan = self.line_plan
        entries = drivers.admit_one, drivers.settle_one, drivers.survey, drivers.run_after
        return [functools.partial(entry.unchecked(plan), plan) for entry in entries]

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
    ) -> Outcome:
        outcome = self._take_now(row, position, style, float(y), self._x)
        try:
            forecasts, *quantiles = self._answer(row, self._xs, self.figures)
        except Exception as error:  # the event is learned, whatever became of its forecast
            forecasts, *quantiles = self._unknown(self.horizon)
            result["error"] = f"The model could not forecast: {error!r}"
        result["forecast"] = forecasts
        for name, place in self.places.items():
            result[name] = list(quantiles[place])
        return outcome

    # The journal

    def _line(self, row: int) -> Vector:
        return self.table.states[row, self.table.start :]

    def _take_now(self, row: int, position: int, style: int, y: float, x: Any) -> Outcome:
        """Take an event and learn it. If the model refuses it, all is as it was."""
        line, xs = self._line(row), self._objects(row)[2]
        before, known = line.copy(), xs.copy()
        self._refusals.clear()
        status, at, step = self._admit(row, position, style, y, x, ADD)
        try:
            last = self._catch_up(row)
            if error := self._refusals.get((row, step)):
                raise _refused(error) from error
        except BaseException:  # Ctrl-C too, which would leave the journal with no room
            line[:] = before
            line[self._at["learned"]] = STALE
            self.table.objects[row][2] = known
            raise
        self._settle(row)
        return status, at, last, int(line.item(self._at["style"]))

    def _objects(self, row: int) -> list[Any]:
        if row not in self.table.objects:
            self.table.objects[row] = [None, None, {}]
        return self.table.objects[row]

    def _admit(
        self, row: int, position: int, style: int, y: float, x: Any, how: int
    ) -> tuple[int, int, float]:
        """Put an event in the journal. Return its status, and its step's position and number."""
        line, (_, live, xs) = self._line(row), self._objects(row)
        self._event[0] = y
        if self._gathered.names:
            self._event[1:] = self._gathered.read_known(x or {})
        elif live and x and not all(map(_is_number, x.values())):
            try:  # a transformer that fails while it learns may be left half updated
                wrapped.check_features(live[0], x)
            except Exception as error:
                raise _refused(error) from error
        status, at = self._entries[0](line, self.table.progress, position, style, how)
        width = self.job.rules.width if style else self.job.rules.stride
        step = float((at - int(line.item(self._at["offset"]))) // (width or 1))
        if self.features and not self._gathered.names and status not in (LATE, INVALID):
            if line.item(self._at["length"]) == 1 and status == timeline.OK:
                xs.clear()  # the key may have begun again
            old = xs.get(step)
            new = (old | (x or {}) if old and how == ADD else x) or None
            if new != old and step > line.item(self._at["settled"]):
                xs[step] = new
                if step <= line.item(self._at["learned"]):
                    line[self._at["learned"]] = STALE
                status = REVISED if status == DUPLICATE else status
        return status, at, step

    def _settle(self, row: int) -> None:
        line, settle, kept = self._line(row), self._entries[1], self.table.objects[row]
        if (step := settle(line, False)) > NEVER:
            words, done = self.table.backups[CHECKPOINT, row], line.item(self._at["settled"])
            if done == NEVER:
                kept[0], words[:] = self._fresh(), 0.0
            self._teach(row, Copy(kept[0], words), done, step)
            settle(line, True)
            kept[2].pop(step, None)
        if len(kept[2]) > line.item(self._at["length"]):  # an entry was dropped
            rows = np.array([row])
            steps = self.table.column("entries")[self.table.entry_slots(rows)][:, STEP].tolist()
            kept[2] = {step: kept[2][step] for step in steps if step in kept[2]}

    # The copies

    def _fresh(self) -> list[Any]:
        return [copy.deepcopy(self.model), None]

    def _live(self, row: int) -> Copy:
        return Copy(self.table.objects[row][1], self.table.states[row, : self.table.start])

    def _catch_up(self, row: int, last: float | None = None) -> int:
        """Teach the live copy up to the last closed step, or `last`. Return where the first is."""
        line, kept, at = self._line(row), self.table.objects[row], self._at["learned"]
        closed, _, position, begun, stale = self._entries[2](line, *OWN_TIME)
        last = closed if last is None else last
        if stale or line.item(at) > last:
            line[at] = done = line.item(self._at["settled"])
            kept[1] = self._fresh() if done == NEVER else copy.deepcopy(kept[0])
            self._live(row).watch[:] = 0.0 if done == NEVER else self.table.backups[CHECKPOINT, row]
        if begun and (done := line.item(at)) < last:
            line[at] = STALE  # in case of Ctrl-C
            line[at] = self._teach(row, self._live(row), done, last)
        return position

    def _teach(self, row: int, learner: Copy, done: float, last: float) -> float:
        """As `keyed._teach`. A step that the model refuses is missing, and is noted."""
        line, xs = self._line(row), self.table.objects[row][2]
        mutes = self.table.column("mutes")[row]
        while done < last:
            times, done, is_entry = self._entries[3](line, done, last)
            y, x = self._values.item(0), self._features_of(xs, done) if is_entry else None
            silent = not is_entry and done == last <= line.item(self._at["until"])
            for step in range(int(done) - times + 1, int(done) + 1):
                muted = watch.is_muted(mutes, step)
                try:
                    self._step(learner, y, x, step, silent, muted)
                except Exception as error:
                    self._refusals[row, float(step)] = error
                    with contextlib.suppress(Exception):  # it may refuse its own forecast too
                        self._step(learner, math.nan, None, step, False, muted)
        return done

    def _features_of(self, xs: dict[float, Any], step: float) -> Any:
        """Those of the entry that was just read."""
        if self._gathered.names:
            return self._select(dict(zip(self.features, self._values[1:].tolist(), strict=True)))
        return xs.get(step)

    def _step(
        self, learner: Copy, y: float, x: Any, step: float, silent: bool, muted: bool
    ) -> None:
        model, last = learner.held
        watched = self.job.judge is not None
        expected = ask(model, x, self._offered) if watched and last is not None else math.nan
        learner.held[1] = self._learn(model, last, math.nan if muted else y, x)
        if watched:
            watch.judge_one(self._watch_plan, learner.watch, y, expected, step, silent, muted)

    def _learn(self, model: Any, last: float | None, y: float, x: Any) -> float | None:
        """Take a step, and return the last value that was not missing."""
        if y != y and last is not None and self._foreign and wrapped.forecast(model, 1) is None:
            y = last  # the model has no forecast to stand in yet, and must not lose its phase
        wrapped.learn(model, y, x)
        return y if y == y else last

    # Answers

    def _answer(self, row: int, xs: Any, figures: Vector) -> list[Any]:
        """For a live copy that has caught up."""
        self._report(row, figures)
        begun = self._line(row).item(self._at["learned"]) > NEVER
        return self._forecast(self._live(row), self.horizon, xs, begun)

    def _report(self, row: int, figures: Vector, *, hush: bool = False) -> None:
        if self.job.judge:
            last, sure, *_ = self._entries[2](self._line(row), *OWN_TIME)
            words, heard = self._live(row).watch, self.line(row).heard
            watch.report_one(self._watch_plan, words, heard, last if hush else sure, figures)

    def _forecast(self, learner: Copy, horizon: int, xs: Any, begun: bool) -> list[Any]:
        """A list of forecasts, and then one for each share."""
        if not begun:
            return self._unknown(horizon)
        model, last = learner.held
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

    def learn_many(self, events: Events, frame: Frame) -> Ints:
        """The live copies wait until the end, so each refusal is traced back to its row."""
        statuses, origins = np.full(frame.size, -1), {}
        self._refusals.clear()
        for i in events.order.tolist():
            row, position, style, y = _nth(events, i)
            how = events.hows.item(i) if len(events.hows) else ADD
            try:
                statuses[i], _, step = self._admit(row, position, style, y, events.xs[i], how)
                origins[row, step] = i
                self._settle(row)
            except REFUSALS as error:
                statuses[i] = INVALID
                frame.refuse(i, str(error))
        self.catch_up(np.unique(events.rows[events.order]))
        for place in self._refusals.keys() & origins.keys():
            statuses[origins[place]] = INVALID
            frame.refuse(origins[place], str(_refused(self._refusals[place])))
        return np.bincount(statuses[statuses >= 0], minlength=len(STATUSES))

    def process_many(self, events: Events, frame: Frame, futures: Any, out: Results) -> None:
        for i in events.order.tolist():
            row, position, style, y = _nth(events, i)
            try:
                out.outcomes[i] = self._take_now(row, position, style, y, events.xs[i])
            except REFUSALS as error:
                frame.refuse(i, str(error))
            try:
                if out.outcomes[i, 0] != INVALID:
                    _write(out, i, self._answer(row, futures[i], out.figures[i]))
            except Exception as error:
                frame.refuse(i, f"The model could not forecast: {error!r}")

    def answer(self, rows: Ints, out: Results) -> None:
        lasts, styles = self.last_steps(rows)
        out.outcomes[:] = np.column_stack([np.full(len(rows), timeline.OK), lasts, lasts, styles])
        for i, row in enumerate(rows.tolist()):
            self._catch_up(row)
            with contextlib.suppress(Exception):  # one key's model must not stop the others
                _write(out, i, self._answer(row, None, out.figures[i]))

    def catch_up(self, rows: Ints, *, hush: bool = False) -> None:
        for row in rows[self.table.column("count")[rows] > 0].tolist():
            self._catch_up(row)
            if hush:
                self._report(row, self.figures, hush=True)

    def forecast_many(self, rows: Ints, starts: Times, futures: Any, out: Results) -> None:
        for i, row in enumerate(rows.tolist()):
            self._catch_up(row)
            line, shown = self._line(row), self._live(row)
            last, _, _, begun, _ = self._entries[2](line, starts[0].item(i), starts[1].item(i))
            if begun and (done := line.item(self._at["learned"])) < last:
                shown = copy.deepcopy(shown)
                self._teach(row, shown, done, last)
            xs = None if futures is None else futures[i]
            _write(out, i, self._forecast(shown, out.forecasts.shape[1], xs, begun))

    def recent_errors(self, rows: Ints) -> Vector:
        return np.array([*map(self._recent_error, rows.tolist())])

    def _recent_error(self, row: int) -> float:
        """As `keyed._score`."""
        line, errors = self._line(row), []
        steps = self.table.column("entries")[self.table.entry_slots(np.array([row]))][:, STEP]
        steps = steps[self.line(row).strays :]
        steps = steps[steps <= self._entries[2](line, *OWN_TIME)[0]]
        is_first = line.item(self._at["settled"]) == NEVER  # it has no forecast
        for step in steps[int(is_first) :][-MEMORY:].tolist():
            self._catch_up(row, step - 1)
            self._entries[3](line, step - 1, step)
            y, x = self._values.item(0), self._features_of(self.table.objects[row][2], step)
            forecast = self._forecast(self._live(row), 1, x and [x], True)[0][0]
            errors += [] if forecast is None or y != y else [abs(y - forecast)]
        line[self._at["learned"]] = STALE
        return sum(errors) / len(errors) if errors else math.nan

    def model_of(self, row: int) -> Any:
        self._catch_up(row)
        return copy.deepcopy(self._live(row).held[0])


def _nth(events: Events, i: int) -> tuple[int, int, int, float]:
    return events.rows.item(i), events.positions.item(i), events.styles.item(i), events.ys.item(i)


def _write(out: Results, i: int, lists: list[Any]) -> None:
    columns = np.array(lists, np.float64)
    out.forecasts[i], out.tables[i] = columns[0], columns[1:].T


@functools.lru_cache(maxsize=64)
def _layout(line: Layout, watcher: Layout) -> Layout:
    return Layout("objects", watch=watcher, line=line)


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

from __future__ import annotations

import contextlib
import copy
import datetime as dt
import functools
import operator
import re
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar, cast

import numpy as np

from streamts import state
from streamts.base.checks import LARGEST, check_count, check_number
from streamts.base.forecaster import Forecaster
from streamts.base.wrapped import check_forecaster
from streamts.kernels.panel import timeline
from streamts.kernels.panel.timeline import INVALID, STATUSES
from streamts.keyed import batches, frames, snapshots
from streamts.keyed.compiled import CompiledRunner
from streamts.keyed.frames import REFUSALS, Frame
from streamts.keyed.objects import ObjectRunner
from streamts.keyed.runner import Events, Results, bound_names
from streamts.keyed.seasons import seasons_of
from streamts.keyed.table import Key, check_key
from streamts.state.container import VERSION
from streamts.state.models import Storable
from streamts.timegrid import frequency
from streamts.timegrid.clock import Clock

MAX_HORIZON = 100_000
MAX_GAP = 1_000_000
MAX_CELLS = 10_000_000  # words that settings alone may make a panel allocate
_SETTINGS = (
    *("model", "freq", "horizon", "key", "time", "target", "features"),
    *("tz", "time_unit", "max_gap", "expire_after", "max_keys"),
)
Method = TypeVar("Method", bound=Callable[..., Any])


def _in_turn(method: Method) -> Method:
    @functools.wraps(method)
    def locked(self: Panel, *args: Any, **options: Any) -> Any:
        with self._lock:
            return method(self, *args, **options)

    return cast(Method, locked)


class Panel(Storable):
    """One forecaster for each key of a stream, kept on event time.

    Each event goes to its nearest step, and steps that were skipped count as missing. A key learns
    each step once, so a replay changes nothing. Threads that share a panel take turns.

    Parameters
    ----------
    model
        A forecaster, or a pipeline that ends in one. Each key gets a fresh clone.
    freq
        The time between steps: pandas' spelling ("15min", "h", "B", "MS") or a timedelta. If the
        times are plain numbers, it may be the distance between them.
    horizon
        How many steps `process` forecasts.
    key, time, target, features
        The fields of an event that the panel reads. It ignores any others.
    tz
        The name of a time zone. Times without one are taken to be in it, and results are given in
        it. By default, each key's results are in the zone of its events.
    time_unit
        "s", "ms", "us" or "ns" if a numeric time counts from 1970, and is not a step number.
    max_gap
        After more missing steps than this, an event is held until its key's next event follows it.
    expire_after
        Forget a key once the stream has moved this many steps past its last event.
    max_keys
        Once there are this many keys, an event with a new key is invalid.

    Examples
    --------
    >>> from streamts import SeasonalNaive
    >>> panel = Panel(SeasonalNaive(m=2), freq="D", horizon=2)
    >>> for day, y in [(1, 10), (2, 20), (4, 21)]:
    ...     result = panel.process({"unique_id": "A", "ds": f"2025-01-0{day}", "y": y})
    >>> result["forecast_ds"], result["forecast"]
    (['2025-01-05', '2025-01-06'], [10.0, 21.0])
    >>> panel.process({"unique_id": "A", "ds": "2025-01-03", "y": 11})["status"]
    'late'
    """

    def __init__(
        self,
        model: Any,
        freq: str | int | dt.timedelta,
        horizon: int = 1,
        key: str = "unique_id",
        time: str = "ds",
        target: str = "y",
        features: Sequence[str] = (),
        *,
        tz: str | None = None,
        time_unit: str | None = None,
        max_gap: int = 1_000,
        expire_after: int | None = None,
        max_keys: int = 10_000_000,
    ) -> None:
        self.model = _fresh(check_forecaster("model", model))
        self.freq = frequency.plain(freq)
        self.horizon = self._check_horizon(horizon)
        self.key, self.time, self.target = key, time, target
        self.features = (features,) if isinstance(features, str) else tuple(features)
        self.tz = None if tz is None else str(tz)
        self.time_unit = time_unit
        self.max_gap = check_count("max_gap", max_gap, 0, MAX_GAP)
        self.expire_after = None
        if expire_after is not None:
            self.expire_after = check_count("expire_after", expire_after, 1)
        self.max_keys = check_count("max_keys", max_keys, 1)
        self._check_names()
        check_count(
            "horizon times the number of features", self.horizon * len(self.features), 0, MAX_CELLS
        )
        self._start()

    def _check_horizon(self, horizon: Any) -> int:
        horizon = check_count("horizon", horizon, 0, MAX_HORIZON)
        if bound_names(self.model) and horizon > self.model.horizon:
            raise ValueError(
                f"horizon is {horizon}, but the model keeps intervals for {self.model.horizon} "
                f"steps. Build it with horizon={horizon}."
            )
        return horizon

    def _check_names(self) -> None:
        names = self.key, self.time, self.target
        if not all(isinstance(name, str) for name in names) or len(set(names)) < 3:
            raise ValueError(f"key, time and target must be three different names, not {names}.")
        if clash := {"status", "forecast", "error", "forecast_" + self.time} & {*names[:2]}:
            raise ValueError(f"Results have a field {clash.pop()!r} of their own. Rename yours.")
        if self.target in self.features or len(set(self.features)) < len(self.features):
            raise ValueError(
                f"features must differ from each other and the target, but are {self.features}."
            )

    def _start(self) -> None:
        grid = frequency.parse(self.freq)
        self._clock = Clock(self.time, grid, self.horizon, self.tz, self.time_unit)
        patience, periods = self.expire_after or 0, sum(seasons_of(self.model), ())
        line = timeline.layout(grid.width, grid.stride, self.max_gap, patience, periods)
        compiled = isinstance(self.model, Forecaster) and self.model._adapter is None
        runner = CompiledRunner if compiled else ObjectRunner
        self._runner: batches.Runner = runner(
            self.model, line, self.features, self.horizon, self.max_keys
        )
        self._lock = threading.RLock()
        self._table = self._runner.table
        self._envelopes = snapshots.KeyEnvelopes(self._runner)
        self._compiled = compiled
        self._stages = bool(self._runner.features) or not compiled
        self._pick = operator.itemgetter(self.key, self.time, self.target)
        self._ahead = "forecast_" + self.time
        self._blank = dict.fromkeys([self.key, self.time, "status", self._ahead, "forecast"])
        self._last_frame: frames.Kind | None = None

    def clone(self, new_params: Any = None, include_attributes: bool = False) -> Self:
        """A panel with the same settings, but for `new_params`.

        It has no keys, unless you `include_attributes`. Then its model and grid cannot change.
        """
        clone = type(self)(**self.settings | (new_params or {}))
        if include_attributes:
            clone.check_fits(self)
            snapshots.import_all(clone._runner, clone._clock, self.__getstate__())
        return clone

    def __repr__(self) -> str:
        settings = (f"{name}={_one_line(value)}" for name, value in self.settings.items())
        return f"Panel({', '.join(settings)})"

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: getattr(self, name) for name in _SETTINGS}

    # Events

    def process(self, event: Mapping[str, Any], xs: Sequence[Any] | None = None) -> dict[str, Any]:
        """Learn an event, and return its key's forecast in a dict that is ready for JSON.

        `status` is "ok", or says why the event was not learned: "duplicate", "late", "held", or
        "invalid", which comes with an `error` and no forecast. `xs` holds the features of each
        step ahead.
        """
        with self._lock:
            result = self._blank.copy()
            try:
                key, time, y = self._pick(event)
                if type(key) is not str and type(key) is not int:
                    key = check_key(self.key, key)
                position, style = self._clock.read(time)
                if not isinstance(y, float) or not -LARGEST <= y <= LARGEST:
                    y = check_number(self.target, y)
                if self._stages or xs is not None:
                    self._runner.stage(event, xs)
                row = self._table.rows.get(key)
                if row is None:
                    row = self._table.row_for(check_key(self.key, key))
                status, position = self._runner.process(row, position, style, y, result)
            except (*REFUSALS, LookupError, AttributeError) as error:
                return self.refuse(event, str(error))
            result[self.key], result["status"] = key, STATUSES[status]
            result[self.time], result[self._ahead] = self._clock.labels(position, style)
            if status:
                if status == INVALID:
                    return self.refuse(event, self._clock.mixture)
                result[self._ahead] = self._clock.labels(*self._runner.last_step(row))[1]
            return result

    @_in_turn
    def refuse(self, event: Any, error: str) -> dict[str, Any]:
        """The result for an event that is invalid, which is not learned."""
        key = time = None
        if not hasattr(event, "keys"):
            error = f"An event must be a dict, but this is a {type(event).__name__}."
        else:
            if absent := [n for n in (self.key, self.time, self.target) if n not in event]:
                error = f"The event has no field {', '.join(map(repr, absent))}."
            with contextlib.suppress(*REFUSALS, LookupError):
                key = check_key(self.key, event[self.key])
                if key in self._table.rows and not self._runner.line(self._table.rows[key]).count:
                    self.forget(key)  # its model refused its first event
            with contextlib.suppress(*REFUSALS, LookupError):
                time = self._clock.labels(*self._clock.read(event[self.time]))[0]
        lists: Any = {name: [] for name in [self._ahead, "forecast", *self._runner.bound_names]}
        return {self.key: key, self.time: time, "status": "invalid", **lists, "error": error}

    # Frames

    @_in_turn
    def learn_many(self, frame: Any, *, sort: bool = True) -> dict[str, int]:
        """Learn a long frame on all cores, and return how many rows had each status.

        This equals a loop over `process`, with each key's rows in time order. Without `sort`, they
        are in the frame's order, and some may be late. `frame` is from pandas, Polars or Arrow, or
        is a dict of NumPy columns.
        """
        source = Frame(frame)
        with self._events(source, sort) as events:
            counts = self._runner.learn_many(events, source)
        counts[INVALID] += source.size - len(events.order)
        if counts[INVALID]:
            reason = (
                self._clock.mixture if source.faults is None else next(filter(None, source.faults))
            )
            warnings.warn(
                f"{counts[INVALID]:,} of {source.size:,} rows are invalid, and were skipped. "
                f"For one: {reason}",
                stacklevel=2,
            )
        return dict(zip(STATUSES, counts.tolist(), strict=True))

    @_in_turn
    def process_many(
        self, frame: Any, xs: Sequence[Any] | None = None, *, sort: bool = True
    ) -> dict[str, Any]:
        """As `learn_many`, with each row's result, as NumPy columns in the frame's order.

        The columns are the fields that `process` gives, but for the key. Lists are the rows of a
        matrix, times are datetime64 (in UTC if they had a zone), and None is NaN. `xs` has an item
        for each row: what `process` takes as `xs`.
        """
        source = Frame(frame)
        if xs is not None and len(xs) != source.size:
            raise ValueError(f"xs has length {len(xs)}, but the frame has {source.size} rows.")
        futures = self._runner.read_futures(source, xs)
        outcomes = np.full((source.size, 4), INVALID)
        out = Results(outcomes, *self._runner.new_forecasts(source.size, self.horizon))
        with self._events(source, sort) as events:
            self._runner.process_many(events, source, futures, out)
        return batches.result_columns(self._runner, self._clock, source, events.styles, out)

    def _events(self, frame: Frame, sort: bool) -> contextlib.AbstractContextManager[Events]:
        frame.require([self.key, self.time, self.target, *self._runner.features])
        self._last_frame = frame.kind
        return batches.events(self._runner, self._clock, frame, self.key, self.target, sort)

    @_in_turn
    def forecast_many(
        self, horizon: int | None = None, future: Any = None, *, backend: str | None = None
    ) -> Any:
        """Forecast every key, as a long frame with the key, the time, `forecast` and any bounds.

        `future` is a long frame with the features of the steps ahead. `backend` is "pandas",
        "polars", "pyarrow", or "numpy" for a dict of columns; by default, that of the last frame.
        """
        horizon = self.horizon if horizon is None else horizon
        horizon = self._check_horizon(horizon)
        if backend not in (None, "numpy", *frames.BACKENDS):
            raise ValueError(
                f"backend must be numpy, {', '.join(frames.BACKENDS)}, not {backend!r}."
            )
        keys, runner, clock = list(self), self._runner, self._clock
        rows, futures = self._table.used(), None
        if future is not None and runner.features:
            futures = batches.read_future(runner, clock, self.key, rows, horizon, future)
        columns = batches.forecast_columns(runner, *runner.forecast_many(rows, horizon, futures))
        kind = self._last_frame or frames.Kind(frames.default_backend(), "ns")
        kind = frames.Kind(backend or kind.backend, kind.time_unit)
        lasts = batches.last_positions(runner, clock, rows)
        return batches.long_frame(columns, self.key, keys, clock, lasts, kind)

    # Keys

    @_in_turn
    def __len__(self) -> int:
        self._table.sweep()
        return len(self._table.rows)

    @_in_turn
    def __iter__(self) -> Iterator[Key]:
        self._table.sweep()
        return iter(list(self._table.rows))

    @_in_turn
    def __contains__(self, key: Any) -> bool:
        return self._table.find(key) is not None

    @_in_turn
    def __getitem__(self, key: Any) -> Any:
        """A copy of a key's model."""
        return self._runner.model_of(self._row_of(key))

    def _row_of(self, key: Any) -> int:
        if (row := self._table.find(key)) is None:
            raise KeyError(key)
        return row

    @_in_turn
    def forget(self, key: Any) -> None:
        """Drop a key, if it is there. Its next event starts it afresh."""
        self._table.forget(key)

    @_in_turn
    def expire(self, before: Any) -> list[Key]:
        """Drop the keys whose last step is earlier than the time `before`, and return them."""
        position, style = self._clock.read(before)
        lasts, styles = batches.last_positions(self._runner, self._clock, self._table.used())
        return self._table.forget_where((lasts < position) & ((styles == 0) == (style == 0)))

    # Stored state

    @_in_turn
    def dump_key(self, key: Any, *, allow_pickle: bool = False) -> bytes:
        """One key's state, for an engine that stores each key apart."""
        row = self._row_of(key)
        data = self._envelopes.dump(row)
        if data is None:
            single = self.clone()
            single._adopt("", self, row)
            data = state.dumps(single, allow_pickle=allow_pickle)
            if self._compiled:
                self._envelopes.remember(row, data, written=True)
        return data

    @_in_turn
    def load_key(self, key: Any, data: bytes, *, allow_pickle: bool = False) -> None:
        """Give `key` the state that `dump_key` stored from a panel with the same model and grid."""
        key = check_key(self.key, key)
        words = self._envelopes.open(data) if type(data) is bytes else None
        if words is not None:
            row = self._table.row_for(key)
            self._table.states[row] = words
            return
        single = state.loads(data, allow_pickle=allow_pickle)
        if not isinstance(single, Panel) or len(single._table.rows) != 1:
            raise state.StateError("The state is not that of one key. Store it with dump_key.")
        self.check_fits(single)
        row = self._adopt(key, single, 0)
        if self._compiled and self.expire_after is None:
            self._envelopes.remember(row, bytes(data), written=False)

    def check_fits(self, other: Panel) -> None:
        """Raise `StateError` unless the keys of `other` could carry on here."""
        for name in ("model", "freq", "features", "tz"):
            ours, theirs = _one_line(getattr(self, name)), _one_line(getattr(other, name))
            if ours != theirs:
                raise state.StateError(f"The state was stored with {name}={theirs}, not {ours}.")

    def _adopt(self, key: Key, other: Panel, row: int) -> int:
        stored = snapshots.export_rows(other._runner, other._clock, np.array([row]))
        return snapshots.import_row(self._runner, self._clock, key, stored | {"version": VERSION})

    @_in_turn
    def _parts(self) -> dict[str, Any]:
        keys = list(self)
        return {
            "settings": self.settings,
            "progress": self._table.progress.tolist(),
            "keys": keys,
            **snapshots.export_rows(self._runner, self._clock, self._table.used()),
        }

    def _assemble(self, stored: dict[str, Any]) -> None:
        settings = stored["settings"]
        if isinstance(model := settings["model"], Forecaster) and model._reads_features:
            model._check_room(len(settings["features"]), stored["values"].size or MAX_CELLS)
        self.__init__(**settings)  # type: ignore[misc]
        snapshots.import_all(self._runner, self._clock, stored)

    def __copy__(self) -> Self:
        return copy.deepcopy(self)


def _one_line(setting: Any) -> str:
    """River prints each argument of a model on a line of its own."""
    lines = re.sub(r" at 0x[0-9a-fA-F]+", "", repr(setting)).splitlines()  # addresses vary
    text = ", ".join(line.strip().rstrip(",") for line in lines)
    return text.replace(" (, ", "(").replace(", )", ")")


def _fresh(model: Any) -> Any:
    return model.clone() if hasattr(model, "clone") else copy.deepcopy(model)

from __future__ import annotations

import contextlib
import datetime as dt
import functools
import itertools
import operator
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from streamts.anomaly import IncidentDetector
from streamts.base.checks import LARGEST, check_count, check_number
from streamts.base.forecaster import Forecaster
from streamts.base.wrapped import check_forecaster
from streamts.kernels.panel.timeline import DUPLICATE, INVALID, STATUSES
from streamts.keyed import (
    alerts,
    backtesting,
    batches,
    forecasting,
    frames,
    journals,
    mutes,
    restating,
    settings,
    snapshots,
)
from streamts.keyed.compiled import CompiledRunner
from streamts.keyed.frames import REFUSALS, Frame
from streamts.keyed.groups.lending import Groups
from streamts.keyed.groups.members import check_groups
from streamts.keyed.keys import Keys, in_turn
from streamts.keyed.naming import Key, as_columns, as_fields, check_key, check_name, key_in
from streamts.keyed.objects import ObjectRunner
from streamts.keyed.runner import Events, Results
from streamts.time_series.quantiles import check_quantiles
from streamts.timegrid import frequency
from streamts.timegrid.clock import Clock


class Panel(Keys):
    """One forecaster for each key of a stream, kept on event time.

    Each event goes to its nearest step, or is aggregated with the others of its step. A key is what
    a fresh run over its events, sorted, would be: within its latest `history` steps, a correction
    or a late value is learned in its place. Threads that share a panel take turns.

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
        The fields of an event that the panel reads. It ignores any others. With a list of fields as
        `key`, such as `["store", "dept"]`, each key is a tuple, and results keep its fields apart.
    groups
        Fields of the key, or lists of them, such as `["dept", "store"]`. A key borrows the shape
        and the feature effects of its groups, as far as it moves with them. The whole panel is a
        group too, and `[]` gives only that.
    aggregate
        How the events of a step become one value: "sum", "mean", "count", "min", "max", "first",
        "last", a percentile such as "p99", or "rate" for the increase of a counter in a step. Steps
        then lie on the usual grid.
    lateness
        For how many steps a finished step stays open, before the model learns it. After that a sum,
        a count or a mean changes only through `revise`.
    history
        How many of each key's latest steps can still change. By default, 1,024 for an
        AutoForecaster, and otherwise 32. With `groups`, 1,024 or two of the longest season.
    absent
        What a step with no event is: "missing" or "zero". By default, zero for a sum or a count.
    calendar, holidays
        Whether an AutoForecaster is told the dates, and whose holidays: "US", or "ES-MD".
    quantiles
        Such as `(0.5, 0.95)`, which results then have as `q_50` and `q_95`.
    alerts
        True, or an `IncidentDetector` with other settings, to judge each step. It is told the steps
        in a day and a week. Assign to `panel.alerts` to change it at any time.
    alert_by
        Fields of the key that name a group, or `[]` for the whole panel. The keys of a group that
        fail together then give one alert, whose field `affected` counts them. By default, the
        first of `groups`.
    keep
        Fields of an event to copy to its result.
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

    Attributes
    ----------
    bookmark
        Yours to set, to plain data such as an offset in the source. It is stored with the panel.

    Examples
    --------
    >>> from streamts import SeasonalNaive
    >>> panel = Panel(SeasonalNaive(m=2), freq="D", horizon=2)
    >>> for day, y in [(1, 10), (2, 20), (4, 21)]:
    ...     result = panel.process({"unique_id": "A", "ds": f"2025-01-0{day}", "y": y})
    >>> result["forecast_ds"], result["forecast"]
    (['2025-01-05', '2025-01-06'], [10.0, 21.0])
    >>> panel.process({"unique_id": "A", "ds": "2025-01-01", "y": 11})["status"]
    'revised'
    """

    def __init__(
        self,
        model: Any,
        freq: str | int | dt.timedelta,
        horizon: int = 1,
        key: str | Sequence[str] = "unique_id",
        time: str = "ds",
        target: str = "y",
        features: Sequence[str] = (),
        *,
        groups: Sequence[str | Sequence[str]] | None = None,
        aggregate: str | None = None,
        lateness: int = 0,
        history: int | None = None,
        absent: str | None = None,
        calendar: bool = True,
        holidays: str | None = None,
        quantiles: Sequence[float] = (),
        alerts: bool | IncidentDetector = False,
        alert_by: str | Sequence[str] | None = None,
        keep: Sequence[str] = (),
        tz: str | None = None,
        time_unit: str | None = None,
        max_gap: int = 1_000,
        expire_after: int | None = None,
        max_keys: int = 10_000_000,
    ) -> None:
        self.model = settings.fresh(check_forecaster("model", model))
        self.freq = frequency.plain(freq)
        self.quantiles = check_quantiles(quantiles)
        self._columns = settings.columns_of(self.model, self.quantiles)
        self.horizon = settings.check_horizon(self, horizon)
        self.key, self.time, self.target = check_name(key), time, target
        self.groups = check_groups(groups, self.key_fields)
        self.features, self.keep = settings.names(features), settings.names(keep)
        self.lateness = check_count("lateness", lateness, 0, settings.MAX_LATENESS)
        self.aggregate = settings.check_aggregate(aggregate, self.lateness)
        self.history = (
            None if history is None else check_count("history", history, 1, settings.MAX_HISTORY)
        )
        self.absent = settings.check_choice("absent", absent, ("missing", "zero"))
        self.calendar, self.holidays = bool(calendar), holidays
        self.alerts = settings.check_alerts(alerts)
        self.alert_by = settings.check_alert_by(self, alert_by)
        self.tz, self.time_unit = None if tz is None else str(tz), time_unit
        self.max_gap = check_count("max_gap", max_gap, 0, settings.MAX_GAP)
        self.expire_after = (
            None if expire_after is None else check_count("expire_after", expire_after, 1)
        )
        self.max_keys = check_count("max_keys", max_keys, 1)
        self._waves = settings.waves_of(self)
        settings.check_together(self)
        self.bookmark = None
        self._start(self.model)
        self._lock = threading.RLock()  # from here on, the settings are fixed

    def _start(self, model: Any) -> None:
        grid = frequency.parse(self.freq)
        self._clock = Clock(self.time, grid, self.horizon, self.tz, self.time_unit)
        self._detector = alerts.detector_of(self.alerts, grid)
        job = settings.job_of(self, model, self._clock)
        self._compiled = isinstance(model, Forecaster) and model._adapter is None
        self._runner = CompiledRunner(job) if self._compiled else ObjectRunner(job)
        self._table = self._runner.table
        self._envelopes = snapshots.KeyEnvelopes(self._runner)
        self._stages = bool(self._runner.features) or not self._compiled
        self._groups = None if self.groups is None else Groups(self)
        self._adds = bool(self.keep or self.alerts or self._groups)
        self._value = None if self.aggregate == "count" else self.target
        self._needed = [*self.key_fields, self.time, *filter(None, [self._value])]
        self._ahead = "forecast_" + self.time
        blank = dict.fromkeys([*self.key_fields, self.time, "status", self._ahead, "forecast"])
        self._per_event: Any = (  # one look-up for all that `process` needs
            self._picker(),
            self._clock.read,
            self._table.rows.get,
            self._runner.process,
            self._clock.labels,
            blank | {"status": "ok"},
            self.key,
            self.time,
            self._ahead,
        )
        self._last_frame: frames.Kind | None = None

    @functools.cached_property
    def _whole(self) -> Groups:  # type: ignore[override]
        """For the total of a panel that has no groups."""
        return Groups(self)

    def _picker(self) -> Callable[[Any], Any]:
        """A function that gives an event's key, time and value."""
        key, time, value = self.key, self.time, self._value
        if not isinstance(key, str):
            return lambda event: (
                [event[x] for x in key],
                event[time],
                event[value] if value else 1.0,
            )
        pick = operator.itemgetter(*self._needed)
        return pick if value else lambda event: (*pick(event), 1.0)

    @property
    def lists(self) -> tuple[str, ...]:
        """The fields of a result that have a number for each step ahead."""
        return "forecast", *self._columns.names

    @property
    def scalars(self) -> dict[str, type]:
        """The fields that `alerts` adds to a result, and their types."""
        counts = {"affected": int} if self._waves else {}
        return alerts.KINDS | counts if self.alerts else {}

    # Events

    def process(self, event: Mapping[str, Any], xs: Sequence[Any] | None = None) -> dict[str, Any]:
        """Learn an event, and return its key's forecast in a dict that is ready for JSON.

        `status` is "ok", or "revised" for a value that replaces another. Otherwise it says why the
        event was not learned: "duplicate", "late", "held", or "invalid", which comes with an
        `error` and no forecast. `xs` holds the features of each step ahead.
        """
        self._lock.acquire()  # quicker than `with`
        try:
            pick, read, find, run, labels, blank, key_name, time_name, ahead = self._per_event
            result: dict[str, Any] = blank.copy()
            key, time, y = pick(event)
            if type(key) is str or type(key) is int:
                result[key_name] = key
            else:
                result |= as_fields(key_name, key := check_key(key_name, key))
            position, style = read(time)
            if not isinstance(y, float) or not -LARGEST <= y <= LARGEST:
                y = check_number(self.target, y)
            if self._stages or xs is not None:
                self._runner.stage(event, xs)
            if (row := find(key)) is None:
                row = self._table.row_for(check_key(self.key, key))
                if self.aggregate:
                    self._table.column("offset")[row] = self._clock.origins[style]
            status, at, last, last_style = run(row, position, style, y, result)
            if status == INVALID:
                raise ValueError(self._clock.mixture)
            result[time_name], result[ahead] = labels(last, last_style, at - last)
            if status:  # it may be on another grid, or in another style
                result[self.time], result["status"] = labels(at, style)[0], STATUSES[status]
            if self._adds:
                if self._groups:
                    self._groups.amend_one(key, self._table.rows[key], (last, last_style), result)
                figures = self._runner.figures
                if self._waves:
                    lasts, widths = np.array([last]), self._clock.widths([last_style])
                    counts = self._waves.merge([key], lasts, widths, figures[None], whole=False)
                    result["affected"] = counts.item()
                self._add_fields(result, figures, event)
            return result
        except (*REFUSALS, LookupError, AttributeError) as error:
            return self.refuse(event, str(error))
        finally:
            self._lock.release()

    def _add_fields(self, result: dict[str, Any], figures: Any, event: Any) -> None:
        if self.alerts:
            result |= alerts.fields(figures)
        for name in self.keep:
            result[name] = event.get(name)

    @in_turn
    def refuse(self, event: Any, error: str) -> dict[str, Any]:
        """The result for an event that is invalid, which is not learned."""
        result = dict.fromkeys([*self.key_fields, self.time])
        if not hasattr(event, "keys"):
            error = f"An event must be a dict, but this is a {type(event).__name__}."
        else:
            if absent := [n for n in self._needed if n not in event]:
                error = f"The event has no field {', '.join(map(repr, absent))}."
            for name in self.key_fields:
                with contextlib.suppress(*REFUSALS, LookupError):
                    result[name] = key_in(name, event)
            with contextlib.suppress(*REFUSALS, LookupError):
                key = key_in(self.key, event)
                if key in self._table.rows and not self._runner.line(self._table.rows[key]).count:
                    self.forget(key)  # its model refused its first event
            with contextlib.suppress(*REFUSALS, LookupError):
                result[self.time] = self._clock.labels(*self._clock.read(event[self.time]))[0]
        result["status"] = "invalid"
        result |= {name: [] for name in [self._ahead, *self.lists]}
        result |= {name: False if kind is bool else None for name, kind in self.scalars.items()}
        result |= {name: event.get(name) if hasattr(event, "get") else None for name in self.keep}
        return result | {"error": error}

    @in_turn
    def advance(self, time: Any) -> list[dict[str, Any]]:
        """Close every key's steps before the one of `time`, whatever the `lateness`.

        Return a result for each key that moved on. Its time is the last step that closed.
        """
        keys, out = self._advance(time)
        counts = self._merge_alerts(keys, out)
        lists = batches.forecast_columns(self._runner, out)
        lists = {name: np.where(x == x, x, np.array(None)).tolist() for name, x in lists.items()}
        results = []
        for i, (_, at, last, style) in enumerate(out.outcomes.tolist()):
            result = as_fields(self.key, keys[i]) | {self.time: self._clock.labels(at, style)[0]}
            result |= {"status": "ok", self._ahead: self._clock.labels(last, style)[1]}
            result |= {name: rows[i] for name, rows in lists.items()}
            result |= {name: column.item(i) for name, column in counts.items()}
            self._add_fields(result, out.figures[i], {})
            results.append(result)
        return results

    @in_turn
    def advance_many(self, time: Any) -> dict[str, Any]:
        """As `advance`, with the key and the columns that `process_many` gives."""
        keys, out = self._advance(time)
        counts = self._merge_alerts(keys, out)
        results = batches.result_columns(self._runner, self._clock, out.outcomes[:, 3], out, None)
        kept = {name: np.full(len(keys), None) for name in self.keep}
        named = {name: x.astype(object) for name, x in as_columns(self.key, keys).items()}
        return named | results | counts | kept

    def _advance(self, time: Any) -> tuple[list[Key], Results]:
        until, keys, rows = self._clock.read(time), list(self), self._table.used()
        moves = self._runner.close(rows, until)
        out = self._runner.new_results(int(moves.sum()), self.horizon)
        self._runner.answer(rows[moves], out)
        keys = list(itertools.compress(keys, moves.tolist()))
        if self._groups:
            self._groups.amend(keys, rows[moves], None, out, np.arange(len(keys)))
        return keys, out

    # Alerts

    @in_turn
    def mute(self, until: Any, key: Any = None) -> None:
        """Begin a maintenance window for a key, or for all, including those that join in it.

        Steps that have not closed, and come before the one of `until`, raise no alert and are not
        learned. Their results still have `observed`. Call it again to move the window's end.
        """
        if not self.alerts:
            raise ValueError("mute needs a panel with alerts. Set panel.alerts = True.")
        mutes.mute(self._runner, self._clock, until, None if key is None else self._row_of(key))

    def _merge_alerts(self, keys: Sequence[Any], out: Results) -> dict[str, Any]:
        """Leave one alert for the keys that fail together. Return the column that counts them."""
        if not self._waves:
            return {}
        statuses, _, lasts, styles = out.outcomes.T
        out.figures[statuses == INVALID] = np.nan
        widths = self._clock.widths(styles)
        return {"affected": self._waves.merge(keys, lasts, widths, out.figures, whole=True)}

    # Frames

    @in_turn
    def learn_many(
        self, frame: Any, *, sort: bool = True, skip_seen: bool = False
    ) -> dict[str, int]:
        """Learn a long frame on all cores, and return how many rows had each status.

        This equals a loop over `process`, with each key's rows in time order. Without `sort`, they
        are in the frame's order, and some may be late. `frame` is from pandas, Polars or Arrow, or
        is a dict of NumPy columns.

        With `aggregate`, a frame whose rows add up to steps that the panel has already is taken to
        restate them, and nothing counts twice. Where frames overlap by less than a step,
        `skip_seen` takes a row for a duplicate unless it is later than all that its step has.
        """
        choose = functools.partial(restating.overlap, restates=sort, skip_seen=skip_seen)
        return self._learn(frame, sort, choose)

    @in_turn
    def revise(self, frame: Any) -> dict[str, int]:
        """Replace each step that has a row in `frame`, and return how many rows had each status.

        With `aggregate`, give all the rows of such a step. A null makes its step missing. Steps
        that are further back than `history` stay as they are, and their rows are late.
        """
        return self._learn(frame, True, restating.replace_all)

    def _learn(self, frame: Any, sort: bool, choose: restating.Choice) -> dict[str, int]:
        source = Frame(frame)
        with self._events(source, sort) as events:
            chosen = choose(self._runner, self._clock, events)
            counts = self._runner.learn_many(chosen.events, source)
            batches.finish(self._runner, self._clock, events, sort)
        counts[DUPLICATE] += chosen.n_skipped
        counts[INVALID] += source.size - len(events.order)
        if counts[INVALID]:
            reason = (
                self._clock.mixture if source.faults is None else next(filter(None, source.faults))
            )
            warnings.warn(
                f"{counts[INVALID]:,} of {source.size:,} rows are invalid, and were skipped. "
                f"For one: {reason}",
                stacklevel=4,
            )
        return dict(zip(STATUSES, counts.tolist(), strict=True))

    @in_turn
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
        futures: Any = self._runner.read_futures(source, xs)
        source.require(self.keep)
        out = self._runner.new_results(source.size, self.horizon)
        with self._events(source, sort) as events:
            if self._groups:
                self._groups.process_many(events, source, futures, out, sort)
            else:
                self._runner.process_many(events, source, futures, out)
        counts = {}
        if self._waves:
            keys = {row: key for key, row in self._table.rows.items()}
            counts = self._merge_alerts([*map(keys.get, events.rows.tolist())], out)
        kept = {name: np.asarray(source.columns[name]) for name in self.keep}
        styles, faults = events.styles, source.faults
        return (
            batches.result_columns(self._runner, self._clock, styles, out, faults) | counts | kept
        )

    @in_turn
    def relearn(self, model: Any = None, **settings: Any) -> Panel:
        """A new panel, with another model or other settings, that has learned this one's journals.

        It needs no source, and this panel is left as it is. Steps that are further back than
        `history` are not in the journals, so the new panel does without them, with a warning.
        """
        return journals.relearn(self, settings if model is None else settings | {"model": model})

    @in_turn
    def summary(self, *, backend: str | None = None) -> Any:
        """A frame with a row for each key: the last step that it has learned, `count` and `mae`.

        `count` is how many of its steps have had an event. `mae` is the mean absolute error of its
        forecasts one step ahead, over the latest 16 of those. With `alerts`, `incident` says
        whether one is open. `backend` is as for `forecast_many`.
        """
        return journals.summary(self, self._kind(backend))

    def _kind(self, backend: str | None) -> frames.Kind:
        if backend not in (None, "numpy", *frames.BACKENDS):
            raise ValueError(
                f"backend must be numpy, {', '.join(frames.BACKENDS)}, not {backend!r}."
            )
        kind = self._last_frame or frames.Kind(frames.default_backend(), "ns")
        return frames.Kind(backend or kind.backend, kind.time_unit)

    def backtest(
        self,
        frame: Any,
        *,
        warmup: int | None = None,
        m: int = 1,
        totals: bool = False,
        cumulative: bool = False,
    ) -> backtesting.Backtest:
        """Replay a long frame through a fresh copy. Return frames of forecasts and of scores.

        Each key forecasts from every step after its first `warmup`, by default `horizon`. `m` is
        the season of the scaled scores. `totals` and `cumulative` are as for `forecast_many`, and
        the targets are then added up alike. This panel is left as it is.
        """
        return backtesting.backtest(self, frame, warmup, m, forecasting.Sums(totals, cumulative))

    def _events(self, frame: Frame, sort: bool) -> contextlib.AbstractContextManager[Events]:
        frame.require([*self._needed, *self._runner.features])
        self._last_frame = frame.kind
        if self._groups:
            self._groups.reset()
        return batches.events(self._runner, self._clock, frame, self.key, self._value, sort)

    @in_turn
    def forecast_many(
        self,
        horizon: int | None = None,
        future: Any = None,
        *,
        start: Any = None,
        totals: bool = False,
        cumulative: bool = False,
        backend: str | None = None,
    ) -> Any:
        """Forecast every key, as a long frame with the key, the time, `forecast` and any bounds.

        `future` is a long frame with the features of the steps ahead. `backend` is "pandas",
        "polars", "pyarrow", or "numpy" for a dict of columns; by default, that of the last frame.

        Each key's forecast follows its last step. With a time as `start`, keys that are behind it
        forecast from there, as after `advance(start)`, but nothing changes. Where absent steps are
        zero, `start` is by default the step after the panel's latest. A key that only `future` has
        gets a forecast from its `groups`, or else rows with none.

        `totals` adds rows for each group and for the whole, with nulls in the fields that they
        span. Each is the sum of its keys, which then all start after the panel's latest step. A key
        that has had no row for over four steps, and for longer than any gap in its `history`, is
        taken to have closed: it is 0, with a warning. With `cumulative`, each row has the forecast
        and the quantiles of the sum up to its step.
        """
        horizon = settings.check_horizon(self, self.horizon if horizon is None else horizon)
        kind, wanted = self._kind(backend), forecasting.Sums(totals, cumulative)
        request = forecasting.ask(self, horizon, future, start, wanted)
        return forecasting.as_frame(self, forecasting.answer(self, request), kind)

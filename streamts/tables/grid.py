"""Series on evenly spaced steps."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Container, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamts.tables.messages import TableError
from streamts.tables.numbers import Floats
from streamts.tables.table import Roles
from streamts.timegrid import frequency, inference, zones
from streamts.timegrid.frequency import Ints
from streamts.timegrid.labels import write_labels

MAX_STEPS = 100_000_000  # of one series with its gaps filled, for `evaluate` and plots

_parse = functools.lru_cache(frequency.parse)


@dataclasses.dataclass
class Grid:
    """Rows in order of key and then time. Absent steps have no row."""

    name: str
    keys: list[str] | None
    freq: str | int  # an int is the distance between step numbers
    zone: zones.Zone  # its name, or else the table's latest offset
    codes: Ints
    times: Ints  # microseconds from 1970, or step numbers
    steps: Ints  # consecutive steps differ by 1
    y: Floats
    features: dict[str, Floats]
    roles: Roles
    absent: float = np.nan  # the value of an absent step: that, or zero
    end: int | None = None  # the table's last step that has a value and is over
    events: Grid | None = None  # the rows as they came, if they were resampled

    @property
    def dated(self) -> bool:
        return isinstance(self.freq, str)

    @property
    def key(self) -> str | None:
        """That of the first row."""
        return self.keys[self.codes[0]] if self.keys else None

    @property
    def step(self) -> frequency.Frequency:
        return _parse(self.freq)

    @property
    def width(self) -> int:
        return self.step.width or self.step.stride

    @property
    def is_utc(self) -> bool:
        """Whether `times` are instants. Days and months follow the wall clock in any zone."""
        return self.zone is not None and not self.step.local

    @property
    def tz(self) -> str | None:
        """The zone to tell a model, if `times` are instants."""
        return (self.zone if isinstance(self.zone, str) else "UTC") if self.is_utc else None

    def take(self, rows: np.ndarray | slice) -> Grid:
        columns = {name: getattr(self, name)[rows] for name in ("codes", "times", "steps", "y")}
        features = {name: values[rows] for name, values in self.features.items()}
        return dataclasses.replace(self, **columns, features=features)

    def series(self) -> Iterator[Grid]:
        starts, stops = runs(self.codes)
        return (self.take(slice(start, stop)) for start, stop in zip(starts, stops, strict=True))

    def lengths(self) -> Ints:
        """How many steps each series spans."""
        starts, stops = runs(self.codes)
        return self.steps[stops - 1] - self.steps[starts] + 1

    def dense(self) -> Grid:
        """One series with a row for every step. Zeros go on to the end of the table."""
        position, last = self.step.calendar.position, self.steps[-1]
        if self.absent == 0 and self.end is not None:
            last += max((position(self.end) - position(self.times[-1])) // self.width, 0)
        if (length := last - self.steps[0] + 1) > MAX_STEPS:
            raise TableError(
                f"A series spans {length:,} steps, and the limit is {MAX_STEPS:,}. Correct any "
                "stray time, or pass a coarser --freq."
            )

        def filled(values: Floats, absent: float) -> Floats:
            out = np.full(length, absent)
            out[self.steps - self.steps[0]] = values
            return out

        return dataclasses.replace(
            self,
            codes=np.full(length, self.codes[0]),
            times=self.later(self.times[0], np.arange(length) * self.width),
            steps=self.steps[0] + np.arange(length),
            y=filled(self.y, self.absent),
            features={name: filled(x, np.nan) for name, x in self.features.items()},
        )

    def xs(self) -> list[dict[str, float]] | None:
        """The features of each row, if there are any."""
        rows = zip(*(values.tolist() for values in self.features.values()), strict=True)
        return [dict(zip(self.features, x, strict=True)) for x in rows] or None

    def split(self, known: Container[str] = ()) -> tuple[Grid, Grid]:
        """The rows up to the last value of each series, and those after it.

        Where absent steps are zero, blank rows before the table's end are missing values, and
        belong to the past. That holds for a series with no value too, if it is a `known` one.
        """
        starts, stops = runs(self.codes)
        rows = np.arange(len(self.y))
        last = np.maximum.reduceat(np.where(np.isnan(self.y), -1, rows), starts)
        is_past = rows <= np.repeat(last, stops - starts)
        if self.absent == 0 and self.end is not None and self.keys:
            has_past = (last >= 0) | [self.keys[code] in known for code in self.codes[starts]]
            is_past |= np.repeat(has_past, stops - starts) & (self.times <= self.end)
        return self if is_past.all() else self.take(is_past), self.take(~is_past)

    def key_codes(self) -> list[int]:
        return self.codes[runs(self.codes)[0]].tolist()

    def most_rows(self) -> int:
        return int(np.bincount(self.codes).max())

    def behind(self) -> list[str]:
        """The keys whose last value is a step or more before the end of the table."""
        if self.keys is None or self.end is None or not len(self.y):
            return []
        lasts = runs(self.codes)[1] - 1
        is_behind = self.later(self.times[lasts], self.width) <= self.end
        return [self.keys[code] for code in self.codes[lasts[is_behind]]]

    def later(self, time: Any, span: Any) -> Any:
        """`span` counts only the time that has steps, and a step is `width` of it."""
        return self.step.calendar.time(self.step.calendar.position(time) + span)

    def wall_clock(self, times: Ints) -> np.ndarray:
        shift = zones.offsets_at(times, self.zone) if self.is_utc else 0
        return (times + shift).astype("M8[us]") if self.dated else times

    def labels(self, times: ArrayLike) -> list[Any]:
        """ISO 8601 text, or step numbers. Midnights are dates if steps are whole days."""
        times = np.asarray(times, np.int64)
        if not self.dated:
            return times.tolist()
        distinct, which = np.unique(times, return_inverse=True)
        labels = write_labels(distinct, self.zone, local=self.step.local, dates=self.step.local)
        return np.array(labels, object)[which].tolist()

    def periods(self) -> list[int]:
        if self.dated:  # a stray time is no history
            return self.step.periods(min(int(self.lengths().max()), 4 * self.most_rows()))
        longest = max(self.series(), key=lambda series: len(series.y))
        recent = longest.take(longest.steps > longest.steps[-1] - 1_000_000)
        return [inference.strongest_period(recent.dense().y)]


def runs(*columns: Ints) -> tuple[Ints, Ints]:
    """Where each run of equal rows starts and stops."""
    changes = np.flatnonzero(np.any([np.diff(column) != 0 for column in columns], axis=0)) + 1
    return np.append(0, changes), np.append(changes, len(columns[0]))

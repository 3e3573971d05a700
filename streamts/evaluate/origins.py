"""Which origins of a dataset are scored, and their forecasts in blocks of bounded size."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamts.base import wrapped
from streamts.base.checks import LARGEST, MAX_HORIZON, check_count, check_numbers, check_target
from streamts.base.features import is_frame
from streamts.base.forecaster import Forecaster
from streamts.evaluate.backtesting import Forecasts, walk
from streamts.kernels.runtime.layout import Matrix, Vector
from streamts.time_series.quantiles import Columns

_PAIRS = (tuple, list)
_BLOCK_ROWS = 4_096
_BLOCK_CELLS = 2**18


class Schedule(NamedTuple):
    """Which steps are origins: from the last of the warm-up to the last with a horizon after it."""

    warmup: int
    horizon: int

    @classmethod
    def checked(cls, warmup: int | None, horizon: int) -> Schedule:
        horizon = check_count("horizon", horizon, 1, MAX_HORIZON)
        return cls(horizon if warmup is None else check_count("warmup", warmup, 1), horizon)

    @property
    def needed(self) -> int:
        """The length of a series that has one origin."""
        return self.warmup + self.horizon

    @property
    def advice(self) -> str:
        return f"{self.warmup} to warm up and {self.horizon} to score. Lower warmup or horizon."

    def is_origin(self, learned: Any, following: Any) -> Any:
        """For steps at which so many have been learned, and so many are still to follow."""
        return (learned >= self.warmup) & (following >= self.horizon)

    def can_score(self, ys: Vector) -> bool:
        """Whether each step ahead has a target that is not missing."""
        known = (ys == ys).cumsum()
        before = known[self.warmup - 1 :][: self.horizon]  # each step's first target
        return len(ys) >= self.needed and bool((known[-self.horizon :] > before).all())


class Block(NamedTuple):
    """Consecutive origins."""

    targets: Vector  # from the step after the first origin to the last step of the last
    forecasts: Forecasts

    @property
    def truths(self) -> Matrix:
        """The value that each forecast aims at."""
        return sliding_window_view(self.targets, self.forecasts.points.shape[1])


class Origins:
    """One pass of a model over a dataset.

    The model learns every row: those before, between and after the origins.
    """

    def __init__(self, dataset: Iterable[Any], model: Any, horizon: int, warmup: int | None):
        self.model = wrapped.check_forecaster("model", model)
        self.warmup, self.horizon = self.schedule = Schedule.checked(warmup, horizon)
        if isinstance(dataset, str | Mapping) or is_frame(dataset):
            raise TypeError(
                f"dataset must yield (x, y) pairs or numbers, but is a {type(dataset).__name__}."
            )
        if hasattr(dataset, "__array__"):
            dataset = map(float, check_numbers("dataset", dataset))
        self._endless = getattr(dataset, "endless", False)
        self._dataset = iter(dataset)
        self._rows = (row if isinstance(row, _PAIRS) else (None, row) for row in self._dataset)
        self.warmed_on = np.empty(0)  # the targets up to the first origin

    def windows(self) -> Iterator[tuple[Any, float, list[Any], list[float]]]:
        """Learn each origin, then yield its `x` and `y` and those of the horizon after it."""
        horizon, learn = self.horizon, _learner(self.model)
        xs: list[Any] = []
        ys: list[float] = []
        for row in itertools.chain(self._warm_up(), self._dataset):
            x, y = row if isinstance(row, _PAIRS) else (None, row)
            xs.append(x)
            ys.append(y if type(y) is float and abs(y) <= LARGEST else check_target(y))
            if len(ys) > horizon:
                x, y = xs.pop(0), ys.pop(0)
                learn(y, x)
                yield x, y, xs, ys[:]
        self._learn(zip(xs, ys, strict=True))

    def blocks(self, ask: Callable[[], Columns | None]) -> Iterator[Block]:
        """Learn and forecast from many origins at a time. `ask` is called after the warm-up."""
        if self._endless:
            raise ValueError("dataset never ends. Use its take(n), or iter_evaluate.")
        size = max(min(_BLOCK_ROWS, _BLOCK_CELLS // self.horizon), 1)
        rows = self._warm_up()
        wanted = ask()
        while True:
            rows += itertools.islice(self._rows, size + self.horizon - len(rows))
            if len(rows) == self.horizon:
                break
            xs = [x for x, _ in rows]
            ys = check_numbers("y", [y for _, y in rows])
            X = xs if any(xs) else None
            yield Block(ys[1:], walk(self.model, ys[: -self.horizon], X, self.horizon, wanted))
            del rows[: -self.horizon]
        self._learn(rows)

    def _warm_up(self) -> list[Any]:
        """Learn the rows before the first origin. Return that origin and its horizon."""
        # All are read first, so that a dataset that is too short leaves the model as it was.
        needed = self.schedule.needed
        rows = list(itertools.islice(self._rows, needed))
        if len(rows) < needed:
            raise ValueError(
                f"dataset has {len(rows)} rows, but at least {needed} are needed: "
                + self.schedule.advice
            )
        self.warmed_on = check_numbers("y", [y for _, y in rows[: self.warmup]])
        self._learn(rows[: self.warmup - 1])
        return rows[self.warmup - 1 :]

    def _learn(self, rows: Iterable[Any]) -> None:
        learn = _learner(self.model)
        for x, y in rows:
            learn(check_target(y), x)


def _learner(model: Any) -> Callable[[float, Any], None]:
    ours = isinstance(model, Forecaster)
    return model.learn_one if ours else functools.partial(wrapped.learn, model)


def check_scored(counts: Iterable[int]) -> None:
    """Refuse a result in which some step ahead was never scored: its error would read as zero."""
    for step, count in enumerate(counts, 1):
        if not count:
            raise ValueError(
                f"Nothing was scored at step {step}: every target after the warm-up is missing, "
                "or the model needs more rows before it can forecast."
            )

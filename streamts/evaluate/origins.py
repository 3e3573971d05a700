"""Which origins of a dataset are scored, and their forecasts in blocks of bounded size."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from numpy.lib.stride_tricks import sliding_window_view

from streamts.base import wrapped
from streamts.base.checks import MAX_HORIZON, check_count, check_numbers, check_target
from streamts.base.features import is_frame
from streamts.evaluate.backtesting import Forecasts, walk
from streamts.kernels.runtime.layout import Matrix, Vector

_BLOCK_ROWS = 4_096
_BLOCK_CELLS = 2**18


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

    The first origin is the last row of the warm-up, and the last has a whole horizon after it.
    The model learns every row: those before, between and after.
    """

    def __init__(self, dataset: Iterable[Any], model: Any, horizon: int, warmup: int | None):
        self.model = wrapped.check_forecaster("model", model)
        self.horizon = check_count("horizon", horizon, 1, MAX_HORIZON)
        self.warmup = self.horizon if warmup is None else check_count("warmup", warmup, 1)
        if isinstance(dataset, str | Mapping) or is_frame(dataset):
            raise TypeError(
                f"dataset must yield (x, y) pairs or numbers, but is a {type(dataset).__name__}."
            )
        if hasattr(dataset, "__array__"):
            dataset = map(float, check_numbers("dataset", dataset))
        self._endless = getattr(dataset, "endless", False)
        self._rows = (row if isinstance(row, tuple | list) else (None, row) for row in dataset)

    def windows(self) -> Iterator[tuple[Any, float, list[Any], list[float]]]:
        """Learn each origin, then yield its `x` and `y` and those of the horizon after it."""
        rows = ((x, check_target(y)) for x, y in itertools.chain(self._warm_up(), self._rows))
        xs: collections.deque[Any] = collections.deque()
        ys: collections.deque[float] = collections.deque()
        for x, y in rows:
            xs.append(x)
            ys.append(y)
            if len(ys) > self.horizon:
                x, y = xs.popleft(), ys.popleft()
                wrapped.learn(self.model, y, x)
                yield x, y, list(xs), list(ys)
        self._learn(zip(xs, ys, strict=True))

    def blocks(self, intervals: bool = False) -> Iterator[Block]:
        """Learn and forecast from many origins at a time."""
        if self._endless:
            raise ValueError("dataset never ends. Use its take(n), or iter_evaluate.")
        size = max(min(_BLOCK_ROWS, _BLOCK_CELLS // self.horizon), 1)
        rows = self._warm_up()
        while True:
            rows += itertools.islice(self._rows, size + self.horizon - len(rows))
            if len(rows) == self.horizon:
                break
            xs = [x for x, _ in rows]
            ys = check_numbers("y", [y for _, y in rows])
            X = xs if any(xs) else None
            yield Block(ys[1:], walk(self.model, ys[: -self.horizon], X, self.horizon, intervals))
            del rows[: -self.horizon]
        self._learn(rows)

    def _warm_up(self) -> list[Any]:
        """Learn the rows before the first origin. Return that origin and its horizon."""
        # The rows wait in a queue, so that a dataset that is too short leaves the model as it was.
        needed = self.warmup + self.horizon
        rows = collections.deque(itertools.islice(self._rows, needed))
        if len(rows) < needed:
            raise ValueError(
                f"dataset has {len(rows)} rows, but at least {needed} are needed: {self.warmup} "
                f"to warm up and {self.horizon} to score. Lower warmup or horizon."
            )
        self._learn(rows.popleft() for _ in range(self.warmup - 1))
        return list(rows)

    def _learn(self, rows: Iterable[Any]) -> None:
        for x, y in rows:
            wrapped.learn(self.model, check_target(y), x)


def check_scored(counts: Iterable[int]) -> None:
    """Refuse a result in which some step ahead was never scored: its error would read as zero."""
    for step, count in enumerate(counts, 1):
        if not count:
            raise ValueError(
                f"Nothing was scored at step {step}: every target after the warm-up is missing, "
                "or the model needs more rows before it can forecast."
            )

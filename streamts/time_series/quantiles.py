"""A forecast as a distribution: quantiles, intervals, and when a threshold will be crossed."""

from __future__ import annotations

import functools
import numbers
import reprlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamts.base.checks import LARGEST, MAX_HORIZON, check_between, check_horizon
from streamts.base.forecaster import Forecaster
from streamts.kernels.intervals import drivers
from streamts.kernels.runtime.layout import Ints, Matrix, Vector

MAX_LEVELS = 100
MAX_QUANTILES = 1_000
MAX_CELLS = 2**25  # quantiles in one forecast


class Columns(NamedTuple):
    """The bounds and quantiles that a caller wants, and where each lies in the kernels' table."""

    names: tuple[str, ...]  # lo_90 and hi_90 for each level, then q_95 for each quantile
    shares: Vector  # distinct and ascending, as kernels take them
    places: Ints  # of each name among `shares`


class Crossing(NamedTuple):
    """Steps ahead, from 1. None is a crossing that does not come within the horizon."""

    earliest: int | None
    likely: int | None
    latest: int | None


class QuantileForecaster(Forecaster):
    """A forecaster whose layout also registers the verb `quantiles`."""

    levels: tuple[float, ...]

    @property
    def _reach(self) -> int:
        """How many steps ahead have quantiles."""
        return MAX_HORIZON

    def _check_reach(self, horizon: int) -> None:
        if horizon > self._reach:
            raise ValueError(
                f"horizon is {horizon}, but intervals are kept for {self._reach} steps. "
                f"Build the model with horizon={horizon}."
            )

    @functools.cached_property
    def _quantiles(self) -> Callable[[Matrix, Vector, Vector, Matrix], bool]:
        return self._bind(drivers.quantiles)

    def _tabulate(self, xs: Any, shares: Vector, out: Vector, table: Matrix) -> bool:
        """Fill `out` and `table` as the verb does. Return whether every quantile is known."""
        return self._quantiles(self._read_future(xs, len(out)), shares, out, table)

    def _distribution(self, horizon: int, wanted: Columns, xs: Any) -> tuple[Vector, Any]:
        """The forecast, and a column for each name, in which None is unknown."""
        horizon = check_horizon(horizon, xs)
        self._check_reach(horizon)
        if horizon * len(wanted.names) > MAX_CELLS:
            raise ValueError(f"horizon {horizon:,} is too long for {len(wanted.names)} quantiles.")
        out, table = np.empty(horizon), np.empty((horizon, len(wanted.shares)))
        with self._lock:
            known = self._tabulate(xs, wanted.shares, out, table)
        table = table.take(wanted.places, 1)
        return out, table if known else np.where(table == table, table, None)  # type: ignore

    def forecast_quantiles(
        self, horizon: int, quantiles: Iterable[float], xs: Sequence[Any] | None = None
    ) -> list[list[float]]:
        """A list for each step ahead, with a value for each of `quantiles`, such as `(0.5, 0.95)`.

        A value is None while too little has been learned to give it.
        """
        return self._distribution(horizon, columns((), quantiles), xs)[1].tolist()

    def forecast_interval(
        self, horizon: int, xs: Sequence[Any] | None = None
    ) -> list[dict[str, Any]]:
        """A dict for each step ahead: `step`, `forecast`, and bounds such as `lo_90` and `hi_90`.

        A bound is None while too little has been learned to give it.
        """
        wanted = columns(self.levels or (90,))
        out, table = self._distribution(horizon, wanted, xs)
        steps = [{"step": step, "forecast": y} for step, y in enumerate(out.tolist(), 1)]
        for name, column in zip(wanted.names, table.T.tolist(), strict=True):
            for step, bound in zip(steps, column, strict=True):
                step[name] = bound
        return steps

    def forecast_crossing(
        self,
        horizon: int,
        xs: Sequence[Any] | None = None,
        *,
        above: float | None = None,
        below: float | None = None,
        level: float = 80,
    ) -> Crossing:
        """When the series will rise to `above`, or fall to `below`, within `horizon` steps.

        `likely` is the first step at which the median is there. `earliest` and `latest` are the
        first at which the near and the far bound of the interval of `level` percent are.
        """
        wanted = columns((), crossing_quantiles(level))
        table = self._distribution(horizon, wanted, xs)[1].astype(float)
        return Crossing(*(step or None for step in crossings(table, above, below).tolist()))


def crossing_quantiles(level: float = 80) -> tuple[float, float, float]:
    """The three quantiles that `crossings` reads."""
    low, high = _tails(check_between("level (in percent)", level, 1, 99.99))
    return low, 0.5, high


def crossings(table: Any, above: float | None = None, below: float | None = None) -> Ints:
    """The earliest, likely and latest step, or 0 for none, from quantiles shaped (..., steps, 3).

    >>> crossings(np.array([[1, 2, 5], [2, 4, 6], [3, 6, 9]]), above=5).tolist()
    [1, 3, 0]
    """
    if (above is None) == (below is None):
        raise ValueError("Give one threshold: above= for a rise, or below= for a fall.")
    if below is None:
        there = table[..., ::-1] >= check_between("above", above, -LARGEST, LARGEST)
    else:
        there = table <= check_between("below", below, -LARGEST, LARGEST)
    before = (~np.logical_or.accumulate(there, axis=-2)).sum(axis=-2)
    return np.where(there.any(axis=-2), before + 1, 0)


def columns(levels: Iterable[float] = (), quantiles: Iterable[float] = ()) -> Columns:
    """Name the bounds of `levels`, which are checked already, and `quantiles`, which need not be.

    >>> columns([80], [0.9, 0.5])
    Columns(names=('lo_80', 'hi_80', 'q_90', 'q_50'), shares=array([0.1, 0.5, 0.9]), ...)
    """
    try:
        return _columns(tuple(levels), tuple(quantiles))
    except TypeError:  # a lone number, or items that cannot be hashed
        return _columns(tuple(levels), check_quantiles(quantiles))


@functools.lru_cache(256)
def _columns(levels: tuple[float, ...], quantiles: tuple[float, ...]) -> Columns:
    quantiles = check_quantiles(quantiles)
    names = [f"{side}_{level:g}" for level in levels for side in ("lo", "hi")]
    names += [f"q_{100 * share:.10g}" for share in quantiles]
    shares = [share for level in levels for share in _tails(level)] + list(quantiles)
    return Columns(tuple(names), *np.unique(np.array(shares, float), return_inverse=True))


def _tails(level: float) -> tuple[float, float]:
    return round(0.5 - level / 200, 12), round(0.5 + level / 200, 12)


def _listed(values: Any) -> list[Any]:
    if values is None:
        return []
    return (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )


def check_quantiles(quantiles: Any) -> tuple[float, ...]:
    """Return them in the order given."""
    shares = _listed(quantiles)
    if len(shares) > MAX_QUANTILES:
        raise ValueError(
            f"quantiles must hold at most {MAX_QUANTILES:,}, but holds {len(shares):,}."
        )
    for share in shares:
        if not (isinstance(share, numbers.Real) and 0 < float(share) < 1):
            raise ValueError(
                "quantiles must be numbers above 0 and below 1, such as (0.5, 0.95), but one is "
                f"{reprlib.repr(share)}."
            )
    return tuple(map(float, shares))


def check_levels(levels: Any) -> tuple[float, ...]:
    """Return them distinct and ascending."""
    levels = _listed(levels)
    if len(levels) > MAX_LEVELS:
        raise ValueError(f"levels must hold at most {MAX_LEVELS} percentages, such as (80, 95).")
    checked = {
        float(f"{check_between('levels (in percent)', level, 1, 99.99):g}") for level in levels
    }
    return tuple(int(level) if level.is_integer() else level for level in sorted(checked))

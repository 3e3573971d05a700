"""A forecast as a distribution: quantiles, intervals, sums, paths and crossings."""

from __future__ import annotations

import functools
import numbers
import reprlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamts.base.checks import LARGEST, MAX_HORIZON, check_between, check_count, check_horizon
from streamts.base.forecaster import Forecaster
from streamts.kernels.intervals import drivers
from streamts.kernels.runtime.layout import Cube, Ints, Matrix, Vector
from streamts.time_series import paths

MAX_LEVELS = 100
MAX_QUANTILES = 1_000
MAX_CELLS = 2**25  # quantiles, or values of paths, in one forecast
MAX_PATH = 100_000  # steps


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
        _check_cells(horizon, len(wanted.names), "quantiles")
        out, table = np.empty(horizon), np.empty((horizon, len(wanted.shares)))
        with self._lock:
            known = self._tabulate(xs, wanted.shares, out, table)
        table = table.take(wanted.places, 1)
        return out, table if known else _with_none(table)

    def _joint(self, horizon: int, xs: Any) -> tuple[Cube, Cube]:
        """What `paths` needs of one series: its quantiles at `paths.SHARES`, and its record."""
        horizon = check_count("horizon", check_horizon(horizon, xs), 0, MAX_PATH)
        self._check_reach(horizon)
        table = np.empty((horizon, len(paths.SHARES)))
        with self._lock:
            self._tabulate(xs, paths.SHARES, np.empty(horizon), table)
            record = paths.record_field(self._plan.layout).of(self._state).copy()
        return table[None], record[None]

    def forecast_quantiles(
        self,
        horizon: int,
        quantiles: Iterable[float],
        xs: Sequence[Any] | None = None,
        cumulative: bool = False,
    ) -> list[list[float]]:
        """A list for each step ahead, with a value for each of `quantiles`, such as `(0.5, 0.95)`.

        With `cumulative`, they are quantiles of the sum up to each step, such as the demand over a
        lead time. A value is None while too little has been learned to give it.
        """
        wanted = columns((), quantiles)
        if not cumulative:
            return self._distribution(horizon, wanted, xs)[1].tolist()
        _check_cells(check_horizon(horizon, xs), len(wanted.names), "quantiles")
        (sums,) = paths.sum_quantiles(*self._joint(horizon, xs), wanted.shares)
        return _with_none(sums[:, wanted.places]).tolist()

    def forecast_paths(
        self, horizon: int, n: int, xs: Sequence[Any] | None = None, seed: int = 0
    ) -> list[list[float]]:
        """`n` ways that the next `horizon` steps could go, each a list with a value for each step.

        Each step's values follow its quantiles, and errors carry on from step to step as the
        model's own have. The same `seed` gives the same paths.
        """
        n, seed = check_count("n", n, 0, MAX_CELLS), check_count("seed", seed, 0, 2**64)
        _check_cells(check_horizon(horizon, xs), n, "paths")
        steps = [values for (values,) in paths.steps_of(*self._joint(horizon, xs), n, seed)]
        return _with_none(np.reshape(steps, (horizon, n)).T).tolist()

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
        """When the series will first rise to `above`, or fall to `below`, within `horizon` steps.

        It has done so by step `likely` on half of its paths. With a `level` of 80, it has by
        `earliest` on a tenth of them, and by `latest` on nine tenths.
        """
        shares, threshold = np.array(crossing_quantiles(level)), check_threshold(above, below)
        (steps,) = paths.crossings(*self._joint(horizon, xs), *threshold, shares)
        return Crossing(*(step or None for step in steps.tolist()))


def _check_cells(horizon: int, n: int, what: str) -> None:
    if horizon * n > MAX_CELLS:
        raise ValueError(f"horizon {horizon:,} is too long for {n:,} {what}.")


def _with_none(table: Any) -> Any:
    unknown: Any = None
    return np.where(table == table, table, unknown)


def crossing_quantiles(level: float = 80) -> tuple[float, float, float]:
    """The shares of paths that have crossed by the earliest, the likely and the latest step."""
    low, high = _tails(check_between("level (in percent)", level, 1, 99.99))
    return low, 0.5, high


def check_threshold(above: float | None, below: float | None) -> tuple[float, bool]:
    """Return the threshold, and whether the series is to rise to it."""
    if (above is None) == (below is None):
        raise ValueError("Give one threshold: above= for a rise, or below= for a fall.")
    name, threshold = ("above", above) if below is None else ("below", below)
    return check_between(name, threshold, -LARGEST, LARGEST), below is None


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

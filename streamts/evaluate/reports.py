"""Every usual score of a forecaster and its intervals, from one pass."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from tabulate import tabulate

from streamts.base.checks import MAX_PERIOD, check_count
from streamts.evaluate.metrics import scaled
from streamts.evaluate.origins import Block, Origins, check_scored
from streamts.kernels.runtime.layout import Matrix, Vector


class Report:
    """Scores for each step ahead. It prints as a table, and `a + b` pools two series' forecasts.

    Attributes
    ----------
    columns
        Arrays with a value for each step: `step`, `n` (forecasts scored), `mae`, `rmse`, `mase`
        and, for each level of interval such as 90, `coverage_90` (from 0 to 1), `width_90` and
        `interval_score_90`. A score with nothing to go on is NaN.
    overall
        The same scores over all steps together.
    """

    def __init__(self, tallies: dict[str, Matrix]) -> None:
        self._tallies = tallies  # each is a row of sums over a row of counts

    @property
    def columns(self) -> dict[str, Any]:
        scores = _scores(self._tallies)
        return {"step": np.arange(1, len(scores["n"]) + 1), **scores}

    @property
    def overall(self) -> dict[str, float]:
        pooled = {name: tally.sum(axis=1) for name, tally in self._tallies.items()}
        return {name: score.item() for name, score in _scores(pooled).items()}

    def __add__(self, other: Report) -> Report:
        if not isinstance(other, Report):
            return NotImplemented
        ours, theirs = self._tallies, other._tallies
        if ours.keys() != theirs.keys() or ours["mae"].shape != theirs["mae"].shape:
            raise ValueError("Reports can be pooled only if their horizons and levels are equal.")
        return Report({name: ours[name] + theirs[name] for name in ours})

    def __repr__(self) -> str:
        overall = {"step": "all", **self.overall}
        columns = {name: [*values.tolist(), overall[name]] for name, values in self.columns.items()}
        return tabulate(
            columns, "keys", "plain", floatfmt="#.5g", numalign="right", stralign="right"
        )


def report(
    dataset: Iterable[Any], model: Any, horizon: int, *, m: int = 1, warmup: int | None = None
) -> Report:
    """Score a forecaster as `evaluate` does, and its intervals if it has `forecast_interval`.

    `m` is the season of `MASE`, and the other arguments are those of `evaluate`. An interval is
    scored once it has bounds. Its interval score is its width, plus `2 / alpha` times the distance
    by which it missed, where `alpha` is 0.1 for a level of 90. Lower is better.

    Examples
    --------
    >>> from streamts import SeasonalNaive
    >>> report(range(0, 100, 5), SeasonalNaive(), horizon=2)
      step    n     mae    rmse    mase
         1   17  5.0000  5.0000  1.0000
         2   17  10.000  10.000  2.0000
       all   34  7.5000  7.9057  1.5000
    """
    origins = Origins(dataset, model, horizon, warmup)
    changes = _SeasonalChanges(check_count("m", m, 1, MAX_PERIOD), origins.horizon)
    tallies: dict[str, Matrix] = {}
    for block in origins.blocks(intervals=hasattr(model, "forecast_interval")):
        changes.update(block)
        with np.errstate(over="ignore", invalid="ignore"):  # a model that diverges scores inf
            for name, tally in _tallies(block):
                tallies[name] = tallies.get(name, 0) + tally

    errors, counts = tallies["mae"]
    check_scored(counts)
    # Errors are scaled here, so that pooling weighs series of any size alike.
    scales = _mean(changes.tally)
    mase = np.array([[*map(scaled, errors.tolist(), scales.tolist())], counts])
    points = {name: tallies.pop(name) for name in ("mae", "rmse")}
    return Report(points | {"mase": np.where(np.isnan(scales), 0.0, mase)} | tallies)


class _SeasonalChanges:
    """Tallies `|y[t] - y[t - m]|` among the targets of each step ahead."""

    def __init__(self, m: int, horizon: int) -> None:
        self._m, self._horizon = m, horizon
        self._earlier = np.empty(0)  # the last season before the block's targets
        self.tally = np.zeros((2, horizon))

    def update(self, block: Block) -> None:
        unscored = np.count_nonzero(~block.forecasts.made)  # these origins come first
        targets = np.concatenate([self._earlier, block.targets[unscored:]])
        self._earlier = targets[: len(targets) - self._horizon + 1][-self._m :]
        changes = np.abs(targets[self._m :] - targets[: -self._m])
        if len(changes) >= self._horizon:
            by_step = sliding_window_view(changes, self._horizon)
            self.tally += _tally(by_step, by_step == by_step)


def _tallies(block: Block) -> Iterator[tuple[str, Matrix]]:
    truths, (points, made, bounds) = block.truths, block.forecasts
    known = (truths == truths) & made[:, None]
    errors = np.abs(truths - points)
    yield "mae", _tally(errors, known)
    yield "rmse", _tally(errors**2, known)
    for level in (name.removeprefix("lo_") for name in bounds if name.startswith("lo_")):
        low, high = bounds[f"lo_{level}"], bounds[f"hi_{level}"]
        given = known & (low == low) & (high == high)
        miss = np.maximum(low - truths, 0) + np.maximum(truths - high, 0)
        alpha = 1 - float(level) / 100
        yield f"coverage_{level}", _tally(miss == 0, given)
        yield f"width_{level}", _tally(high - low, given)
        yield f"interval_score_{level}", _tally(high - low + 2 / alpha * miss, given)


def _tally(values: Any, scored: Any) -> Matrix:
    return np.array([np.where(scored, values, 0.0).sum(axis=0), scored.sum(axis=0)])


def _mean(tally: Matrix) -> Vector:
    with np.errstate(invalid="ignore"):
        return tally[0] / tally[1]


def _scores(tallies: dict[str, Matrix]) -> dict[str, Any]:
    means = {name: _mean(tally) for name, tally in tallies.items()}
    return {"n": tallies["mae"][1].astype(int), **means, "rmse": np.sqrt(means["rmse"])}

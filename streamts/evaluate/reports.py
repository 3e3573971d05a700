"""Every usual score of a forecaster and its intervals, from one pass."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from tabulate import tabulate

from streamts.base.checks import MAX_PERIOD, check_count
from streamts.evaluate import scaling
from streamts.evaluate.backtesting import levels_of
from streamts.evaluate.metrics import pinball
from streamts.evaluate.origins import Origins, check_scored
from streamts.evaluate.scaling import Losses, Tallies
from streamts.time_series.quantiles import Columns, check_quantiles, columns


class Report:
    """Scores for each step ahead. It prints as a table, and `a + b` pools two series' forecasts.

    Attributes
    ----------
    columns
        Arrays with a value for each step: `step`, `n` (forecasts scored), `mae`, `rmse`, `bias`,
        `mase` and `rmsse`; `pinball` if quantiles were asked for; and, for each level of interval
        such as 90, `coverage_90` (from 0 to 1), `width_90` and `interval_score_90`. A score with
        nothing to go on is NaN.
    overall
        The same scores over all steps together.
    """

    def __init__(self, tallies: Tallies) -> None:
        self._tallies = tallies  # each is a row of sums over a row of counts

    @property
    def columns(self) -> dict[str, Any]:
        scores = _scores(self._tallies)
        return {"step": np.arange(1, len(scores["n"]) + 1), **scores}

    @property
    def overall(self) -> dict[str, float]:
        return {name: score.item() for name, score in overall_scores(self._tallies).items()}

    def __add__(self, other: Report) -> Report:
        if not isinstance(other, Report):
            return NotImplemented
        ours, theirs = self._tallies, other._tallies
        if ours.keys() != theirs.keys() or ours["mae"].shape != theirs["mae"].shape:
            raise ValueError("Reports can be pooled only if their horizons and columns are equal.")
        return Report({name: ours[name] + theirs[name] for name in ours})

    def __repr__(self) -> str:
        overall = {"step": "all", **self.overall}
        columns = {name: [*values.tolist(), overall[name]] for name, values in self.columns.items()}
        return tabulate(
            columns, "keys", "plain", floatfmt="#.5g", numalign="right", stralign="right"
        )


def report(
    dataset: Iterable[Any],
    model: Any,
    horizon: int,
    *,
    m: int = 1,
    warmup: int | None = None,
    quantiles: Iterable[float] = (),
) -> Report:
    """Score a forecaster as `evaluate` does, and its intervals if it has `forecast_interval`.

    `m` is the season of `MASE` and `RMSSE`. `pinball` is the mean loss over `quantiles`. The other
    arguments are those of `evaluate`. An interval is scored once it has bounds. Its interval score
    is its width, plus `2 / alpha` times the distance by which it missed, where `alpha` is 0.1 for a
    level of 90. Lower is better.

    Examples
    --------
    >>> from streamts import SeasonalNaive
    >>> report(range(0, 100, 5), SeasonalNaive(), horizon=2)
      step    n     mae    rmse     bias    mase    rmsse
         1   17  5.0000  5.0000  -5.0000  1.0000   1.0000
         2   17  10.000  10.000  -10.000  2.0000   2.0000
       all   34  7.5000  7.9057  -7.5000  1.5000   1.5811
    """
    origins = Origins(dataset, model, horizon, warmup)
    m = check_count("m", m, 1, MAX_PERIOD)
    quantiles, levels = check_quantiles(quantiles), list[float]()

    def ask() -> Columns | None:
        levels.extend(levels_of(model))  # a user's model may not tell before it has learned
        return columns(levels, quantiles) if levels or quantiles else None

    tallies: Tallies = {}
    season, n_scored = np.full(m, np.nan), 0  # the values before a block's targets
    for block in origins.blocks(ask):
        points, made, table = block.forecasts
        truths, past = (
            np.where(made[:, None], block.truths, np.nan),
            np.append(season, block.targets),
        )
        earlier, numbers = (
            sliding_window_view(past[:-m], origins.horizon),
            n_scored + made.cumsum() - 1,
        )
        found = losses(truths, points, table, levels, quantiles)
        for name, tally in _tallies(
            found + scaling.target_changes(truths, earlier, numbers, m)
        ).items():
            tallies[name] = tallies.get(name, 0) + tally
        season, n_scored = past[len(made) :][:m], n_scored + made.sum()
    check_scored(tallies["mae"][1])
    early = scaling.changes(origins.warmed_on[m:], origins.warmed_on[:-m])
    return Report(scaling.with_scaled(tallies, _tallies(early)))


def losses(
    truths: Any, points: Any, table: Any, levels: Sequence[float], quantiles: Sequence[float]
) -> Losses:
    """Each score's name, its loss for each forecast, and whether that forecast is scored.

    `table` has one more axis than `points`: the two bounds of each level, and then the quantiles.
    """
    known = truths == truths
    with np.errstate(over="ignore", invalid="ignore"):  # a model that diverges scores inf
        errors = points - truths
        found = [
            ("mae", np.abs(errors), known),
            ("rmse", errors**2, known),
            ("bias", errors, known),
        ]
        if quantiles:
            loss = pinball(truths[..., None] - table[..., 2 * len(levels) :], np.array(quantiles))
            found.append(("pinball", loss.mean(axis=-1), (loss == loss).all(axis=-1)))
        for i, level in enumerate(levels):
            low, high = table[..., 2 * i], table[..., 2 * i + 1]
            given = known & (low == low) & (high == high)
            miss = np.maximum(low - truths, 0) + np.maximum(truths - high, 0)
            found += [
                (f"coverage_{level:g}", miss == 0, given),
                (f"width_{level:g}", high - low, given),
                (f"interval_score_{level:g}", high - low + 2 / (1 - level / 100) * miss, given),
            ]
    return found


def _tallies(found: Losses) -> Tallies:
    return {
        name: np.array([np.where(scored, loss, 0.0).sum(axis=0), scored.sum(axis=0)])
        for name, loss, scored in found
    }


def overall_scores(tallies: Tallies) -> dict[str, Any]:
    """Over all steps ahead, which lie along the last axis."""
    return _scores({name: tally.sum(axis=-1) for name, tally in tallies.items()})


def _scores(tallies: Tallies) -> dict[str, Any]:
    means = {name: scaling.mean(tally) for name, tally in tallies.items()}
    roots = {name: np.sqrt(means[name]) for name in ("rmse", "rmsse")}
    return {"n": tallies["mae"][1].astype(int), **means, **roots}

"""Turns what format 1 knew of features into today's fields. Arrays have a row for each key."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamts.kernels.effects import evidence, race

Fields = dict[str, Any]


def convert(old: Fields, n_lanes: int) -> Fields:
    """AutoForecaster's pool learned the series less the effect of the estimator `old`.

    So the lanes that add start with its slopes, as proven. Its terms were each feature, at even
    places, and its excess over its mean.
    """
    slopes, means = _slopes_in_use(old), old["features.moments.means"]
    shift = -(slopes * means)[:, 1::2].sum(axis=1)
    slopes[:, 1::2] /= 2  # an excess is half of a difference and its size
    slopes[:, ::2] += slopes[:, 1::2]

    rows, level = np.minimum(old["count"], race.MEMORY), old["history.levels.values"].mean(axis=1)
    squares = rows[:, None] * old["features.input_squares"][:, ::2]
    diagonal, trusts = squares.repeat(2, axis=1), 1.0 * (squares > 0)
    usual = _usual(old, "features.")
    proven = {
        "count": rows,
        "weight": rows,
        "noise": old["error_square"],
        "spread": old["change_square"],
        "products": diagonal[:, :, None] * np.eye(diagonal.shape[1]),
        "targets": diagonal * slopes,
        "squares": squares,
        "slopes": slopes,
        "tried": slopes,
        "evidence": 2 * evidence.PROOF * trusts,
    }
    return {
        "shift": shift,
        "mean": level,
        "highest": level,
        "rest": level,
        "race.count": rows,
        "race.level": level,
        "race.recent": np.stack([means[:, ::2], 2 * means[:, 1::2]], axis=2),
        "race.losses": np.outer(rows > 0, np.arange(n_lanes) % 2 * 0.1),
        "race.slopes": np.stack([slopes, np.zeros_like(slopes)], axis=1),
        "race.trusts": trusts,
        **{f"race.usual.{name}": values[:, ::2] for name, values in usual.items()},
        **{f"race.lanes.{i}.{n}": v for i in range(0, n_lanes, 2) for n, v in proven.items()},
    }


def _usual(old: Fields, prefix: str) -> Fields:
    """What is usual for the features of an ARIMA core, which kept no ranges."""
    fields = {name: old[f"{prefix}moments.{name}"] for name in ("counts", "means", "variances")}
    fields |= {name: old[f"{prefix}flags.{name}"] for name in ("jitters", "lasts")}
    means, reach = fields["means"], 3 * np.sqrt(fields["variances"])
    flag = np.isclose(fields["variances"], means * (1 - means), rtol=0.3, atol=0) & (reach > 0)
    lows, highs = np.where(flag, 0, means - reach), np.where(flag, 1, means + reach)
    return fields | {"lowest": lows, "lows": lows, "highs": highs, "highest": highs}


def convert_exogenous(stored: Fields, layout: Any) -> None:
    """SNARIMAX used every feature in full, so each that it has seen starts as proven."""
    counts = stored["moments.counts"]
    stored["evidence"] = 2 * evidence.PROOF * (counts > 0)
    stored["sighted"] = np.minimum(counts, race.MEMORY) * stored["input_squares"]
    stored |= {f"usual.{name}": values for name, values in _usual(stored, "").items()}


def _slopes_in_use(old: Fields) -> Any:
    """Slopes were faded if their feature nearly repeated each season."""
    weights, noise = old["learner.weights"], old["error_square"][:, None]
    fresh, count, variance = (
        old[f"features.{name}"][:, ::2].repeat(2, axis=1)
        for name in ("input_squares", "moments.counts", "moments.variances")
    )
    signal = weights**2 * np.minimum(fresh, old["features.input_squares"])
    share = noise / (signal + noise + evidence.TINY)
    odds = np.maximum(0.05, 20 / np.maximum(count, 1)) * variance / np.where(fresh, fresh, np.inf)
    return (fresh > 0) * weights / (1 + (odds * share**2) ** 2)

"""Turns what format 1 knew of features into that of format 2. Arrays have a row for each key."""

from __future__ import annotations

from typing import Any

import numpy as np

Fields = dict[str, Any]


def convert(old: Fields) -> Fields:
    """AutoForecaster's pool learned the series less the effect of the estimator `old`.

    Its effects added. Its terms were each feature, at even places, and its excess over its mean.
    """
    slopes, means = _slopes_in_use(old), old["features.moments.means"]
    shift = -(slopes * means)[:, 1::2].sum(axis=1)
    slopes[:, 1::2] /= 2  # an excess is half of a difference and its size
    slopes[:, ::2] += slopes[:, 1::2]

    level = old["history.levels.values"].mean(axis=1)
    return {
        "shift": shift,
        "mean": level,
        "highest": level,
        "rest": level,
        "race.level": level,
        "race.share": 0 * level,
        "race.zeros": 0 * level,
        "race.recent": means[:, ::2, None],
        "race.slopes": np.stack([slopes, np.zeros_like(slopes)], axis=1),
        "race.lanes.0.noise": old["error_square"],
        **{f"race.usual.{n}": values[:, ::2] for n, values in _usual(old, "features.").items()},
    }


def _usual(old: Fields, prefix: str) -> Fields:
    """What is usual for the features of an ARIMA core, which kept no ranges."""
    fields = {name: old[f"{prefix}moments.{name}"] for name in ("counts", "means", "variances")}
    fields |= {name: old[f"{prefix}flags.{name}"] for name in ("jitters", "lasts")}
    means, reach = fields["means"], 3 * np.sqrt(fields["variances"])
    flag = np.isclose(fields["variances"], means * (1 - means), rtol=0.3, atol=0) & (reach > 0)
    lows, highs = np.where(flag, 0, means - reach), np.where(flag, 1, means + reach)
    return fields | {"lows": lows, "highs": highs}


def convert_exogenous(stored: Fields, layout: Any) -> None:
    """SNARIMAX used every feature in full, so each that it has seen starts as proven."""
    stored["evidence"] = np.where(stored["moments.counts"] > 0, np.inf, 0)
    stored["usual.absences"] = stored.pop("absences")
    stored |= {f"usual.{name}": values for name, values in _usual(stored, "").items()}


def _slopes_in_use(old: Fields) -> Any:
    """Slopes were faded if their feature nearly repeated each season."""
    weights, noise = old["learner.weights"], old["error_square"][:, None]
    fresh, count, variance = (
        old[f"features.{name}"][:, ::2].repeat(2, axis=1)
        for name in ("input_squares", "moments.counts", "moments.variances")
    )
    signal = weights**2 * np.minimum(fresh, old["features.input_squares"])
    share = noise / (signal + noise + 1e-280)
    odds = np.maximum(0.05, 20 / np.maximum(count, 1)) * variance / np.where(fresh, fresh, np.inf)
    return (fresh > 0) * weights / (1 + (odds * share**2) ** 2)

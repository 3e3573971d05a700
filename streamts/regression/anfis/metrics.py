"""Twelve measures of a batch of predictions."""

from __future__ import annotations

import math

import numpy as np

from streamts.kernels.runtime.layout import Vector


def measure(y_true: Vector, y_pred: Vector) -> dict[str, float]:
    """Rows without a target are left out. A measure that the data leave undefined is NaN."""
    if len(y_true) != len(y_pred):
        raise ValueError(f"X has {len(y_pred)} rows, but y has {len(y_true)} values.")
    known = ~np.isnan(y_true)
    if not known.any():
        raise ValueError("y has no values to compare the predictions with.")
    y_true, y_pred = y_true[known], y_pred[known]
    errors = y_pred - y_true
    sizes, mse = np.abs(errors), float(np.mean(errors**2))
    nonzero, both = y_true != 0, np.abs(y_true) + np.abs(y_pred)
    covariance = np.mean((y_true - y_true.mean()) * (y_pred - y_pred.mean()))
    spreads = y_true.std() * y_pred.std()
    measures = {
        "mse": mse,
        "rmse": np.sqrt(mse),
        "mae": sizes.mean(),
        "median_absolute_error": np.median(sizes),
        "mean_bias_error": errors.mean(),
        "max_error": sizes.max(),
        "std_error": errors.std(),
        "explained_variance": _explained(errors.var(), y_true.var()),
        "r2": _explained(mse, y_true.var()),
        "mape": 100 * np.mean(sizes[nonzero] / abs(y_true[nonzero])) if nonzero.any() else math.nan,
        "smape": 200 * np.mean(sizes / np.where(both > 0, both, 1.0)),
        "pearson": covariance / spreads if spreads else math.nan,
    }
    return {name: float(value) for name, value in measures.items()}


def _explained(unexplained: float, total: float) -> float:
    return 1.0 - unexplained / total if total else float(unexplained == 0.0)

"""Checks on the arguments of `fit` and `predict`, in the words that scikit-learn expects."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streamts.base.features import is_frame
from streamts.kernels.runtime.layout import Matrix, Vector


def _scikit_learns(name: str) -> Any:
    """One of its exceptions. A caller that has not imported them cannot be waiting for one."""
    return getattr(sys.modules.get("sklearn.exceptions"), name, None)


def not_fitted() -> Exception:
    kind = _scikit_learns("NotFittedError") or ValueError
    return kind("The model has learned nothing yet. Call fit, learn_many or learn_one first.")


def check_inputs(model: Any, X: Any) -> Any:
    """Return a frame or a list of dicts as it is, and anything else as a 2-D array."""
    if hasattr(X, "toarray"):
        raise TypeError("X is sparse, which is not supported. Pass X.toarray().")
    if is_frame(X) or (isinstance(X, Sequence) and all(_is_row(x) for x in X[:1])):
        return X
    array, expected = np.asarray(X), len(model.feature_names_in_)
    if array.ndim != 2:
        raise ValueError(
            f"X must be a data frame, a list of dicts or a 2-D array, but has shape {array.shape}. "
            "Reshape your data with X.reshape(-1, 1) if it has one feature."
        )
    if array.shape[1] == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
        )
    if expected not in (0, array.shape[1]):
        raise ValueError(
            f"X has {array.shape[1]} features, but {type(model).__name__} is expecting {expected} "
            "features as input. Pass a data frame, so that they match by name."
        )
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: X must hold real numbers.")
    if array.dtype.kind == "O" and any(isinstance(cell, Mapping) for cell in array.flat):
        raise TypeError("A cell of the X argument must be no dict or string, but a number.")
    return array


def _is_row(x: Any) -> bool:
    return x is None or isinstance(x, Mapping)


def check_targets(y: Any) -> Any:
    """Return `y` as something to loop over."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    if not hasattr(y, "__iter__"):
        y = np.asarray(y)
    if getattr(y, "shape", ())[1:] == (1,) and (kind := _scikit_learns("DataConversionWarning")):
        warnings.warn("A column-vector y was passed when a 1d array was expected.", kind, 3)
    return y


def check_pair(validation_data: Any) -> tuple[Any, Any]:
    if not isinstance(validation_data, tuple | list) or len(validation_data) != 2:
        raise ValueError("validation_data must be a pair (X, y).")
    return validation_data[0], validation_data[1]


def with_targets(name: str, table: Matrix, ys: Vector) -> tuple[Matrix, Vector]:
    """The rows whose target is known."""
    if len(table) != len(ys):
        raise ValueError(f"{name} has {len(ys)} values, but its X has {len(table)} rows.")
    known = ~np.isnan(ys)
    if not known.any():
        raise ValueError(f"{name} has no values. Pass at least one row with a target.")
    return table[known], ys[known]


def print_epoch(history: dict[str, list[float]], epoch: int) -> None:
    losses = (f"{part}_loss: {loss[epoch - 1]:.6g}" for part, loss in history.items() if loss)
    print(f"Epoch {epoch}", *losses, sep=" - ")

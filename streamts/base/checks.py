"""Checks on arguments and targets. They run before any state changes."""

from __future__ import annotations

import math
import numbers
import reprlib
from collections.abc import Mapping, Sized
from typing import Any

import numpy as np

from streamts.kernels.running import LARGEST
from streamts.kernels.runtime.layout import Vector

MAX_HORIZON = 1_000_000
MAX_SCORED_HORIZON = 5_000  # forecasts that await their values grow with its square
MAX_PERIOD = 1_000_000


def check_count(name: str, value: Any, low: int = 0, high: int = 2**53) -> int:
    if type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise ValueError(f"{name} must be a whole number, but is {reprlib.repr(value)}.")
        value = int(value)
    if value < low:
        raise ValueError(f"{name} must be at least {low}, but is {value}.")
    if value > high:
        raise ValueError(f"{name} must be at most {high:,}, but is {value:,}.")
    return value


def check_between(name: str, value: Any, low: float, high: float, *, above: bool = False) -> float:
    """With `above`, `low` itself is refused."""
    if (
        not isinstance(value, numbers.Real)
        or not low <= float(value) <= high
        or (above and value == low)
    ):
        span = f"above {low:g} and at most {high:g}" if above else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be a number {span}, but is {reprlib.repr(value)}.")
    return float(value)


def check_horizon(horizon: Any, xs: Sized | None = None) -> int:
    horizon = check_count("horizon", horizon, 0, MAX_HORIZON)
    if (
        xs is not None
        and type(xs) is not list
        and (isinstance(xs, Mapping) or not isinstance(xs, Sized))
    ):
        raise TypeError(
            f"xs must be a list with a dict for each step ahead, but is a {type(xs).__name__}."
        )
    if xs is not None and len(xs) != horizon:
        raise ValueError(
            f"xs has length {len(xs)}, but horizon is {horizon}. "
            "Pass one row of exogenous features for each step ahead."
        )
    return horizon


def check_number(name: str, value: Any) -> float:
    """Return `value` as a float, with NaN for a missing one."""
    if type(value) is not float and type(value) is not int:
        if value is None or type(value).__name__ in ("NAType", "NaTType"):  # pandas' own None
            return math.nan
        if isinstance(value, str | bytes) or not _is_real(value):
            what = "text" if isinstance(value, str | bytes) else f"a {type(value).__name__}"
            raise TypeError(f"{name} must be a number, but is {what}: {reprlib.repr(value)}.")
        value = float(value)
    if abs(value) > LARGEST:
        what = "infinite" if abs(value) == math.inf else f"beyond ±{LARGEST:g}"
        raise ValueError(f"{name} is {what}. Pass None or NaN for a missing value.")
    return float(value)


def _is_real(value: Any) -> bool:
    times_and_complex = np.datetime64, np.timedelta64, np.complexfloating
    return (
        hasattr(value, "__float__")
        and not isinstance(value, times_and_complex)
        and not np.ndim(value)
    )


def check_target(y: Any) -> float:
    if type(y) not in (float, int) and isinstance(y, Mapping):
        raise TypeError(
            "y must be a number, but is a dict. A forecaster takes learn_one(y, x), target first; "
            "regressors and pipelines take learn_one(x, y)."
        )
    return check_number("y", y)


def check_numbers(name: str, values: Any) -> Vector:
    """Return a series, array or iterable as a contiguous vector, with NaN where it is missing."""
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__iter__"):
        raise TypeError(f"{name} must be a series of numbers, but is {reprlib.repr(values)}.")
    if np.ma.isMaskedArray(values):
        values = values.tolist()
    array = np.asarray(values if isinstance(values, Sized) else list(values))
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must have one dimension, but has shape {array.shape}.")
    if array.dtype.kind in "mM":
        raise TypeError(f"{name} must hold numbers, but holds dates or times.")
    if array.dtype.kind in "fiub":
        vector = np.require(array, np.float64, ["C", "A", "E"])
        if not (np.abs(vector) > LARGEST).any():
            return vector
    items = values if isinstance(values, list | tuple) else array.tolist()
    return np.array([check_number(f"{name}[{i}]", item) for i, item in enumerate(items)], float)

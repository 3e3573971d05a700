"""Care for River's estimators, which one NaN can ruin, and which fail on None and on dates."""

from __future__ import annotations

import contextlib
import copy
import pickle
from collections.abc import Mapping
from typing import Any

from river import compose, time_series

from streamts.base.checks import LARGEST, check_number
from streamts.base.features import is_time


def own_copy(model: Any) -> Any:
    """A copy with all that `model` has learned."""
    # Objects that a constructor built are a tenth faster in CPython than those of a deep copy.
    with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):
        if pickle.dumps(model) == pickle.dumps(model.clone()):
            return model.clone()
    return copy.deepcopy(model)


def screened(model: Any, x: Any) -> Any:
    """`x` without the values that would ruin `model`. It is `x` itself if all are plain numbers."""
    if type(x) is not dict and not isinstance(x, Mapping):
        raise TypeError(f"x must be a dict of features, but is {x!r}.")
    kept = x
    for name, value in x.items():
        plain = type(value) is int or (isinstance(value, float) and -LARGEST <= value <= LARGEST)
        if not plain and _is_unknown(_transformers(model), name, value):
            kept = {key: kept[key] for key in kept if key != name}
    return kept


def _transformers(model: Any) -> list[Any]:
    if isinstance(model, time_series.SNARIMAX):
        return _transformers(model.regressor)
    if isinstance(model, compose.Pipeline):
        *first, last = model.steps.values()
        return first + _transformers(last)
    return []


def _is_unknown(transformers: list[Any], name: Any, value: Any) -> bool:
    # Other transformers may be there to handle None, dates and text; scalers only fail on them.
    scalers = [type(step).__name__.endswith("Scaler") for step in transformers]
    if value is None or is_time(value):
        return all(scalers)
    if isinstance(value, float) or (scalers and all(scalers)):
        number = check_number(f"Feature {name!r}", value)
        return number != number and (any(scalers) or not scalers)
    return False

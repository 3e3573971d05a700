"""Turn a series into rows for a regressor, and split them without shuffling."""

from __future__ import annotations

import collections
import itertools
import math
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streamts.base.checks import (
    MAX_PERIOD,
    check_between,
    check_count,
    check_number,
    check_numbers,
)
from streamts.base.features import MAX_FEATURES, is_frame, is_time
from streamts.kernels.runtime.layout import Matrix, Vector

__all__ = ["lagged", "lagged_arrays", "temporal_split"]


def lagged(
    values: Iterable[Any], lags: int | Iterable[int]
) -> Iterator[tuple[dict[Any, Any], float]]:
    """Yield `(x, y)` for each value that has a full window before it.

    It reads `values` one at a time, so they may be endless. A missing value becomes NaN.

    Parameters
    ----------
    values
        Numbers, or a dataset's `(x, y)` pairs. Their features join the lags, except for dates.
    lags
        How many past values to use, or which ones: `3` means `(3, 2, 1)`.

    Examples
    --------
    >>> for x, y in lagged([1, 2, 3, 4], lags=2):
    ...     print(x, y)
    {'y-2': 1.0, 'y-1': 2.0} 3.0
    {'y-2': 2.0, 'y-1': 3.0} 4.0
    """
    if isinstance(values, str | Mapping) or is_frame(values):
        values = check_numbers("values", values)  # takes a single column, and refuses the rest
    return _windows(values, {f"y-{lag}": lag for lag in _check_lags(lags)})


def _windows(values: Iterable[Any], lags: dict[str, int]) -> Iterator[tuple[dict[Any, Any], float]]:
    past: collections.deque[float] = collections.deque(maxlen=max(lags.values()))
    for item in values:
        features, y = item if isinstance(item, tuple) else (None, item)
        y = check_number("Each value", y)
        if len(past) == past.maxlen:
            x = {name: past[-lag] for name, lag in lags.items()}
            for name, value in (features or {}).items():
                if name in lags:
                    raise ValueError(f"The feature {name!r} has the name of a lag. Rename it.")
                if not is_time(value):
                    x[name] = value
            yield x, y
        past.append(y)


def lagged_arrays(values: Any, lags: int | Iterable[int]) -> tuple[Matrix, Vector]:
    """The windows of a series, or of a dataset's targets, as the arrays `X` and `y` for `fit`.

    Examples
    --------
    >>> X, y = lagged_arrays([1, 2, 3, 4], lags=2)
    >>> X.tolist(), y.tolist()
    ([[1.0, 2.0], [2.0, 3.0]], [3.0, 4.0])
    """
    back = _check_lags(lags)
    series = check_numbers("values", values.to_numpy() if hasattr(values, "to_numpy") else values)
    targets = np.arange(max(back), len(series))
    return series[targets[:, None] - back], series[targets]


def _check_lags(lags: Any) -> list[int]:
    if isinstance(lags, numbers.Number) or not isinstance(lags, Iterable):
        return list(range(check_count("lags", lags, 1, MAX_FEATURES), 0, -1))
    some = itertools.islice(lags, MAX_FEATURES + 1)
    back = [check_count("Each of lags", lag, 1, MAX_PERIOD) for lag in some]
    if not 1 <= len(back) <= MAX_FEATURES or len(set(back)) < len(back):
        raise ValueError(f"lags must hold 1 to {MAX_FEATURES:,} numbers, with none repeated.")
    return back


def temporal_split(data: Any, fractions: Sequence[float] = (0.7, 0.15, 0.15)) -> tuple[Any, ...]:
    """Cut `data` into consecutive parts, oldest first.

    Each part's size is rounded down, and the last part takes the rest.

    Parameters
    ----------
    data
        A list, an array or a data frame, whose parts are of the same type; any other finite
        iterable, whose parts are lists; or a tuple of arrays such as `(X, y)`, cut alike.
    fractions
        The share of each part. They add up to 1.

    Examples
    --------
    >>> temporal_split(list(range(10)))
    ([0, 1, 2, 3, 4, 5, 6], [7], [8, 9])
    >>> (X_train, y_train), (X_test, y_test) = temporal_split(
    ...     lagged_arrays(range(12), lags=2), fractions=(0.8, 0.2)
    ... )
    >>> X_train.shape, y_test.tolist()
    ((8, 2), [10.0, 11.0])
    """
    shares = [check_between("Each of fractions", share, 0, 1) for share in fractions]
    if not math.isclose(sum(shares), 1):
        raise ValueError(f"fractions must add up to 1, but add up to {sum(shares):g}.")
    if isinstance(data, tuple) and data and all(map(_is_table, data)):
        if len(lengths := {len(table) for table in data}) > 1:
            raise ValueError(f"data holds arrays of different lengths: {sorted(lengths)}.")
        return tuple(zip(*(temporal_split(table, shares) for table in data), strict=True))
    if isinstance(data, str | Mapping):
        raise TypeError(f"data must hold rows in time order, but is a {type(data).__name__}.")
    if getattr(data, "endless", False):
        raise ValueError("data never ends. Give it n_samples, or use take(n).")

    rows = data if _is_table(data) else list(data)
    cuts = [0, *itertools.accumulate(int(share * len(rows)) for share in shares[:-1]), len(rows)]
    by_position = getattr(rows, "iloc", rows)
    return tuple(by_position[start:stop] for start, stop in itertools.pairwise(cuts))


def _is_table(data: Any) -> bool:
    return isinstance(data, list) or bool(getattr(data, "shape", ()))

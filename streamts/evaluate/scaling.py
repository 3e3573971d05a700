"""The divisors of MASE and RMSSE, for reports and for a Panel's backtest.

A step ahead's divisor is the mean change over a season among its own targets, as the metric `MASE`
has it. Where those never change, the warm-up gives the divisor.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

Losses: TypeAlias = list[tuple[str, Any, Any]]  # a name, each loss, and whether it is scored
Tallies: TypeAlias = dict[str, Any]  # by name: sums over counts, along the first axis

_SCALED = {"mase": ("mae", "change"), "rmsse": ("rmse", "squared_change")}


def changes(values: Any, earlier: Any) -> Losses:
    """`earlier` holds what came a season before each of `values`, or NaN."""
    sizes = np.abs(values - earlier)
    return [("change", sizes, sizes == sizes), ("squared_change", sizes**2, sizes == sizes)]


def target_changes(truths: Any, earlier: Any, numbers: Any, m: int) -> Losses:
    """With a row for each origin, whose `numbers` count from 0 at the first that is scored."""
    return changes(truths, np.where(numbers[:, None] >= m, earlier, np.nan))


def with_scaled(tallies: Tallies, warm_up: Tallies) -> Tallies:
    """Replace the changes by MASE and RMSSE.

    They are scaled before pooling, so that series of any size weigh alike. A series that never
    changes has no scaled score.
    """
    scaled = {}
    for name, (error, change) in _SCALED.items():
        late, early = mean(tallies[change]), mean(warm_up[change])
        scale, (total, count) = np.where(late > 0, late, early), tallies[error]
        with np.errstate(all="ignore"):
            scaled[name] = np.where(scale > 0, [total / scale, count], 0.0)
    others = {name: tally for name, tally in tallies.items() if name not in warm_up}
    return {name: tallies[name] for name in ("mae", "rmse", "bias")} | scaled | others


def mean(tally: Any) -> Any:
    with np.errstate(invalid="ignore"):
        return tally[0] / tally[1]

"""Small effects: a mean for each cell, believed as far as such means have foretold what came."""

from __future__ import annotations

from streamts.kernels.running import clip
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Array, Fixed, Layout, Struct

MEMORY = 500.0  # days over which that is judged
SHRINK = 0.3  # values' worth of belief that a cell has no effect
MOST = 1.3  # trust, which may undo that


def layout(n_cells: int, depth: int, run: int = 1) -> Layout:
    """A mean is of about the last `depth` values. Errors go together for `run` days."""
    return Layout(
        "averages",
        depth=Fixed(depth),
        run=Fixed(run),
        tried=int,
        product=float,  # running sums: of what was foretold times what came,
        square=float,  # of the former's square,
        scatter=float,  # and for the variance of `product`
        trust=float,
        total=float,  # of the means
        filled=int,  # cells
        means=Array(n_cells),
        counts=Array(n_cells),
    )


@kernel
def effect(averages: Struct, cell: int) -> float:
    return averages.trust * _departure(averages, cell) if averages.trust else 0.0


@kernel
def _departure(averages: Struct, cell: int) -> float:
    """What all cells share, such as a trend, is not the calendar's."""
    return averages.means[cell] - averages.total / averages.filled if averages.counts[cell] else 0.0


@kernel_with()
def learn(averages: Struct, cell: int, value: float) -> None:
    foretold, keep = _departure(averages, cell), 1.0 - 1.0 / MEMORY
    if abs(foretold) > 1e-12:
        # The trust is the slope of what came on what was foretold, faded by its standard error.
        came = value - averages.total / averages.filled
        averages.tried += 1
        averages.product = keep * averages.product + foretold * came
        averages.square = keep * averages.square + foretold * foretold
        slope = averages.product / averages.square
        miss = foretold * (came - slope * foretold)
        averages.scatter = keep * keep * averages.scatter + miss * miss
        variance = averages.scatter / (averages.product**2 + 1e-200) + 2.0 / averages.tried
        averages.trust = clip(slope, 0.0, MOST) * max(1.0 - averages.run * variance, 0.0)
    averages.filled += not averages.counts[cell]
    averages.counts[cell] = min(averages.counts[cell] + 1.0, averages.depth)
    change = (value - averages.means[cell]) / (averages.counts[cell] + SHRINK)
    averages.means[cell] += change
    averages.total += change

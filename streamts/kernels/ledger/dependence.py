"""How the errors of one forecast hang together from step to step. Paths and sums need it.

One forecast at a time is followed to its end. With z each error over its interval's width, a band
of leads sums z, its square, its product with the z before it, and that with the mean z so far.
"""

from __future__ import annotations

from streamts.kernels.ledger import ledger
from streamts.kernels.running import clip
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Array, Layout, Struct

FEWEST, MOST = 4, 24  # steps ahead that are followed
MEMORY = 0.995  # for each forecast
FURTHEST = 0.75  # widths that an error counts for
COUNT, TOTAL, SQUARES, WITH_LAST, WITH_MEAN = range(5)  # a band's discounted sums
SHAPE = ledger.band_of(MOST) + 1, 5
FORECAST, WIDTH = 0, 1  # a row of the ledger


def leads(horizon: int) -> range:
    return range(1, min(max(horizon, FEWEST), MOST) + 1)


def layout(horizon: int) -> Layout:
    return Layout(
        "dependence",
        lead=int,  # steps since the forecast was issued
        last=float,
        total=float,
        sums=Array(*SHAPE),
        ledger=ledger.layout([leads(horizon)], 2, MOST),
    )


@kernel
def is_due(dependence: Struct) -> bool:
    """A forecast is issued a few steps after the last has run out, in time with no season."""
    clock = dependence.ledger.clock
    return dependence.lead >= dependence.ledger.lasts[0] and clock * 0.618034 % 1.0 < 0.3


@kernel_with("optsize")
def issue(dependence: Struct, lead: int, forecast: float, width: float) -> None:
    """Call it for each lead in turn. `width` is that of an interval of about 80%."""
    at = ledger.issue(dependence.ledger, 0, lead)
    dependence.ledger.rows[at, FORECAST], dependence.ledger.rows[at, WIDTH] = forecast, width
    dependence.lead, dependence.last, dependence.total = 0, 0.0, 0.0


@kernel_with()
def observe(dependence: Struct, y: float) -> None:
    ledger.tick(dependence.ledger)
    dependence.lead += 1
    at, lead = ledger.settle(dependence.ledger, 0), dependence.lead
    if at == ledger.NONE:
        return
    row, band = dependence.ledger.rows[at], ledger.band_of(lead)
    z = clip((y - row[FORECAST]) / row[WIDTH], -FURTHEST, FURTHEST)
    # Zeros that were all but sure, as while an item is out of stock, would all err alike.
    if z != z or (y == 0.0 and row[WIDTH] < 1.0):
        dependence.last = 0.0
        return
    mean = dependence.total / max(lead - 1, 1)
    sums, first = dependence.sums[band], lead == ledger.band_end(band - 1) + 1
    terms = 1.0, z, 0.5 * (z * z + dependence.last**2), z * dependence.last, z * mean
    for i, term in enumerate(terms):
        sums[i] = (MEMORY if first else 1.0) * sums[i] + term
    dependence.last, dependence.total = z, dependence.total + z

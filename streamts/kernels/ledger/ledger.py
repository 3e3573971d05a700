"""Forecasts that have been issued, and await their values.

The *lead* of a forecast is how many steps ahead it looks, and leads fall into *bands*. A band is
open once in as many steps as it is wide, and then takes a forecast for each of its leads. So each
value is forecast once for each band. A band that would hold too many forecasts takes only those of
every few values.

At each step, its owner calls `tick`, scores the rows that `settle` names, and fills those that
`issue` names.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from streamts.kernels.running import fill
from streamts.kernels.runtime.compiler import kernel
from streamts.kernels.runtime.layout import Array, Fixed, Layout, Struct

NONE = -1  # in place of a row


@kernel
def band_end(band: int) -> int:
    """The last lead of one of the usual bands: 1, 3, 6, 12, 24 and so on. That of band -1 is 0."""
    return 3 << (band - 1) if band > 0 else band + 1


@kernel
def band_of(lead: int) -> int:
    band = 0
    while band_end(band) < lead:
        band += 1
    return band


def bands_to(horizon: int, ends: Iterable[int]) -> list[range]:
    """The last band ends at `horizon`, and takes in the one before rather than be narrow."""
    cuts = [0, *(end for end in ends if 1.4 * end < horizon), horizon]
    return [range(start + 1, end + 1) for start, end in itertools.pairwise(cuts)]


def usual_bands(horizon: int) -> list[range]:
    return bands_to(horizon, map(band_end, range(band_of(horizon))))


def single_leads(leads: Sequence[int]) -> list[range]:
    return [range(lead, lead + 1) for lead in leads]


def layout(bands: Sequence[range], width: int, most_rows: int, period: int = 1) -> Layout:
    """A row has `width` numbers. The values that are scored fall in every part of the `period`."""
    lasts = np.array([band[-1] for band in bands])
    strides = -(-lasts // most_rows)
    while (aliased := np.gcd(strides, period) > 1).any():
        strides += aliased
    starts = np.cumsum([0, *-(-lasts // strides)])
    return Layout(
        "ledger",
        firsts=Fixed(np.array([band[0] for band in bands])),
        lasts=Fixed(lasts),
        strides=Fixed(strides),  # steps between the values that are scored
        starts=Fixed(starts),  # of each band's ring of rows
        clock=int,
        waiting=Array(starts[-1]),
        rows=Array(starts[-1], width),
    )


@kernel
def _place(ledger: Struct, band: int, time: int) -> int:
    turn, stride = np.uint64(time), np.uint64(ledger.strides[band])
    if stride > 1:
        if turn % stride:
            return NONE
        turn //= stride
    start = ledger.starts[band]
    return start + int(np.int64(turn % np.uint64(ledger.starts[band + 1] - start)))


@kernel
def tick(ledger: Struct) -> None:
    """Move on to the next value."""
    ledger.clock += 1


@kernel
def settle(ledger: Struct, band: int) -> int:
    """Give up the row that forecast the present value, if there is one."""
    at = _place(ledger, band, ledger.clock)
    if at == NONE or not ledger.waiting[at]:
        return NONE
    ledger.waiting[at] = 0.0
    return at


@kernel
def is_open(ledger: Struct, band: int) -> bool:
    width = ledger.lasts[band] - ledger.firsts[band] + 1
    return np.uint64(ledger.clock) % np.uint64(width) == 0


@kernel
def reach(ledger: Struct) -> int:
    """The furthest lead of the bands that are open."""
    band = len(ledger.lasts) - 1
    while band and not is_open(ledger, band):
        band -= 1
    return ledger.lasts[band]


@kernel
def issue(ledger: Struct, band: int, lead: int) -> int:
    """Take the row for a forecast `lead` steps ahead, unless that value is passed over."""
    at = _place(ledger, band, ledger.clock + lead)
    if at != NONE:
        ledger.waiting[at] = 1.0
    return at


@kernel
def discard(ledger: Struct) -> None:
    fill(ledger.waiting, 0.0)

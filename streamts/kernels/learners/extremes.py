"""How large an error gets again and again. Such errors are part of the target, and no glitches.

A sale among zeros, or the tail of a skewed target, is far beyond the usual noise, and leaving it
out would bias every prediction. So rows fall into blocks, and each keeps its largest error. The
`recurring` error is the third largest of those: one wild value or one burst does not move it.
"""

from __future__ import annotations

from streamts.kernels.runtime.compiler import kernel, rare_kernel
from streamts.kernels.runtime.layout import Array, Layout, Struct

BLOCKS, ROWS_PER_BLOCK = 32, 32
SPELL = 3  # exact predictions in succession

LAYOUT = Layout("extremes", rows=int, exact=int, recurring=float, largest=Array(BLOCKS))


@kernel
def observe(extremes: Struct, size: float) -> None:
    block, first = extremes.rows // ROWS_PER_BLOCK % BLOCKS, extremes.rows % ROWS_PER_BLOCK == 0
    if size > 0.0 and extremes.exact >= SPELL and extremes.recurring == 0.0:
        # With no scale to judge it by, this one is believed, and so are the next of its size.
        extremes.largest[block - 1] = extremes.largest[block - 2] = size
    extremes.exact = extremes.exact + 1 if size == 0.0 else 0
    extremes.rows += 1
    if first or size > extremes.largest[block]:
        extremes.largest[block] = size
        _rank(extremes)


@rare_kernel
def _rank(extremes: Struct) -> None:
    first = second = third = 0.0
    for block in range(BLOCKS):
        size = extremes.largest[block]
        third = max(third, min(second, size))
        second = max(second, min(first, size))
        first = max(first, size)
    extremes.recurring = third

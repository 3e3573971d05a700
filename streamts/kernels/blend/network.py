"""The trained network: two hidden layers, in single precision. `training/` writes its weights."""

from __future__ import annotations

import importlib.resources
import io
from typing import Any

import numpy as np

from streamts.kernels.blend import inputs
from streamts.kernels.blend.candidates import N
from streamts.kernels.blend.recent import SIDE
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Layout, Struct, Vector, scratch

BASES = 7  # things that a distribution's width can follow

# Where each output starts. Each pair is for the median and the mean, or the low and the high side.
LOGITS = 0
LEANINGS = LOGITS + 2 * N  # how much each kind of a candidate's input adds to its logit
OFFSET = LEANINGS + 2 * inputs.KINDS  # of the median
WIDTHS = OFFSET + 1
GAPS = WIDTHS + 2 * BASES
RECENT = GAPS + 2 * SIDE  # how much of the latest values' own shape each side takes
USED = RECENT + 2
SIZE = -(-USED // 16) * 16  # a whole number of vectors

HIDDEN = 96
SHAPES = ((inputs.SIZE + 1, HIDDEN), (HIDDEN + 1, HIDDEN), (HIDDEN + 1, SIZE))  # last row: biases

_FILE = importlib.resources.files(__package__) / "weights.npy"
WEIGHTS = np.load(io.BytesIO(_FILE.read_bytes())).astype(np.float32)
_SECOND = SHAPES[0][0] * SHAPES[0][1]
_THIRD = _SECOND + SHAPES[1][0] * SHAPES[1][1]


def layout() -> Layout:
    return Layout(
        "network",
        inputs=scratch(inputs.SIZE),
        hidden=scratch(HIDDEN),
        outputs=scratch(SIZE),
        # These two hold numbers of 32 bits.
        sums=scratch(SIZE // 2),
        rows=scratch(inputs.SIZE // 2 + 2),
    )


@kernel_with("alwaysinline", fastmath=True)
def _layer(network: Struct, start: int, x: Vector, n: int, out: Vector, floor: float) -> None:
    """out <- max(x W + b, floor), with the `n` columns of W and b from `WEIGHTS[start:]`."""
    weights, sums, rows = (
        WEIGHTS[start:],
        network.sums.view(np.float32),
        network.rows.view(np.uint32),
    )
    used = 0
    for i in range(len(x)):  # half of a hidden layer is zero
        rows[np.uint64(used)] = i
        used += x[i] != 0.0
    biases = weights[len(x) * n :]
    for j in range(n):
        sums[j] = biases[j]
    for i in range(0, used, 4):  # four rows at a time, so that the sums are seldom stored
        a, p = _row(x, rows, i, used, n)
        b, q = _row(x, rows, i + 1, used, n)
        c, r = _row(x, rows, i + 2, used, n)
        d, s = _row(x, rows, i + 3, used, n)
        for j in range(np.uint64(n)):
            sums[j] += (
                a * weights[p + j] + b * weights[q + j] + c * weights[r + j] + d * weights[s + j]
            )
    for j in range(n):
        out[j] = sums[j] if sums[j] > floor else floor


@kernel
def _row(x: Vector, rows: Any, i: int, used: int, n: int) -> tuple[np.float32, np.uint64]:
    """The `i`th input that is not zero, and where its weights start."""
    row = np.uint64(rows[np.uint64(i if i < used else 0)])
    return np.float32(x[row] if i < used else 0.0), row * np.uint64(n)


@kernel_with()
def run(network: Struct) -> None:
    _layer(network, 0, network.inputs, HIDDEN, network.hidden, 0.0)
    _layer(network, _SECOND, network.hidden, HIDDEN, network.hidden, 0.0)
    _layer(network, _THIRD, network.hidden, SIZE, network.outputs, -30.0)

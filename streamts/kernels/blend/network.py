"""The trained network: two hidden layers, in single precision. `training/` writes its weights."""

from __future__ import annotations

import importlib.resources
import io
from typing import Any

import numpy as np

from streamts.kernels.blend import inputs
from streamts.kernels.blend.candidates import N
from streamts.kernels.blend.recent import SIDE
from streamts.kernels.runtime import singles
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Layout, Struct, scratch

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

BATCH = 5  # bands that go through the network together, in one pass over its weights


def _in_strips(layer: Any) -> Any:
    """A layer's weights in the order of their use: strip of columns, row, column."""
    padded = np.pad(layer, ((0, 0), (0, -layer.shape[1] % singles.WIDTH)))
    return padded.reshape(len(layer), -1, singles.WIDTH).transpose(1, 0, 2).ravel()


_CUTS = np.cumsum([rows * columns for rows, columns in SHAPES])[:-1]
_FIRST, _SECOND, _THIRD = map(_in_strips, map(np.reshape, np.split(WEIGHTS, _CUTS), SHAPES))
_PADDED = len(_THIRD) // (HIDDEN + 1)  # outputs


def layout() -> Layout:
    return Layout(
        "network",
        inputs=scratch(inputs.SIZE),
        outputs=scratch(SIZE),
        # These hold numbers of 32 bits, for one band of the batch after another.
        given=scratch(BATCH * inputs.SIZE // 2 + 1),
        hidden=scratch(2, BATCH * HIDDEN // 2),
        found=scratch(BATCH * _PADDED // 2),
    )


@kernel
def put(network: Struct, place: int) -> None:
    """Make `inputs` those of this place in the batch."""
    _copy(network.inputs, network.given.view(np.float32)[place * inputs.SIZE :], inputs.SIZE)


@kernel
def take(network: Struct, place: int) -> None:
    """After `run`, bring back the candidates' `inputs`, and the `outputs`, of a place."""
    _copy(network.given.view(np.float32)[place * inputs.SIZE :], network.inputs, inputs.BAND)
    _copy(network.found.view(np.float32)[place * _PADDED :], network.outputs, SIZE)


@kernel_with()
def _copy(source: Any, target: Any, n: int) -> None:
    for i in range(n):
        target[i] = source[i]


@kernel
def _layer(weights: Any, x: Any, n_in: int, out: Any, n_out: int, floor: float) -> None:
    """out <- max(x W + b, floor), for each of the five bands."""
    for strip in range(n_out // singles.WIDTH):
        start, column = strip * singles.WIDTH * (n_in + 1), strip * singles.WIDTH
        a = b = c = d = e = singles.load(weights, start + n_in * singles.WIDTH)
        for i in range(n_in):
            row = singles.load(weights, start + i * singles.WIDTH)
            a = singles.add_scaled(a, x[i], row)
            b = singles.add_scaled(b, x[i + n_in], row)
            c = singles.add_scaled(c, x[i + 2 * n_in], row)
            d = singles.add_scaled(d, x[i + 3 * n_in], row)
            e = singles.add_scaled(e, x[i + 4 * n_in], row)
        singles.store(out, column, a)
        singles.store(out, column + n_out, b)
        singles.store(out, column + 2 * n_out, c)
        singles.store(out, column + 3 * n_out, d)
        singles.store(out, column + 4 * n_out, e)
    least = np.float32(floor)
    for j in range(BATCH * n_out):
        out[j] = out[j] if out[j] > least else least


@kernel_with()
def run(network: Struct) -> None:
    first, second = network.hidden[0].view(np.float32), network.hidden[1].view(np.float32)
    _layer(_FIRST, network.given.view(np.float32), inputs.SIZE, first, HIDDEN, 0.0)
    _layer(_SECOND, first, HIDDEN, second, HIDDEN, 0.0)
    _layer(_THIRD, second, HIDDEN, network.found.view(np.float32), _PADDED, -30.0)

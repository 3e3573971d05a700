"""The trained network: two hidden layers, in single precision. `training/` writes its weights.

The weights are data: the compiled code depends neither on them nor on the hidden layers' width.
"""

from __future__ import annotations

import functools
import importlib.resources
import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamts.kernels.combine import inputs
from streamts.kernels.combine.candidates import N
from streamts.kernels.combine.recent import SIDE
from streamts.kernels.runtime import singles
from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Layout, Shared, Struct, scratch

BASES = 10  # things that a distribution's width can follow

# Where each output starts. Each pair is for the median and the mean, or the low and the high side.
LOGITS = 0
LEANINGS = LOGITS + 2 * N  # how much each kind of a candidate's input adds to its logit
OFFSET = LEANINGS + 2 * inputs.KINDS  # of the median
WIDTHS = OFFSET + 1
GAPS = WIDTHS + 2 * BASES
RECENT = GAPS + 2 * SIDE  # how much of the latest values' own shape each side takes
USED = RECENT + 2
SIZE = -(-USED // 32) * 32  # a whole number of strips, as a hidden layer's width is too

BATCH = 5  # bands that go through the network together, in one pass over its weights
FILE = importlib.resources.files(__package__) / "weights.npz"


def shapes(hidden: int) -> list[tuple[int, int]]:
    """Of the layers' weights. The last row of each holds its biases."""
    return [(inputs.SIZE + 1, hidden), (hidden + 1, hidden), (hidden + 1, SIZE)]


def read(file: Any = FILE) -> list[Any]:
    return [layer.astype(np.float32) for layer in np.load(io.BytesIO(file.read_bytes())).values()]


def _in_strips(layer: Any) -> Shared:
    """A layer's weights in the order of their use: strip of columns, row, column."""
    room = np.empty(layer.size + 16, np.float32)
    aligned = room[-room.ctypes.data // 4 % 16 :][: layer.size]  # to a line of the cache
    aligned[:] = layer.reshape(len(layer), -1, singles.WIDTH).transpose(1, 0, 2).ravel()
    return Shared(aligned)


def layout(layers: Sequence[Any]) -> Layout:
    hidden = layers[0].shape[1]
    if [layer.shape for layer in layers] != shapes(hidden) or hidden % 32:
        raise ValueError("The weights do not fit the network's inputs and outputs.")
    return Layout(
        "network",
        first=_in_strips(layers[0]),
        second=_in_strips(layers[1]),
        third=_in_strips(layers[2]),
        inputs=scratch(inputs.SIZE),
        outputs=scratch(SIZE),
        # These hold numbers of 32 bits, for one band of the batch after another.
        given=scratch(BATCH * inputs.SIZE // 2 + 1),
        hidden=scratch(2, BATCH * hidden // 2),
        found=scratch(BATCH * SIZE // 2),
    )


@functools.cache
def trained() -> Layout:
    """The network that all models share."""
    return layout(read())


@kernel
def put(network: Struct, place: int) -> None:
    """Make `inputs` those of this place in the batch."""
    _copy(network.inputs, network.given.view(np.float32)[place * inputs.SIZE :], inputs.SIZE)


@kernel
def take(network: Struct, place: int) -> None:
    """After `run`, bring back the candidates' `inputs`, and the `outputs`, of a place."""
    _copy(network.given.view(np.float32)[place * inputs.SIZE :], network.inputs, inputs.BAND)
    _copy(network.found.view(np.float32)[place * SIZE :], network.outputs, SIZE)


@kernel_with()
def _copy(source: Any, target: Any, n: int) -> None:
    for i in range(n):
        target[i] = source[i]


@kernel_with()
def _layer(weights: Any, x: Any, n_in: int, out: Any, wanted: int, floor: float) -> None:
    """out <- max(x W + b, floor), for each of the five bands and the first `wanted` columns."""
    n_out = len(out) // BATCH
    for strip in range(-(-wanted // singles.WIDTH)):
        start, column = strip * singles.WIDTH * (n_in + 1), strip * singles.WIDTH
        a = b = c = d = e = singles.load(weights, start + n_in * singles.WIDTH)
        for i in range(n_in):
            row = singles.load(weights, start + i * singles.WIDTH)
            a = singles.add_scaled(a, x[np.uint64(i)], row)
            b = singles.add_scaled(b, x[np.uint64(i + n_in)], row)
            c = singles.add_scaled(c, x[np.uint64(i + 2 * n_in)], row)
            d = singles.add_scaled(d, x[np.uint64(i + 3 * n_in)], row)
            e = singles.add_scaled(e, x[np.uint64(i + 4 * n_in)], row)
        singles.store(out, column, a)
        singles.store(out, column + n_out, b)
        singles.store(out, column + 2 * n_out, c)
        singles.store(out, column + 3 * n_out, d)
        singles.store(out, column + 4 * n_out, e)
    least = np.float32(floor)
    for j in range(BATCH * n_out):
        out[j] = out[j] if out[j] > least else least


@kernel_with()
def run(network: Struct, wanted: int) -> None:
    """Only the first `wanted` outputs are worked out."""
    first, second = network.hidden[0].view(np.float32), network.hidden[1].view(np.float32)
    hidden = len(first) // BATCH
    _layer(network.first, network.given.view(np.float32), inputs.SIZE, first, hidden, 0.0)
    _layer(network.second, first, hidden, second, hidden, 0.0)
    _layer(network.third, second, hidden, network.found.view(np.float32), wanted, -30.0)

"""The kernels that work on many numbers at once, against plain NumPy."""

from __future__ import annotations

import numpy as np
import pytest

from streamts.kernels import echoes
from streamts.kernels.combine import inputs, network
from streamts.kernels.runtime import ordered
from streamts.kernels.runtime.compiler import entry
from streamts.kernels.runtime.layout import Matrix, Plan, Singles, Vector
from streamts.kernels.runtime.structs import view


@entry
def sort(given: Vector, out: Vector) -> float:
    values = ordered.empty()
    for value in given:
        values = ordered.insert(values, value)
    for i in range(len(given)):
        out[i] = values[i]
    return ordered.total(values, 1, len(given) - 1)


@entry
def rank(plan: Plan, state: Vector, seen: int) -> None:
    echoes.rank(view(plan, state), seen)


@entry
def run(plan: Plan, state: Vector, given: Matrix, found: Matrix) -> None:
    net = view(plan, state)
    for place in range(network.BATCH):
        for i in range(inputs.SIZE):
            net.inputs[i] = given[place, i]
        network.put(net, place)
    network.run(net, network.SIZE)
    for place in range(network.BATCH):
        network.take(net, place)
        for i in range(network.SIZE):
            found[place, i] = net.outputs[i]


@pytest.mark.parametrize("n", range(1, ordered.SIZE + 1))
def test_ordered_values_ascend(n):
    given, out = np.random.default_rng(n).integers(-3, 4, n).astype(float), np.empty(n)
    assert sort(given, out) == np.sort(given)[1:-1].sum()
    assert out.tolist() == sorted(given)


@pytest.mark.parametrize("seen", [0, 3, 9, 65, 66, 67, 130, 200, 500])
def test_the_best_lags_are_the_deepest_dips(seen):
    layout = echoes.layout(200, 0.1, 6, Singles)
    plan, state = layout.new_plan(), layout.new_state()
    fields = layout.view(plan, state)
    d = fields.distances[:] = np.random.default_rng(seen).normal(size=200).round(1)
    rank(plan, state, seen)
    dips = [i for i in range(1, min(seen, 200) - 1) if d[i - 1] >= d[i] < d[i + 1]]
    lags = [i + 1 for i in sorted(dips, key=lambda i: d[i])]
    assert fields.best.tolist() == [*lags, *[0] * 6][:6]


@pytest.mark.parametrize("hidden", [32, 128])
def test_each_band_of_a_batch_gets_its_own_outputs_from_any_weights(hidden):
    random = np.random.default_rng(0)
    layers = [random.normal(0, 0.1, shape).astype(np.float32) for shape in network.shapes(hidden)]
    x = random.normal(size=(network.BATCH, inputs.SIZE))
    layout, found = network.layout(layers), np.empty((network.BATCH, network.SIZE))
    run(layout.new_plan(), layout.new_state(), x, found)
    for layer, floor in zip(layers, (0, 0, -30), strict=True):
        x = np.maximum(x @ layer[:-1] + layer[-1], floor)
    np.testing.assert_allclose(found, x, atol=1e-3)

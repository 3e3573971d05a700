"""The training script, at a tiny size, and its agreement with the compiled combiner."""

import subprocess
import sys

import numpy as np
import pytest

import streamts as st
from streamts.kernels.combine import network, recent
from training import examples, simulator


def test_the_command_trains_weights_that_fit_the_package(tmp_path):
    output = tmp_path / "weights.npz"
    command = ["-m", "training", "--series", "100", "--steps", "200", "--output", str(output)]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    layers = network.read(output)
    assert network.layout(layers).kind == network.trained().kind
    assert all(np.isfinite(layer).all() for layer in layers)
    assert output.stat().st_size <= 300_000
    # The pool's forecast as every quantile would score 1.
    assert float(done.stdout.split("pinball ")[1].split(",")[0]) < 1


def test_a_seed_gives_the_same_series():
    first, second = (simulator.draw(np.random.default_rng(3)) for _ in range(2))
    np.testing.assert_array_equal(first.values, second.values)


def test_the_compiled_combiner_is_the_one_that_was_trained():
    """In a process of its own, since JAX's threads do not survive the forks of other tests."""
    script = "from tests.training.test_training import compare; compare()"
    subprocess.run([sys.executable, "-c", script], check=True)


def compare():
    from training import model

    random, n = np.random.default_rng(0), 500
    ys = np.sin(np.arange(n + 48) / 3) * 9 + random.normal(size=n + 48).cumsum()
    found = examples.of_origins(simulator.Series(ys, ys, (19,), 48, [], []), [n], random)
    means, quantiles = map(np.asarray, model.predict(network.read(), found))

    forecaster = st.AutoForecaster(19, 48)
    forecaster.learn_many(ys[:n])
    calibrator = forecaster._effects.inner.calibrator
    calibrator.parameters[:] = calibrator.power = 0
    steps = found.steps[..., examples.STEP].astype(int) - 1
    pools = found.steps[..., examples.POOL]
    units = ys[n + steps] / (pools + found.steps[..., examples.TRUTH])
    compiled = np.array(forecaster.forecast_quantiles(48, recent.SHARES.tolist()))[steps]
    assert compiled == pytest.approx((pools[..., None] + quantiles) * units[..., None], abs=0.01)
    assert np.array(forecaster.forecast(48))[steps] == pytest.approx(
        (pools + means) * units, abs=0.01
    )

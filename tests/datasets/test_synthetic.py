import numpy as np
import pytest
from scipy.integrate import solve_ivp

from streamts.datasets import MackeyGlass, Sinusoid


def test_the_default_sinusoid():
    expected = np.sin(0.2 * np.linspace(0, 200, 500))
    np.testing.assert_allclose(Sinusoid().to_numpy(), expected, atol=1e-12)


def test_every_setting_of_the_sinusoid():
    t = 0.5 * np.arange(100)
    expected = 3 * np.sin(0.7 * t) - 0.1 * t + np.random.default_rng(4).normal(0, 0.2, 100)
    wave = Sinusoid(0.7, amplitude=3, trend=-0.1, noise=0.2, n_samples=100, step=0.5, seed=4)
    np.testing.assert_allclose(wave.to_numpy(), expected, atol=1e-12)
    assert wave.period == 18


def test_an_unseeded_sinusoid_repeats_itself_but_no_other():
    wave = Sinusoid(noise=1, seed=None)
    assert list(wave) == list(wave) != list(Sinusoid(noise=1, seed=None))


@pytest.mark.parametrize("kind", [Sinusoid, MackeyGlass])
def test_an_endless_series_goes_on_and_refuses_to_be_collected(kind):
    endless = kind(n_samples=None)
    assert list(endless.take(7000)) == list(kind(n_samples=7000))
    with pytest.raises(ValueError, match="never ends"):
        endless.to_numpy()


def test_mackey_glass_equals_an_adaptive_solver():
    def slope(t, x, before):
        return 0.2 * before(t) / (1 + before(t) ** 10) - 0.1 * x

    # The method of steps: each stretch of 17 is an ordinary equation, given the one before.
    expected, before, x = [], lambda t: 0.0, [1.2]
    for _ in range(12):
        before = solve_ivp(
            slope, (0, 17), x, args=(before,), dense_output=True, rtol=1e-11, atol=1e-12
        ).sol
        expected += before(np.arange(17))[0].tolist()
        x = before(17)
    np.testing.assert_allclose(MackeyGlass(len(expected)).to_numpy(), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (Sinusoid, "noise", -1),
        (Sinusoid, "step", 0),
        (Sinusoid, "frequency", float("nan")),
        (Sinusoid, "n_samples", 2.5),
        (MackeyGlass, "delay", 0),
    ],
)
def test_a_bad_setting_is_named(kind, name, value):
    with pytest.raises(ValueError, match=name):
        kind(**{name: value})

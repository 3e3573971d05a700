"""Series that many tests share."""

import numpy as np

CYCLE = [0.0, 10.0, 20.0, 30.0] * 50


def ar1(n, seed, phi=0.7, sigma=2.0):
    noise = np.random.default_rng(seed).normal(0, 1, n) * sigma
    for t in range(1, n):
        noise[t] += phi * noise[t - 1]
    return noise


def load(n=6000, seed=0, sigma=2.0):
    """A daily cycle with autocorrelated noise. `sigma` may be an array, one value a step."""
    return 100 + 20 * np.sin(2 * np.pi * np.arange(n) / 24) + ar1(n, seed, sigma=sigma)


def one_step_errors(model, ys, xs=None):
    """The absolute error of the forecast of each value, by a plain loop."""
    errors = []
    for t, y in enumerate(ys):
        x = None if xs is None else xs[t]
        errors.append(abs(y - model.forecast(1, None if x is None else [x])[0]))
        model.learn_one(y=y, x=x)
    return np.array(errors)

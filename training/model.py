"""The network and its mixing, as in `streamts.kernels.combine`, with gradients and a loss."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from streamts.kernels.combine import candidates, inputs, mixing, recent
from streamts.kernels.combine import network as net
from streamts.kernels.combine.candidates import N
from training import examples as ex

SHARES = recent.SHARES.astype(np.float32)
MEAN_WEIGHTS = 0.5, 2.0  # where its target is the value itself, and where that has no noise
STRONGEST_PULL = 2.2
SINKING = 0.01
RESTRAINT = 5e-5
MEAN_REACH = 4.0  # deviations up to which the mean's error counts as a square
WIDEST = 1.5  # units that a deviation counts for at most, where past seasons agree


def initial(hidden: int, random: np.random.Generator) -> list[Any]:
    """Layers for standardised inputs."""
    layers = [random.normal(size=shape) / np.sqrt(shape[0]) for shape in net.shapes(hidden)]
    layers[0] *= 0.7
    layers[2] *= 0.05
    for layer in layers:
        layer[-1] = 0
    biases = layers[2][-1]
    biases[0] = 3  # start near the pool, and lean toward candidates with small losses
    biases[net.LEANINGS + 1 : net.LEANINGS + 4] = -0.3, -1, -0.7
    biases[net.WIDTHS :] = -1.9
    biases[net.GAPS : net.RECENT] = np.log([0.3, 0.32, 0.38, 0.55, 0.5, 0.5, 1.2] * 2)
    return [layer.astype(np.float32) for layer in layers]


def _weights(logits: Any) -> Any:
    top = jax.lax.stop_gradient(logits.max(-1, keepdims=True))
    weights = jnp.maximum(1 + (logits - top) / 16, 0) ** 16
    return weights / weights.sum(-1, keepdims=True)


@jax.custom_vjp
def _tempered(outputs: Any) -> Any:
    """No change, but no example pulls on the network much harder than the others do."""
    return outputs


def _temper(outputs: Any, gradients: Any) -> tuple[Any]:
    sizes = jnp.sqrt((gradients**2).sum(-1, keepdims=True)) + 1e-12
    # A logit that has drifted far has no gradient left, so all are drawn toward zero.
    drawn = RESTRAINT * outputs * (np.arange(net.SIZE) < net.LEANINGS)
    return (gradients * jnp.minimum(1, STRONGEST_PULL / len(sizes) / sizes) + drawn / len(sizes),)


_tempered.defvjp(lambda outputs: (outputs, outputs), _temper)


def _recipes(layers: list[Any], shown: Any, bands: Any) -> tuple[Any, Any]:
    """The parts of each band's recipe that have no unit, and those that are in its own."""
    x = shown = shown.astype(jnp.float32)
    for layer in layers[:-1]:
        x = jax.nn.relu(x @ layer[:-1] + layer[-1])
    out = jnp.maximum(_tempered(x @ layers[-1][:-1] + layers[-1][-1]), -30)
    given = shown[:, : inputs.BAND].reshape(-1, inputs.KINDS, N)
    leanings = out[:, net.LEANINGS : net.OFFSET].reshape(-1, 2, inputs.KINDS)
    logits = out[:, : net.LEANINGS].reshape(-1, 2, N) + leanings @ given
    median = _weights(logits[:, 0])
    mean = _weights(jax.lax.stop_gradient(logits[:, 0]) + logits[:, 1])
    widths, gaps, sides = (
        jnp.exp(jnp.minimum(out[:, start:stop], mixing.STEEPEST)).reshape(len(out), 2, -1)
        for start, stop in pairwise([net.WIDTHS, net.GAPS, net.RECENT, net.USED])
    )
    least = bands[:, ex.LEAST, None]
    gaps = least[..., None] * gaps @ np.triu(np.ones((net.SIDE, net.SIDE), np.float32))
    shape = bands[:, ex.SHAPE :] * jnp.where(SHARES < 0.5, sides[:, 0], sides[:, 1])
    end, size = bands[:, ex.END, None], bands[:, ex.SIZE, None]
    free = median, mean, gaps, widths[..., 3] / (size + 1), widths[..., 4:]
    offsets = mixing.OFFSET_SIZE * out[:, net.OFFSET : net.WIDTHS]
    return free, (
        least * (offsets + shape),
        widths[..., 0],
        widths[..., 1] / jnp.sqrt(end),
        widths[..., 2],
    )


def predict(layers: list[Any], examples: ex.Examples) -> tuple[Any, Any]:
    """The mean and the quantiles of each step, less the pool's forecast, in the band's unit."""
    shown, bands, steps = examples
    free, measured = _recipes(layers, shown, bands)

    def eased(part: Any, unit: Any = 1.0) -> Any:
        new, old = part[:, None], (jnp.roll(part, 1, 0) * unit)[:, None]
        share = steps[..., ex.EASE].reshape(steps.shape[:2] + (1,) * (part.ndim - 1))
        return old + share * (new - old)

    median_weights, mean_weights, gaps, by_level, by_spreads = map(eased, free)
    offsets, flat, by_step, by_noise = (eased(p, bands[:, ex.UNIT_BEFORE, None]) for p in measured)
    row = steps[..., :N]
    middle = (median_weights * row).sum(-1)
    mean = (mean_weights * row).sum(-1)
    most = mixing.SKEW * bands[:, ex.LEAST, None]
    # The gradient passes the limit, so that a mean beyond it finds its way back.
    mean += jax.lax.stop_gradient(jnp.clip(mean, middle - most, middle + most) - mean)
    scatter = (median_weights * jnp.abs(row - middle[..., None])).sum(-1, keepdims=True)
    kinds = [candidates.SEASON_SPREAD, candidates.ECHO_SPREAD, candidates.LONG_SPREAD]
    spreads = jnp.concatenate([jax.lax.stop_gradient(scatter), steps[..., kinds]], -1)
    centre = jax.lax.stop_gradient(middle)[..., None]
    below = centre - steps[..., [candidates.LOW_QUARTILE, candidates.LOWEST]]
    above = steps[..., [candidates.HIGH_QUARTILE, candidates.HIGHEST]] - centre
    sided = [jnp.concatenate([spreads, jnp.maximum(way, 0)], -1) for way in (below, above)]
    level = jnp.abs(steps[..., ex.POOL] + jax.lax.stop_gradient(mean))
    widths = (
        flat
        + by_step * jnp.sqrt(steps[..., ex.STEP, None])
        + by_noise * steps[..., ex.NOISE, None]
        + by_level * level[..., None]
        + (by_spreads * jnp.stack(sided, -2)).sum(-1)
    )
    low, high = (gaps[..., side, :] * widths[..., side, None] for side in range(2))
    around = jnp.concatenate([-low[..., ::-1], 0 * low[..., :1], high], -1)
    return mean, around + middle[..., None] + offsets


def losses(layers: list[Any], examples: ex.Examples) -> dict[str, Any]:
    """Each step's weight depends only on the past, so the true quantiles and mean are best."""
    _, bands, steps = examples
    mean, quantiles = predict(layers, examples)
    known = jnp.isfinite(steps[..., ex.TRUTH] + steps[..., ex.EXPECTED])
    truth, expected = (jnp.where(known, steps[..., fact], 0) for fact in (ex.TRUTH, ex.EXPECTED))
    floor = (bands[:, ex.FLOOR, None] - steps[..., ex.POOL])[..., None]
    # Quantiles are cut off at the floor, so only this charge keeps them from sinking far below it.
    sunk = SINKING * jnp.maximum(floor - quantiles, 0)
    quantiles = jnp.maximum(quantiles, floor)
    errors = truth[..., None] - quantiles
    pinball = 2 * jnp.maximum(SHARES * errors, (SHARES - 1) * errors)

    settled = jax.lax.stop_gradient(quantiles)
    widest = WIDEST + 0.5 * steps[..., candidates.LONG_SPREAD]
    deviation = jnp.minimum((settled[..., -1] - settled[..., 0]) / 6 + 0.02, widest)
    # A band eases in from the one before, which is the row above only if that has the same origin.
    first = bands[:, ex.END] == 1
    follows = first | (bands[:, ex.END] // 2 == jnp.roll(bands[:, ex.END], 1))
    weights = known * (follows * jnp.minimum(bands[:, ex.END], 12) ** 0.4)[:, None]
    weights /= weights.sum()
    squares = optax.huber_loss((expected - mean) / deviation, delta=MEAN_REACH) * deviation
    squares *= jnp.where(expected == truth, *MEAN_WEIGHTS)
    total = ((pinball + sunk).mean(-1) + squares) / deviation**0.7

    def typical(loss: Any) -> Any:
        return (weights * jnp.minimum(loss, 20)).sum()

    inside = (errors[..., 3] >= 0) & (errors[..., -4] <= 0)
    return {
        "total": (weights * total).sum(),
        "typical": typical(total),
        "median": typical(jnp.abs(errors[..., net.SIDE])) / typical(jnp.abs(truth)),
        "mean": typical(jnp.abs(expected - mean)) / typical(jnp.abs(expected)),
        "pinball": typical(pinball[..., 3:-3].mean(-1)) / typical(jnp.abs(truth)),
        "cover": typical(inside),
    }

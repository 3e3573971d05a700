"""Gradient descent on the examples."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from streamts.kernels.combine.network import LEANINGS, OFFSET
from training import model
from training.examples import END, Examples

BATCH = 1024
RATE, FINE_RATE = 4e-3, 2e-3
LEANING_PACE = 0.2  # a leaning moves every logit at once, so it learns more slowly


def _batches(examples: Examples, random: np.random.Generator) -> Any:
    """Shuffle the origins, and keep the bands of each together."""
    starts = np.flatnonzero(examples.bands[:, END] == 1)
    counts = np.diff(starts, append=len(examples.bands))
    while True:
        order = random.permutation(len(starts))
        moves = starts[order] - (np.cumsum(counts[order]) - counts[order])
        rows = np.arange(len(examples.bands)) + np.repeat(moves, counts[order])
        for start in range(0, len(rows) - BATCH + 1, BATCH):
            yield Examples(*(part.take(rows[start : start + BATCH], 0) for part in examples))


def fit(
    examples: Examples, start: list[Any] | int, n_steps: int, random: np.random.Generator
) -> list[Any]:
    """`start` holds trained layers to go on from, or is the width of new ones."""
    peak = RATE if isinstance(start, int) else FINE_RATE

    def rate(step: Any) -> Any:  # a short rise, then a straight fall to zero
        return peak * jnp.minimum(30 * step / n_steps, 1 - step / n_steps)

    descent = optax.contrib.muon(rate, weight_decay=0.03, adam_b2=0.99)
    optimizer = optax.chain(optax.clip_by_global_norm(0.5), descent)

    # Descent works best on standardised inputs. The first layer takes that scaling in.
    sample = examples.inputs[:: 1 + len(examples.inputs) // 50_000].astype(np.float32)
    means, deviations = sample.mean(0), sample.std(0)[:, None] + 0.1

    def for_raw_inputs(layers: list[Any]) -> list[Any]:
        (first, biases), second, (last, last_biases) = layers
        first, last = first / deviations, last.at[:, LEANINGS:OFFSET].multiply(LEANING_PACE)
        return [
            jnp.vstack(p) for p in ((first, biases - means @ first), second, (last, last_biases))
        ]

    def for_standard_inputs(layers: list[Any]) -> list[Any]:
        first, second, last = (layer.copy() for layer in layers)
        first[-1] += means @ first[:-1]
        first[:-1] *= deviations
        last[:-1, LEANINGS:OFFSET] /= LEANING_PACE
        return [first, second, last]

    def loss(layers: list[Any], batch: Examples) -> Any:
        return model.losses(for_raw_inputs(layers), batch)["total"]

    @jax.jit
    def step(layers: Any, state: Any, batch: Examples) -> Any:
        gradients = jax.grad(loss)(layers, batch)
        updates, state = optimizer.update(gradients, state, layers)
        return optax.apply_updates(layers, updates), state

    begun = model.initial(start, random) if isinstance(start, int) else for_standard_inputs(start)
    layers = [(layer[:-1], layer[-1]) for layer in begun]  # Muon skips biases
    state = optimizer.init(layers)
    for _, batch in zip(range(n_steps), _batches(examples, random), strict=False):
        layers, state = step(layers, state, batch)
    return [np.asarray(layer) for layer in for_raw_inputs(layers)]


def judge(layers: list[Any], examples: Examples) -> dict[str, float]:
    """Errors over the pool's, and the share inside the outer deciles."""
    return {name: float(loss) for name, loss in jax.jit(model.losses)(layers, examples).items()}

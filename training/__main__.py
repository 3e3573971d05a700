"""Retrain the combiner: `python -m training`. It needs the extra `train`."""

from __future__ import annotations

import argparse
import multiprocessing
from pathlib import Path

import numpy as np

from streamts.kernels.combine import network
from training import examples

WEIGHTS = Path(__file__).parents[1] / "streamts" / "kernels" / "combine" / "weights.npz"
PARTS = 20  # of the simulation, so that a seed gives the same series on any number of cores


def main(arguments: list[str] | None = None) -> dict[str, float]:
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--series", type=int, default=60_000, help="how many to simulate")
    parser.add_argument("--steps", type=int, default=90_000, help="of gradient descent")
    parser.add_argument("--jobs", type=int, default=2, help="processes that simulate")
    parser.add_argument("--hidden", type=int, default=96, help="the width of new layers")
    parser.add_argument("--start", type=Path, help="weights to go on from, in place of new ones")
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    options = parser.parse_args(arguments)

    *seeds, fresh_seed, descent_seed = np.random.SeedSequence(options.seed).spawn(PARTS + 2)
    size = max(options.series // PARTS, 1)
    fresh = examples.simulate(fresh_seed, size)  # first, so that the workers find it compiled
    with multiprocessing.Pool(options.jobs) as workers:
        learned = examples.join(workers.starmap(examples.simulate, [(s, size) for s in seeds]))

    from training import fitting  # JAX starts threads, which must not be forked

    start = network.read(options.start) if options.start else options.hidden
    layers = fitting.fit(learned, start, options.steps, np.random.default_rng(descent_seed))
    np.savez(options.output, *(layer.astype(np.float16) for layer in layers))
    figures = fitting.judge(layers, fresh)
    print("On fresh simulations:", ", ".join(f"{name} {x:.4f}" for name, x in figures.items()))
    return figures


if __name__ == "__main__":
    main()

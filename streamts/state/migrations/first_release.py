"""From format version 1 to version 2."""

from __future__ import annotations

import numpy as np

from streamts.kernels.runtime.layout import Layout
from streamts.state.migrations import first_effects
from streamts.state.migrations.steps import (
    Migration,
    Stored,
    derive,
    drop,
    put,
    rename,
    resize,
    take,
)


def _read_first_pickles(parts: Stored, layout: None) -> None:
    if "schema" in parts:
        parts["fields"] = {name: list(shape) for name, shape in parts.pop("schema")}
        parts["values"] = np.frombuffer(parts["values"], "<f8").astype(np.float64)


def _gather_adapter(parts: Stored, layout: None) -> None:
    attributes = parts["attributes"]
    if "_delegate" in attributes:
        parts["adapter"] = attributes.pop("_delegate").__getstate__()
    elif "_copies" in attributes:
        names = "copies", "waiting", "last", "begun"
        parts["adapter"] = {name: attributes.pop(f"_{name}") for name in names}


def _wrap_pool(stored: Stored, layout: Layout) -> None:
    """The guard held the pool and an estimator of the features' effects, which is now outside."""
    if "core.started" not in stored:  # it is a SNARIMAX
        return
    effects = {"started": stored.pop("core.started"), "negative": 1.0 * (stored["bounds.low"] < 0)}
    estimator = take(stored, "core.estimator")
    for step in drop("opening.xs", "opening.known"), rename("core.inner", "core"):
        step(stored, layout)
    rename("", "inner")(stored, layout)
    if layout.kind.name == "effects":
        stored |= effects | first_effects.convert(estimator)


def _thin_intervals(stored: Stored, layout: Layout) -> None:
    """Keep the scales of the leads that are still scored. Tails start afresh."""
    old = take(stored, "")
    leads = layout.declared["spread"].declared["leads"].value
    steps = np.minimum(leads, old["counts"].shape[1]) - 1
    kept, forecasts = leads == steps + 1, old["pending"][..., 0]
    radii = old["scales"] * (1 + old["levels.factors"].mean(axis=2))
    counts = old["counts"][:, steps] * kept
    spread = {"clock": old["clock"], "counts": counts, "ages": counts, "scales": radii[:, steps]}
    put(stored, "spread", spread)
    stored["negative"] = (forecasts < 0).any(axis=1).astype(float)


def _add_constant(stored: Stored, layout: Layout) -> None:
    """Give ANFIS's linear model the weight of SNARIMAX's constant, at its prior."""
    priors = layout.declared["baseline"].declared["fixed_priors"]
    at = layout.declared["n_lags"].value
    if len(priors.value) > at:
        stored["baseline.weights"] = np.insert(stored["baseline.weights"], at, 0.0, axis=1)
        covariance = np.insert(np.insert(stored["baseline.covariance"], at, 0.0, 1), at, 0.0, 2)
        covariance[:, at, at] = priors.value[at]
        stored["baseline.covariance"] = covariance


def _wrap_guard(stored: Stored, layout: Layout) -> None:
    """The combiner knows only the last value, so the pool answers alone until it has caught up."""
    last, begun = stored["last"], 1.0 * (stored["steps"] > 0)
    combiner = {
        "head_start": np.minimum(stored["steps"], 500),
        "negative": 1.0 * (stored["bounds.low"] < 0),
    }
    for name in "level", "low", "high", "means", "values.values", "recent.values":
        combiner[f"history.{name}"] = np.multiply.outer(
            last, np.ones(layout.fields[f"history.{name}"].shape)
        )
    combiner["history.count"], combiner["fractional"] = begun, 1.0 * (last != np.rint(last))
    combiner["history.recent.weights"] = np.zeros_like(combiner["history.recent.values"])
    combiner["history.recent.weights"][:, 0] = begun
    combiner["history.kept"], combiner["record.expected"] = begun, last
    counts = stored["core.weighting.counts"]
    scales = stored["core.weighting.scales"] / np.maximum(counts, 1)
    for band in range(
        min(counts.shape[1], layout.declared["record"].declared["bands"].declared["size"].value)
    ):
        for name in "scale", "fast_scale", "slow_scale":
            combiner[f"record.bands.{band}.{name}"] = scales[:, band]
        combiner[f"record.bands.{band}.count"] = np.floor(np.minimum(counts[:, band], 100))
    rename("", "inner")(stored, layout)
    stored |= combiner


MIGRATIONS: list[Migration] = [
    (2, "Compiled", _read_first_pickles, _gather_adapter),
    (2, "no_effects", _wrap_pool),
    (2, "effects", _wrap_pool),
    (2, "calendar", rename("", "inner")),
    (2, "clock", rename("", "inner")),
    (2, "intervals", _thin_intervals),
    (2, "trailed_conformal", resize("ys", "values", "known")),
    (2, "Panel", derive("objects", lambda rows: [(*row, None) for row in rows], "objects")),
    (2, "no_exogenous", drop("")),
    (2, "exogenous", first_effects.convert_exogenous, drop("moments", "flags", "input_squares")),
    (2, "ANFISRegressor.attributes", rename("training_history_", "_history")),
    (2, "anfis_learner", _add_constant),
    (2, "fuzzy", drop("clock.run", "clock.alarm", "clock.usual")),
    (2, "combiner", _wrap_guard),
    (2, "RiverArima.attributes", derive("_learned", lambda x: getattr(x, "names", x), "_learned")),
    (2, "pool", rename("wings", "groups")),
    (2, "guarded", drop("run", "held", "phase", "lasted", "ended", "jumps", "repeats")),
    (2, "guarded", rename("opening", "warmup")),
    (2, "arima", drop("repeats")),
    (2, "smoother", drop("travel", "swing")),
    (2, "linear", drop("run", "shift"), rename("opening", "warmup")),
]

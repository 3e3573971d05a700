"""Migrations of features and the calendar, from format version 2 on.

Arrays have a row for each key.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from streamts.kernels.adjust import baseline, garrote, regression, terms
from streamts.kernels.adjust.regression import TINY
from streamts.kernels.runtime.layout import Layout
from streamts.state.migrations import first_effects
from streamts.state.migrations.steps import Migration, Stored, drop, put, rename, resize, take

PRIOR_ROWS = 200  # that a stored slope is worth
ADDING = r"lanes\.\d*[02468]\.noise"  # that of each lane whose effects added


def _usual(old: Stored) -> Stored:
    kept = "counts", "lows", "highs", "means", "variances", "jitters", "absences", "ignored"
    usual = {name: old[name] for name in kept if name in old}
    return usual | {
        "ages": old["counts"],
        "origins": old["means"],
        "seconds": 0 * old["means"] + TINY,
    }


def _by_term(like: Any, **values: Any) -> Any:
    """Lay out arrays with a last axis of features as rows of terms. The other terms are zero."""
    rows = np.zeros((*like.shape, terms.TERMS))
    for name, value in values.items():
        rows[..., getattr(terms, name)] = value
    return rows.reshape(*like.shape[:-1], like.shape[-1] * terms.TERMS)


def _terms(usual: Stored, values: Any) -> Any:
    away = values - usual["means"]
    lags = dict.fromkeys(("VALUE", "LAG_1", "LAG_2", "LAG_3", "TAIL"), away)
    return _by_term(away, PRESENT=usual["counts"] > 0, BEND=away**2, **lags)


def _believe(usual: Stored, slopes: Any, level: Any, recent: Any, noise: Any, share: Any) -> Stored:
    """The fields of a layer that knows these `slopes`, whose axes are key, target and term."""
    rows = np.minimum(usual["counts"].max(axis=1), PRIOR_ROWS)
    squares = rows[:, None] * usual["variances"]
    diagonal = _by_term(squares, VALUE=squares, BEND=2 * usual["variances"] * squares)
    size = np.where(level, abs(level), 1.0)
    noises, targets = np.c_[noise, noise / size**2], np.c_[level, np.log(size)]
    misfits, used = rows[:, None] * noises, slopes.any(axis=1)
    return {
        "started": 1.0 * (rows > 0),
        "fit.adds": 1.0 * (share < 0.5),
        "most": np.full(len(rows), 1 / TINY),
        "row": np.c_[targets, _terms(usual, usual["lasts"])],
        "centre": np.c_[targets, _by_term(squares, BEND=-usual["variances"])],
        "baseline.count": np.minimum(rows, baseline.LEVEL),
        "baseline.rest": level,
        "baseline.level": np.c_[targets, _terms(usual, recent)],
        "fit.count": np.minimum(usual["counts"].max(axis=1), regression.MEMORY),
        "fit.weight": rows,
        "fit.odds": garrote.SURE * (1 - share),
        "fit.noises": noises,
        "fit.misfits": misfits,
        "fit.spreads": misfits + (diagonal[:, None] * slopes**2).sum(axis=2),
        "fit.products": diagonal[:, :, None] * np.eye(diagonal.shape[1]),
        "fit.chances": diagonal,
        "fit.slopes": slopes,
        "fit.trusts": 1.0 * used.reshape(*squares.shape, terms.TERMS).any(axis=2),
        **{f"usual.{name}": values for name, values in _usual(usual).items()},
    }


def _move_calendar_inside(stored: Stored, layout: Layout) -> None:
    if "when.elapsed" in stored:
        effects, calendar = take(stored, "inner"), take(stored, "")
        put(calendar, "inner", take(effects, "inner"))
        put(effects, "inner", calendar)
        stored |= effects


def _from_race(stored: Stored, layout: Layout) -> None:
    """AutoForecaster had lanes that added and that multiplied. Their slopes held their shares."""
    if race := take(stored, "race"):
        old = take(stored, "mean") | {"rest": stored.pop("rest")}
        drop("scatter", "whole", "fractional")(stored, layout)
        share, mean = race["share"], old[""]
        per_level = np.divide(1, mean, out=np.zeros_like(mean), where=mean > 0)[:, None]
        adds, multiplies = race["slopes"][:, 0], race["slopes"][:, 1]
        # A target that had no share takes the other's effect.
        both = np.stack([adds + multiplies * mean[:, None], multiplies + adds * per_level], axis=1)
        shares = np.c_[1 - share, share][..., None]
        pairs = np.where(shares > 0.01, race["slopes"] / np.maximum(shares, 0.01), both)
        usual, recent = take(race, "usual"), race["recent"][..., 0]
        # A bend was the distance z from the mean, in deviations. That is about 0.4 * (z**2 + 1).
        bends = 0.4 * pairs[..., 1::2] / np.sqrt(usual["variances"][:, None] + TINY)
        slopes = _by_term(bends, VALUE=pairs[..., ::2], BEND=bends)
        noise = np.min([values for name, values in race.items() if re.fullmatch(ADDING, name)], 0)
        stored |= _believe(usual, slopes, race["level"], recent, noise, share)
        stored |= {"baseline.rest": old["rest"], "zeros": race["zeros"]}
        if "ys" in race:
            _fill_baseline(stored, race, usual["means"], both[:, 0, ::2])


def _fill_baseline(stored: Stored, race: Stored, means: Any, slopes: Any) -> None:
    """The lanes had the same lags. Those that added came first in each pair."""
    ys = np.where(np.isnan(race["ys"]), race["level"][:, None], race["ys"])
    away = np.nan_to_num(race["xs"] - means[..., None]).transpose(0, 2, 1)
    lags = {f"LAG_{lag}": np.roll(away, -lag, axis=1) for lag in (1, 2, 3)}
    past = _by_term(away, VALUE=away, PRESENT=1, BEND=away**2, **lags)
    rests = ys - np.einsum("klf,kf->kl", away, slopes) - stored["shift"][:, None]
    noises = np.stack([race[f"lanes.{i}.noise"] for i in range(0, race["losses"].shape[1], 2)], 1)
    weights = (noises / (noises[:, :1] + TINY) + 1e-6) ** -2
    weights *= (race["steps"] > ys.shape[1])[:, None]
    weights[:, 0] = 1
    filled = {
        "steps": race["steps"],
        "newest": race["newest"],
        "past": np.dstack([ys, np.log(np.where(ys > 0, ys, 1)), past]),
        "rests": rests / (1 + stored["growth"][:, None]),
        "loss": np.sqrt(noises[:, 0]),
        "losses": np.sqrt(noises[:, 1:]),
        "weights": weights[:, 1:] / weights.sum(axis=1, keepdims=True),
    }
    put(stored, "baseline", filled)


def _from_learner(stored: Stored, layout: Layout) -> None:
    """SNARIMAX's learner had a weight for each feature, and its history held their effects."""
    if "bounds.low" not in stored:
        return
    added: Stored = {}
    if "core.learner.baseline.weights" in stored and layout.kind.name == "effects":
        added = {"idle": np.ones(len(stored["last"]))}  # its rules hold the effects, and go on
    elif layout.kind.name == "effects":
        old = take(stored, "core.features")
        if "evidence" not in old:
            first_effects.convert_exogenous(old, layout)
        usual, n = take(old, "usual"), old["evidence"].shape[1]
        weights = stored["core.learner.weights"][:, -n:] * np.clip(
            (old["evidence"] - 1) / 2.5, 0, 1
        )
        _take_out_of_levels(stored, weights, old["past"] - usual["means"][..., None], old["newest"])
        level, zeros = stored["last"], np.zeros(len(weights))
        pair = np.stack([weights, weights / np.where(level, abs(level), 1)[:, None]], axis=1)
        noise = stored["core.error_square"]
        added = _believe(usual, _by_term(pair, VALUE=pair), level, usual["lasts"], noise, zeros)
        added |= {"highest": stored["bounds.high"], "negative": 1.0 * (stored["bounds.low"] < 0)}
        rename("opening", "warmup")(stored, layout)
        learned = (f"core.learner.{name}" for name in ("weights", "covariance"))
        resize(*learned)(stored, layout.declared["inner"])
        drop("core.learner.free_squares", "core.learner.free_priors")(stored, layout)
        drop("warmup.xs", "warmup.known")(stored, layout)
    rename("", "inner")(stored, layout)
    stored |= added


def _take_out_of_levels(stored: Stored, weights: Any, past: Any, newest: Any) -> None:
    levels = stored["core.history.levels.values"] = stored["core.history.levels.values"].copy()
    effects, keys = np.einsum("kf,kfl->kl", weights, past), np.arange(len(levels))[:, None]
    lags, first = np.arange(past.shape[2]), stored["core.history.levels.newest"]
    slots = (first[:, None].astype(int) + lags) % levels.shape[1]
    levels[keys, slots] -= effects[keys, (newest[:, None].astype(int) + lags) % max(len(lags), 1)]


def _slim_exogenous(stored: Stored, layout: Layout) -> None:
    usual = take(stored, "usual")
    stored["terms"] = _terms(usual, usual["lasts"])
    put(stored, "usual", _usual(usual))


MIGRATIONS: list[Migration] = [
    (3, "no_effects", _move_calendar_inside, _from_learner),
    (3, "effects", _move_calendar_inside, _from_race, _from_learner),
    (3, "exogenous", _slim_exogenous, drop("evidence", "sighted")),
    (3, "peaks", resize("cells", "hits", "misses", "credit")),
]
